"""A simulated arm's physics, control and camera, whatever stands on its table."""

from collections.abc import Mapping, Sequence
from math import asin, atan2, hypot
from typing import Protocol

import mujoco
import numpy as np

from gengoal.actions import ActionSpec
from gengoal.protocols import Observation
from gengoal.robots.impedance import ArmState, ImpedanceController
from gengoal.robots.safety import Command, Guard, Limits, within
from gengoal.robots.sim.arms import Arm
from gengoal.robots.sim.conditions import compressed, nudge_camera, relight
from gengoal.robots.sim.rendering import Renderer
from gengoal.robots.sim.world import TIMESTEP

IMAGE_SIZE = 128
WORKSPACE = (0.10, -0.15, 0.012), (0.45, 0.25, 0.18)
"""The Bridge server's box, cut off at the table."""
_MAX_TURN_ERROR = 0.2
"""In rad. It bounds the torque on a hand that cannot turn."""
_SUBSTEPS = 2
TICK = TIMESTEP * _SUBSTEPS


class Setting(Protocol):
    @property
    def camera(self) -> np.ndarray: ...

    @property
    def aim(self) -> np.ndarray: ...

    @property
    def brightness(self) -> float: ...

    @property
    def textures(self) -> Mapping[str, np.ndarray]:
        """The pixels of each texture that the MJCF declares."""

    def xml(self, arm: Arm) -> str: ...


class SimArm:
    """Positions are in the bench's frame, but for those of proprioception, which are from `origin`."""

    has_guard = True

    def __init__(self, arm: Arm, spec: ActionSpec, origin: float, max_force: float, setting: Setting) -> None:
        self.arm, self.action_spec, self.origin = arm, spec, origin
        self.limits = Limits(*WORKSPACE, arm.max_speed, max_force)
        self.stiffness = np.array(arm.stiffness, float)
        """Per axis of the base frame: N/m, then N m/rad. An action's own stiffness takes the place of the first."""
        self._altered: Sequence[str] = ()
        self._n = len(arm.links)
        torques = np.array([link.torque for link in arm.links])
        self._controller = ImpedanceController(np.array(arm.posture), torques, max_force)
        self._build(setting)

    def _build(self, setting: Setting) -> None:
        self.setting = setting
        self.model = mujoco.MjModel.from_xml_string(setting.xml(self.arm))
        for name, pixels in setting.textures.items():
            self.model.texture(name).data[:] = pixels
        self.data = mujoco.MjData(self.model)
        self._tool = self.data.site("tool")
        self._renderer = Renderer(self.model)
        self._jacobian = np.zeros((6, self.model.nv))
        self._unit_accelerations = np.eye(self._n, self.model.nv)
        self._inertia = np.zeros((self._n, self.model.nv))
        self.data.qpos[: self._n] = self.arm.posture
        self._come_to_rest(np.zeros(3))
        self._downwards = self._tool.xmat.reshape(3, 3).copy()

    def _come_to_rest(self, tilt: np.ndarray) -> None:
        mujoco.mj_forward(self.model, self.data)
        self.guard = Guard(self.limits, self.action_spec, self.stiffness[:3], self.position, tilt)
        self._last_tilt = tilt

    @property
    def position(self) -> np.ndarray:
        """Of the point between the fingers."""
        return self._tool.xpos.copy()

    @property
    def target(self) -> np.ndarray:
        return self.guard.target

    @property
    def opening(self) -> float:
        return float(self.data.qpos[self._n] + self.data.qpos[self._n + 1])

    def get_hand_angles(self) -> np.ndarray:
        """Roll, pitch and yaw from straight down, about the base's axes."""
        turn = self._tool.xmat.reshape(3, 3) @ self._downwards.T
        return np.array([atan2(turn[2, 1], turn[2, 2]), -asin(turn[2, 0]), atan2(turn[1, 0], turn[0, 0])])

    def observe(self) -> Observation:
        proprio = self.guard.proprio(self.position, self.opening, self.get_hand_angles())
        proprio[0] -= self.origin
        return Observation(self.render(), proprio)

    def render(self, size: int = IMAGE_SIZE) -> np.ndarray:
        pixels = self._renderer.render(self.data, size, "shadows" in self._altered)
        return compressed(pixels) if "jpeg" in self._altered else pixels

    def step(self, action: np.ndarray) -> None:
        self.guard.usual = self.stiffness[:3]
        self.guard.aim(action, self.position)
        ticks = round(1 / ((self.action_spec.rate_hz or 1) * TICK))
        for tick in range(1, ticks + 1):
            self._follow(self.guard.command(tick / ticks, self._tool.xpos, TICK))

    def _follow(self, command: Command) -> None:
        """One tick, at whose end the hand should be at the command's position."""
        model, data, n = self.model, self.data, self._n
        twist, stiffness = np.zeros(6), self.stiffness.copy()
        twist[:3], stiffness[:3] = command.velocity, command.stiffness
        error = self._error(command.position - command.velocity * TICK, self._last_tilt)
        if self.action_spec.has_rotation:
            error[3:] = within(error[3:], _MAX_TURN_ERROR)
            twist[3:], self._last_tilt = (command.tilt - self._last_tilt) / TICK, command.tilt
        data.ctrl[:n] = self._controller.torques(self._arm_state(), error, twist, stiffness)
        data.ctrl[n:] = self.arm.grip_force * (1 if command.open else -1)
        mujoco.mj_step2(model, data)
        mujoco.mj_step(model, data, _SUBSTEPS - 1)
        self._feel()
        mujoco.mj_step1(model, data)

    def _feel(self) -> None:
        """Called while the tick's contacts still have their forces."""

    def _arm_state(self) -> ArmState:
        n, data = self._n, self.data
        mujoco.mj_jacSite(self.model, data, self._jacobian[:3], self._jacobian[3:], self._tool.id)
        for row, unit in zip(self._inertia, self._unit_accelerations, strict=True):
            mujoco.mj_mulM(self.model, data, row, unit)
        return ArmState(data.qpos[:n], data.qvel[:n], self._jacobian[:, :n], self._inertia[:, :n], data.qfrc_bias[:n])

    def _error(self, point: np.ndarray, tilt: np.ndarray | None = None) -> np.ndarray:
        """From the hand to `point`, and to the orientation at the rotation vector `tilt` from straight down."""
        error, turn = np.empty(6), np.empty(4)
        error[:3] = point - self._tool.xpos
        mujoco.mju_mat2Quat(turn, (self._downwards @ self._tool.xmat.reshape(3, 3).T).ravel())
        if tilt is not None and (angle := hypot(*tilt)):
            offset = np.empty(4)
            mujoco.mju_axisAngle2Quat(offset, tilt / angle, angle)
            mujoco.mju_mulQuat(turn, offset, turn.copy())
        mujoco.mju_quat2Vel(error[3:], turn, 1.0)
        return error

    def vary_view(self, rng: np.random.Generator, altered: Sequence[str] = ()) -> None:
        """Draw the lighting and the camera's pose. The `altered` conditions leave the rest of a trial as it was."""
        model, setting = self.model, self.setting
        model.light_diffuse[0] = setting.brightness * rng.uniform(0.35, 0.6) * rng.uniform(0.94, 1.06, 3)
        model.light_dir[0] = (rng.uniform(-0.6, -0.1), rng.uniform(-0.4, 0.4), -1)
        model.light_dir[0] /= np.linalg.norm(model.light_dir[0])
        model.cam_pos[0] = setting.camera + rng.uniform(-0.015, 0.015, 3)
        back = model.cam_pos[0] - setting.aim - rng.uniform(-0.003, 0.003, 3)
        right = np.cross((0, 0, 1), back)
        axes = np.stack([right, np.cross(back, right), back], axis=1)
        mujoco.mju_mat2Quat(model.cam_quat[0], (axes / np.linalg.norm(axes, axis=0)).ravel())
        self._altered, (light, camera) = altered, rng.spawn(2)
        if "lighting" in altered:
            relight(model, setting.brightness, light)
        if "camera" in altered:
            nudge_camera(model, camera)

    def place_hand(self, hand: np.ndarray, closed: bool) -> None:
        """Reset the physics, with the hand at rest at the point `hand`, which may be followed by a yaw."""
        tilt = np.array([0, 0, hand[3] if len(hand) > 3 else 0.0])
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[: self._n] = self.arm.posture
        self.data.qpos[self._n : self._n + 2] = self.arm.finger_range[0 if closed else 1]
        for _ in range(12):
            mujoco.mj_kinematics(self.model, self.data)
            mujoco.mj_comPos(self.model, self.data)
            jacobian = self._arm_state().jacobian
            normal = jacobian @ jacobian.T + 1e-3 * np.eye(6)
            self.data.qpos[: self._n] += jacobian.T @ np.linalg.solve(normal, self._error(hand[:3], tilt))
        self._come_to_rest(tilt)
