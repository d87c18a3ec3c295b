"""A linear model of how actions move the arm, read from a model's odometry and stored demonstrations.

Poses are standardised proprioception. Displacements are in standard deviations of the training actions.
"""

from functools import cached_property
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from gengoal.model import Model

_MIN_EFFECT_RATIO = 0.1
_MIN_LIFT = 0.4
_LIFT_STEPS = 5
_MIN_GRIPPER_CORRELATION, _GAP_TOLERANCE = 0.7, 0.1
_ACCELERATION_STEPS = 3
_MIN_SPEED_RATIO = 0.02
"""An arm that is slower, relative to its commands, is blocked and not speed-limited."""


class _GripperRange(NamedTuple):
    """Gaps are `sign` times the pose value at `column`."""

    column: int
    sign: float
    closed: float
    min_carry: float
    max_carry: float


class MotionModel:
    def __init__(self, model: Model) -> None:
        self.model, odometry, size = model, model.odometry, model.config.action_spec.size
        effect = (odometry.effect[:size] + odometry.effect[size:-1]) * ~model.actions.is_switch[:, None]
        predictable = (odometry.slack > 0) | ~odometry.slack.any()
        gains = effect.norm(dim=0) * predictable
        self.position_mask = gains > _MIN_EFFECT_RATIO * gains.max()
        """The pose values that actions move, as opposed to the gripper's."""
        self.effect = effect * self.position_mask
        """(action_size, arm_size): the change of pose for a unit displacement."""
        self.inverse_effect = torch.linalg.pinv(self.effect, rtol=0.02)

    def get_displacement(self, action: Tensor) -> Tensor:
        actions = self.model.actions
        return (action - actions.rest) / actions.scale * ~actions.is_switch

    @cached_property
    def _transition_rows(self) -> tuple[Tensor, Tensor]:
        """The rows of the stored demonstrations at which the gripper closes, and those at which it opens."""
        assert self.model.rehearsal
        changes = self.model.actions.engaged(self.model.rehearsal.actions).int().diff()
        changes[self.model.rehearsal.starts[1:] - 1] = 0
        return (changes > 0).nonzero()[:, 0] + 1, (changes < 0).nonzero()[:, 0] + 1

    @cached_property
    def up_direction(self) -> Tensor:
        """The unit displacement against gravity, or zero if demonstrations never lift what they grasp."""
        model, spec = self.model, self.model.config.action_spec
        direction = torch.zeros_like(model.actions.rest)
        if spec.names and "z" in spec.names and spec.frame in ("base", "world"):
            direction[spec.names.index("z")] = 1
        elif not model.rehearsal:
            direction = self.get_displacement(model.actions.retreat)
        elif all(map(len, self._transition_rows)):
            # A carry begins upwards and ends downwards, and its horizontal part cancels in the difference.
            (closing, opening), offsets = self._transition_rows, torch.arange(1, _LIFT_STEPS + 1)
            displacements = self.get_displacement(model.rehearsal.actions).to(direction)
            lift, descent = (
                displacements[rows.clamp(0, len(displacements) - 1)].mean((0, 1))
                for rows in (closing[:, None] + offsets, opening[:, None] - offsets)
            )
            direction = lift - descent
            direction *= direction.abs() >= max(_MIN_LIFT, float(direction.abs().max()) / 2)
        return torch.nn.functional.normalize(direction, dim=0)

    def compute_heights(self, poses: Tensor) -> Tensor:
        return poses.to(self.effect) @ self.inverse_effect @ self.up_direction

    def get_floor_height(self) -> float:
        """The lowest demonstrated height, if the model stores demonstrations."""
        return float(self.compute_heights(self.model.rehearsal.arm).min()) if self.model.rehearsal else -inf

    def get_max_release_height(self) -> float:
        """The highest at which demonstrations usually open the gripper, if the model stores any."""
        if not self.model.rehearsal or not len(rows := self._transition_rows[1]):
            return inf
        return float(self.compute_heights(self.model.rehearsal.arm[rows]).quantile(0.98))

    @cached_property
    def _gripper_range(self) -> _GripperRange | None:
        """None unless some pose value follows the gripper's commands in the stored demonstrations."""
        if not (rehearsal := self.model.rehearsal):
            return None
        poses, closed = (
            rehearsal.arm[1:].to(self.effect),
            self.model.actions.engaged(rehearsal.actions[:-1].to(self.effect)),
        )
        correlations = torch.corrcoef(torch.cat([closed[None], poses.T]))[0, 1:].nan_to_num() * ~self.position_mask
        heights, column = self.compute_heights(poses), int(correlations.abs().argmax())
        sign = -float(correlations[column].sign())
        gaps = sign * poses[:, column]
        carried = gaps[closed & (heights > heights.median())]
        if correlations[column].abs() < _MIN_GRIPPER_CORRELATION or not len(carried):
            return None
        return _GripperRange(column, sign, float(gaps.min()), *map(float, map(carried.quantile, (0.05, 0.95))))

    def is_grasping(self, pose: Tensor) -> bool:
        """Whether the gripper's gap is known to be in the range of the demonstrated carries."""
        if not (gripper := self._gripper_range):
            return False
        gap = gripper.sign * float(pose[gripper.column])
        return gripper.min_carry - _GAP_TOLERANCE <= gap <= gripper.max_carry + _GAP_TOLERANCE

    def is_empty(self, pose: Tensor) -> bool:
        """Whether the gripper is known to be fully closed, and further than on any demonstrated object."""
        if not (gripper := self._gripper_range):
            return False
        gap = gripper.sign * float(pose[gripper.column])
        return gap < min(gripper.closed + _GAP_TOLERANCE, gripper.min_carry - 2 * _GAP_TOLERANCE)


class SpeedEstimator:
    """The arm's top speed relative to that of its commands, so that step budgets follow any speed limit."""

    def __init__(self, motion: MotionModel) -> None:
        self._motion, self._max_measured, self._max_commanded = motion, 0.0, 0.0
        self._step_count, self.speed_ratio = 0, 1.0

    def update_estimate(self, action: Tensor, pose_change: Tensor) -> None:
        motion = self._motion
        self._max_measured = max(self._max_measured, float((pose_change @ motion.inverse_effect).norm()))
        commanded = motion.get_displacement(action) @ motion.effect @ motion.inverse_effect
        self._max_commanded = max(self._max_commanded, float(commanded.norm()))
        limited = _MIN_SPEED_RATIO * self._max_commanded < self._max_measured < self._max_commanded
        self._step_count += 1
        if self._step_count > _ACCELERATION_STEPS:
            self.speed_ratio = self._max_measured / self._max_commanded if limited else 1.0
