"""One attempt at one goal, recorded as an episode and, in hindsight, as stages to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gengoal.action_filter import create_action_filter, scale_step_limit
from gengoal.agent import Agent
from gengoal.data.episode import Episode
from gengoal.encoders.keypoints import Percept
from gengoal.errors import RobotFault
from gengoal.experience import Experience
from gengoal.explore.executors import RandomExecutor
from gengoal.explore.outcomes import FAULT
from gengoal.policies.executor import Executor, Stage
from gengoal.protocols import Observation, Robot
from gengoal.rollout import recorded, rollout

_MAX_STEPS = 3000
"""A backstop. The executor's limits on stages and their steps end an attempt first, with the hand withdrawn."""
_MIN_TRAVEL, _MIN_BLIND_TRAVEL = 1.5, 2.5
"""In tolerances: for any stage, and for one that was not aimed at its subgoal."""


@dataclass(frozen=True)
class Attempt:
    episode: Episode
    experience: Experience | None
    status: str
    stages: int
    planned: int
    """The stages in its first plan."""
    fault: RobotFault | None


def _roll_out(robot: Robot, agent: Agent) -> Iterator[tuple[Observation, np.ndarray]]:
    return rollout(robot, agent, scale_step_limit(robot, _MAX_STEPS), create_action_filter(robot, agent.model))


def finish_carry(robot: Robot, executor: Executor, seen: Percept) -> None:
    """Set down what an interrupted attempt left in the gripper. Nothing is recorded."""
    agent = Agent(executor.model)
    executor.abort_attempt()
    agent.follow(executor, seen)
    for _ in _roll_out(robot, agent):
        pass


def attempt(robot: Robot, executor: Executor, seen: Percept, goal: np.ndarray) -> Attempt:
    """`seen` is the scene now, and `goal` the picture to store."""
    agent, planned = Agent(executor.model), 0
    agent.follow(executor, seen)
    steps: list[tuple[Observation, np.ndarray]] = []
    tables, stages, fault = [], list[tuple[int, Stage]](), None
    try:
        for step in _roll_out(robot, agent):
            if executor.stage and not (stages and stages[-1][1] is executor.stage):
                stages.append((len(steps), executor.stage))
            planned = planned or len(executor.route or ())
            steps.append(step)
            tables.append((executor.memory, executor.arm, executor.pose))
    except RobotFault as error:
        if not steps:
            raise
        fault = error
    config, status = executor.model.config, FAULT if fault else agent.status
    episode = recorded(steps, config.action_spec, config.camera.name)
    episode = replace(episode, goal=goal, fault=status in (FAULT, "unfamiliar_scene"))
    states, arm, pose = map(torch.stack, zip(*tables, strict=True))
    frames = {"arm": arm, "estimated_arm": pose, "actions": torch.from_numpy(np.stack([each[1] for each in steps]))}
    experience = None if episode.fault else _in_hindsight(executor, stages, states, frames)
    return Attempt(episode, experience, status, len(stages), max(planned, 1), fault)


def _in_hindsight(
    executor: Executor, stages: list[tuple[int, Stage]], states: Tensor, frames: dict[str, Tensor]
) -> Experience | None:
    """The stages that took their object somewhere, each with where it did end as its goal.

    One that moved another object, or its own by less than half of what was asked, only knocked it.
    """
    space, kept = executor.model.space, []
    stops = [begin for begin, _ in stages] + [len(states) - 1]
    for (begin, stage), stop in zip(stages, stops[1:], strict=True):
        before, after = states[begin], states[stop]
        lead = int(space.lead(before, after))
        travel, asked = space.gaps(before, after)[lead], space.gaps(before, stage.subgoal)[lead]
        if isinstance(executor, RandomExecutor):
            meant = travel >= _MIN_BLIND_TRAVEL
        else:
            far_enough = travel >= (
                (asked / 2).clamp(min=_MIN_TRAVEL) if stage.waypoints is None else _MIN_BLIND_TRAVEL
            )
            meant = far_enough & (lead == stage.lead) & (after[lead, 2] == stage.subgoal[lead, 2])
        if meant:
            kept.append((before, after, *torch.tensor([begin, stop - 1, stop])))
    if not kept:
        return None
    return Experience.cut(*map(torch.stack, zip(*kept, strict=True)), states=states[..., :3], **frames)
