"""The gripper's path since it closed, and the actions that end a carry without a drop."""

import torch
from torch import Tensor

from gengoal.policies.motion import MotionModel
from gengoal.set_down import SetDown, SetDownConfig, SetDownPhase

# Distances are in standard deviations of the training actions, about 2 cm on the bench.
_TOLERANCE, _STEP_SIZE, _MIN_PROGRESS = 0.4, 0.6, 0.15
_WINDOW_STEPS, _MAX_STEPS = 3, 40
_MAX_POSE_JUMP, _MAX_GRIPPER_JUMP = 5.0, 0.6


class Carry:
    def __init__(self, motion: MotionModel, closed_action: Tensor) -> None:
        self._motion, self.hold_action = motion, motion.model.actions.hold(closed_action)
        self.poses: list[Tensor] = []
        self.set_down: SetDown | None = None

    def is_lifted(self) -> bool:
        """Whether the gripper has risen since it closed. A handle or a pressed object never has."""
        heights = self._motion.compute_heights(torch.stack(self.poses))
        return bool((heights - heights.cummin(0).values).max() > _TOLERANCE)

    def is_above_release_height(self) -> bool:
        """Whether the gripper is higher than where it closed, and than where demonstrations open it."""
        heights = self._motion.compute_heights(torch.stack(self.poses))
        return bool(heights[-1] > max(float(heights.min()), self._motion.get_max_release_height()) + _TOLERANCE)

    def is_continued_by(self, pose: Tensor) -> bool:
        """Whether `pose` can follow the last one with the gripper still closed, as it cannot after a reset."""
        change, motion = pose - self.poses[-1], self._motion
        gripper_jump = (change * ~motion.position_mask).abs().max()
        return bool((change @ motion.inverse_effect).norm() < _MAX_POSE_JUMP and gripper_jump < _MAX_GRIPPER_JUMP)

    def begin_set_down(self, speed_ratio: float) -> None:
        slowdown = min(3 * speed_ratio, 1.0)  # Lowering asks for about a third of the top speed.
        config = SetDownConfig(
            _TOLERANCE,
            _MIN_PROGRESS * slowdown,
            _WINDOW_STEPS,
            round(_MAX_STEPS / slowdown),
            floor_height=self._motion.get_floor_height(),
            support_height=float(self._motion.compute_heights(torch.stack(self.poses)).min()),
        )
        self.set_down = SetDown(config)

    def select_set_down_action(self) -> Tensor | None:
        """None once `set_down.phase` is `RELEASE` or `FAILED`."""
        assert self.set_down
        motion, actions = self._motion, self._motion.model.actions
        phase = self.set_down.update_phase(float(motion.compute_heights(self.poses[-1])))
        if phase in (SetDownPhase.RELEASE, SetDownPhase.FAILED):
            return None
        step = (_STEP_SIZE if phase is SetDownPhase.RAISE else -_STEP_SIZE) * motion.up_direction * actions.scale
        return (self.hold_action + step).clamp(actions.low, actions.high)
