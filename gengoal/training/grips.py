"""Long play, cut where the hand closes and opens. A gripper that is driven by its speed becomes a switch first."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gengoal.learned import Learned
from gengoal.policies.action_scale import ActionScale
from gengoal.policies.targets import Targets
from gengoal.training.recordings import Recordings

FEWEST_GRIPS = 6
"""In the median episode, for data to be play."""
_DRIFT, _MIN_SATURATED_SHARE = 0.15, 0.35
_TURN, _ONSET = 2.2, 0.9
"""In steps at the usual squeeze: how far the summed command must come back to count, and from where it does."""


def _latched(squeeze: np.ndarray) -> np.ndarray:
    """Whether the hand is closing or closed at each step. `squeeze` is 1 for the usual command to close."""
    total, closed = squeeze.cumsum().tolist(), np.zeros(len(squeeze), bool)
    sign, extreme, onset = 1, 0.0, 0
    for step, value in enumerate(total):
        extreme = min(extreme, sign * value)
        if (back := sign * value - extreme) < _ONSET:
            onset = step + 1
        closed[step] = sign < 0
        if back > _TURN:
            closed[onset : step + 1], sign = sign > 0, -sign
            extreme, onset = sign * value, step + 1
    return closed


def find_squeeze(data: Recordings, targets: Targets | None, old: Learned | None) -> float | None:
    """The usual command to close, if the last entry of an action is the speed of a gripper.

    Over long play the moves of an arm cancel out. A gripper's do not, since it goes on squeezing what it holds.
    A switch with noise on it is read likewise.
    Episodes too short to tell are read as the play was that `old` learned from.
    """
    data, spec = data.acted, data.action_spec
    if not data or spec.gripper_open is not None or (targets and targets.is_target[-1]):
        return None
    scale, last = ActionScale(spec.size), data.actions[:, -1].numpy()
    scale.calibrate(data.actions)
    if scale.is_switch[-1]:
        return None
    if (
        old
        and old.config.play
        and old.config.action_spec == spec
        and old.actions.is_switch[-1]
        and last.min() < 0 < last.max()
    ):
        return -float(old.actions.rest[-1]) if old.actions.centre[-1] == 0 else None
    is_drifting = abs(last.mean()) > _DRIFT * last.std()
    is_noisy_switch = spec.size > 3 and (np.abs(last) == np.abs(last).max()).mean() > _MIN_SATURATED_SHARE
    if not is_drifting and not is_noisy_switch:
        return None
    # Without a drift, the gripper is taken to open in the first steps of an episode.
    sign = last.mean() if is_drifting else -last[(data.starts[:, None] + np.arange(3)).clip(max=len(last) - 1)].mean()
    squeeze = float(np.quantile(last, 0.95 if sign > 0 else 0.05))
    some = np.split(last / squeeze, data.starts[1:])[:: len(data) // 200 + 1] if squeeze else [last[:0]]
    grips = [np.diff(_latched(each).astype(int)).clip(0).sum() for each in some]
    return squeeze if np.median(grips) >= FEWEST_GRIPS and (last / squeeze).min() <= -0.5 else None


def as_switch(data: Recordings, squeeze: float | None) -> Recordings:
    """The gripper's commands, as a steady squeeze or its opposite."""
    if squeeze is None or not data.acted:
        return data
    actions, spans = data.actions.clone(), np.split(data.acted.actions[:, -1].numpy() / squeeze, data.acted.starts[1:])
    closed = torch.from_numpy(np.concatenate(list(map(_latched, spans))))
    actions[: len(closed), -1] = torch.where(closed, squeeze, -squeeze)
    return replace(data, actions=actions)


@dataclass(frozen=True)
class Gaps:
    """The spells with an open hand, as rows of the recordings. Between two of an episode lies one grip."""

    begin: np.ndarray
    end: np.ndarray
    episodes: np.ndarray

    @property
    def grips(self) -> np.ndarray:
        """The gaps that come before a grip and have another after it."""
        return np.flatnonzero(self.episodes[1:] == self.episodes[:-1])

    def settled(self, count: int) -> np.ndarray:
        """(gaps, count): rows spread over each gap, but for its edges, where fingers are still on the object."""
        return np.linspace(self.begin, self.end - 1, count + 3, axis=1)[:, 2:-1].round().astype(int)


def find_gaps(data: Recordings, engaged: Tensor) -> Gaps:
    free, episodes = ~engaged.numpy()[: len(data.acted.actions)], data.acted.episode_of
    breaks = np.r_[True, (free[1:] != free[:-1]) | (episodes[1:] != episodes[:-1]), True].nonzero()[0]
    begin, end = breaks[:-1][free[breaks[:-1]]], breaks[1:][free[breaks[:-1]]]
    return Gaps(begin, end, episodes[begin])


def is_play(data: Recordings, scale: ActionScale) -> bool:
    if not data.acted or not scale.is_switch.any():
        return False
    gaps = find_gaps(data, scale.engaged(data.actions))
    return bool(np.median(np.bincount(gaps.episodes[gaps.grips], minlength=len(data.acted))) >= FEWEST_GRIPS)
