"""`gengoal.explore.run`: practise, learn, hold trials, and repeat, until the folder holds enough episodes."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gengoal.agent import Agent
from gengoal.data.store import EpisodeStore
from gengoal.explore.actor import Explorer, Job, Result
from gengoal.explore.cluster import ray_actors
from gengoal.explore.folder import RunFolder, is_begun
from gengoal.explore.learner import Learner, learn
from gengoal.explore.report import REPORT, Heading, write_report
from gengoal.explore.request import Request, make_arm
from gengoal.explore.rounds import PRACTICE, ROUND, is_challenger, is_trial
from gengoal.explore.selection import MEMORY, History
from gengoal.explore.upkeep import Confirmation, confirm_on_stdin
from gengoal.files import exclusive
from gengoal.images import Picture, read_picture
from gengoal.language.text import require_instruction
from gengoal.parallel import report_worker_death
from gengoal.protocols import Robot
from gengoal.robots.real.file import RobotFile
from gengoal.robots.real.robot import RealRobot
from gengoal.robots.sim.scenes import BENCH
from gengoal.sources import BEST
from gengoal.threads import one_thread

_REPORT_SECONDS = 20
_REGISTERING_EPISODES = 300
"""A registrar that learned from fewer would take objects that had not yet been moved for landmarks."""
_HEAD_START = 3
"""The practice episodes that a real arm plays while the round is being learned. They count in the next."""
Actors = Callable[[Iterable[Job]], Iterator[Result]]


@dataclass(frozen=True)
class Exploration:
    episodes: int
    improvements: int
    """How often a new model beat the best so far."""
    lost: int
    """How often an object was lost, so that the table was reset or the arm paused."""
    model: Path
    report: Path
    faults: int
    """The episodes in which the arm was stopped."""


def run(
    robot: str | os.PathLike[str] | Robot,
    episodes: int,
    out: str | os.PathLike[str],
    *,
    model: Agent | str | os.PathLike[str] | None = None,
    scene: str = BENCH,
    goal: Picture | None = None,
    goals: str | None = None,
    instructions: str | Sequence[str] = (),
    seed: int = 0,
    workers: int | None = None,
    address: str | None = None,
    confirm: Confirmation = confirm_on_stdin,
    progress: bool = False,
) -> Exploration:
    """Explore until `out` holds `episodes`, trials included. The same call resumes an interrupted one.

    `robot` is a simulated arm's name, `gym:ENV_ID`, a real arm's file, or your own `Robot`. The last two are never
    reset. With `goal`, it practises going there from how things stand at first, and back. With `instructions`, it
    practises those that there is something to do for, and generated goals when there is none.

    When an object is lost and the robot has no `lay_out`, `confirm` is called with the cause. The run continues once
    it returns True, and raises `RobotFault` if it returns False.
    """
    robot = os.fspath(robot) if isinstance(robot, os.PathLike) else robot
    texts = tuple(map(require_instruction, [instructions] if isinstance(instructions, str) else instructions))
    request = Request(robot, episodes, model, scene, goal, goals, texts, seed, workers, address)
    path = Path(out).absolute()
    source, arms = request.source(), partial(make_arm, robot, scene, seed)
    with ExitStack() as stack:
        # All that can be refused without an image is refused before an arm is connected.
        stack.enter_context(exclusive(path))
        setup = request.file or arms(0)
        store = EpisodeStore.reopen(path, setup.action_spec, source)
        folder = RunFolder(store) if store else None
        if not is_begun(path):
            request.validate_models()
        heading = Heading(path.name, request.words(), episodes)
        finished = folder and is_begun(path) and not folder.missing(episodes)
        arm = setup if not isinstance(setup, RobotFile) else None if finished else stack.enter_context(RealRobot(setup))
        if arm and not is_begun(path):
            folder = _begin_run(request, arm, path, source)
        assert folder
        folder.publish()
        stack.callback(write_report, folder, heading)
        if arm and (todo := folder.missing(episodes)):
            real, explorer = isinstance(arm, RealRobot), Explorer(arm, confirm, folder.model(0).holds_tool)
            play = stack.enter_context(ray_actors(arms, workers, address)) if workers else partial(map, explorer.play)
            bar = tqdm(initial=episodes - len(todo), total=episodes, unit="episode", disable=not progress)
            with bar, one_thread() if real else nullcontext(), Learner() if real else nullcontext() as learner:
                _explore(request, folder, play, learner, todo, heading, bar)
    totals = folder.improvements, folder.lost.total(), Path(out, BEST), Path(out, REPORT), folder.faults.total()
    return Exploration(len(folder.outcomes), *totals)


def _begin_run(request: Request, arm: Robot, output_directory: Path, source: dict[str, object]) -> RunFolder:
    first_image = read_picture(arm.observe().image)
    model = request.pupil(first_image)
    folder = RunFolder(EpisodeStore.create(output_directory, arm.action_spec, source))
    if isinstance(arm, RealRobot):  # From where it was left, the arm may have hidden objects.
        arm.start(keep_object=model.holds_tool)
        first_image = read_picture(arm.observe().image)
    folder.begin(request.agent.models, model, first_image)
    return folder


@report_worker_death()
def _explore(
    request: Request,
    folder: RunFolder,
    play: Actors,
    learner: Learner | None,
    todo: list[int],
    heading: Heading,
    bar: tqdm,
) -> None:
    start, seed = folder.model(0), request.seed
    camera, goals = start.config.camera, request.goals or "cvae"
    ends = [camera.fit(each, camera.view_size) for each in (request.picture, folder.first) if each]
    task = (ends[0], ends[1]) if request.picture else None
    job = partial(Job, seed=seed, goals=goals, task=task, instructions=request.instructions)
    reported = -np.inf
    for (number, trial), indices in groupby(todo, lambda index: (index // ROUND, is_trial(index))):
        rng = np.random.default_rng([5, seed, number])
        if trial and not folder.has_model(number + 1):
            bar.set_postfix_str("learning")
            begun = learner and learner.rounds.pop(number, None)
            learned = begun.result() if begun else learn(folder.model(folder.best), folder.experience(), rng)
            folder.add_model(number + 1, learned)
        bar.set_postfix_str(f"{'trials' if trial else 'practice'}, best model {folder.best}")
        best = folder.model(folder.best)
        newest = folder.model(number + trial) if folder.has_model(number + trial) else best
        jobs = (
            job(
                index,
                model=best if trial and not is_challenger(index) else newest,
                examiner=best if trial else None,
                history=History(folder.recent(index, MEMORY)),
            )
            for index in indices
        )
        for result in play(jobs):
            folder.add(result)
            bar.update()
            if result.fault and not result.fault.recoverable:
                raise result.fault
            if (
                learner
                and result.index % ROUND == PRACTICE - _HEAD_START - 1
                and todo[-1] >= result.index + _HEAD_START + 1
            ):
                learner.begin(number, best, folder.experience(), rng)
            if time.monotonic() - reported > _REPORT_SECONDS:
                write_report(folder, heading)
                reported = time.monotonic()
        if len(folder.outcomes) >= _REGISTERING_EPISODES and folder.lacks_registrar:
            _register(folder, np.random.default_rng([6, seed]))
        folder.publish()


def _register(folder: RunFolder, rng: np.random.Generator) -> None:
    from gengoal.training.registering import register_practice

    model = folder.model(folder.best).copy()
    camera = model.config.camera
    frames = [camera.fit_frames(video, camera.encoder_size) for video in folder.glimpses()]
    register_practice(model, frames, rng)
    folder.add_registered(model)
