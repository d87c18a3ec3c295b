"""Layouts on which a list of errands makes sense, and the judge of whether they were done. From simulator state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.robots import make_robot
from gengoal.robots.sim.errands import DIRECTIONS, Errand, errands_met
from gengoal.robots.sim.layouts import OBJECT_TOLERANCE, Layout, NoRoom, draw_layout, target_for
from gengoal.robots.sim.robot import SimRobot

SLACK = 0.01
"""The metres by which a move may fall short of what the training labels call "away" or "left"."""
STEPS_A_MOVE = 100
"""About four times what the scripted demonstrator takes."""
THINGS = "can", "pot", "mushroom"
ERRANDS = [Errand(verb, thing) for verb in ("away", *DIRECTIONS) for thing in THINGS]
ERRANDS += [Errand("open", "drawer"), Errand("shut", "drawer"), Errand("block", "can"), Errand("unblock", "can")]
ERRANDS += [Errand(verb, "mushroom", other) for verb in ("into", "out") for other in ("pot", "drawer")]
ARRANGEMENTS = [
    (*pair, mushroom)
    for pair in (("open", "table"), ("shut", "table"), ("shut", "front"))
    for mushroom in ("table", "table", "drawer", "pot")
]


@cache
def robot_named(name: str) -> SimRobot:
    return make_robot(name)


@cache
def agent_named(name: str) -> gengoal.Agent:
    return gengoal.Agent.from_pretrained(name)


def rate(wins: Sequence[bool]) -> str:
    low, high = wilson_interval(sum(wins), len(wins))
    return f"{np.mean(wins):.1%} ({low:.0%} to {high:.0%}) of {len(wins)}"


def stage(robot: SimRobot, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    robot.vary_view(rng)
    robot.reset(layout, rng.uniform(*robot.scene.parking))
    return robot.observe().image


def position(layout: Layout, name: str) -> np.ndarray:
    return np.array([layout.drawer, 0]) if name == "drawer" else layout.objects[name][:2]


def place(layout: Layout, name: str) -> str:
    return ("open" if layout.drawer > 0.04 else "shut") if name == "drawer" else layout.place_of(name)


def distance(a: Layout, b: Layout, name: str) -> float:
    return float(np.linalg.norm(position(a, name) - position(b, name)))


def needed(layout: Layout, name: str, where: str) -> tuple[str, str] | None:
    """The move that has to come before that one."""
    if (name, where) == ("drawer", "open") and place(layout, "can") == "front":
        return "can", "table"
    if name != "drawer" and "drawer" in (where, place(layout, name)) and place(layout, "drawer") == "shut":
        return "drawer", "open"
    return ("drawer", "shut") if where == "front" and place(layout, "drawer") == "open" else None


def moved(layouts: list[Layout], name: str, where: str, rng: np.random.Generator) -> list[Layout]:
    """With the layout after that move, and after each that it needs."""
    if first := needed(layouts[-1], name, where):
        layouts = moved(layouts, *first, rng)
    return [*layouts, layouts[-1].moved(name, target_for(name, where, layouts[-1:], rng, 0.05))]


@dataclass(frozen=True)
class ErrandTrial:
    errands: Sequence[Errand]
    solution: list[Layout]

    @property
    def bystanders(self) -> list[str]:
        start = self.solution[0]
        return [
            name for name in (*start.objects, "drawer") if not any(distance(start, at, name) for at in self.solution)
        ]

    def is_done(self, rests: Sequence[Layout]) -> bool:
        """Each errand was met in turn, its thing then stayed so, and nothing else was moved."""
        at, last = 0, {}
        for errand in self.errands:
            later = (t for t in range(at + 1, len(rests)) if errand.is_met(rests[at], rests[t], SLACK))
            if (found := next(later, None)) is None:
                return False
            last[errand.thing], at = (errand, at, found), found
        for thing, (errand, before, _) in last.items():
            # What it was put beside may have been moved since.
            alone = errand.verb in ("beside", "apart")
            end = rests[before].moved(thing, rests[-1].objects[thing]) if alone else rests[-1]
            if not errand.is_met(rests[before], end, SLACK):
                return False
        return all(distance(rests[0], rests[-1], name) <= OBJECT_TOLERANCE for name in self.bystanders)


def _solved(layouts: list[Layout], errand: Errand, rng: np.random.Generator) -> list[Layout]:
    own = {"open": "open", "shut": "shut", "into": errand.other, "block": "front"}
    where = own.get(errand.verb, "table")
    if where == "table" or place(layouts[-1], errand.thing) != where:
        for _ in range(6):
            longer = moved(layouts, errand.thing, where, rng)
            if errand in errands_met(errand.thing, layouts[-1], longer[-1]):
                return longer
    raise NoRoom


def draw_trial(errands: Sequence[Errand], rng: np.random.Generator, supplied: bool = True) -> ErrandTrial | None:
    """A start from which each errand is yet to do. Unless `supplied`, none needs a step that is not asked for."""
    for _ in range(400):
        try:
            layouts = [draw_layout(*ARRANGEMENTS[rng.integers(len(ARRANGEMENTS))], rng)]
            for errand in errands:
                layouts = _solved(layouts, errand, rng)
        except NoRoom:
            continue
        if (trial := ErrandTrial(errands, layouts)).is_done(layouts) and (supplied or len(layouts) == len(errands) + 1):
            return trial
    return None


def is_clear(robot: SimRobot) -> bool:
    """Whether the hand has let go and risen."""
    return (
        robot.position[2] > 0.11 and robot.opening > 0.05 and set.union(*robot.touched()).isdisjoint(robot.scene.grasps)
    )


def differ(a: Layout, b: Layout) -> bool:
    return any(distance(a, b, name) > 0.015 for name in (*a.objects, "drawer"))
