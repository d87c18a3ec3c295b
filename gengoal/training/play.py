"""What long play teaches without labels: its objects, where they are in each frame, and its stages."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gengoal.encoders.discovery import MAX_OBJECTS
from gengoal.encoders.fixtures import find_fixtures
from gengoal.encoders.loose import LooseObjects, backdrops, find_loose
from gengoal.encoders.rests import FRAMES_A_REST, Rests
from gengoal.states import PIXEL
from gengoal.training.batches import Sightings
from gengoal.training.grips import Gaps
from gengoal.training.recordings import Recordings
from gengoal.training.stages import MOVED, Stages
from gengoal.training.turns import find_turns

_EXPLAINED = 0.7
"""The share of grips that the objects must account for."""
_SETTLING = 3
"""Frames for which an object may go on moving once the hand starts to open."""


@dataclass(frozen=True)
class Playthings:
    """The fixtures come first, so that a drawer leads and what is in it rides along."""

    fixtures: int
    loose: int
    sightings: Sightings


def _follow_carried(
    data: Recordings, gaps: Gaps, loose: LooseObjects, behind: np.ndarray, moved: np.ndarray, labels: np.ndarray
) -> None:
    """Label each loose object in the frames in which it is held."""
    for grip, held in np.argwhere(moved):
        gap = gaps.grips[grip]
        rows = np.arange(gaps.end[gap], gaps.begin[gap + 1])
        centres, shown = loose.locate(data.frames(rows), behind[gap])
        labels[rows, held] = np.c_[centres[:, held], np.where(shown[:, held] > 0.3, 1, np.nan)]


def find_playthings(data: Recordings, gaps: Gaps, rng: np.random.Generator) -> Playthings | None:
    """None if what the grips change cannot be put down to a few objects."""
    samples = gaps.settled(FRAMES_A_REST)
    rests = Rests.of(map(data.frames, samples), gaps.grips)
    fixtures = find_fixtures(rests, rng)
    changes = np.reshape([fixture.stirred(rests) for fixture in fixtures], (-1, len(gaps.grips))).T > 0
    stirred = changes.sum(1) > 0
    behind = backdrops(rests, fixtures, rng)
    middle, each = data.frames(samples[:, FRAMES_A_REST // 2]), np.arange(len(samples))
    loose = find_loose(rests, behind, ~stirred, middle[rests.arm_mask(middle, each, each)])
    if not 0 < len(fixtures) + len(loose) <= MAX_OBJECTS:
        return None
    tables, moved = [fixture.keypoints()[:, None] for fixture in fixtures], changes[:, :0]
    if loose:
        keypoints, moved = loose.follow(rests, map(data.frames, samples), behind)
        tables.append(keypoints)
    if (stirred | (moved.sum(1) == 1)).mean() < _EXPLAINED:
        return None
    places = np.concatenate(tables, axis=1).astype(np.float32)

    rows = np.arange(len(data.actions))
    earlier = (np.searchsorted(gaps.begin, rows, "right") - 1).clip(0)
    later = np.searchsorted(gaps.end, rows, "right").clip(max=len(gaps.end) - 1)
    settled = (np.searchsorted(gaps.begin + _SETTLING, rows, "right") - 1).clip(0)
    steady = np.linalg.norm(places[settled] - places[later], axis=2) < 0.5 * PIXEL
    inside = (gaps.episodes[earlier] == data.episode_of) & (gaps.episodes[later] == data.episode_of)
    labels = places[later]
    labels[..., 2][~(steady & inside[:, None])] = np.nan
    _follow_carried(data, gaps, loose, behind, moved & ~stirred[:, None], labels[:, len(fixtures) :])

    def arm_mask(rows: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return rests.arm_mask(frames, earlier[rows], later[rows])

    after = gaps.grips + 1
    ends = [
        each & (abs(fixture.travel[after] - end) < 0.4)
        for fixture, each in zip(fixtures, changes.T, strict=True)
        for end in (0, 1)
    ]
    turns = find_turns(data, [gaps.begin[after[each]] for each in ends])
    return Playthings(len(fixtures), len(loose), Sightings(torch.from_numpy(labels), arm_mask, turns))


def _is_tidy(before: Tensor, after: Tensor) -> bool:
    """Whether all that moved went the same way or was hidden or revealed. Anything else was knocked."""
    shifts = (after - before)[(before[:, 2] > 0) & (after[:, 2] > 0), :2]
    lengths = shifts.norm(dim=1)
    return len(shifts) < 2 or bool(
        (shifts @ shifts.T > 0.8 * lengths * lengths[:, None]).all() and lengths.min() > 0.4 * lengths.max()
    )


def grip_stages(states: Tensor, arm: Tensor, gaps: Gaps) -> Stages | None:
    """A stage for each grip that changed something. It begins where the hand was farthest from the object.

    Play wanders between its moves, and a policy that copied the wandering would not know where it was going.
    """
    rests, rows = states[gaps.settled(FRAMES_A_REST)].median(1).values, []
    for gap in gaps.grips:
        moved = (rests[gap + 1] - rests[gap]).norm(dim=1, keepdim=True) > MOVED
        closed, released, room = gaps.end[gap], gaps.begin[gap + 1], gaps.end[gap + 1] - gaps.begin[gap + 1]
        if moved.any() and _is_tidy(rests[gap][moved[:, 0]], rests[gap + 1][moved[:, 0]]):
            stirred = ((states[closed : released + 1] - rests[gap]).norm(dim=2) > MOVED)[:, moved[:, 0]].any(1)
            contact = arm[closed + int(stirred.byte().argmax())]
            begin = gaps.begin[gap] + int((arm[gaps.begin[gap] : closed] - contact).norm(dim=1).argmax())
            finished = released + min(room // 3, 8)
            after = torch.where(moved, rests[gap + 1], rests[gap])
            rows.append((rests[gap], after, begin, released, finished, min(finished + 4, released + room)))
    return Stages(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))) if rows else None
