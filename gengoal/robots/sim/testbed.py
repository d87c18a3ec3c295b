"""A simulated arm with its scene's tasks, and what may be done to make them harder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gengoal.protocols import Challenge
from gengoal.robots.sim.arms import ARMS
from gengoal.robots.sim.bed import Bed
from gengoal.robots.sim.body import IMAGE_SIZE
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.scenes import BENCH
from gengoal.robots.sim.tasks import DEFAULT_TASK
from gengoal.robots.sim.trials import disturb, stage_trial
from gengoal.sources import BUNDLE, PRIORS


class SimTestbed(Bed[SimRobot]):
    def __init__(self, robot: SimRobot, disturbed: bool = False, altered: Sequence[str] = ()) -> None:
        super().__init__(robot, altered)
        bench, self._disturbed = robot.scene_name == BENCH, disturbed
        self.tasks = {name: task.stages for name, task in robot.scene.tasks.items()}
        self.default_task = DEFAULT_TASK if bench else next(iter(self.tasks))
        arm = next(name for name, each in ARMS.items() if each is robot.arm)
        self.default_model: str | Path | None = (
            BUNDLE / arm if bench else None if robot.scene.has_rotation else PRIORS[arm]
        )

    def begin(self, task: str, seed: int, index: int = 0, side: int | None = None) -> Challenge:
        self._staged = staged = stage_trial(self.robot, task, seed, index, side or IMAGE_SIZE, self._altered)
        self._calm_steps = staged.scripted_steps // 2 if self._disturbed else np.inf
        return Challenge(staged.goal_image, staged.step_limit, staged.rng)

    def step(self, action: np.ndarray) -> None:
        self.robot.step(action)
        self._calm_steps -= 1
        if self._calm_steps <= 0 and disturb(self.robot, self._staged.trial, self._staged.rng):
            self._calm_steps = np.inf

    def succeeded(self) -> bool:
        return self.robot.achieved(self._staged.trial.goal)
