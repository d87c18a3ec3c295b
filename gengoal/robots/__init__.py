"""Arms, simulated and real, and the safety layer in front of them."""

import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from gengoal.errors import InputError, choose
from gengoal.protocols import Testbed
from gengoal.robots.names import BENCH, GYM, WIPE
from gengoal.robots.real.file import RobotFile, read_robot_file
from gengoal.robots.sim.arms import ARMS

if TYPE_CHECKING:
    from gengoal.robots.gym_robot import GymRobot
    from gengoal.robots.sim.robot import SimRobot
    from gengoal.robots.sim.wiping import WipingRobot


def is_file(name: str) -> bool:
    """Whether it names a real arm's file, as opposed to a simulated arm or an environment."""
    return name not in ARMS and not name.startswith(GYM) and (name.lower().endswith(".toml") or os.path.isfile(name))


def robot_file(name: str, scene: str = BENCH) -> RobotFile:
    if scene != BENCH:
        raise InputError(f"a real arm's scene is what its camera sees, so it takes no other, such as {scene!r}")
    return read_robot_file(name)


def make_robot(name: str, scene: str = BENCH) -> "SimRobot | WipingRobot":
    """A new simulated arm: `sim-panda` or `sim-widowx`, in the named scene."""
    arm = choose("robot", name, ARMS)
    from gengoal.robots.sim.robot import SimRobot
    from gengoal.robots.sim.wiping import WipingRobot

    return WipingRobot(arm) if scene == WIPE else SimRobot(arm, scene)


def make_gym_robot(name: str, scene: str = BENCH, limited: bool = True) -> "GymRobot":
    """`name` is `gym:ENV_ID`."""
    if scene != BENCH:
        raise InputError(f"{name} is a scene of its own, so it takes no other, such as {scene!r}")
    from gengoal.robots.gym_robot import GymRobot

    return GymRobot(name.removeprefix(GYM), limited)


shared_robot, _shared_gym_robot = cache(make_robot), cache(make_gym_robot)
"""The process's own arm of that name and scene, for work that resets it before each use."""


def testbed(name: str, scene: str = BENCH, disturbed: bool = False, altered: Sequence[str] = ()) -> Testbed:
    """The process's own simulated arm or environment, with its tasks."""
    if name.startswith(GYM):
        if disturbed or altered:
            raise InputError(f"only gengoal's own scenes can be disturbed or altered, and {name} is run as it is")
        return _shared_gym_robot(name, scene)
    if is_file(name):
        raise InputError(f"{name} is a real arm, which cannot set its own tasks or score them; use run or explore")
    choose("robot", name, dict.fromkeys([*ARMS, f"{GYM}ENV_ID", "FILE.toml"]))
    from gengoal.robots.sim.conditions import CONDITIONS
    from gengoal.robots.sim.testbed import SimTestbed
    from gengoal.robots.sim.wiper import WipingRobot, WipingTestbed

    robot = shared_robot(name, scene)
    if disturbed and scene != BENCH:
        raise InputError("only the bench's tasks can be disturbed")
    for condition in altered:
        choose("condition", condition, dict.fromkeys([*CONDITIONS, "all"]))
    altered = tuple(condition for condition in CONDITIONS if condition in altered or "all" in altered)
    return WipingTestbed(robot, altered) if isinstance(robot, WipingRobot) else SimTestbed(robot, disturbed, altered)
