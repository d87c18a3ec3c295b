"""Setting a task up, and interfering with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gengoal.errors import choose
from gengoal.robots.sim.body import IMAGE_SIZE
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.layouts import NoRoom, free_spot
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.tasks import Trial
from gengoal.rollout import rollout

STEP_ALLOWANCE = 4
"""The step limit, in multiples of the noise-free demonstrator's steps on the same trial."""
MIN_DISTURBANCE = 0.05


@dataclass(frozen=True)
class StagedTrial:
    trial: Trial
    goal_image: np.ndarray
    scripted_steps: int
    rng: np.random.Generator

    @property
    def step_limit(self) -> int:
        return STEP_ALLOWANCE * self.scripted_steps


def stage_trial(
    robot: SimRobot, task: str, seed: int, index: int = 0, size: int = IMAGE_SIZE, altered: Sequence[str] = ()
) -> StagedTrial:
    """Photograph the goal, with the arm parked at random, and leave the robot at the start.

    The leading 1 keeps these random streams apart from those of `collect`, whatever the seeds.
    """
    choose("task", task, robot.scene.tasks)
    rng = np.random.default_rng([1, seed, list(robot.scene.tasks).index(task), index])
    robot.vary_scene(rng)
    trial, hand = robot.scene.tasks[task].draw(rng), rng.uniform(*robot.scene.parking)
    robot.vary_view(rng, altered)
    robot.reset(trial.start, hand)
    limit = (45 if robot.scene.parks or robot.scene.has_rotation else 30) * len(trial.moves)
    steps = sum(1 for _ in rollout(robot, Demonstrator(robot, trial.moves, 0.0, rng), limit))
    robot.reset(trial.goal, rng.uniform(*robot.scene.parking))
    goal_image = robot.render(size)
    robot.reset(trial.start, hand)
    return StagedTrial(trial, goal_image, steps, rng)


def disturb(robot: SimRobot, trial: Trial, rng: np.random.Generator) -> bool:
    """Move one of the task's objects, even from the hand or the drawer, to a free spot. False if there is none."""
    name, layout = str(rng.choice(sorted({name for name, _ in trial.moves} - {"drawer"}))), robot.layout()
    try:
        spot = free_spot(name, [layout], rng, MIN_DISTURBANCE)
    except NoRoom:
        return False
    moved = layout.moved(name, spot).objects
    robot.put({other: place for other, place in moved.items() if (place != layout.objects[other]).any()})
    return True
