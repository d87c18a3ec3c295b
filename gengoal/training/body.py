"""What a model knows of the robot, as opposed to the scene: its actions and its proprioception."""

import numpy as np
import torch
from torch import Tensor

from gengoal.learned import MAX_STRIDE, Learned, ModelConfig
from gengoal.model import Model
from gengoal.policies.action_scale import ActionScale, spread_of
from gengoal.policies.chunks import CHUNK
from gengoal.policies.targets import Targets
from gengoal.training.calibration import sent_actions, spread_rows
from gengoal.training.recordings import Recordings

_DECISIONS_A_SECOND, _FEWEST_DECISIONS = 10, 40
_TREMOR = 5e-4
"""Proprioception that varies less, such as the gap of fingers that hold a tool, is constant and is not magnified."""
SAMPLE = 100_000
"""Frames enough to judge a body by."""


def picture_motion(data: Recordings) -> tuple[np.ndarray, Tensor]:
    """Some rows, none an episode's first or last, and how much the picture changes after each."""
    rows = np.setdiff1d(spread_rows(data, 8000), [data.starts, data.starts + data.lengths - 1])
    pairs = (data.frames(np.array([row, row + 1])) for row in rows)
    return rows, torch.tensor([np.abs(np.subtract(*pair, dtype=np.int16)).mean() for pair in pairs])


def choose_stride(data: Recordings, old: Learned | None) -> int:
    """How many steps of fast data make one decision. Stages, stalls and chunks are all counted in decisions.

    Short episodes are not thinned, since files often give a rate that is not the robot's.
    """
    if old and old.config.action_spec == data.action_spec:
        return old.config.stride
    by_rate = (data.action_spec.rate_hz or 0) / _DECISIONS_A_SECOND + 0.1
    return max(int(min(by_rate, np.median(data.lengths) / _FEWEST_DECISIONS, MAX_STRIDE)), 1)


def config_for(data: Recordings, targets: Targets | None, objects: int, **kind: bool | str) -> ModelConfig:
    size = None if data.proprio is None else data.proprio.shape[1]
    body = {"absolute": targets is not None, "wrist_cameras": data.wrist_cameras, "stride": data.stride}
    return ModelConfig(data.camera, data.action_spec, objects, size, **body, **kind)  # type: ignore[arg-type]


def calibrate_body(model: Learned, data: Recordings, targets: Targets | None) -> None:
    """Rest is no displacement where that is known, and otherwise the action under which least changes."""
    data, scale, spec, model.targets = data.acted, model.actions, data.action_spec, targets
    if not data:
        return
    if data.proprio is not None:
        spread = spread_of(data.proprio)
        model.arm_centre, model.arm_scale = data.proprio.mean(0), spread.masked_fill(spread < _TREMOR, 1)
    stiff = torch.isin(torch.arange(spec.size), torch.tensor(spec.stiffness, dtype=torch.long))
    scale.calibrate(data.actions, spec.gripper_open is not None, stiff | (targets.is_target if targets else False))
    rows, motion = picture_motion(data)
    still = data.actions[rows[motion <= motion.quantile(0.05)]].median(0).values
    still = still.masked_fill(targets.is_target if targets else ~stiff & bool(spec.delta), 0)
    last = data.starts + data.lengths - 1
    # Where demonstrations end with something in the hand, the hand at rest is as they start.
    starts, ends = (scale.switches(data.actions[each]).mean(0) for each in (data.starts, last))
    usual = torch.where(starts.abs() > 0.9, starts, starts + 2 * ends)
    scale.rest = torch.where(scale.is_switch, scale.restore(usual), still)
    if spec.gripper_open is not None and scale.is_switch[-1]:
        scale.rest[-1] = spec.gripper_open
    elif spec.gripper_open is not None:  # A gripper that never opens holds a tool.
        scale.rest[-1] = scale.low[-1]


def _moves_alike(old: Model, data: Recordings) -> bool:
    """Whether the old odometry predicts how the actions move the arm, which it cannot if axes or rates differ."""
    if data.proprio is None or not old.odometry.slack.any():
        return True
    rows = np.setdiff1d(np.arange(len(data.actions)), data.starts)
    changes = (data.proprio[rows] - data.proprio[rows - 1]) / old.arm_scale
    misses = changes - sent_actions(old, data)[rows] @ old.odometry.effect[:-1] - old.odometry.effect[-1]
    predictable = old.odometry.slack > 0
    return bool(misses[:, predictable].square().sum() < 0.35 * changes[:, predictable].square().sum())


def is_same_body(old: Learned, new: Learned, data: Recordings) -> bool:
    """Whether the old model's policy speaks the new one's actions. An opaque spec is judged by its numbers."""
    specs = old.config.action_spec, new.config.action_spec
    shapes = [
        (c.action_spec.size, c.proprio_size, c.absolute, c.stride, len(c.wrist_cameras))
        for c in (old.config, new.config)
    ]
    if shapes[0] != shapes[1] or not specs[0].size:
        return False
    if not any(spec.opaque for spec in specs) and specs[0] != specs[1]:
        return False
    scales = torch.cat([new.actions.scale / old.actions.scale, new.arm_scale / old.arm_scale])
    rests = (new.actions.rest - old.actions.rest) / old.actions.scale
    shifts = torch.cat([rests, old.standardise_arm(new.arm_centre)])
    alike = bool(scales.log().abs().max() < 1 and shifts.abs().max() < 1.2)
    return alike and (not isinstance(old, Model) or _moves_alike(old, data.acted.sample(SAMPLE)))


def keep_body(model: Learned, old: Learned) -> None:
    """Take over the old normalisation, with a range that covers both datasets."""
    low, high = model.actions.low.minimum(old.actions.low), model.actions.high.maximum(old.actions.high)
    model.actions.load_state_dict(old.actions.state_dict() | {"low": low, "high": high})
    model.arm_centre, model.arm_scale = old.arm_centre, old.arm_scale


def poses(model: Learned, data: Recordings) -> Tensor:
    """Standardised proprioception, or zeros if there is none."""
    if data.proprio is None:
        return torch.zeros(len(data.actions), model.config.arm_size)
    return model.standardise_arm(data.proprio)


def chunks_at(scale: ActionScale, data: Recordings, rows: np.ndarray) -> Tensor:
    """(rows, CHUNK, actions), standardised."""
    episodes = data.episode_of[rows]
    last = data.starts[episodes] + data.lengths[episodes] - 1
    return scale.standardise(data.actions[np.minimum(rows[:, None] + np.arange(CHUNK), last[:, None])])
