"""What a patch model's policy learns from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gengoal.affordance.infill import NOISE, InfillGenerator
from gengoal.affordance.planner import MAX_STAGES
from gengoal.networks import Losses
from gengoal.patch_model import PatchModel
from gengoal.policies.patch_policy import PatchPolicy
from gengoal.training.body import chunks_at, poses
from gengoal.training.calibration import previous_actions
from gengoal.training.draws import chance, normal
from gengoal.training.features import Features
from gengoal.training.wrists import wrist_codes

BATCH = 48


class Lessons:
    """Every encoded frame with an action, and in hindsight a goal for it."""

    def __init__(self, model: PatchModel, seen: Features) -> None:
        self.seen, data, self.stage = seen, seen.data.acted, float(model.critic.stage)
        self.scale = model.actions
        self.count = int(np.searchsorted(seen.rows, len(data.actions)))
        self.previous, self.wrist = previous_actions(model, data, data.actions), wrist_codes(model, data)
        self.arm = poses(model, data)
        held, self.engaged = model.actions.engaged(self.previous).numpy(), model.actions.engaged(data.actions).numpy()
        self.closings, self.openings = (
            np.append(np.flatnonzero(each), len(held)) for each in (~held & self.engaged, held & ~self.engaged)
        )

    def situation(self, now: np.ndarray, goal: np.ndarray) -> dict[str, Tensor]:
        """The policy's inputs, but for the subgoal."""
        rows, scale = self.seen.rows[now], self.scale
        return {
            "now": self.seen.states(now),
            "goal": self.seen.states(goal),
            "arm": self.arm[rows],
            "switches": scale.switches(self.previous[rows]),
            "engaged": scale.engaged(self.previous[rows]),
            "wrist": self.wrist[rows],
        }

    def share(self, now: np.ndarray, goal: np.ndarray) -> Tensor:
        """Of the way to the goal, at which the first subgoal lies."""
        stages = torch.from_numpy((self.seen.rows[goal] - self.seen.rows[now]) / self.stage).float()
        return 1 / stages.round().clamp(2, MAX_STAGES)

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        """A goal is the episode's end, or a moment after the hand next lets go, or after it last did."""
        seen, scale, size, clear = self.seen, self.scale, BATCH, self.stage / 4
        for now in seen.draws(rng, size, self.count):
            rows, end = seen.rows[now], seen.rows[seen.last[now]]
            closing = self.closings[np.searchsorted(self.closings, rows)]
            coming = np.searchsorted(self.openings, rows, "right")
            opening, opened = self.openings[coming], self.openings[coming - 1]
            # With the hand open after a move, the goal may be one that is met already.
            free = ~self.engaged[rows] & (opened <= rows) & (opened >= seen.rows[seen.first[now]])
            done = free & ((closing > end) | (rng.random(size) < np.where(rows < opened + clear, 0.6, 0.25)))
            since = np.where(done, opened, opening)
            until = np.minimum(self.closings[np.searchsorted(self.closings, since)], end)
            wanted = np.where(
                done | (rng.random(size) < 0.75), since + (until - since) * rng.uniform(0.25, 0.75, size), end
            )
            wanted = np.where((until == end) & (rng.random(size) < 0.7), end, wanted)
            goal = seen.at(np.minimum(wanted, rows + MAX_STAGES * self.stage), now)
            finished = torch.from_numpy((done & (rows >= opened + clear)) | (rows >= end - 1))
            event = np.minimum(closing, opening)
            event = np.where(event <= end, event, np.minimum(rows + round(self.stage), end))
            inputs = self.situation(now, goal)
            yield inputs | {
                "arm": inputs["arm"] + 0.01 * normal(rng, *inputs["arm"].shape),
                "blind": chance(rng, 0.1, size),
                "share": self.share(now, goal) * torch.from_numpy(rng.uniform(0.5, 1, size)).float(),
                "direct": chance(rng, 0.25, size),
                "actions": chunks_at(scale, seen.data, rows),
                "finished": finished.float(),
                "waypoint": self.arm[event],
                "aimed": torch.from_numpy(~done).float(),
                "is_switch": scale.is_switch,
            }


class Guided(nn.Module):
    """The policy, learning from the subgoals that it will be given: generated ones, or the goal itself."""

    def __init__(self, policy: PatchPolicy, generator: InfillGenerator) -> None:
        super().__init__()
        self.policy, self.generator = policy, generator

    def compute_loss(self, share: Tensor, direct: Tensor, **lesson: Tensor) -> Losses:
        with torch.no_grad():
            subgoal = self.generator(lesson["now"], lesson["goal"], share, share.new_zeros(len(share), NOISE))[0]
        return self.policy.compute_loss(
            subgoal=torch.where(direct[:, None, None, None], lesson["goal"], subgoal), **lesson
        )
