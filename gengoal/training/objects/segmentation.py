"""Contact segments: the spans from a grasp to its release, and the keyframes that show the scene before and after."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

BEFORE_COUNT, AFTER_COUNT = 3, 2
KEYFRAME_SIDES = np.repeat([0, 1], [BEFORE_COUNT, AFTER_COUNT])
"""For each keyframe of a segment: 0 before the grasp, and 1 after the release."""
_MIN_DISPLACEMENT, _MIN_RETREAT = 0.04, 0.1
"""As shares of the extent of the hand's positions."""


@dataclass(frozen=True)
class Segments:
    """Rows of the dataset, one for each segment."""

    start_rows: np.ndarray
    """The start of the episode, or the row after the previous release."""
    grasp_rows: np.ndarray
    """Where the fingers have closed."""
    release_rows: np.ndarray
    end_rows: np.ndarray
    """The last row before the next grasp or the end of the episode."""

    def __len__(self) -> int:
        return len(self.grasp_rows)

    def select_rows(self, indices: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    def get_contact_poses(self, poses: np.ndarray) -> np.ndarray:
        """(segments, 2, 4): the hand at the grasp and at the release."""
        return poses[np.stack([self.grasp_rows, self.release_rows], axis=1)]


def _group_attempts(spans: np.ndarray, positions: np.ndarray, min_retreat: float) -> list[np.ndarray]:
    """Split `spans`, rows of a closing and an opening, where the hand withdraws by `min_retreat` in between."""
    retreats = [
        np.linalg.norm(positions[release : close + 1] - positions[release], axis=1).max()
        for release, close in zip(spans[:-1, 1], spans[1:, 0], strict=True)
    ]
    return np.split(spans, np.flatnonzero(np.array(retreats) > min_retreat) + 1)


def find_segments(poses: np.ndarray, is_empty: np.ndarray, is_closed: np.ndarray, steps: np.ndarray) -> Segments:
    """The spans in which the gripper was closed on something and moved. Regrasps on the spot make one segment."""
    rows, extent = [], float(np.linalg.norm(np.ptp(poses[:, :3], axis=0)))
    for first, stop in zip(starts := np.flatnonzero(steps == 0), [*starts[1:], len(steps)], strict=True):
        edges = first + np.flatnonzero(np.diff(is_closed[first:stop], prepend=False, append=False)).reshape(-1, 2)
        spans = []
        for group in _group_attempts(edges, poses[:, :3], _MIN_RETREAT * extent):
            displacements = np.diff(poses[group.clip(max=stop - 1), :3], axis=1)[:, 0]
            moves = group[np.linalg.norm(displacements, axis=1) > _MIN_DISPLACEMENT * extent]
            held_moves = moves[~is_empty[moves[:, 1].clip(max=stop - 1)]]
            if len(moves):
                close, release = (held_moves if len(held_moves) else moves)[[0, -1], [0, 1]]
                spans.append((group[0, 0], close, release, group[-1, 1]))
        for index, (_, close, release, _) in enumerate(spans):
            start = spans[index - 1][3] + 1 if index else first
            end = spans[index + 1][0] if index + 1 < len(spans) else stop - 1
            # The fingers centre the object, so the hand is read after the first step of closing.
            if first < close and start <= close < release - 1 < end - 1 and not is_empty[release]:
                rows.append((start, close + 1, release, end))
    return Segments(*np.array(rows, int).reshape(-1, 4).T)


def select_keyframe_rows(segments: Segments, poses: np.ndarray) -> np.ndarray:
    """(segments, keyframes): rows in which the hand is far from the object, and spread along its way."""
    keyframe_rows = []
    for start, grasp, release, end in zip(*vars(segments).values(), strict=True):
        rows = []
        for span, contact, count in (
            (np.arange(start, grasp), grasp, BEFORE_COUNT),
            (np.arange(release + 1, end + 1), release, AFTER_COUNT),
        ):
            distances = np.linalg.norm(poses[span, :3] - poses[contact, :3], axis=1)
            levels = distances.max() * np.linspace(1, 0.55, count)
            rows += span[np.abs(distances - levels[:, None]).argmin(1)].tolist()
        keyframe_rows.append(rows)
    return np.array(keyframe_rows)


@dataclass(frozen=True)
class Contacts:
    """One row for each segment. The second axis is the grasp and the release."""

    poses: np.ndarray
    """(segments, 2, 4), of the hand."""
    is_visible: np.ndarray
    """Whether the keyframes show the object there. One that is dropped into a deep container is out of sight."""

    def select_rows(self, indices: np.ndarray | int) -> Self:
        return type(self)(self.poses[indices], self.is_visible[indices])
