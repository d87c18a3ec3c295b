"""Which model may drive which robot."""

import os

import numpy as np

from gengoal.action_filter import read_safety_limits
from gengoal.actions import ActionSpec
from gengoal.agent import Agent
from gengoal.errors import InputError
from gengoal.learned import ModelConfig
from gengoal.protocols import Robot
from gengoal.robots import BENCH, GYM, is_file, robot_file, testbed
from gengoal.robots.real.file import RobotFile
from gengoal.robots.real.robot import RealRobot
from gengoal.sources import BUNDLE, AnyModel, load_models

_MAX_EXCESS, _MIN_COVERAGE = 0.5, 0.1
"""Shares of an environment's action range. Recordings may hold actions from before they were clipped."""


def _real_mismatch(config: ModelConfig, file: RobotFile) -> str:
    spec, size = file.action_spec, 4 + len(file.action_spec.stiffness)
    if config.action_spec.opaque:
        return "they are opaque, so nothing says what they would do; train with --actions and this robot file"
    if config.wrist_cameras:
        return "it also needs a wrist camera, and a robot file has one camera"
    difference = config.action_spec.differences(spec, None if config.action_spec.size == spec.size else ["names"])
    if not difference and config.proprio_size not in (None, size):
        return f"it takes {config.proprio_size} values of proprioception, and this arm gives {size}"
    return difference


def _find_range_mismatch(model: AnyModel, spec: ActionSpec) -> str:
    """For a model with an opaque spec: whether its training actions are on the scale of the bounds of `spec`."""
    if spec.low is None or spec.high is None:
        return ""
    low, high, span = (
        model.actions.low.cpu().numpy(),
        model.actions.high.cpu().numpy(),
        np.subtract(spec.high, spec.low),
    )
    outside = (low < spec.low - _MAX_EXCESS * span) | (high > spec.high + _MAX_EXCESS * span)
    narrow = (high - low < _MIN_COVERAGE * span)[high > low]
    if not outside.any() and 2 * narrow.sum() <= len(narrow):
        return ""
    bounds = (np.round(np.array(each, float), 3).tolist() for each in (low, high, spec.low, spec.high))
    return "it was trained on actions from {} to {}, and the bounds are {} to {}".format(*bounds)


def _find_environment_mismatch(model: AnyModel, spec: ActionSpec) -> str:
    """Where one of the two specs is opaque: the fields that both state must agree, and so must the bounds."""
    own = model.config.action_spec
    stated = [name for name, value in vars(own).items() if value is not None and vars(spec)[name] is not None]
    if difference := own.differences(spec, [name for name in stated if name not in ("low", "high")]):
        return difference
    if own.opaque:
        return _find_range_mismatch(model, spec)
    advice = "if its actions do mean the same, give the environment the model's `action_spec` as an attribute"
    if not (own.low and own.high and spec.low and spec.high and np.allclose(own.low + own.high, spec.low + spec.high)):
        return f"bounds {own.low} to {own.high} against {spec.low} to {spec.high}; {advice}"
    normalised = set(map(abs, own.low + own.high)) <= {0, 1}
    return f"the environment does not state what its normalised actions mean; {advice}" if normalised else ""


def _mismatch(model: AnyModel, robot: Robot | RobotFile, is_environment: bool) -> str:
    if isinstance(robot, RobotFile):
        return _real_mismatch(model.config, robot)
    own, spec = model.config.action_spec, robot.action_spec
    if own.size != spec.size:
        return own.differences(spec, ["size"])
    if is_environment and (own.opaque or spec.opaque):
        return _find_environment_mismatch(model, spec)
    return own.differences(spec)


def agent_for(robot: str | Robot, model: Agent | str | os.PathLike[str] | None, scene: str = BENCH) -> Agent:
    """The given model if its actions mean what the robot's do. The default off the bench is the prior."""
    name = robot if isinstance(robot, str) else "your own robot"
    arm: Robot | RobotFile
    if not isinstance(robot, str):
        arm = robot.file if isinstance(robot, RealRobot) else robot
    elif is_file(robot):
        arm = robot_file(robot, scene)
    else:
        arm = bed = testbed(robot, scene)
        model = model or bed.default_model
    if isinstance(arm, RobotFile):
        name, model = str(arm.path), model or arm.own_model or BUNDLE / arm.kind.twin
    else:
        read_safety_limits(arm)
    if not model:
        raise InputError(f"name the model that is to drive {name}")
    models = model.models if isinstance(model, Agent) else load_models(model)
    faults = [_mismatch(each, arm, name.startswith(GYM)) for each in models]
    if all(faults):
        raise InputError(f"the model's actions are not those of {name}: {faults[0]}")
    return Agent(*(each for each, fault in zip(models, faults, strict=True) if not fault))
