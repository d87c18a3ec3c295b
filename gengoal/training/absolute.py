"""Finding the entries of an action that are absolute targets, which few formats record."""

from dataclasses import replace
from math import pi

import numpy as np
import torch
from torch import Tensor

from gengoal.policies.action_scale import ActionScale, spread_of
from gengoal.policies.targets import Targets
from gengoal.training.body import SAMPLE, picture_motion
from gengoal.training.recordings import Recordings


def _correlations(a: Tensor, b: Tensor) -> Tensor:
    """Between each column of `a` and each of `b`. A constant one has none."""
    a, b = ((each - each.mean(0)) / spread_of(each) for each in (a, b))
    return a.T @ b / len(a)


def _follow(targets: Targets, level: Tensor, proprio: Tensor, rows: np.ndarray) -> None:
    """Find the value of proprioception that follows each entry, allowing it a few steps to get there."""
    for k in range(level.shape[1]):
        poses = targets.centre[k] + (proprio - targets.centre[k] + pi) % (2 * pi) - pi if targets.wraps[k] else proprio
        later = [poses[np.minimum(rows + lag, len(poses) - 1)] for lag in (0, 1, 2, 4)]
        fits = torch.cat([_correlations(level[rows, k, None], each) for each in later])
        lag, column = divmod(int(fits.abs().argmax()), proprio.shape[1])
        if fits[lag, column].square() > 0.85:
            wanted, pose = level[rows, k], later[lag][:, column]
            gain = fits[lag, column].sign() * wanted.std() / pose.std()
            offset = wanted.mean() - gain * pose.mean()
            # Mostly they are the same quantity, and a fit would only add its own error.
            same = (gain - 1).abs() < 0.2 and (wanted - pose).mean().abs() < 0.3 * wanted.std()
            targets.column[k], targets.gain[k], targets.offset[k] = column, 1 if same else gain, 0 if same else offset


def _judge(free: Tensor, followed: Tensor, level: Tensor, data: Recordings, rows: np.ndarray, motion: Tensor) -> Tensor:
    """Which of the `free` entries are targets, by how the arm and the picture answer them."""
    spread, change = spread_of(level), level[rows] - level[rows - 1]
    quiet = level[rows[motion <= motion.quantile(0.05)]]
    still = quiet.median(0).values
    # A speed is smooth too, and may be among the proprioception. But it has one value whenever nothing moves.
    speed = ~followed & (still.abs() < 0.15 * spread)
    if data.proprio is not None:
        speed |= _correlations(level[rows], data.proprio[rows + 1] - data.proprio[rows]).square().amax(1) > 0.4
    free = free & ~(speed & ((quiet - still).abs().quantile(0.8, dim=0) < 0.4 * spread))
    sizes = torch.stack([(each / spread)[:, free].norm(dim=1) for each in (change, level[rows] - still)], dim=1)
    by_change, by_level = _correlations(motion[:, None].float(), sizes)[0]
    likely = (by_change > by_level) | (followed[free].float().mean() > 0.5)
    return free & (followed | (likely & (change.std(0) < 0.4 * spread)))


def find_targets(data: Recordings) -> Targets | None:
    """By the spec if it says, and otherwise by the data. None if no entry is absolute."""
    spec, whole = data.action_spec, data.acted.actions
    if spec.delta or not spec.size:
        return None
    scale, targets = ActionScale(spec.size), Targets(spec.size)
    scale.calibrate(whole, spec.gripper_open is not None)
    jumps = whole.diff(dim=0).abs().index_fill(0, torch.from_numpy(data.acted.starts[1:] - 1), 0).amax(0)
    turn = (scale.high - scale.low - 2 * pi).abs() < 0.3
    targets.wraps = turn & (jumps > 1.8 * pi) & ((scale.low + pi).abs().minimum(scale.low.abs()) < 0.2)
    targets.centre = torch.atan2(whole.sin().mean(0), whole.cos().mean(0))
    targets.floor = torch.where(scale.low < -1, -pi, 0.0)
    # A joint that dwells in two places is no switch, and must not be snapped between them.
    abrupt = (jumps > 0.45 * (scale.high - scale.low)) | (torch.arange(spec.size) == spec.size - 1)
    free = (~(scale.is_switch & abrupt) | targets.wraps) & (scale.high > scale.low)

    data = data.acted.sample(SAMPLE)
    level, (rows, motion) = targets.unwrapped(data.actions), picture_motion(data)
    if data.proprio is not None:
        _follow(targets, level, data.proprio, rows)
    if spec.delta is None:
        free = _judge(free, targets.column >= 0, level, data, rows, motion)
    if not free.any():
        return None
    targets.is_target, targets.wraps, targets.usual = free, targets.wraps & free, level[data.starts].median(0).values
    targets.low, targets.high = targets.unwrapped(whole).aminmax(dim=0)
    targets.lead = 1.2 * (level - targets.pose(data.proprio)).abs().amax(0)
    return targets


def as_changes(data: Recordings, targets: Targets | None) -> Recordings:
    return replace(data, actions=targets.changes(data.actions, torch.from_numpy(data.starts))) if targets else data
