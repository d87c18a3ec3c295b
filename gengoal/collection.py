"""Scripted, noisy demonstrations of one skill each on the bench, of one move an object on a table, or of wiping."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from gengoal.data.episode import Dataset, Episode
from gengoal.data.store import EpisodeStore
from gengoal.errors import InputError, require_range, require_seed
from gengoal.files import exclusive
from gengoal.parallel import map_jobs
from gengoal.protocols import Actor
from gengoal.robots import is_file, make_robot
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.scenes import BENCH
from gengoal.robots.sim.tasks import Trial
from gengoal.robots.sim.wiper import MAX_STEPS, Wiper, wiped
from gengoal.robots.sim.wiping import WipingRobot
from gengoal.robots.sim.wordings import describe
from gengoal.rollout import recorded, rollout

MAX_EPISODES = 1_000_000
_STEPS_PER_MOVE = 60
_STRAY_SHARE = 0.3
"""Of wipes, which start with the hand anywhere over the board."""
_robot = cache(make_robot)
"""Not the arm that trials share, since a lesson may leave it at a table that lacks some tasks."""


def _lesson(
    robot: SimRobot | WipingRobot, rng: np.random.Generator
) -> tuple[Actor, int, Callable[[], bool], Trial | None]:
    """Set one up. Returns its script, the most steps that it may take, its test and, on the bench, its trial."""
    if isinstance(robot, WipingRobot):
        robot.lay_out(rng)
        if rng.random() < _STRAY_SHARE:
            robot.reset(rng.uniform((0.12, -0.13, 0.125), (0.36, 0.13, 0.175)), dirty=True)
        wiper = Wiper(robot, rng.uniform(0.0005, 0.002), rng)
        return wiper, MAX_STEPS, lambda: wiped(robot) and not len(robot.dirt), None
    robot.vary_scene(rng, every_skill=False)
    trial, hand, missed = robot.scene.lesson(rng)
    robot.vary_view(rng)
    robot.reset(trial.start, hand, closed=missed)
    demonstrator = Demonstrator(robot, trial.moves, rng.uniform(0.001, 0.0035), rng)
    steps, test = _STEPS_PER_MOVE * len(trial.moves), partial(robot.achieved, trial.goal)
    return demonstrator, steps, test, trial if robot.scene_name == BENCH else None


def demonstrate(robot: SimRobot | WipingRobot, rng: np.random.Generator) -> Episode:
    """One successful demonstration. On the bench it has templated instructions."""
    while True:
        script, steps, succeeded, trial = _lesson(robot, rng)
        taken = list(rollout(robot, script, steps))
        if script.status == "reached" and succeeded():
            texts = describe(trial, rng) if trial else []
            return replace(
                recorded(taken, robot.action_spec), instruction=next(iter(texts), None), rewordings=texts[1:]
            )


def _record(store: EpisodeStore, robot: str, scene: str, seed: int, index: int) -> None:
    store.write(index, demonstrate(_robot(robot, scene), np.random.default_rng([0, seed, index])))


def collect(
    robot: str | os.PathLike[str],
    episodes: int,
    out: str | os.PathLike[str],
    *,
    scene: str = BENCH,
    seed: int = 0,
    teleop: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Dataset:
    """Record until `out` holds `episodes` demonstrations. The same call finishes an interrupted one.

    With `teleop`, which is `keyboard`, `gamepad` or `spacemouse`, a person steers. On a real arm one always does.
    """
    require_range("the number of episodes", episodes, 1, MAX_EPISODES)
    require_seed(seed)
    robot, folder = os.fspath(robot), Path(out).absolute()
    if teleop or is_file(robot):
        from gengoal.teleop.recording import teleoperate

        return teleoperate(robot, teleop or "keyboard", episodes, folder, scene, seed)
    spec = _robot(robot, scene).action_spec
    with exclusive(folder):
        source = {"kind": "scripted", "robot": robot, "seed": seed} | ({} if scene == BENCH else {"scene": scene})
        store = EpisodeStore.create(folder, spec, source)
        missing = [index for index in range(episodes) if not store.path(index).exists()]
        if not missing:
            raise InputError(f"{out} already holds {len(store.names())} episodes; ask for more or choose a new folder")
        map_jobs(partial(_record, store, robot, scene, seed), missing, workers, progress)
    return store.dataset()
