"""Closed-loop success on a testbed's tasks, as it tells when the agent or the episode stops."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gengoal.action_filter import create_action_filter
from gengoal.agent import PLANNERS, Agent
from gengoal.errors import InputError, RobotFault, choose, require_range, require_seed
from gengoal.explore.random_actions import RandomActions
from gengoal.matching import agent_for
from gengoal.parallel import map_jobs
from gengoal.pilots import pilot_of
from gengoal.protocols import Testbed
from gengoal.robots import BENCH, testbed
from gengoal.rollout import rollout

MAX_EPISODES = 100_000
logger = logging.getLogger("gengoal")


@dataclass(frozen=True)
class TaskScore:
    stages: int
    success: float
    episodes: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Evaluation:
    success: float
    interval: tuple[float, float]
    tasks: dict[str, TaskScore]
    seed: int


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval for a proportion."""
    z = 1.959964
    middle = successes + z * z / 2
    half = z * (successes * (trials - successes) / trials + z * z / 4) ** 0.5
    return max((middle - half) / (trials + z * z), 0.0), min((middle + half) / (trials + z * z), 1.0)


def _attempt(
    open_bed: Callable[[], Testbed], agent: Agent | None, planner: str, generator: str, seed: int, job: tuple[str, int]
) -> bool:
    bed = open_bed()
    challenge = bed.begin(job[0], seed, job[1])
    if agent:
        agent.reset(challenge.goal_image, planner=planner, generator=generator)
    action_filter = create_action_filter(bed, agent.model) if agent else None
    try:
        for _ in rollout(
            bed, agent or RandomActions(bed.action_spec, challenge.rng), challenge.step_limit, action_filter
        ):
            pass
    except RobotFault as fault:
        if not fault.recoverable:
            raise
        logger.warning("Episode %d of %s counts as a failure, since %s.", job[1], job[0], fault)
        return False
    if (success := bed.succeeded()) is None:
        raise InputError("the environment does not say whether it succeeded, as info['success'] or info['is_success']")
    return success


def evaluate(
    robot: str,
    model: Agent | str | os.PathLike[str] | None = None,
    *,
    scene: str = BENCH,
    episodes: int = 50,
    seed: int = 0,
    planner: str = "mppi",
    generator: str = "cvae",
    tasks: Sequence[str] | None = None,
    disturbed: bool = False,
    altered: Sequence[str] = (),
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Run `episodes` of each task. `planner` is `mppi`, `none` (the policy alone) or `random` (random actions)."""
    require_range("the number of episodes", episodes, 1, MAX_EPISODES)
    require_seed(seed)
    choose("planner", planner, dict.fromkeys([*PLANNERS, "random"]))
    open_bed = partial(testbed, robot, scene, disturbed, (altered,) if isinstance(altered, str) else tuple(altered))
    known = open_bed().tasks
    chosen = {name: choose("task", name, known) for name in tasks or known}
    agent = None if planner == "random" and not model else agent_for(robot, model, scene)
    if agent and PLANNERS.get(planner) and len(agent.models) == 1:
        pilot_of(agent.model).require_generator(generator)  # A rival is learned here once, and not in each episode.
    attempt = partial(_attempt, open_bed, None if planner == "random" else agent, planner, generator, seed)
    jobs = [(name, index) for name in chosen for index in range(episodes)]
    wins = np.reshape(map_jobs(attempt, jobs, workers, progress), (-1, episodes)).sum(1).tolist()
    scores = {
        name: TaskScore(stages, won / episodes, episodes, wilson_interval(won, episodes))
        for (name, stages), won in zip(chosen.items(), wins, strict=True)
    }
    return Evaluation(sum(wins) / len(jobs), wilson_interval(sum(wins), len(jobs)), scores, seed)
