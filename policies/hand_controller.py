"""Closed-loop motions of the hand. Each is a generator of actions that reads `pose` and `closure` in between."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

import numpy as np

from gengoal.policies.hand import HandModel
from gengoal.policies.via_points import Motion, ViaPoint, ViaPointPolicy
from gengoal.set_down import SetDown, SetDownConfig, SetDownPhase

Actions = Generator[np.ndarray, None, bool]
"""It returns whether the motion succeeded."""
MIN_HOLDING_CLOSURE = 0.25
_STALL_STEPS, _MIN_PROGRESS, _MAX_CONTACT_ERROR = 5, 0.15, 4.0
"""A motion has stalled if its error, in tolerances, has not fallen by `_MIN_PROGRESS` in `_STALL_STEPS`."""
_GRIPPER_TIMEOUT_STEPS, _SETTLED_CLOSURE_CHANGE = 20, 0.05
_SET_DOWN = SetDownConfig(tolerance=1.6, min_progress=0.4, window_steps=4, max_steps=150)
_SET_DOWN_STEP = 2.0


class HandController:
    def __init__(self, hand: HandModel, policy: ViaPointPolicy, open_action: np.ndarray, closed_value: float) -> None:
        """`open_action` holds the open hand still, and `closed_value` is the last entry that closes it."""
        self._hand, self._policy, self._open_action, self._closed_value = hand, policy, open_action, closed_value
        self._recent_actions = np.zeros((len(hand.responses) - 1, len(hand.action_indices)))
        self.pose, self.closure, self.is_closed = np.zeros(4), 0.0, False

    def read_proprio(self, proprio: np.ndarray) -> None:
        self.pose, self.closure = self._hand.read_pose(proprio), float(self._hand.read_closure(proprio))

    def create_action(self, displacement: np.ndarray | None = None) -> np.ndarray:
        """With no `displacement`, the hand holds still and keeps its grip."""
        action, motion = (
            self._open_action.copy(),
            self._hand.compute_actions(np.zeros(4) if displacement is None else displacement),
        )
        action[self._hand.action_indices] += motion
        action[-1] = self._closed_value if self.is_closed else action[-1]
        self._recent_actions = np.vstack([motion, self._recent_actions[:-1]])
        return action

    def follow_path(self, via_points: Sequence[ViaPoint], should_abort: Callable[[], bool] = lambda: False) -> Actions:
        for via_point in via_points:
            via_point = replace(via_point, pose=via_point.pose.clip(*self._policy.pose_bounds))
            if not (yield from self._reach_via_point(via_point, should_abort)):
                return False
        return True

    def _reach_via_point(self, via_point: ViaPoint, should_abort: Callable[[], bool]) -> Actions:
        min_error, stalled_steps = np.inf, 0
        while (error := via_point.compute_error(self.pose)) >= 1:
            # The errors are summed, so that progress along any axis counts.
            total_error = float((np.abs(via_point.pose - self.pose) / via_point.tolerances[[0, 0, 1, 2]]).sum())
            progressed = total_error < min_error - _MIN_PROGRESS
            min_error, stalled_steps = (total_error, 0) if progressed else (min_error, stalled_steps + 1)
            if should_abort():
                return False
            if stalled_steps >= _STALL_STEPS:
                return error < (_MAX_CONTACT_ERROR if via_point.motion is Motion.CONTACT else 2)
            predicted_pose = self.pose + self._hand.predict_pending_displacement(self._recent_actions)
            yield self.create_action(self._policy.compute_displacement(predicted_pose, via_point.pose))
        return True

    def move_gripper(self, closed: bool) -> Actions:
        """Wait until the fingers have moved and stopped. Returns False if they never moved."""
        self.is_closed, initial_closure = closed, self.closure
        for _ in range(_GRIPPER_TIMEOUT_STEPS):
            if not closed and self.closure < MIN_HOLDING_CLOSURE:
                return True
            previous_closure = self.closure
            yield self.create_action()
            has_moved = abs(self.closure - initial_closure) > MIN_HOLDING_CLOSURE
            if has_moved and abs(self.closure - previous_closure) < _SETTLED_CLOSURE_CHANGE:
                return True
        return False

    def set_down_object(self, support_height: float = -np.inf) -> Actions:
        """Lower the hand until what it holds is supported. Returns False if that was not confirmed."""
        floor_height = float(self._policy.pose_bounds[0, 2])
        set_down = SetDown(replace(_SET_DOWN, floor_height=floor_height, support_height=support_height))
        while (phase := set_down.update_phase(self.pose[2])) in (SetDownPhase.LOWER, SetDownPhase.RAISE):
            step = min(_SET_DOWN_STEP, self._policy.max_steps[0]) * (1 if phase is SetDownPhase.RAISE else -1)
            yield self.create_action(np.array([0, 0, step, 0]))
        return phase is SetDownPhase.RELEASE
