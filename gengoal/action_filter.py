"""The safety filter for robots that make their own set points: a user's `Robot`, or a Gymnasium environment.

It limits each action by what the robot states or, failing that, by what the model was trained on. Displacements are
in standard deviations of the training actions.
"""

from dataclasses import dataclass

import numpy as np
import torch

from gengoal.actions import ActionSpec
from gengoal.clock import Clock
from gengoal.errors import InputError, RobotFault
from gengoal.following import FollowingMonitor
from gengoal.images import read_scene_image
from gengoal.model import Model
from gengoal.object_model import ObjectModel
from gengoal.pilots import perceive
from gengoal.policies.motion import MotionModel
from gengoal.protocols import Observation, Resettable, Robot, SafetyLimits
from gengoal.robots.real.robot import RealRobot
from gengoal.sources import AnyModel

_RANGE_PADDING, _DEFAULT_RANGE = 0.25, 3.0
"""In standard deviations of the pose. The second is for a model that stores no demonstrations."""
_MAX_OVERSHOOT = 4.0


@dataclass(frozen=True)
class _PositionBounds:
    """The box that a position must stay in, and how displacements change that position."""

    low: np.ndarray
    high: np.ndarray
    effect: np.ndarray
    inverse_effect: np.ndarray

    def compute_excess(self, position: np.ndarray) -> np.ndarray:
        """The displacement by which `position` is outside."""
        return (position - position.clip(self.low, self.high)) @ self.inverse_effect

    def clip_displacement(self, position: np.ndarray, displacement: np.ndarray) -> np.ndarray:
        """From outside the box, motion further out is removed and none is added."""
        target = position + displacement @ self.effect
        allowed = target.clip(np.minimum(self.low, position), np.maximum(self.high, position))
        return displacement - (target - allowed) @ self.inverse_effect


def _is_cartesian(spec: ActionSpec) -> bool:
    return bool(spec.delta) and (spec.names or ())[:3] == ("x", "y", "z") and (spec.units or ())[:3] == ("m",) * 3


def read_safety_limits(robot: Robot) -> SafetyLimits:
    """What `robot` states, raising `InputError` if its actions cannot be held to that."""
    limits, spec = getattr(robot, "safety_limits", None) or SafetyLimits(), robot.action_spec
    if not isinstance(limits, SafetyLimits):
        raise InputError(f"safety_limits must be a gengoal.SafetyLimits, got {type(limits).__name__}")
    if (limits.workspace or limits.max_speed) and not (_is_cartesian(spec) and spec.rate_hz):
        raise InputError("workspace and max_speed need an action_spec with rate_hz and x, y, z displacements in m")
    return limits


def scale_step_limit(robot: Robot, step_limit: int) -> int:
    """`step_limit`, raised by the factor by which the robot's speed limit shortens its largest step."""
    spec = robot.action_spec
    max_speed = robot.file.limits.max_speed if isinstance(robot, RealRobot) else read_safety_limits(robot).max_speed
    if not (max_speed and spec.high and spec.rate_hz):
        return step_limit
    return round(step_limit * max(spec.high[0] * spec.rate_hz / max_speed, 1))


def create_action_filter(robot: Robot, model: AnyModel) -> "ActionFilter | None":
    """A filter for one episode, or None for gengoal's own arms, whose set points come from a `Guard`."""
    return None if getattr(type(robot), "has_guard", False) else ActionFilter(robot, model)


class ActionFilter:
    def __init__(self, robot: Robot, model: AnyModel, clock: Clock | None = None) -> None:
        self._model, self._limits, self.clock = model, read_safety_limits(robot), clock or Clock()
        self._spec, self._resettable, actions = robot.action_spec, isinstance(robot, Resettable), model.actions
        self._motion = MotionModel(model) if isinstance(model, Model) else None
        self._rest, self._scale = actions.rest.cpu().numpy(), actions.scale.cpu().numpy()
        self._motion_mask = ~actions.is_switch.cpu().numpy()
        self._motion_mask[model.config.action_spec.stiffness] = False
        self._target_mask = model.targets.is_target.cpu().numpy() if model.targets else np.zeros_like(self._motion_mask)
        self._monitor = FollowingMonitor(len(self._rest), model.config.stride)
        self._last_action: np.ndarray | None = None
        self._min_excess = np.inf

    @torch.inference_mode()
    def filter_action(self, observation: Observation, action: np.ndarray, observed_at: float) -> np.ndarray:
        """The action to send for `observation`, which was requested at the `clock` time `observed_at`.

        Raises `RobotFault` if none may be sent.
        """
        if not np.isfinite(action).all():
            raise RobotFault(f"the policy's action was refused: it must be finite, got {action}")
        if self._last_action is None:
            self._require_no_drop(observation, action)
        last_action, self._last_action = action if self._last_action is None else self._last_action, action
        requested = (action - np.where(self._target_mask, last_action, self._rest)) / self._scale * self._motion_mask
        displacement, (position, bounds) = requested.copy(), self._locate_arm(observation)
        if max_speed := self._limits.max_speed:
            speed = np.linalg.norm(action[:3]) * (self._spec.rate_hz or 1)
            displacement[:3] *= max_speed / max(float(speed), max_speed)
        measured = None
        if bounds:
            displacement = bounds.clip_displacement(position, displacement)
        if bounds and observation.proprio is not None:
            self._require_inside(bounds, position)
            measured = position @ bounds.inverse_effect, np.diag(bounds.effect @ bounds.inverse_effect) > 0.5
        displacement = self._monitor.limit_windup(displacement, measured, self._get_motion_signal(observation))
        if self._monitor.is_unresponsive():
            raise RobotFault("the hand does not follow its actions: it is blocked or disabled", self._resettable)
        if (age := self.clock.get_time() - observed_at) > self._limits.watchdog:
            cause = f"its observation is {age:.1f} s old, over watchdog={self._limits.watchdog:g}"
            raise RobotFault(f"the policy stalled: {cause}", recoverable=True)
        # The agent already keeps absolute targets within their training range and near the arm.
        correction = (displacement - requested) * self._scale * (self._motion_mask & ~self._target_mask)
        return np.clip(action + correction, self._spec.low or -np.inf, self._spec.high or np.inf).astype(action.dtype)

    def _get_pose(self, observation: Observation) -> torch.Tensor | None:
        if observation.proprio is None or self._model.config.proprio_size is None:
            return None
        return self._model.standardise_arm(torch.tensor(observation.proprio).to(self._model.arm_centre))

    def _get_motion_signal(self, observation: Observation) -> np.ndarray:
        """Values of which one changes by 1 or more when the hand has moved."""
        if (pose := self._get_pose(observation)) is None:
            return np.asarray(read_scene_image(observation.image, self._model.config.camera.name).resize((64, 64))) / 16
        if self._motion and self._motion.position_mask.any():
            pose = pose[self._motion.position_mask]
        elif _is_cartesian(self._spec):
            pose = pose[:3]
        return pose.cpu().numpy() / 0.05

    def _locate_arm(self, observation: Observation) -> tuple[np.ndarray, _PositionBounds | None]:
        """The arm's position and its bounds, which are None if nothing relates that position to the actions."""
        model, motion, pose = self._model, self._motion, self._get_pose(observation)
        if workspace := self._limits.workspace:
            if observation.proprio is None or len(observation.proprio) < 3:
                raise InputError("a robot with a workspace must give the hand's x, y and z first in proprio")
            return np.asarray(observation.proprio[:3]), self._create_cartesian_bounds(*np.array(workspace))
        if motion and motion.position_mask.any():
            padding = torch.full_like(model.arm_centre, _RANGE_PADDING)
            if pose is None:
                pose = perceive(motion.model, [read_scene_image(observation.image, model.config.camera.name)])[0].arm[0]
                padding += _RANGE_PADDING + motion.model.odometry.slack
            rehearsal, default = motion.model.rehearsal, torch.full_like(padding, _DEFAULT_RANGE)
            low, high = rehearsal.arm.to(padding).aminmax(dim=0) if rehearsal else (-default, default)
            tables = low - padding, high + padding, motion.effect, motion.inverse_effect
            return pose.cpu().numpy(), _PositionBounds(*(table.cpu().numpy() for table in tables))
        if isinstance(model, ObjectModel) and model.config.proprio_size and observation.proprio is not None:
            hand, effect = model.parts.hand, np.zeros((len(self._scale), 4))
            effect[hand.action_indices] = hand.responses.sum(0) * self._scale[hand.action_indices, None]
            min_pose, max_pose = model.parts.policy.pose_bounds
            bounds = _PositionBounds(min_pose, max_pose, effect, np.linalg.pinv(effect))
            return hand.read_pose(np.asarray(observation.proprio)), bounds
        if pose is None or len(pose) < 3 or not _is_cartesian(self._spec):
            return np.empty(0), None
        centre, spread = (each[:3].cpu().numpy() for each in (model.arm_centre, _DEFAULT_RANGE * model.arm_scale))
        return np.asarray(observation.proprio)[:3], self._create_cartesian_bounds(centre - spread, centre + spread)

    def _create_cartesian_bounds(self, low: np.ndarray, high: np.ndarray) -> _PositionBounds:
        axes = np.eye(len(self._scale), 3)
        return _PositionBounds(low, high, axes * self._scale[:3], (axes / self._scale[:3]).T)

    def _require_inside(self, bounds: _PositionBounds, position: np.ndarray) -> None:
        excess = float(np.linalg.norm(bounds.compute_excess(position)))
        self._min_excess = min(self._min_excess, excess)
        if excess > self._min_excess + _MAX_OVERSHOOT * self._model.config.stride:
            raise RobotFault("the hand does not follow its actions: it left its bounds; check the axes and the units")

    def _require_no_drop(self, observation: Observation, action: np.ndarray) -> None:
        pose, actions = self._get_pose(observation), self._model.actions
        opens = not self._model.holds_tool and not actions.engaged(torch.tensor(action).to(actions.rest))
        if opens and pose is not None and self._motion and self._motion.is_grasping(pose):
            raise RobotFault("the gripper is closed on an object, which would fall; remove it or open the gripper")
