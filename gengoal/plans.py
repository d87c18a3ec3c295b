"""What `Agent.plan`, `Agent.imagine` and `Agent.predict` return."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from PIL import Image, ImageDraw

from gengoal.errors import Region
from gengoal.pictures import VIDEO_SUFFIXES, save_picture, save_video, sheet, strip

PlanStatus = Literal["ok", "already_at_goal", "unreachable", "unfamiliar_scene"]
_RATE = 10
State = list[list[float]]


@dataclass(frozen=True)
class Drawings:
    """The pictures and states of several subgoals. They take longer than the plan, so they wait to be asked for."""

    draw: Callable[[], tuple[list[Image.Image], list[State]]]

    @cached_property
    def drawn(self) -> tuple[list[Image.Image], list[State]]:
        return self.draw()

    def subgoals(self, reachability: list[float]) -> list["Subgoal"]:
        return [Subgoal(score, self, index) for index, score in enumerate(reachability)]


@dataclass(frozen=True, eq=False)
class Subgoal:
    reachability: float
    """The critic's score, from 0 to 1, for the stage that ends here."""
    _drawings: Drawings = field(repr=False)
    _index: int = field(repr=False)

    @property
    def image(self) -> Image.Image:
        """The start picture, with what has changed drawn in by the decoder."""
        return self._drawings.drawn[0][self._index]

    @property
    def state(self) -> State:
        """(x, y, present) for each discovered object. The objects encoder adds its height and its yaw."""
        return self._drawings.drawn[1][self._index]

    def __eq__(self, other: object) -> bool:
        names = "reachability", "state", "image"
        return isinstance(other, Subgoal) and all(getattr(self, name) == getattr(other, name) for name in names)


@dataclass(frozen=True)
class Plan:
    status: PlanStatus
    subgoals: list[Subgoal]
    """The state after each stage, the last included. Empty unless the status is `ok`."""
    start: Image.Image
    goal: Image.Image
    seconds: float
    reason: str = ""
    """Why the goal was refused, where that is known."""
    input_paths: tuple[Path, ...] = field(default=(), repr=False, compare=False)
    """The files that it was made from, which `save` refuses to replace."""
    region: Region | None = None
    """The part of the goal image that `reason` is about. The strip marks it."""

    def strip(self) -> Image.Image:
        """The start, the subgoals and the goal, side by side."""
        middle = [(f"{i}: reachability {s.reachability:.2f}", s.image) for i, s in enumerate(self.subgoals, 1)]
        end = "goal" if self.status == "ok" else f"goal: {self.status.replace('_', ' ')}"
        goal = self.goal.copy()
        if self.region:
            corners = [share * size for share, size in zip(self.region, 2 * goal.size, strict=True)]
            ImageDraw.Draw(goal).rectangle(corners, outline="red", width=2)
        return strip([("start", self.start), *middle, (end, goal)])

    def save(self, path: str | os.PathLike[str]) -> None:
        save_picture(self.strip(), Path(path), self.input_paths)


@dataclass(frozen=True)
class Prediction:
    plan: Plan
    """Its subgoals are the key frames."""
    frames: list[Image.Image]
    """The start picture first."""

    @property
    def status(self) -> PlanStatus:
        return self.plan.status

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a video that dwells on its ends or, under a picture's name, as the plan's strip."""
        if Path(path).suffix.lower() in VIDEO_SUFFIXES:
            frames = self.frames[:1] * (_RATE // 2) + self.frames + self.frames[-1:] * _RATE
            save_video(frames, _RATE, Path(path), self.plan.input_paths)
        else:
            self.plan.save(path)


@dataclass(frozen=True)
class Imagined:
    status: PlanStatus
    """`ok`, `unfamiliar_scene`, or `unreachable` if the critic accepts no goal."""
    goals: list[Subgoal]
    """Each is one move from the start."""
    start: Image.Image
    input_paths: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    def sheet(self) -> Image.Image:
        goals = [(f"reachability {goal.reachability:.2f}", goal.image) for goal in self.goals]
        return sheet([("start", self.start), *goals], columns=5)

    def save(self, path: str | os.PathLike[str]) -> None:
        save_picture(self.sheet(), Path(path), self.input_paths)
