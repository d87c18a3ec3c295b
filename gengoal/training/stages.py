"""Cutting episodes into stages: from one rest of the scene, through one object's move, to the next rest."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gengoal.states import PIXEL, StateSpace

_STILL, MOVED = 0.7 * PIXEL, 1.5 * PIXEL
_TOLERANCE = 1.8 * PIXEL
_MIN_REST = 3
_MAX_PAUSE = 25
"""Moves of one object that are fewer frames apart than this are one stage: a pause, or a second grasp."""


@dataclass(frozen=True)
class Stages:
    """One row a stage. Times are rows of the recordings."""

    before: Tensor
    after: Tensor
    begin: Tensor
    released: Tensor
    finished: Tensor
    """When the hand has let go and is clear."""
    end: Tensor


@dataclass
class _Move:
    objects: set[int]
    first: int
    last: int


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.norm(a - b, axis=-1)


def _rests(track: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """(first frame, last frame, state) of each spell in which one object stays put."""
    rests, first = [], 0
    while first < len(track):
        left = np.flatnonzero(_apart(track[first : first + 200], track[first]) > _STILL)
        stop = first + left[0] if len(left) else min(first + 200, len(track))
        if stop - first >= _MIN_REST or first == 0 or stop == len(track):
            rests.append((first, stop - 1, np.sort(track[first:stop], axis=0)[(stop - first) // 2]))
        first = stop
    return rests


def _episode_moves(states: np.ndarray) -> list[tuple[_Move, np.ndarray, np.ndarray]]:
    """Each move, with the state before and after it."""
    rests = [_rests(states[:, k]) for k in range(states.shape[1])]
    pieces = [
        _Move({k}, a[1], b[0])
        for k, spells in enumerate(rests)
        for a, b in pairwise(spells)
        if _apart(a[2], b[2]) > _STILL
    ]

    def state(time: int, before: bool) -> np.ndarray:
        """Each object's longest rest among those that agree with its last before `time`, or its first after."""
        found = []
        for spells in rests:
            side = [s for s in spells if s[0] <= time][::-1] if before else [s for s in spells if s[1] >= time]
            alike = [s for s in side[:3] if _apart(s[2], side[0][2]) < MOVED]
            found.append(max(alike, key=lambda s: s[1] - s[0])[2])
        return np.stack(found)

    def real(move: _Move) -> bool:
        changed = _apart(state(move.first, True), state(move.last, False)) > MOVED
        move.objects = {k for k in move.objects if changed[k]}
        return bool(move.objects)

    # Each object's own pieces are joined first, so that a wobble which comes to nothing links no two stages.
    own = [move for k in range(len(rests)) for move in _join([p for p in pieces if k in p.objects], _MIN_REST + 3)]
    found = []
    for move in filter(real, _join(list(filter(real, own)), _MAX_PAUSE)):
        before, moved = state(move.first, True), np.isin(range(len(rests)), list(move.objects))
        found.append((move, before, np.where(moved[:, None], state(move.last, False), before)))
    return found


def _join(moves: list[_Move], pause: int) -> list[_Move]:
    joined: list[_Move] = []
    for move in sorted(moves, key=lambda m: m.first):
        if joined and move.first <= joined[-1].last + (pause if move.objects & joined[-1].objects else 0):
            joined[-1] = _Move(joined[-1].objects | move.objects, joined[-1].first, max(joined[-1].last, move.last))
        else:
            joined.append(move)
    return joined


def find_stages(states: Tensor, engaged: Tensor, starts: np.ndarray, lengths: np.ndarray) -> Stages | None:
    """`engaged` says, for each frame, whether the action taken in it keeps the hand closed."""
    rows, tracks, closed = [], states.numpy(), engaged.numpy()
    for start, length in zip(starts, lengths, strict=True):
        moves, begin = _episode_moves(tracks[start : start + length]), 0
        for index, (move, before, after) in enumerate(moves):
            last = index == len(moves) - 1
            horizon = length - 1 if last else moves[index + 1][0].first
            held = closed[start : start + horizon + 1]
            openings = np.flatnonzero(held[:-1] & ~held[1:]) + 1
            openings = openings[openings > move.first]
            released = openings[np.abs(openings - move.last).argmin()] if len(openings) else move.last
            finished = released + min(round(0.8 * (horizon - released)), 10)
            end = length if last else finished + 1
            rows.append((before, after, start + begin, start + released, start + finished, start + end))
            begin = finished
    return Stages(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))) if rows else None


def calibrate_space(space: StateSpace, stages: Stages, states: Tensor) -> None:
    """An object's tolerance is above the wobble of its keypoint at rest, and well below its usual move."""
    both = torch.cat([stages.before, stages.after])
    lead = space.lead(stages.before, stages.after)
    travel = (stages.after - stages.before)[..., :2].norm(dim=2)
    wobble = (states[stages.end - 1] - states[stages.begin]).norm(dim=2)
    visible = stages.before[..., 2] * stages.after[..., 2] > 0
    for k in range(space.objects):
        places = both[both[:, k, 2] > 0, k, :2]
        if len(places):
            space.centre[k] = places.mean(0)
            space.spread[k] = (places - places.mean(0)).square().mean().sqrt().clamp(min=2 * PIXEL)
        moves = travel[(lead == k) & visible[:, k], k]
        wobbles = wobble[(travel[:, k] < MOVED) & (wobble[:, k] < 4 * PIXEL) & visible[:, k], k]
        noise = 1.1 * float(wobbles.quantile(0.98)) if len(wobbles) else 0.0
        ceiling = 0.25 * float(moves.median()) if len(moves) else np.inf
        space.tolerance[k] = max(min(max(_TOLERANCE, noise), ceiling), PIXEL)
