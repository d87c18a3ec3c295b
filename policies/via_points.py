"""A motion primitive for one move: via points relative to the object and its destination, fitted to demonstrations."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from gengoal.latent import rotate_points

_POSITION_TOLERANCE, _HEIGHT_TOLERANCE, _YAW_TOLERANCE = 0.5, 0.5, 0.04
"""At a grasp or a release, in cells and radians."""
_TRANSIT_TOLERANCES = np.array([2.0, 2.0, 0.12])
_CORNER_SHARE = 0.25
"""The share of a climb that may overlap with the next horizontal motion."""
_FEEDBACK_GAIN = 0.85


class Motion(Enum):
    TRANSIT = auto()
    CONTACT = auto()
    """It ends on an object or a surface, so it may stall just short of its target."""


@dataclass(frozen=True)
class ViaPoint:
    pose: np.ndarray
    tolerances: np.ndarray
    """Horizontal, vertical and angular."""
    motion: Motion = Motion.TRANSIT

    def compute_error(self, hand_pose: np.ndarray) -> float:
        """In tolerances."""
        error = np.abs(self.pose - hand_pose)
        return float((np.array([np.hypot(*error[:2]), error[2], error[3]]) / self.tolerances).max())


@dataclass(frozen=True)
class ViaPointPolicy:
    travel_height: np.ndarray
    """At which the empty hand crosses the table."""
    carry_heights: np.ndarray
    """For each class, the height at which it is carried, or NaN if it is slid."""
    approach_offsets: np.ndarray
    """(classes, 2): the horizontal offset, in the object's frame, from which the hand comes and to which it leaves."""
    max_closures: np.ndarray
    """For each class, the closure over which the fingers are empty."""
    max_steps: np.ndarray
    """The longest displacement and the largest turn of one step."""
    pose_bounds: np.ndarray
    """(2, 4): the range of the demonstrations, with a margin."""
    lookout_poses: np.ndarray
    """(count, 4): hand poses from which the arm hides few objects, the best first."""

    def plan_transit(self, hand_pose: np.ndarray, target: np.ndarray, height: float) -> list[ViaPoint]:
        """Rise towards `height` and cross to above `target`, unless the hand is there already."""
        above = ViaPoint(np.array([*target[:2], height, target[3]]), _TRANSIT_TOLERANCES * (1, np.inf, 1))
        if above.compute_error(hand_pose) < 1:
            return []
        return [*self.plan_ascent(hand_pose, height), above]

    def plan_ascent(self, hand_pose: np.ndarray, height: float) -> list[ViaPoint]:
        tolerance = max(_CORNER_SHARE * (height - self.pose_bounds[0, 2]), _TRANSIT_TOLERANCES[1])
        pose = np.array([*hand_pose[:2], height, hand_pose[3]])
        return [ViaPoint(pose, np.array([np.inf, tolerance, np.inf]))] if hand_pose[2] < height - tolerance else []

    def _offset_pose(self, pose: np.ndarray, class_index: int) -> np.ndarray:
        return pose + np.append(rotate_points(self.approach_offsets[class_index], pose[3]), (0, 0))

    def _create_contact(self, pose: np.ndarray) -> ViaPoint:
        return ViaPoint(pose, np.array([_POSITION_TOLERANCE, _HEIGHT_TOLERANCE, _YAW_TOLERANCE]), Motion.CONTACT)

    def _plan_side_step(self, pose: np.ndarray, class_index: int) -> list[ViaPoint]:
        is_lateral = self.approach_offsets[class_index].any()
        return [ViaPoint(self._offset_pose(pose, class_index), _TRANSIT_TOLERANCES / 2)] if is_lateral else []

    def plan_approach(self, hand_pose: np.ndarray, source: np.ndarray, class_index: int) -> list[ViaPoint]:
        transit = self.plan_transit(hand_pose, self._offset_pose(source, class_index), float(self.travel_height))
        return [*transit, *self._plan_side_step(source, class_index), self._create_contact(source)]

    def plan_carry(self, hand_pose: np.ndarray, destination: np.ndarray, class_index: int) -> list[ViaPoint]:
        if np.isnan(height := float(self.carry_heights[class_index])):
            return [self._create_contact(np.array([*destination[:2], hand_pose[2], destination[3]]))]
        height = max(height, hand_pose[2], destination[2])
        transit = self.plan_transit(hand_pose, destination, height)
        return [*(transit or self.plan_ascent(hand_pose, height)), self._create_contact(destination)]

    def plan_retreat(self, hand_pose: np.ndarray, class_index: int) -> list[ViaPoint]:
        side_step = self._plan_side_step(hand_pose, class_index)
        return [*side_step, *self.plan_ascent(self._offset_pose(hand_pose, class_index), float(self.travel_height))]

    def compute_displacement(self, hand_pose: np.ndarray, target: np.ndarray) -> np.ndarray:
        """One step of proportional feedback, within the demonstrations' speeds."""
        step = _FEEDBACK_GAIN * (target - hand_pose)
        step[:3] *= self.max_steps[0] / max(np.linalg.norm(step[:3]), self.max_steps[0])
        step[3] = np.clip(step[3], -self.max_steps[1], self.max_steps[1])
        return step
