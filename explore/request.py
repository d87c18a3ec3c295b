"""What an exploration was asked to do. All that can be refused is refused here, before anything is written."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from PIL import Image

from gengoal.agent import Agent
from gengoal.errors import InputError, choose, require_range, require_seed
from gengoal.explore.actor import GOALS
from gengoal.explore.cluster import MAX_WORKERS, require_ray
from gengoal.explore.practice import practisable
from gengoal.images import Picture, read_picture
from gengoal.language.predictor import Predictor
from gengoal.language.text import MAX_LISTED
from gengoal.matching import agent_for
from gengoal.model import Model
from gengoal.protocols import Robot
from gengoal.robots import GYM, is_file, make_gym_robot, make_robot, robot_file
from gengoal.robots.real.file import RobotFile
from gengoal.robots.sim.scenes import RANDOM

MAX_EPISODES = 100_000


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def make_arm(robot: str | Robot, scene: str, seed: int, number: int) -> Robot:
    """The robot as given, or the simulated one at its newly laid table of that number."""
    if not isinstance(robot, str):
        return robot
    arm = make_gym_robot(robot, scene, limited=False) if robot.startswith(GYM) else make_robot(robot, scene)
    arm.lay_out(np.random.default_rng([4, seed, number]))
    return arm


@dataclass(frozen=True)
class Request:
    robot: str | Robot
    episodes: int
    model: Agent | str | os.PathLike[str] | None
    scene: str
    goal: Picture | None
    goals: str | None
    instructions: tuple[str, ...]
    seed: int
    workers: int | None
    address: str | None

    def __post_init__(self) -> None:
        require_range("the number of episodes", self.episodes, 1, MAX_EPISODES)
        require_seed(self.seed)
        if self.goals is not None:
            choose("source of goals", self.goals, GOALS)
            if self.goal is not None:
                raise InputError("give a goal picture or a source of goals, not both")
        require_range("the number of instructions", len(self.instructions), 0, MAX_LISTED)
        if self.instructions and (self.goal is not None or self.goals is not None):
            raise InputError("give one of instructions, a goal picture and a source of goals")
        if self.scene == RANDOM:
            raise InputError(f"exploration stays at one table; name one, such as {RANDOM}-1")
        if self.workers is not None or self.address is not None:
            require_range("the number of workers", self.workers or 0, 1, MAX_WORKERS)
            if not isinstance(self.robot, str) or self.file:
                raise InputError("workers are simulated arms; your own robot explores alone")
            require_ray(self.address)

    def validate_models(self) -> None:
        """Refuse what no image could make right, so that it is refused before an arm is connected."""
        errors = []
        for model in self.agent.models:
            try:
                self._require_supported(practisable(model))
                return
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _require_supported(self, model: Model) -> None:
        if self.goals:
            model.generator(GOALS[self.goals])
        if self.instructions:
            predictor = Predictor.of(model)
            for text in self.instructions:
                try:
                    predictor.read(text)
                except InputError as error:
                    raise InputError(f'in the instruction "{text}", {error}') from error

    @cached_property
    def file(self) -> RobotFile | None:
        return robot_file(self.robot, self.scene) if isinstance(self.robot, str) and is_file(self.robot) else None

    @cached_property
    def agent(self) -> Agent:
        return agent_for(self.robot, self.model, self.scene)

    @cached_property
    def picture(self) -> Image.Image | None:
        return None if self.goal is None else read_picture(self.goal)

    @property
    def _place(self) -> dict[str, str]:
        if self.file:
            return {"robot": self.file.arm}
        return {"robot": self.robot, "scene": self.scene} if isinstance(self.robot, str) else {}

    def source(self) -> dict[str, object]:
        """What a later call must share with this one to resume it. Files count by their contents."""
        source: dict[str, object] = {"kind": "explored", "seed": self.seed, **self._place}
        if self.picture:
            source["goal"] = _digest(self.picture.tobytes())
        if self.model:
            source["model"] = _digest(b"".join(model.weights() for model in self.agent.models))
        if self.goals:
            source["goals"] = self.goals
        if self.instructions:
            source["instructions"] = _digest(repr(self.instructions).encode())
        return source

    def words(self) -> dict[str, object]:
        """For the report."""
        given = self._place | {"model": self.model, "goal": self.goal, "goals": self.goals}
        given["instructions"] = "; ".join(self.instructions) or None
        return {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}

    @torch.inference_mode()
    def pupil(self, first: Image.Image) -> Model:
        """The model that is to practise, given the robot's first picture."""
        model, seen, familiar = self.agent.recognise([first])
        model = practisable(model)
        if not familiar or not (seen.visibility > 0).any():
            raise InputError("the model sees no scene that it knows; for a new table, start from the broad prior")
        self._require_supported(model)
        if self.picture and (status := Agent(model).plan(first, self.picture).status) != "ok":
            raise InputError(f"there is nothing to practise: from how things stand, the plan for the goal is {status}")
        return model
