"""A dataset as the hand's trajectory, its contact segments and their keyframes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from gengoal.policies.action_scale import ActionScale
from gengoal.policies.hand import HandModel
from gengoal.training.objects.fingertips import Fingertips, locate_fingertips, select_motion_rows
from gengoal.training.objects.hand_fit import fit_hand_model
from gengoal.training.objects.keyframes import compute_change_maps, read_keyframes
from gengoal.training.objects.segmentation import Segments, find_segments, select_keyframe_rows
from gengoal.training.recordings import Recordings
from gengoal.training.request import Request

_EMPTY_GAP_SHARE = 0.06


@dataclass(frozen=True)
class Commands:
    """One row for each frame of the episodes that have actions."""

    displacements: np.ndarray
    """The actions, less the one that holds still."""
    is_closed: np.ndarray
    """Whether the action closes the gripper."""
    steps: np.ndarray
    """From the start of the episode."""


def read_commands(data: Recordings, actions: ActionScale) -> Commands:
    data = data.acted
    is_closed = (data.actions[:, -1] > actions.centre[-1]) != (actions.rest[-1] > actions.centre[-1])
    steps = np.arange(len(data.actions)) - data.starts[data.episode_of]
    return Commands((data.actions - actions.rest).double().numpy(), is_closed.numpy(), steps)


@dataclass(frozen=True)
class Trajectories(Commands):
    proprio: np.ndarray

    def fit_hand(self) -> HandModel:
        return fit_hand_model(self.displacements, self.proprio, self.is_closed, self.steps)

    def find_segments(self, hand: HandModel) -> Segments:
        """A gap is either a distance, which is 0 on nothing, or a share of closing, which is 1."""
        gaps, open_gap = self.proprio[:, hand.columns[4]], hand.offsets[4]
        empty_gap = float(hand.scales[4] > 0)
        is_empty = np.abs(gaps - empty_gap) < _EMPTY_GAP_SHARE * abs(open_gap - empty_gap)
        at_releases = is_empty[1:][self.is_closed[:-1] & ~self.is_closed[1:]]
        if 2 * at_releases.sum() > len(at_releases):  # The gap is a command, or the objects are thin.
            is_empty[:] = False
        return find_segments(hand.read_pose(self.proprio), is_empty, self.is_closed, self.steps)


@dataclass(frozen=True)
class Demonstrations:
    trajectories: Trajectories
    segments: Segments
    keyframe_rows: np.ndarray
    keyframes: np.ndarray
    """uint8 (segments, keyframes, height, width, 3)"""

    def select_rows(self, mask: np.ndarray) -> Self:
        return replace(
            self,
            segments=self.segments.select_rows(mask),
            keyframe_rows=self.keyframe_rows[mask],
            keyframes=self.keyframes[mask],
        )

    def get_contact_poses(self, hand: HandModel) -> np.ndarray:
        return self.segments.get_contact_poses(hand.read_pose(self.trajectories.proprio))

    @cached_property
    def change_maps(self) -> Tensor:
        """Read it only after the keyframes are registered."""
        return compute_change_maps(self.keyframes)

    def get_frames(self) -> np.ndarray:
        """A view of `keyframes`, with one axis for all of them."""
        return self.keyframes.reshape(-1, *self.keyframes.shape[2:])


def load_demonstrations(
    request: Request, data: Recordings, trajectories: Trajectories, hand: HandModel, max_segments: int
) -> Demonstrations:
    segments = trajectories.find_segments(hand)
    segments = segments.select_rows(np.linspace(0, len(segments) - 1, min(len(segments), max_segments)).astype(int))
    rows = select_keyframe_rows(segments, hand.read_pose(trajectories.proprio))
    return Demonstrations(trajectories, segments, rows, read_keyframes(request, data, rows))


def load_fingertips(request: Request, data: Recordings, trajectories: Trajectories, hand: HandModel) -> Fingertips:
    positions = hand.read_pose(trajectories.proprio)[:, :3]
    rows = select_motion_rows(positions, trajectories.steps)
    return locate_fingertips(read_keyframes(request, data, rows), positions[rows])
