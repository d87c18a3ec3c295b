"""The WidowX AI, through trossen-arm in position mode.

The library repeats its last command for as long as this process lives, which with a force could fling the arm.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import trossen_arm
from scipy.spatial.transform import Rotation

from gengoal.errors import RobotFault
from gengoal.robots.real.driver import Driver, Reading
from gengoal.robots.real.file import RobotFile
from gengoal.robots.safety import Command

_DOWN = Rotation.from_rotvec([0, np.pi / 2, 0])
_CONNECT_SECONDS = 3.0
_GRIP_FORCE = 20.0
"""In N. The gripper is in effort mode, since in position mode any lead on an object saturates it at 100 N."""
_EFFORT_LATENCY = 0.02
"""For the library's thread to take a new effort before the next Cartesian command."""
_OPEN_GAP, _EMPTY_GAP = 0.07, 0.002
"""Between these gaps, in m, the fingers are on an object."""
_OVERLOAD = 1.5
"""Times the force limit, for the arm's own estimate, which friction disturbs."""
_WARM = 75.0
"""In degrees Celsius. The maker gives no figure, so this one is a guess on the safe side."""
_PATH_SAMPLES = 2
"""With none, an unreachable target is driven at and only the next call raises."""


class Trossen(Driver):
    tick = 0.02
    keeps_grasp = False  # Disconnecting idles every joint, which brakes the fingers and ends their squeeze.

    def __init__(self, file: RobotFile, passive: bool) -> None:
        self._file, self._arm, model = file, trossen_arm.TrossenArmDriver(), trossen_arm.Model.wxai_v0
        self._gripper_open: bool | None = None
        logging.getLogger(self._arm.get_logger_name(model, file.address)).disabled = True  # Faults carry its words.
        effector = getattr(trossen_arm.StandardEndEffector, f"wxai_v0_{file.end_effector}")
        with self._faults(f"cannot connect to the arm at {file.address}"):
            self._arm.configure(model, effector, file.address, not passive, _CONNECT_SECONDS)

    @contextmanager
    def _faults(self, unlinked: str = "lost the link to the arm") -> Iterator[None]:
        try:
            yield
        except (trossen_arm.RuntimeError, trossen_arm.LogicError) as error:
            said = str(error).partition("Please refer")[0].strip()
            if "overheated" in said.lower():
                raise RobotFault(f"a joint overheated; switch the controller off to let it cool: {said}") from error
            if "inverse kinematics" in said:
                raise RobotFault(f"the target is out of reach: {said}", recoverable=True) from error
            if "singularity" in said:
                raise RobotFault(f"the arm is near a singularity: {said}", recoverable=True) from error
            if "Error occurred" in said:
                raise RobotFault(f"the arm stopped itself: {said}", "limit exceeded" in said.lower()) from error
            raise RobotFault(f"{unlinked}: {said}") from error

    def read(self) -> Reading:
        with self._faults():
            output = self._arm.get_robot_output()
        pose, joints, gap = list(output.cartesian.positions), output.joint.all, 2 * output.joint.gripper.position
        if (
            force := np.linalg.norm(list(output.cartesian.external_efforts)[:3])
        ) > _OVERLOAD * self._file.limits.max_force:
            raise RobotFault(f"overload: the hand bears {force:.0f} N", recoverable=True)
        if (heat := max(*joints.rotor_temperatures, *joints.driver_temperatures)) > _WARM:
            raise RobotFault(f"a joint is overheating, at {heat:.0f} degrees Celsius", recoverable=True, hot=True)
        tilt = (Rotation.from_rotvec(pose[3:]) * _DOWN.inv()).as_rotvec()
        return Reading(np.array(pose[:3]), tilt, gap, output.header.timestamp / 1e6, _EMPTY_GAP < gap < _OPEN_GAP)

    def engage(self) -> None:
        grasping = self.read().grasping
        with self._faults():
            self._arm.set_arm_modes(trossen_arm.Mode.position)
            if grasping:
                self._set_gripper(False)

    def _set_gripper(self, gripper_open: bool) -> None:
        """After a Cartesian command the library ignores a new effort, unless the gripper's mode is set again."""
        if gripper_open != self._gripper_open:
            self._arm.set_gripper_mode(trossen_arm.Mode.external_effort)
            self._arm.set_gripper_external_effort(_GRIP_FORCE if gripper_open else -_GRIP_FORCE, 0.0, False)
            time.sleep(_EFFORT_LATENCY)
            self._gripper_open = gripper_open

    def send(self, command: Command, seconds: float) -> None:
        pose = [*command.position, *(Rotation.from_rotvec(command.tilt) * _DOWN).as_rotvec()]
        space = trossen_arm.InterpolationSpace.cartesian
        with self._faults():
            if command.open is not None:
                self._set_gripper(command.open)
            self._arm.set_cartesian_positions(pose, space, seconds, False, num_trajectory_check_samples=_PATH_SAMPLES)

    def release(self) -> None:
        """Idle joints are braked."""
        with self._faults():
            self._arm.set_arm_modes(trossen_arm.Mode.idle)

    def recover(self) -> None:
        self._gripper_open = None
        with self._faults():
            self._arm.clear_error()

    def close(self) -> None:
        with suppress(RobotFault), self._faults():
            self._arm.cleanup()
