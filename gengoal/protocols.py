"""The small interfaces between robots and whatever drives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.errors import InputError, require_range


@dataclass(frozen=True)
class Observation:
    image: np.ndarray
    """uint8 (height, width, RGB)."""
    proprio: np.ndarray | None


@dataclass(frozen=True)
class SafetyLimits:
    """What a user's robot or an environment may state as its `safety_limits`."""

    workspace: tuple[Sequence[float], Sequence[float]] | None = None
    """The low and high corner, in m, of the box for the first three values of `proprio`."""
    max_speed: float | None = None
    """In m/s."""
    watchdog: float = 2.0
    """The age of an observation, in s, after which no action is sent for it."""

    def __post_init__(self) -> None:
        if self.workspace is not None:
            corners = np.array(self.workspace, float)
            if corners.shape != (2, 3) or not (corners[0] < corners[1]).all():
                raise InputError(f"workspace must be (low, high), each x, y, z with low < high, got {self.workspace}")
        if self.max_speed is not None:
            require_range("max_speed", self.max_speed, 0.001, 5)
        require_range("watchdog", self.watchdog, 0.1, 3600)


class Robot(Protocol):
    action_spec: ActionSpec

    def observe(self) -> Observation: ...

    def step(self, action: np.ndarray) -> None:
        """Carry out one action, over one period of the action spec."""


class Actor(Protocol):
    @property
    def status(self) -> str:
        """`running` for as long as it has something to do."""

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray: ...


@dataclass(frozen=True)
class Challenge:
    goal_image: np.ndarray
    step_limit: int
    rng: np.random.Generator


class Testbed(Robot, Protocol):
    """A robot that sets its own tasks and says whether they are done."""

    default_model: str | Path | None
    default_task: str
    tasks: dict[str, int]
    """Each with its stages, or 0 if they are not known."""

    def begin(self, task: str, seed: int, index: int = 0, side: int | None = None) -> Challenge:
        """Go to the start of a trial. `side` is a wish for the size of the goal picture."""

    def render(self, side: int) -> np.ndarray: ...

    def succeeded(self) -> bool | None:
        """None if it cannot tell."""


@runtime_checkable
class Episodic(Protocol):
    """A robot that may end an episode by itself, and then takes no action until it is laid out anew."""

    over: bool


@runtime_checkable
class Paced(Protocol):
    """A robot on the clock, which takes a pause between actions for a stall unless it is told."""

    late_periods: int

    def hold(self) -> None: ...


@runtime_checkable
class Resettable(Protocol):
    def lay_out(self, rng: np.random.Generator) -> None: ...
