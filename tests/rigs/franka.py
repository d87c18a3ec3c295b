"""franky-sim's FR3. Its reflexes, its stop button and the latency and faults of its hand are added here."""

import logging
import socket

import numpy as np
from franky_sim import FrankaRobotServer, SimulationServer
from franky_sim import franka_robot_protocol as protocol
from franky_sim.franka_gripper_protocol import GripperCommand, GripperCommandStatus
from franky_sim.mujoco_simulator import MujocoSimulator

from rigs import HOST
from rigs.mirror import Mirror

_ABOVE_THE_BENCH = (0, -0.2, 0, -2.55, 0, 2.35, 0.785)
_HAND_LATENCY = 0.7
"""Before the fingers move. With their travel, a command takes about a second, as a real hand's does."""


class Rig(Mirror):
    def __init__(self, clock):
        super().__init__("sim-panda", clock)
        logging.disable(logging.ERROR)
        bind = socket.socket.bind
        socket.socket.bind = lambda self, address: bind(self, (HOST, address[1]))  # Its UDP socket asks for 0.0.0.0.
        self._sim = MujocoSimulator().__enter__()
        self._arm = self._sim.add_robot(initial_q=_ABOVE_THE_BENCH, initial_hand_width=0.08)
        self._server = SimulationServer(self._sim, hostname_candidates=[HOST]).__enter__()
        self._mode, self._recoveries = None, 0
        self._add_modes()
        self._gripper, self._pending_command = self._server.robot_servers[0].gripper_server, None
        self._add_hand_latency()
        self._width, self._arm._get_hand_width = 0.08, self._measure_width
        self.stage()

    def _measure_width(self):
        """The fingers stop on the bench's objects. franky-sim takes 0.01 mm of jitter for motion, so it is hidden."""
        if abs(self.robot.opening - self._width) > 0.0005:
            self._width = self.robot.opening
        return self._width

    def _add_modes(self):
        state, recover = FrankaRobotServer.robot_state.fget, protocol.AutomaticErrorRecoveryCommand.handle

        def recovering(command, server):
            self._mode, self._recoveries = None, self._recoveries + 1
            recover(command, server)

        FrankaRobotServer.robot_state = property(
            lambda s: state(s).replace(robot_mode=self._mode) if self._mode else state(s)
        )
        protocol.AutomaticErrorRecoveryCommand.handle = recovering
        set_thresholds = protocol.SetCollisionBehaviorCommand.handle

        def record_thresholds(command, server):
            self._collision = command
            set_thresholds(command, server)

        protocol.SetCollisionBehaviorCommand.handle = record_thresholds

    def _add_hand_latency(self):
        def defer(start, command_type):
            def schedule(*arguments):
                self._pending_command = self.clock.get_time() + _HAND_LATENCY, start, command_type, arguments

            return schedule

        self._gripper.start_move = defer(self._gripper.start_move, GripperCommand.kMove)
        self._gripper.start_grasp = defer(self._gripper.start_grasp, GripperCommand.kGrasp)

    def _run_hand_command(self):
        (_, start, command_type, arguments), self._pending_command = self._pending_command, None
        if not self._hand_fails:
            return start(*arguments)
        self._hand_fails, (command_id, connection) = False, arguments[-2:]
        protocol.BaseCommand.send_response(
            connection, command_type, command_id, GripperCommandStatus.kFail, b"", "H", "H"
        )

    def fail_next_hand_command(self):
        self._hand_fails = True

    def set_max_hand_width(self, width):
        """0 is what a hand reports before it is homed."""
        self._gripper._max_width = width

    def get_collision_thresholds(self):
        return self._collision.upper_torque_thresholds_nominal, self._collision.upper_force_thresholds_nominal

    def settings(self):
        return {"arm": "fr3", "require_realtime": False, "camera.source": self.webcam.url} | self.workspace()

    def hand(self):
        return self._arm.kinematics(np.array(self._arm.inner_state.q)).translation.copy()

    def tick(self):
        if self._pending_command and self.clock.get_time() > self._pending_command[0]:
            self._run_hand_command()
        self._server.run_once()
        self.open = self._arm._hand_goal_width > 0.01
        self.reflect()

    def stage(self, *trial):
        self._mode, self._recoveries, self._hand_fails, self._pending_command = None, 0, False, None
        self._arm._hand_goal_width, self._gripper._max_width, self._gripper._is_grasping = 0.08, 0.08, False
        self.push([0, 0, 0])
        return super().stage(*trial)

    def _abort(self, mode, status):
        server, self._mode = self._server.robot_servers[0], mode
        server.stop_motion(send_preemption_signal=False)
        if motion := server.current_motion_id:
            protocol.BaseCommand.send_response(server._tcp_socket, protocol.RobotCommand.kMove, motion, status)
            server.reset_current_motion_id()

    def reflex(self):
        self._abort(protocol.RobotMode.kReflex, protocol.MoveStatus.kReflexAborted)

    def stop_button(self):
        self._abort(protocol.RobotMode.kUserStopped, protocol.MoveStatus.kEmergencyAborted)

    def recoveries(self):
        return self._recoveries

    def push(self, force):
        body = self._sim.data.body("robot0_fr3_link7")
        body.xfrc_applied = (*force, *np.cross(self.hand() - body.xipos, force))

    def joint_limits(self):
        return np.array([self._sim.model.joint(f"robot0_fr3_joint{k}").range for k in range(1, 8)]).T
