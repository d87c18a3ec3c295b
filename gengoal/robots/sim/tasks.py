"""The bench's long tasks that are scored, and its single skills that are demonstrated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from gengoal.robots.sim.bench import GRASPS, bench_xml
from gengoal.robots.sim.layouts import Layout, NoRoom, draw_layout, target_for

Drawn = TypeVar("Drawn")
Move = tuple[str, str]
"""What is moved, and the place it goes to."""
OPEN, SHUT = ("drawer", "open"), ("drawer", "shut")
CAN_AWAY, BLOCK, MOVE_POT = ("can", "table"), ("can", "front"), ("pot", "table")
TO_TABLE, TO_DRAWER, TO_POT = (("mushroom", place) for place in ("table", "drawer", "pot"))


@dataclass(frozen=True)
class Trial:
    """One drawing of a task: positions in place of names."""

    start: Layout
    moves: list[tuple[str, np.ndarray]]
    """Each body with its target position, followed by a yaw where that matters."""
    goal: Layout


@dataclass(frozen=True)
class Task:
    """The places where the drawer, can and mushroom start, and a shortest solution."""

    drawer: str
    can: str
    mushroom: str
    moves: tuple[Move, ...]
    min_move: float = 0.07

    @property
    def stages(self) -> int:
        return len(self.moves)

    def draw(self, rng: np.random.Generator) -> Trial:
        return until_there_is_room(lambda: self._draw(rng))

    def _draw(self, rng: np.random.Generator) -> Trial:
        layout = start = draw_layout(self.drawer, self.can, self.mushroom, rng)
        moves = []
        for name, place in self.moves:
            target = target_for(name, place, [layout], rng, self.min_move)
            moves.append((name, target))
            layout = layout.moved(name, target)
        return Trial(start, moves, layout)


def until_there_is_room(draw: Callable[[], Drawn]) -> Drawn:
    while True:
        try:
            return draw()
        except NoRoom:
            continue


TASKS = {
    "move-mushroom": Task("shut", "table", "table", (TO_TABLE,)),
    "unblock-open": Task("shut", "front", "table", (CAN_AWAY, OPEN)),
    "close-block": Task("open", "table", "table", (SHUT, BLOCK)),
    "fill-move-pot": Task("shut", "table", "table", (TO_POT, MOVE_POT)),
    "take-out": Task("shut", "table", "drawer", (OPEN, TO_TABLE, SHUT)),
    "put-away": Task("shut", "table", "table", (OPEN, TO_DRAWER, SHUT)),
    "unblock-put-in": Task("shut", "front", "table", (CAN_AWAY, OPEN, TO_DRAWER)),
    "unblock-put-away": Task("shut", "front", "table", (CAN_AWAY, OPEN, TO_DRAWER, SHUT)),
    "fetch-to-pot-block": Task("shut", "table", "drawer", (OPEN, TO_POT, SHUT, BLOCK)),
}


DEFAULT_TASK = "unblock-put-away"


def draw_skill(rng: np.random.Generator) -> Task:
    """One move, chosen among those that a random arrangement allows."""
    drawer, can = [("open", "table"), ("shut", "table"), ("shut", "front")][rng.choice(3, p=(0.42, 0.36, 0.22))]
    mushroom = str(rng.choice(("table", "drawer", "pot"), p=(0.5, 0.28, 0.22)))
    weights = {CAN_AWAY: 2.0 if can == "front" else 0.7, MOVE_POT: 1.0}
    if can != "front":
        weights[SHUT if drawer == "open" else OPEN] = 1.2
    if drawer == "shut":
        weights[BLOCK] = 0.2 if can == "front" else 0.8
    if mushroom != "drawer" or drawer == "open":
        weights[TO_TABLE] = 1.6 if mushroom == "drawer" else 0.7
        weights[TO_POT] = 0.0 if mushroom == "pot" else 0.9
        weights[TO_DRAWER] = 1.4 if drawer == "open" and mushroom != "drawer" else 0.0
    chances = np.array(list(weights.values()))
    move = list(weights)[rng.choice(len(weights), p=chances / chances.sum())]
    return Task(drawer, can, mushroom, (move,), min_move=0.02)


class FlatColourScene:
    """What scenes share whose objects have flat colours, and goals that are positions alone."""

    textures: ClassVar[dict[str, np.ndarray]] = {}
    carry_height, has_rotation = 0.125, False

    def wrap_yaw(self, name: str, yaw: float) -> float:
        return 0.0

    def is_match(self, layout: Layout, goal: Layout) -> bool:
        return layout.matches(goal)


class Bench(FlatColourScene):
    """The bench as a `Scene`."""

    camera, aim = np.array([0.9, 0.035, 0.68]), np.array([0.265, 0.035, 0.04])
    brightness = 1.0
    parking, parks = np.array([[0.14, -0.14, 0.13], [0.28, 0.22, 0.18]]), False
    grasps, swept, tasks = GRASPS, set[str](), TASKS
    xml = staticmethod(bench_xml)

    def scatter(self, rng: np.random.Generator) -> Layout:
        return until_there_is_room(lambda: draw_layout("shut", "table", "table", rng))

    def lesson(self, rng: np.random.Generator) -> tuple[Trial, np.ndarray, bool]:
        """Some start as after a missed grasp, to show the way out of one."""
        trial = draw_skill(rng).draw(rng)
        hand, missed = rng.uniform((0.15, -0.15, 0.1), (0.43, 0.22, 0.18)), rng.random() < 0.15
        if missed:
            hand[2] = rng.uniform(0.08, 0.14)
        return trial, hand, missed
