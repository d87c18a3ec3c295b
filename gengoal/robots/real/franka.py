"""The Franka Panda and FR3, through franky's Cartesian impedance tracker, which makes torques at 1 kHz."""

import time
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace

import franky
import numpy as np
from scipy.spatial.transform import Rotation

from gengoal.errors import RobotFault
from gengoal.robots.real.driver import Driver, Reading, as_fault
from gengoal.robots.real.feedforward import ExpiryTimer, limit_feedforward
from gengoal.robots.real.file import RobotFile
from gengoal.robots.real.franka_threads import ERRORS, Hand, Urgent
from gengoal.robots.safety import Command
from gengoal.robots.sim.arms import PANDA

JOINT_LIMITS = {
    "panda": np.array([link.limits for link in PANDA.links]).T,
    "fr3": np.array(
        [
            (-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159),
            (2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159),
        ]
    ),
}
_DOWN = Rotation.from_rotvec([np.pi, 0, 0])
_TURNING_STIFFNESS, _MAX_TURNING_LEAD, _POSTURE_STIFFNESS = 50.0, 0.15, 10.0
_MAX_LEAD = 0.1
_HAND_MASS = 8.0
"""The arm's apparent mass at the hand, in kg. franky's default damping is critical for 1 kg, so the hand overshoots."""
_REFLEX_MARGIN = 15.0
"""The arm's own collision reflex is set this many newtons over the force limit."""
_JOINT_LEVERS = np.array([0.7, 0.7, 0.7, 0.7, 0.25, 0.25, 0.25])
"""The distances, in m, at which that force acts on each joint."""
_MAX_REFLEX_TORQUES = 0.85 * np.array([link.torque for link in PANDA.links])
"""A threshold over a joint's torque limit would never trip."""
_EMPTY_GAP = 0.002
_TRIM_RATE, _MAX_TRIM = 5.0, 0.005
_STILL_JOINT_SPEED, _STILL_SECONDS, _STOP_TIMEOUT = 0.01, 0.1, 1.0
_BY_HAND = {franky.RobotMode.UserStopped: "its stop button is pressed", franky.RobotMode.Guiding: "it is being guided"}


def _compute_damping(stiffness: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(_HAND_MASS * stiffness)


class Franka(Driver):
    tick = 0.01
    tracking_lag = 0.1

    def __init__(self, file: RobotFile, passive: bool) -> None:
        self._file, reflex = file, file.limits.max_force + _REFLEX_MARGIN
        self._tracker: franky.CartesianImpedanceTracker | None = None
        realtime = franky.RealtimeConfig.Enforce if file.require_realtime else franky.RealtimeConfig.Ignore
        joint_thresholds = np.minimum(reflex * _JOINT_LEVERS, _MAX_REFLEX_TORQUES)
        wrench_thresholds = np.repeat([reflex, joint_thresholds[-1]], 3)
        self._urgent = Urgent()
        with ExitStack() as failing, as_fault(f"cannot connect to the {file.arm} at {file.address}", *ERRORS):
            failing.callback(self._urgent.close)
            self._robot = self._urgent.call(franky.Robot, file.address, realtime_config=realtime)
            if not passive and self._robot.state.robot_mode == franky.RobotMode.Reflex:
                self._robot.recover_from_errors()
            self._robot.set_collision_behavior(joint_thresholds, wrench_thresholds)
            self._hand = Hand(self._urgent.call(franky.Gripper, file.address))
            failing.pop_all()
        self._position, self._velocity, self._timestamp = np.zeros(3), np.zeros(3), -np.inf
        self._trim = np.zeros(3)
        self._target_pose, self._feedforward_timer = franky.Affine(), ExpiryTimer(self._end_feedforward)

    def _linked(self) -> AbstractContextManager[None]:
        return as_fault(f"lost the link to the arm at {self._file.address}", *ERRORS)

    def _require_not_by_hand(self, state: franky.RobotState) -> None:
        if cause := _BY_HAND.get(state.robot_mode):
            raise RobotFault(f"the arm is stopped, since {cause}")

    def read(self) -> Reading:
        with self._linked():
            if error := self._hand.link_error or self._hand.command_fault:
                raise error
            if self._tracker and not self._tracker.is_running:  # After a reflex, set_target raises nothing.
                self._explain_stop()
            state = self._robot.state
        self._require_not_by_hand(state)
        if state.robot_mode == franky.RobotMode.Reflex:
            raise RobotFault(f"the arm is stopped by a reflex: {state.last_motion_errors}", recoverable=True)
        tilt = (Rotation.from_quat(state.O_T_EE.quaternion) * _DOWN.inv()).as_rotvec()
        hand, position, timestamp = self._hand.state, np.array(state.O_T_EE.translation), state.time.to_sec()
        if timestamp > self._timestamp:
            self._velocity = (position - self._position) / (timestamp - self._timestamp)
            self._position, self._timestamp = position, timestamp
        grasping = hand.is_grasped and hand.width > _EMPTY_GAP
        return Reading(position, tilt, hand.width, timestamp, grasping)

    def _explain_stop(self) -> None:
        error = self._stop()
        self._require_not_by_hand(self._robot.state)
        if isinstance(error, franky.ControlException):
            raise RobotFault(f"a reflex stopped the arm: {error}", recoverable=True)
        raise error or RobotFault("the arm's controller ended by itself")

    def _stop(self) -> Exception | None:
        """Returns what ended the tracker, if something had."""
        with self._feedforward_timer.lock:
            tracker, self._tracker = self._tracker, None
        try:
            if tracker:
                tracker.stop()
        except ERRORS as error:
            return error.with_traceback(None)
        return None

    def _gains(self, stiffness: np.ndarray) -> franky.CartesianImpedanceGains:
        turning = np.full(3, _TURNING_STIFFNESS)
        damping = np.append(_compute_damping(stiffness), 2 * np.sqrt(turning))
        return franky.CartesianImpedanceGains.diagonal(np.append(stiffness, turning), damping)

    def engage(self) -> None:
        limits, (lower, upper) = self._file.limits, JOINT_LIMITS[self._file.arm]
        if self._tracker:
            return
        # The tracker's clip bounds the force between our set points too, but cannot change. One that suited the
        # stiffest setting would leave the softest too weak to carry anything, so there the reflex is the backstop.
        softest = limits.min_stiffness if self._file.actions_variable_stiffness else limits.max_stiffness
        with as_fault("cannot take control of the arm", *ERRORS):
            self._tracker = self._urgent.call(
                franky.CartesianImpedanceTracker,
                self._robot,
                gains=self._gains(np.full(3, limits.max_stiffness)),
                translational_error_clip=np.full(3, min(limits.max_force / softest, _MAX_LEAD)),
                rotational_error_clip=np.full(3, _MAX_TURNING_LEAD),
                posture_task=franky.PostureTask(self._robot.state.q, _POSTURE_STIFFNESS),
                lower_joint_limits=lower,
                upper_joint_limits=upper,
                gains_time_constant=2 * self.tick,
            )

    def send(self, command: Command, seconds: float) -> None:
        if self._tracker:
            turn = Rotation.from_rotvec(command.tilt) * _DOWN
            self._tracker.set_gains(gains=self._gains(command.stiffness))
            damping = _compute_damping(command.stiffness)
            self._update_trim(command, seconds)
            trimmed = replace(command, velocity=command.velocity + command.stiffness * self._trim / damping)
            velocity = limit_feedforward(trimmed, damping, self._position, self._velocity, self._file.limits)
            with self._feedforward_timer.lock:
                self._target_pose = franky.Affine(command.position, turn.as_quat())
                self._tracker.set_target(self._target_pose, franky.Twist(velocity))
                self._feedforward_timer.renew()
            if command.open is not None:
                self._hand.requested_open = command.open

    def _update_trim(self, command: Command, seconds: float) -> None:
        """Joint friction stops the hand millimetres off its set point. Integral action removes that before a grasp."""
        if command.open is False and self.is_gripper_pending(False):
            change = _TRIM_RATE * seconds * (command.position - self._position)
            self._trim = (self._trim + change).clip(-_MAX_TRIM, _MAX_TRIM)
        else:
            self._trim = np.zeros(3)

    def _end_feedforward(self) -> None:
        """The tracker would keep pushing with the last velocity if set points stopped coming."""
        if self._tracker:
            self._tracker.set_target(self._target_pose)

    def is_gripper_pending(self, gripper_open: bool) -> bool:
        """The hand takes about a second for a command."""
        return self._hand.settled_open != gripper_open

    def _wait_until_still(self) -> None:
        """franky stops by fading the last torque into damping, under which a moving hand coasts for centimetres."""
        deadline = time.monotonic() + _STOP_TIMEOUT
        with suppress(*ERRORS):  # `_stop` reports it.
            while self._tracker and self._tracker.is_running and time.monotonic() < deadline:
                time.sleep(_STILL_SECONDS)
                if np.abs(self._robot.state.dq).max() < _STILL_JOINT_SPEED:
                    return

    def release(self) -> None:
        self._wait_until_still()
        if error := self._stop():
            raise RobotFault(f"the arm did not stop cleanly: {error}")

    def recover(self) -> None:
        self._stop()
        with as_fault("the arm did not recover", *ERRORS):
            self._require_not_by_hand(self._robot.state)
            self._robot.recover_from_errors()
        self._hand.command_fault = None

    def close(self) -> None:
        self._stop()
        self._feedforward_timer.close()
        self._hand.close()
        self._urgent.close()
        del self._robot
