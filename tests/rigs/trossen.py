"""trossen-arm-sim's WidowX AI. It has no temperatures, outside forces or effort mode, so those are added here."""

import logging
import time
from dataclasses import replace

import numpy as np
from trossen_arm_sim import server
from trossen_arm_sim.protocol import ErrorState, Mode, parse_robot_input
from trossen_arm_sim.server import TrossenArmSimServer
from trossen_arm_sim.sim import WidowXSim

from rigs import HOST
from rigs.mirror import Mirror

_FINGERTIP = np.array([0.156062, 0, 0])
_MAX_GRIP_FORCE, _GRIP_STIFFNESS = 100.0, 40_000.0


class Rig(Mirror):
    def __init__(self, clock):
        super().__init__("sim-widowx", clock)
        logging.disable(logging.ERROR)
        self._sim, self._extra = WidowXSim(), {}
        read = self._sim.read_joint_outputs
        self._sim.read_joint_outputs = lambda: self._amended(read())
        self._gripper_input, server.parse_robot_input = None, self._parse_input
        self._server = TrossenArmSimServer(self._sim, host=HOST)
        self._sim.start()
        self._server.start()
        self.stage()

    def _parse_input(self, *arguments):
        inputs = parse_robot_input(*arguments)
        self._gripper_input = inputs[-1]
        return inputs

    def get_gripper_force(self):
        """In N, positive when opening. In position mode a few millimetres of lead saturate it."""
        command = self._gripper_input
        if not command or self._server.modes[-1] != command.mode or command.mode == Mode.IDLE:
            return 0.0
        lead = command.position - self.robot.opening / 2
        force = command.effort if command.mode == Mode.EXTERNAL_EFFORT else _GRIP_STIFFNESS * lead
        return float(np.clip(force, -_MAX_GRIP_FORCE, _MAX_GRIP_FORCE))

    def _amended(self, joints):
        """The fingers stop on the bench's objects."""
        finger = replace(joints[-1], position=self.robot.opening / 2)
        return [*(replace(joint, **self._extra) for joint in joints[:-1]), finger]

    def settings(self):
        return {"arm": "widowx-ai", "camera.source": self.webcam.url} | self.workspace()

    def hand(self):
        with self._sim._lock:
            flange = self._sim.data.body("link_6")
            return flange.xpos + flange.xmat.reshape(3, 3) @ _FINGERTIP

    def tick(self):
        time.sleep(0.004)
        if abs(force := self.get_gripper_force()) > 1:
            self.open = force > 0
        self.reflect()

    def stage(self, *trial):
        self._extra = {}
        return super().stage(*trial)

    def fault(self, name):
        self._server.fault(ErrorState[name], "injected")

    def report(self, fields):
        """Fields of each joint's output, such as rotor_temperature or external_effort."""
        self._extra = fields

    def modes(self):
        return [mode.name for mode in self._server.modes]
