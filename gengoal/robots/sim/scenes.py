"""The scenes by name: the bench, the target tables, lab instances and random tables."""

import re
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from gengoal.errors import InputError
from gengoal.robots.names import BENCH, WIPE
from gengoal.robots.sim.body import Setting
from gengoal.robots.sim.lab.scene import Lab
from gengoal.robots.sim.layouts import Layout
from gengoal.robots.sim.tables import TARGETS, draw_table
from gengoal.robots.sim.tasks import Bench, Trial

LAB, RANDOM = "lab", "random"


class Drawable(Protocol):
    @property
    def stages(self) -> int: ...

    def draw(self, rng: np.random.Generator) -> Trial: ...


class Scene(Setting, Protocol):
    @property
    def parking(self) -> np.ndarray:
        """Corners of the box in which the hand waits."""

    @property
    def parks(self) -> bool:
        """Whether the script goes back there after each move."""

    @property
    def grasps(self) -> Mapping[str, tuple[float, float, float]]:
        """Where the fingers close on each body that moves, in its own frame."""

    @property
    def swept(self) -> set[str]:
        """The bodies that are pressed and slid, not lifted."""

    @property
    def tasks(self) -> Mapping[str, Drawable]: ...

    @property
    def carry_height(self) -> float:
        """That of the script's hand between two places."""

    @property
    def has_rotation(self) -> bool:
        """Whether its actions turn the hand."""

    def wrap_yaw(self, name: str, yaw: float) -> float:
        """The smallest turn of the body `name` that looks the same as `yaw`."""

    def is_match(self, layout: Layout, goal: Layout) -> bool: ...

    def scatter(self, rng: np.random.Generator) -> Layout:
        """A layout with everything in sight."""

    def lesson(self, rng: np.random.Generator) -> tuple[Trial, np.ndarray, bool]:
        """What to demonstrate, where the hand starts (with a yaw, if it turns), and whether it starts shut."""


def find_scene(name: str) -> Scene:
    """`random` is a new table for each episode, of which this gives the first. `random-N` is one that stays."""
    if name == BENCH:
        return Bench()
    if name in TARGETS:
        return TARGETS[name]
    if match := re.fullmatch(LAB + r"(?:-([0-9]{1,9}))?", name):
        return Lab(int(match[1] or 0))
    if match := re.fullmatch(RANDOM + r"(?:-([0-9]{1,9}))?", name):
        return draw_table(np.random.default_rng([2, int(match[1] or 0)]), every_skill=True)
    raise InputError(
        f"unknown scene {name!r}; choose from {', '.join([BENCH, *TARGETS, WIPE, LAB, RANDOM])}, lab-N or random-N"
    )
