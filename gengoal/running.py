"""One attempt, on a real arm, in simulation or in an environment, filmed."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gengoal.action_filter import create_action_filter, scale_step_limit
from gengoal.agent import Agent
from gengoal.errors import InputError, require_seed
from gengoal.files import select_paths
from gengoal.goals import GoalSource, Instruction, goal_of
from gengoal.images import Picture, read_picture
from gengoal.matching import agent_for
from gengoal.pictures import FILM_SIDE, VIDEO_SUFFIXES, require_output, save_video, strip
from gengoal.plans import Plan
from gengoal.protocols import Observation, Robot
from gengoal.robots import BENCH, GYM, is_file, robot_file, shared_robot, testbed
from gengoal.robots.real.robot import RealRobot, start_limits
from gengoal.robots.safety import Command, Guard
from gengoal.rollout import rollout
from gengoal.threads import one_thread

_VIDEO_RATE = 20
_STEPS_FOR_ANY_GOAL, _STEPS_A_STAGE, _DRY_STEPS = 600, 120, 20


@dataclass(frozen=True)
class Run:
    status: str
    """The agent's last status; still `running` if the steps ran out or an environment ended the episode."""
    steps: int
    success: bool | None
    """From simulator state. A goal picture has none to compare with."""
    commands: Sequence[Command] = ()
    """In a dry run, the set point that would end each step."""
    reason: str = ""
    """Why a goal source gave no goal."""


def run(
    robot: str | os.PathLike[str] | Robot,
    model: Agent | str | os.PathLike[str] | None = None,
    *,
    goal: Picture | GoalSource | None = None,
    instruction: str | None = None,
    editor: str | os.PathLike[str] | None = None,
    demo: str | os.PathLike[str] | None = None,
    scene: str = BENCH,
    task: str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
) -> Run:
    """Go for `goal`, `instruction` or `demo`. In simulation `task` and `seed` set the start, and a default goal.

    `robot` is a name, a real arm's file, or your own `Robot`.
    """
    require_seed(seed)
    robot, film = os.fspath(robot) if isinstance(robot, os.PathLike) else robot, None if out is None else Path(out)
    if film:
        require_output(film, VIDEO_SUFFIXES, select_paths(goal, demo))
    if dry_run and (not isinstance(robot, str) or robot.startswith(GYM)):
        raise InputError("a dry run is for gengoal's own arms; an environment or your own robot has no set points")
    goal = goal_of(goal, instruction, demo, editor)
    if not isinstance(robot, str) or is_file(robot):
        if goal is None or task:
            raise InputError("a real arm takes no --task; give --instruction, --demo or a --goal from `gengoal snap`")
        agent = agent_for(robot, model, scene)
        if isinstance(goal, Instruction):
            goal.validate_text(agent.models)
        agent.reset(goal, seed=seed)
        if agent.status != "running":
            return Run(agent.status, 0, None)
        with (
            one_thread(),
            RealRobot(robot_file(robot), passive=dry_run) if isinstance(robot, str) else nullcontext(robot) as own,
        ):
            return _run_own(own, agent, goal, seed, film, dry_run)

    agent = agent_for(robot, model, scene)
    arm = testbed(robot, scene)
    staged = arm.begin(task or arm.default_task, seed, side=FILM_SIDE)
    limit = staged.step_limit if goal is None else _STEPS_FOR_ANY_GOAL
    if isinstance(goal, GoalSource):
        plan = agent.reset(goal, seed=seed, start=arm.observe().image)
        assert plan
        if agent.status != "running":
            return Run(agent.status, 0, None, reason=plan.reason)
        picture, limit = plan.goal, _limit(plan)
    else:
        agent.reset(picture := read_picture(staged.goal_image if goal is None else goal), seed=seed)
    if dry_run:
        body = shared_robot(robot, scene)
        return _rehearse(agent, body.observe(), body.guard, body.origin)
    steps = _filmed(arm, agent, limit, picture, film, lambda _: arm.render(FILM_SIDE))
    return Run(agent.status, steps, arm.succeeded() if goal is None else None)


def _limit(plan: Plan) -> int:
    return max(_STEPS_FOR_ANY_GOAL, _STEPS_A_STAGE * len(plan.subgoals))


def _run_own(arm: Robot, agent: Agent, goal: Picture | GoalSource, seed: int, out: Path | None, dry_run: bool) -> Run:
    # Planning once also pays for whatever a first call loads, before there is a period to keep.
    seen = arm.observe()
    plan = agent.reset(goal, seed=seed, start=seen.image) or agent.plan(seen.image, goal, seed)
    if plan.status == "unfamiliar_scene" or agent.status != "running":
        return Run(agent.status if agent.status != "running" else plan.status, 0, None, reason=plan.reason)
    if isinstance(arm, RealRobot):
        if dry_run:
            start_limits(arm.file.limits, arm.read())
            return _rehearse(agent, seen, Guard(arm.file.limits, arm.action_spec, arm.stiffness, arm.file.park))
        arm.start(keep_object=agent.model.holds_tool)
    steps = _filmed(arm, agent, scale_step_limit(arm, _limit(plan)), plan.goal, out, lambda seen: seen.image)
    return Run(agent.status, steps, None)


def _filmed(
    arm: Robot, agent: Agent, limit: int, goal: Image.Image, out: Path | None, view: Callable[[Observation], np.ndarray]
) -> int:
    """The steps taken."""
    steps = 0
    with _filming(goal, arm.action_spec.rate_hz or _VIDEO_RATE, out) as shots:
        for steps, (seen, _) in enumerate(rollout(arm, agent, limit, create_action_filter(arm, agent.model)), 1):
            if out:
                shots.append((f"step {steps}: {agent.status}", view(seen)))
    return steps


@contextmanager
def _filming(goal: Image.Image, rate: float, out: Path | None) -> Iterator[list[tuple[str, np.ndarray]]]:
    """The film is written however the run ends, since that of a fault is the most wanted."""
    shots: list[tuple[str, np.ndarray]] = []
    try:
        yield shots
    finally:
        if out and shots:
            fit = partial(ImageOps.pad, size=(FILM_SIDE, FILM_SIDE))
            panel = ("goal", fit(goal))
            frames = [strip([(caption, fit(Image.fromarray(shot))), panel]) for caption, shot in shots]
            save_video(frames + frames[-1:] * round(rate), rate, out)


def _rehearse(agent: Agent, seen: Observation, guard: Guard, origin: float = 0.0) -> Run:
    """The picture stays as it is, and the hand is taken to follow each command."""
    assert seen.proprio is not None
    commands, period = list[Command](), 1 / (guard.spec.rate_hz or 1)
    while len(commands) < _DRY_STEPS and agent.status == "running":
        proprio = guard.proprio(guard.point, seen.proprio[6 if guard.spec.has_rotation else 3])
        proprio[0] -= origin
        guard.aim(agent.select_action(seen.image, proprio), guard.point)
        commands.append(guard.command(1.0, guard.point, period))
    return Run(agent.status, len(commands), None, commands)
