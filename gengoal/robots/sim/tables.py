"""Tables of loose objects: the random ones of the broad prior, and the named targets that are kept out of it."""

from dataclasses import dataclass
from math import cos, radians, sin

import numpy as np

from gengoal.robots.sim.arms import Arm
from gengoal.robots.sim.layouts import Layout
from gengoal.robots.sim.table_tasks import TableTask, draw_tour, scatter
from gengoal.robots.sim.tasks import FlatColourScene, Trial
from gengoal.robots.sim.things import FLAT_SHAPES, TALL_SHAPES, Colour, Thing, rgb
from gengoal.robots.sim.world import box, world_xml

_AIM = np.array([0.275, 0.04, 0.04])
_HUE_GAP = 0.11


@dataclass(frozen=True)
class View:
    """Where the camera stands: degrees round from facing the arm, degrees above the table, and metres away."""

    bearing: float
    elevation: float
    distance: float
    aim_off: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Fixture:
    """A distractor: a box that is never moved, be it a sticker on the table or clutter at its edge."""

    centre: tuple[float, float]
    size: tuple[float, float, float]
    colour: Colour


@dataclass(frozen=True)
class Table(FlatColourScene):
    things: dict[str, Thing]
    colour: Colour
    floor: Colour
    view: View
    fixtures: tuple[Fixture, ...] = ()
    brightness: float = 1.0

    parking = np.array([[0.12, -0.1, 0.15], [0.19, 0.19, 0.18]])
    parks = True

    @property
    def aim(self) -> np.ndarray:
        return _AIM + np.array([*self.view.aim_off, 0])

    @property
    def camera(self) -> np.ndarray:
        around, up = radians(self.view.bearing), radians(self.view.elevation)
        return self.aim + self.view.distance * np.array([cos(up) * cos(around), cos(up) * sin(around), sin(up)])

    @property
    def grasps(self) -> dict[str, tuple[float, float, float]]:
        return {name: thing.grasp for name, thing in self.things.items()}

    @property
    def swept(self) -> set[str]:
        return {name for name, thing in self.things.items() if thing.flat}

    @property
    def tasks(self) -> dict[str, TableTask]:
        skills = ("move", "put-on", "take-off", "sweep") if self.swept else ("move",)
        return {skill: TableTask(self.things, skill) for skill in skills}

    def xml(self, arm: Arm) -> str:
        fixed = (box((*f.centre, f.size[2]), f.size, rgb(f.colour), 'class="visual"') for f in self.fixtures)
        loose = (thing.xml(name) for name, thing in self.things.items())
        return world_xml(arm, rgb(self.colour), rgb(self.floor), "".join([*fixed, *loose]))

    def scatter(self, rng: np.random.Generator) -> Layout:
        return scatter(self.things, rng)

    def lesson(self, rng: np.random.Generator) -> tuple[Trial, np.ndarray, bool]:
        return draw_tour(self.things, rng), rng.uniform(*self.parking), False


def _fixture(rng: np.random.Generator, hue: float) -> Fixture:
    if rng.random() < 0.6:
        length, width = rng.uniform(0.01, 0.07), rng.uniform(0.002, 0.006)
        size = (length, width) if rng.random() < 0.5 else (width, length)
        x, y = rng.uniform((0.1, -0.14), (0.4, 0.2))
        return Fixture((x, y), (*size, 0.0006), (hue, rng.uniform(0, 0.6), rng.uniform(0.2, 0.9)))
    x, y = rng.uniform(-0.1, 0.12), rng.choice((-0.17, 0.23))
    length, width, height = rng.uniform((0.025, 0.02, 0.01), (0.06, 0.04, 0.05))
    return Fixture((x, y), (length, width, height), (hue, rng.uniform(0, 0.9), rng.uniform(0.3, 0.95)))


def draw_table(rng: np.random.Generator, every_skill: bool = False) -> Table:
    """One to four things of different hues. With `every_skill` there is a flat one and a tall one."""
    flats = int(every_skill or rng.random() < 0.7)
    talls = int(rng.choice((1, 2, 3), p=(0.4, 0.4, 0.2))) if every_skill or not flats or rng.random() < 0.9 else 0
    slots = flats + talls + 1
    gaps = _HUE_GAP + (1 - slots * _HUE_GAP) * rng.dirichlet(np.ones(slots))
    spare, *hues = rng.permutation((rng.random() + gaps.cumsum()) % 1)
    things = {}
    for index, hue in enumerate(hues):
        colour = hue, rng.uniform(0.55, 0.95), rng.uniform(0.55, 0.97)
        if index < flats:
            things["flat"] = Thing(str(rng.choice(FLAT_SHAPES)), colour, rng.uniform(0.043, 0.055))
        else:
            shape, radius, height = str(rng.choice(TALL_SHAPES)), rng.uniform(0.018, 0.023), rng.uniform(0.034, 0.05)
            things[f"tall{index}"] = Thing(shape, colour, radius, height)
    x, y = rng.uniform(-0.015, 0.015, 2)
    value = rng.uniform(0.25, 0.9)
    return Table(
        things,
        colour=(rng.random(), rng.uniform(0, 0.33), value),
        floor=(rng.random(), rng.uniform(0, 0.4), 0.1 + (value - 0.1 + rng.uniform(0.2, 0.65)) % 0.85),
        view=View(rng.uniform(-18, 18), rng.uniform(40, 58), rng.uniform(0.8, 0.97), (x, y)),
        fixtures=tuple(_fixture(rng, spare) for _ in range(rng.integers(5))),
        brightness=rng.uniform(0.6, 1.5),
    )


TARGETS = {
    "kitchen": Table(
        {
            "plate": Thing("plate", (0.6, 0.8, 0.9), 0.05),
            "mushroom": Thing("mushroom", (0.99, 0.88, 0.88), 0.02, 0.046),
            "can": Thing("can", (0.36, 0.8, 0.7), 0.02, 0.046),
        },
        colour=(0.09, 0.3, 0.74),
        floor=(0.6, 0.15, 0.3),
        view=View(50, 48, 0.88),
        fixtures=(Fixture((0.02, -0.17), (0.05, 0.035, 0.03), (0.14, 0.6, 0.85)),),
    ),
    "workshop": Table(
        {
            "mat": Thing("mat", (0.33, 0.7, 0.65), 0.048),
            "spool": Thing("spool", (0.08, 0.9, 0.95), 0.021, 0.044),
            "cross": Thing("cross", (0.8, 0.7, 0.85), 0.021, 0.038),
        },
        colour=(0.58, 0.15, 0.4),
        floor=(0.1, 0.2, 0.75),
        view=View(-45, 66, 0.84),
        fixtures=(Fixture((0.2, 0.12), (0.004, 0.06, 0.0006), (0.15, 0.3, 0.8)),),
    ),
    "sweep": Table(
        {"cloth": Thing("cloth", (0.14, 0.85, 0.95), 0.048), "spool": Thing("spool", (0.62, 0.8, 0.85), 0.02, 0.042)},
        colour=(0.03, 0.28, 0.55),
        floor=(0.4, 0.1, 0.8),
        view=View(-62, 50, 0.9),
    ),
}
