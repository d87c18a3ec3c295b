"""What the testbeds of simulated arms share."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from gengoal.protocols import Observation
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.wiping import WipingRobot

R = TypeVar("R", SimRobot, WipingRobot)


class Bed(Generic[R]):
    has_guard = True

    def __init__(self, robot: R, altered: Sequence[str]) -> None:
        self.robot: R = robot
        self.action_spec, self._altered = robot.action_spec, altered

    def observe(self) -> Observation:
        return self.robot.observe()

    def render(self, side: int) -> np.ndarray:
        return self.robot.render(side)

    def step(self, action: np.ndarray) -> None:
        self.robot.step(action)
