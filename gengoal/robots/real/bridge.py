"""The WidowX 250 S, through the robot server of BridgeData.

The server adds each displacement to its own last target. This driver keeps a copy of that target, and sends the
difference to the next set point. When the copy is in doubt, both are set to the measured pose.
"""

import time
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gengoal.data.conventions import BRIDGE
from gengoal.errors import RobotFault
from gengoal.robots.real.bridge_link import Array, Link
from gengoal.robots.real.driver import Driver, Reading, as_fault
from gengoal.robots.real.file import RobotFile
from gengoal.robots.safety import Command

SERVOS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
_ANSWER_SECONDS, _REBOOT_SECONDS, _INIT_SECONDS = 1.0, 5.0, 30.0
_DONE, _FAILED, _NOT_INITIALISED = 1, 2, 3
_FINGER = (0.010, 0.035)
"""One finger's positions at the server's 0 and 1."""
_OPEN_GAP, _EMPTY_GAP = 0.068, 0.032
"""Between these gaps, in m, the fingers are on an object."""
_CLOSING_TIMEOUT = 1.0
_IMAGE_SIZE = 128
"""Of a second image that the server always makes and gengoal ignores. Smaller ones take it longer."""
_MIN_LEAD, _MIN_MOTION, _BLOCKED_STEPS = 0.015, 0.002, 3
_DOWN = Rotation.from_rotvec([0, np.pi / 2, 0])
_MARGIN, _CEILING = 0.05, 0.7
"""The server's box is the wider, so that it never clips and the copy of its target stays true."""
_UNINITIALISED = "the robot server is not initialised; `gengoal snap` does that, which opens the gripper"


class Bridge(Driver):
    def __init__(self, file: RobotFile, passive: bool) -> None:
        self._file, self._link, self._open = file, Link(file.address, file.port), True
        self._reading: Reading | None = None
        self._warmed_up = self._closing_verified = False
        self._closing_seconds, self._blocked_steps, self._last_hand = 0.0, np.zeros(3, int), np.zeros(3)
        self._target: tuple[np.ndarray, Rotation] | None = None
        try:
            if "step_action" not in str(self._link.ask({"type": "hash"}, 2 * _ANSWER_SECONDS).get("payload")):
                raise RobotFault(f"what answers at {self._link.name} is no Bridge robot server")
            if not passive and not self._observe():
                self._initialise()
        except BaseException:
            self.close()
            raise

    def _act(self, key: str, payload: dict[str, Any], seconds: float = _ANSWER_SECONDS) -> None:
        status = self._link.ask({"type": "act", "key": key, "payload": payload}, seconds).get("status")
        if status == _FAILED:
            raise RobotFault(f"the server failed to {key}, which it does on an overload", recoverable=True)
        if status != _DONE:
            raise RobotFault(_UNINITIALISED if status == _NOT_INITIALISED else f"the server did not understand {key}")

    def _observe(self, seconds: float = _ANSWER_SECONDS) -> Reading | None:
        reply = self._link.ask({"type": "obs", "keys": {"state", "full_image"}}, seconds)
        if isinstance(reply.get("state"), dict):
            return None
        with as_fault("the robot server's observation was refused", Exception):
            state = np.array(reply["state"], float).ravel()
            if not isinstance(reply["full_image"], bytes) or len(state) < 4 or not np.isfinite(state).all():
                raise ValueError("it lacks a picture or a finite state")
        # Another program may have left it with fewer axes, until it is initialised.
        tilt = Rotation.from_euler("xyz", state[3:6]).as_rotvec() if len(state) == BRIDGE.size else np.zeros(3)
        opening = 2 * float(np.interp(state[-1], (0, 1), _FINGER))
        return Reading(
            state[:3], tilt, opening, time.monotonic(), _EMPTY_GAP < opening < _OPEN_GAP, reply["full_image"]
        )

    def _initialise(self) -> None:
        """With these settings `init` opens the gripper and moves nothing else.

        It is only for a fresh server. A second `init` would drop what is held, and either move the arm or leave the
        old gripper controller running, which holds the fingers open.
        """
        file = self._file
        (*low, floor), (*high, _) = np.subtract(file.limits.low, _MARGIN), np.add(file.limits.high, _MARGIN)
        settings = {
            "action_mode": "3trans3rot",
            "action_clipping": "xyz",
            "override_workspace_boundaries": np.array([[*low, floor, -1.57, 0], [*high, _CEILING, 1.57, 0]]).tolist(),
            "move_duration": file.period,
            "start_at_current_pos": True,
            "skip_move_to_neutral": True,
            "start_state": [*file.park.tolist(), 0, 0, 0, 1],
            "catch_environment_except": False,
            "camera_topics": [{"name": file.camera_topic}],
        }
        self._act("init", {"env_params": settings, "image_size": _IMAGE_SIZE}, _INIT_SECONDS)

    def read(self) -> Reading:
        if not (reading := self._observe()):
            raise RobotFault(_UNINITIALISED)
        self._reading = reading
        return reading

    def engage(self) -> None:
        self._blocked_steps[:] = 0
        self._synchronise_target()
        self._open, self._closing_seconds = self.read().opening >= _OPEN_GAP, 0.0
        if not self._warmed_up:  # The server compiles its inverse kinematics in the first step.
            self._act(
                "step_action", {"action": Array(np.append(np.zeros(6), self._open)), "blocking": False}, _INIT_SECONDS
            )
            self._warmed_up = True

    def _synchronise_target(self) -> None:
        """`move` is absolute and makes the server take its target from the arm. Later steps keep its duration."""
        now, self._target = self.read(), None
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = (Rotation.from_rotvec(now.tilt) * _DOWN).as_matrix(), now.hand
        self._act(
            "move", {"pose": Array(pose), "duration": self._file.period, "blocking": True}, 2 * _ANSWER_SECONDS + 1
        )
        now = self.read()
        self._target = now.hand, Rotation.from_rotvec(now.tilt)

    def _may_have_been_clipped(self, last_position: np.ndarray, position: np.ndarray) -> bool:
        """Whether the hand turns back from a stop. A box that another program set would look the same as contact."""
        assert self._reading
        hand, last_hand, self._last_hand = self._reading.hand, self._last_hand, self._reading.hand
        lead, was_blocked = last_position - hand, self._blocked_steps >= _BLOCKED_STEPS
        blocked = (np.abs(lead) > _MIN_LEAD) & (np.abs(hand - last_hand) < _MIN_MOTION)
        self._blocked_steps = (self._blocked_steps + 1) * (blocked | was_blocked)
        reversing = was_blocked & ((position - last_position) * np.sign(lead) < -_MIN_MOTION)
        # A set point that is still beyond the stop may be clipped again.
        self._blocked_steps[reversing & ((position - hand) * np.sign(lead) < _MIN_MOTION)] = 0
        return bool(reversing.any())

    def _require_gripper_closes(self, seconds: float) -> None:
        assert self._reading
        self._closing_verified |= not self._open and self._reading.opening < _OPEN_GAP
        self._closing_seconds = 0.0 if self._open or self._closing_verified else self._closing_seconds + seconds
        if self._closing_seconds > _CLOSING_TIMEOUT:
            self._closing_seconds = 0.0
            cause = "the server has initialised itself twice, as it does after an overload; restart it"
            raise RobotFault(f"the gripper does not close: {cause}", recoverable=True)

    def send(self, command: Command, seconds: float) -> None:
        if not self._target:
            return self._synchronise_target()
        self._require_gripper_closes(seconds)
        if self._may_have_been_clipped(self._target[0], command.position):
            self._synchronise_target()
        (position, turn), self._target = self._target, None
        self._open = self._open if command.open is None else command.open
        turning = (Rotation.from_rotvec(command.tilt) * turn.inv()).as_euler("xyz")
        action = np.clip([*(command.position - position), *turning, self._open], BRIDGE.low, BRIDGE.high)
        self._act("step_action", {"action": Array(action), "blocking": False})
        self._target = position + action[:3], Rotation.from_euler("xyz", action[3:6]) * turn

    def release(self) -> None:
        """The servos hold their last target."""
        self._target = None

    def recover(self) -> None:
        """After an overload the server initialises itself again, which takes seconds."""
        self._target, self._warmed_up, self._closing_verified = None, False, False
        self._observe(_INIT_SECONDS)

    def reboot(self) -> None:
        for servo in SERVOS:
            self._act("reboot_motor", {"joint_name": servo}, _REBOOT_SECONDS)
        self._target = None

    def close(self) -> None:
        self._link.close()
