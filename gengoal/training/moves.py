"""Endless batches of experience for the generators, the critic and the policy. Keys are the arguments of `loss`."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.generator import NOISE_SIZE
from gengoal.encoders.labels import pixel_centres
from gengoal.experience import Experience
from gengoal.model import Model
from gengoal.policies.aim import waypoints_of
from gengoal.policies.chunks import CHUNK, Situation
from gengoal.policies.posture import STALL_STEPS
from gengoal.states import PIXEL, jitter, make_state, of_object
from gengoal.training.draws import Batches, chance, normal, picks
from gengoal.training.nudges import nudged

MOVE_BATCH, POLICY_BATCH = 256, 512
_WAYPOINT_NOISE = 0.045


def shuffled(rng: np.random.Generator, *states: Tensor) -> list[Tensor]:
    """The same states with each row's slots in a new order. A general model's slots stand for nothing."""
    order = torch.from_numpy(rng.random(states[0].shape[:2]).argsort(1))
    return [each.take_along_dim(order[..., None], 1) for each in states]


def _moves(model: Model, data: Experience, weights: Tensor | None, wobble: float, rng: np.random.Generator) -> Batches:
    """Stages, with the keypoints of each moved a little, alike before and after."""
    space = deepcopy(model.space).cpu()  # The trainer takes the model's own to its device.
    # With a handful of stages the blur is wider, or each would be recalled by where its objects stood.
    scale = torch.maximum(wobble * space.tolerance[:, None], 0.7 * space.spread / len(data) ** 0.5)
    for rows in picks(rng, torch.ones(len(data)) if weights is None else weights, MOVE_BATCH):
        noise = 0.5 * PIXEL * normal(rng, MOVE_BATCH, 1, 2) + scale * normal(rng, MOVE_BATCH, len(scale), 2)
        before, after = jitter(data.before[rows], noise), jitter(data.after[rows], noise)
        if model.config.general:
            before[..., 3:] += 0.15 * normal(rng, *before[..., 3:].shape) * before[..., 2:3]
            before, after = shuffled(rng, before, after)
        yield {"before": before, "after": after, "lead": space.lead(before, after), "rows": rows}


def generator_batches(
    model: Model, data: Experience, rng: np.random.Generator, weights: Tensor | None = None
) -> Batches:
    for batch in _moves(model, data, weights, 0.1, rng):
        del batch["rows"]
        yield batch | {"noise": normal(rng, MOVE_BATCH, NOISE_SIZE)}


def critic_batches(model: Model, data: Experience, rng: np.random.Generator, weights: Tensor | None = None) -> Batches:
    places = pixel_centres(*model.config.camera.encoder_size[::-1]).flatten(0, 1)
    steps = data.finished.clamp(min=1).float()
    for batch in _moves(model, data, weights, 0.15 if model.config.play else 0.35, rng):
        count = MOVE_BATCH // 4
        stray = make_state(places[rng.integers(len(places), size=count)], chance(rng, 0.8, count))
        if model.config.play:  # Play fills the table, so what must be learned is that two things cannot share a place.
            other = (
                batch["lead"][:count] + torch.from_numpy(rng.integers(model.space.objects, size=count))
            ) % model.space.objects
            taken = jitter(of_object(batch["before"][:count], other), 0.7 * PIXEL * normal(rng, count, 2))
            stray = torch.where(chance(rng, 0.6, count, 1) & (other != batch["lead"][:count])[:, None], taken, stray)
        batch["after"] = jitter(
            batch["after"], (0.25 if model.config.play else 0.5) * PIXEL * normal(rng, MOVE_BATCH, 1, 2)
        )
        yield {"steps": steps[batch.pop("rows")], "stray": stray} | batch


class Hindsight:
    """Every frame of some experience, with the rest in which its stage ended as its goal."""

    def __init__(self, model: Model, data: Experience) -> None:
        self.model, self.data, starts = model, data, data.starts
        self.stage = torch.repeat_interleave(data.lengths)
        self.rows = torch.arange(len(self.stage))
        self.last = (starts + data.lengths - 1)[self.stage]
        self.finished = self.rows >= (starts + data.finished)[self.stage]
        self.lead = model.space.lead(data.before, data.after)
        self.target = of_object(data.after, self.lead)
        self.actions = model.actions.standardise(data.actions)
        self.previous = previous = data.actions.roll(1, 0)
        previous[starts] = model.actions.rest
        self.switches = model.actions.switches(previous)
        closings = model.actions.engaged(previous).cumsum(0)
        self.touched = (closings > closings[starts][self.stage]).float()[:, None]
        closed = model.actions.engaged(previous)
        switched = (self.rows * (closed != closed.roll(1))).cummax(0).values
        self.gripped = torch.where(self.touched > 0, (self.rows - switched)[:, None], torch.inf)
        spans = data.lengths.tolist()
        engaged = model.actions.engaged(data.actions)
        grasps = (starts + torch.bincount(self.stage, 1 - self.touched[:, 0]).long())[self.stage].minimum(self.last)
        away = model.odometry.apart(data.arm, data.arm[grasps])[:, None] * self.touched
        self.carried = torch.cat([each.cummax(0).values for each in away.split(spans)])
        self.waypoints = torch.stack(list(map(waypoints_of, data.arm.split(spans), engaged.split(spans))))

    def lively(self) -> Tensor:
        """The frames worth copying. Idle spells would freeze the policy, which cannot count."""
        ahead = (
            (rows[:, None] + torch.arange(STALL_STEPS)).clamp(max=len(self.rows) - 1)
            for rows in self.rows.split(50_000)
        )
        return ~torch.cat([self.model.posture.stalled(self.data.arm[rows]) for rows in ahead]) | self.finished

    def situation(self, rows: Tensor) -> Situation:
        data, stage = self.data, self.stage[rows]
        context = data.before[stage], self.lead[stage], self.target[stage]
        grip = self.switches[rows], self.touched[rows], self.gripped[rows], self.carried[rows]
        return Situation(data.states[rows], data.arm[rows], *grip, *context, data.wrist[rows])

    def chunks(self, rows: Tensor) -> Tensor:
        return self.actions[torch.minimum(rows[:, None] + torch.arange(CHUNK), self.last[rows, None])]

    def batches(self, rng: np.random.Generator, weights: Tensor | float = 1.0) -> Iterator[dict[str, Any]]:
        """For the policy. `weights` are the frames' chances of being drawn."""
        objects, size = self.model.space.objects, POLICY_BATCH
        # What closing the hand changes, such as the gap between the fingers, may be anything after a missed grasp.
        grip = (self.waypoints[:, 1] - self.waypoints[:, 0]).mean(0).abs()
        for rows in picks(rng, self.lively() * weights, size):
            now, waypoints = self.situation(rows), self.waypoints[self.stage[rows]]
            others = F.one_hot(now.lead, objects) == 0
            # Objects that take no part are blurred and often dropped, so the policy cannot recall episodes by them.
            states = jitter(now.states, PIXEL * (0.1 + others[..., None]) * normal(rng, size, objects, 2))
            states[others & chance(rng, 0.3, size, objects)] = 0
            if self.model.config.general:
                arm = now.arm + chance(rng, 0.3, size, 1) * now.touched * grip * normal(rng, *now.arm.shape)
            else:
                arm = torch.where(chance(rng, 0.25, size, 1), self.data.estimated_arm[rows], now.arm)
            arm, actions = arm + 0.01 * normal(rng, *arm.shape), self.chunks(rows)
            if self.model.config.play:
                arm, actions = nudged(self.model, arm, now.switches, actions, rng)
                before = jitter(now.before, 0.15 * PIXEL * normal(rng, size, objects, 2))
                now = now._replace(before=before, carried=now.carried * (0.15 * normal(rng, size, 1)).exp())
            yield {
                "now": now._replace(
                    states=states, arm=arm, target=jitter(now.target, 0.2 * PIXEL * normal(rng, size, 2))
                ),
                "waypoints": waypoints + _WAYPOINT_NOISE * normal(rng, *waypoints.shape),
                "actions": actions,
                "finished": self.finished[rows].float(),
                "is_switch": self.model.actions.is_switch,
            }
