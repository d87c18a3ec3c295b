"""The parts of a keypoint model that are measured from the data and not learned by gradient."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.keypoints import KeypointEncoder
from gengoal.learned import Learned
from gengoal.model import Model
from gengoal.training.recordings import Recordings
from gengoal.training.stages import Stages

_AGREED = 0.7
_DRIFTLESS = 100
"""Steps over which summed actions still say how far the arm has gone."""


def spread_rows(data: Recordings, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, len(data.actions) - 1, count).astype(int))


def calibrate_retreat(model: Model, data: Recordings, stages: Stages, arm: Tensor) -> None:
    """How the arm withdraws after letting go or, if demonstrations end there, the reverse of how it came."""
    scale = model.actions
    for direction in (1, -1):
        rows = stages.released[:, None] + direction * torch.arange(1, 7)
        inside = (rows >= stages.begin[:, None]) & (rows < stages.end[:, None])
        moves = direction * (data.actions[rows[inside]] - scale.rest) * ~scale.is_switch
        effort = (moves / scale.scale).norm(dim=1)
        # Pauses outnumber steps in some data, so the stronger half sets the direction.
        move = moves[effort >= effort.median()].median(0).values if len(moves) else 0 * scale.rest
        if inside[:, 2].float().mean() > 0.5 and (move / scale.scale).norm() > 0.3:
            break
    rows = rows.clamp(stages.begin[:, None], stages.end[:, None] - 1)
    ways = arm[rows[:, -1]] - arm[rows[:, 1]]
    if model.config.play:  # Each object is left by a way of its own. Only what they have in common is safe for all.
        move *= (data.actions[rows] - scale.rest).mean(1).sign().mean(0).abs() > _AGREED
        ways *= (ways.sign().mean(0).abs() > _AGREED) & (model.odometry.slack > 0)
    scale.retreat = (scale.rest + move).clamp(scale.low, scale.high)
    model.posture.calibrate(arm, arm[stages.begin], ways.median(0).values, 0.5 if model.config.play else 0.25)


def previous_actions(model: Learned, data: Recordings, actions: Tensor) -> Tensor:
    previous = actions.roll(1, 0)
    previous[data.starts] = model.actions.rest
    return previous


def sent_actions(model: Model, data: Recordings) -> Tensor:
    """For each frame, the two before it, as odometry takes them."""
    last = previous_actions(model, data, data.actions)
    return model.actions.standardise(torch.stack([last, previous_actions(model, data, last)], 1)).flatten(1)


def calibrate_odometry(model: Model, data: Recordings, seen: Tensor) -> None:
    model.odometry.calibrate(seen, arm_targets(model, data)[0], sent_actions(model, data), data.starts)


def steady_arm(model: Model, data: Recordings, seen: Tensor) -> Tensor:
    """The arm's pose in every frame, as a run without proprioception has it."""
    return model.odometry.run(seen, sent_actions(model, data), data.starts, data.lengths)


def arm_targets(model: Model, data: Recordings) -> tuple[Tensor, Tensor]:
    """What the encoder's arm code should be in each frame, and which entries hold only up to a constant.

    Without proprioception, the running sum of the actions stands in for the hand's position. Without actions it is NaN.
    """
    targets, scale, data = torch.full((len(data.actions), model.config.arm_size), torch.nan), model.actions, data.acted
    if data.proprio is not None:
        targets[: len(data.proprio)] = model.standardise_arm(data.proprio)
    if data.proprio is not None or not data:
        return targets, torch.zeros(targets.shape[1], dtype=torch.bool)
    previous = previous_actions(model, data, data.actions)
    travelled = ((previous - scale.rest) / scale.scale).double().cumsum(0)
    travelled = (travelled - travelled[data.starts[data.episode_of]]).float()
    since = np.maximum(np.arange(len(previous)) - _DRIFTLESS, data.starts[data.episode_of])
    travelled /= (travelled - travelled[since]).std(0).clamp(min=1e-4) / (2 if model.config.play else 1)
    size = len(scale.rest)
    targets[: len(previous), :size] = torch.where(scale.is_switch, scale.switches(previous), travelled)
    return targets, F.pad(~scale.is_switch, (0, targets.shape[1] - size))


@torch.no_grad()
def calibrate_perception(model: Model, data: Recordings) -> None:
    images = model.pixels(data.frames(spread_rows(data, 1000)))
    seen = model.encoder(images)
    model.familiarity.calibrate(images, seen)
    if data.proprio is None and isinstance(model.encoder, KeypointEncoder):
        # Centre the arm code, whose offset training left free.
        model.encoder.arm_head.last.bias.sub_(seen.arm.mean(0))
