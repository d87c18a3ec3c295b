"""Training a patch model's generator, critic, policy and decoder on cached states. Keys are the arguments of `loss`."""

from collections.abc import Iterator

import numpy as np
import torch

from gengoal.affordance.infill import NOISE
from gengoal.affordance.planner import MAX_STAGES
from gengoal.encoders.keypoints import as_input
from gengoal.encoders.patches import CHANNELS, difference
from gengoal.patch_model import PatchModel
from gengoal.training import lessons
from gengoal.training.draws import Batches, chance, normal
from gengoal.training.features import Features, stage_steps
from gengoal.training.loop import Schedule
from gengoal.training.wrists import learn_wrist

_BATCH, _DECODER_BATCH = 32, 8
_MIN_REACH = 0.6
"""A change of lighting stays well under this."""
_SAME = (0.15, 0.35)
"""Bounds on the most that a patch may differ between two pictures of one state."""


def _spans(
    seen: Features, stage: float, rng: np.random.Generator, size: int = _BATCH
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of frames in order. Half reach nearly as far both ways as a plan may."""
    for middle in seen.draws(rng, size):
        rows, reach = seen.rows[middle], MAX_STAGES * stage * rng.random(size)
        first, last = seen.at(rows - reach, middle), seen.at(rows + MAX_STAGES * stage - reach, middle)
        wide = rng.random(size) < 0.5
        cuts = np.sort(rng.random((2, size)), axis=0)
        cuts = np.where(wide, [0.1 * cuts[0], 0.9 + 0.1 * cuts[1]], cuts)
        start, goal = (first + cuts * (last - first)).round().astype(int)
        start = np.minimum(start, last - 1).clip(seen.first[middle])
        yield start, np.maximum(goal, start + 1)


def _generator_batches(seen: Features, stage: float, rng: np.random.Generator) -> Batches:
    """The fewer the episodes, the more of them are mirrored and the more channels are masked."""
    kept = 1 - 0.5 / (1 + len(np.unique(seen.episodes)) / 100)
    for start, goal in _spans(seen, stage, rng):
        middle = rng.integers(start, goal + 1)
        rows = seen.rows[start], seen.rows[middle], seen.rows[goal]
        known, share = chance(rng, 0.85, _BATCH), torch.from_numpy((rows[1] - rows[0]) / (rows[2] - rows[0])).float()
        states = [seen.states(each) for each in (start, middle, goal)]
        if rng.random() > kept:
            states = [each.flip(3) for each in states]
        yield dict(zip(("start", "middle", "goal"), states, strict=True)) | {
            "known": known.float(),
            "share": torch.where(known, share, 0.5),
            "noise": normal(rng, _BATCH, NOISE),
            "keep": chance(rng, kept, _BATCH, CHANNELS, 1, 1) / kept,
        }


def _critic_batches(seen: Features, stage: float, rng: np.random.Generator) -> Batches:
    for start, goal in _spans(seen, stage, rng):
        steps = torch.from_numpy(seen.rows[goal] - seen.rows[start]).float()
        yield {"before": seen.states(start), "after": seen.states(goal), "steps": steps}


def _decoder_batches(seen: Features, rng: np.random.Generator) -> Batches:
    while True:
        chosen = rng.integers(len(seen.pictured), size=_DECODER_BATCH)
        states = torch.from_numpy(seen.table[seen.pictured[chosen]]).float().permute(0, 3, 1, 2)
        yield {
            "states": states + 0.15 * normal(rng, *states.shape),
            "images": as_input(torch.from_numpy(seen.pictures[chosen])),
        }


def _calibrate(model: PatchModel, seen: Features) -> None:
    critic, rng = model.critic, np.random.default_rng(0)
    critic.stage.fill_(stage_steps(seen.data))
    start, goal = next(_spans(seen, float(critic.stage), rng, 512))
    before = seen.states(start)
    critic.tolerance = difference(before, seen.states(start + 1)).amax((1, 2, 3)).quantile(0.05).clamp(*_SAME)
    changes = difference(before, seen.states(goal)).flatten(1).median(1).values
    critic.reach = (1.5 * changes.quantile(0.9)).clamp(min=_MIN_REACH)


def learn_patches(model: PatchModel, seen: Features, schedule: Schedule, rng: np.random.Generator) -> None:
    _calibrate(model, seen)
    learn_wrist(model, seen.data, schedule, rng)
    stage, epoch = float(model.critic.stage), len(seen) / _BATCH
    schedule.run("affordance", model.affordance, _generator_batches(seen, stage, rng), epoch)
    schedule.run("critic", model.critic, _critic_batches(seen, stage, rng), epoch)
    if seen.data.acted and (taught := lessons.Lessons(model, seen)).count:
        guided = lessons.Guided(model.policy, model.affordance)
        schedule.run("policy", guided, taught.batches(rng), taught.count / lessons.BATCH)
    schedule.run("decoder", model.decoder, _decoder_batches(seen, rng), len(seen.pictured) / _DECODER_BATCH)
