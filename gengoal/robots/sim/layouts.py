"""Where things stand on the bench, and how placements are drawn."""

from dataclasses import dataclass, field, replace

import numpy as np

from gengoal.robots.sim.bench import DRAWER_FRONT, DRAWER_SLOT, DRAWER_TRAVEL, FLOOR, GRASPS

FREE_REGION = np.array([[0.19, -0.145], [0.37, 0.025]])
"""Corners of the 18 by 17 cm in which free objects start and end."""
BLOCKING_REGION = np.array([[0.305, 0.135], [0.345, 0.185]])
OBJECT_TOLERANCE = 0.03
DRAWER_TOLERANCE = 0.025


class NoRoom(Exception):
    """The other objects leave no free spot."""


@dataclass(frozen=True)
class Layout:
    drawer: float
    """How far it is pulled out."""
    objects: dict[str, np.ndarray]
    """The middle of each object's underside."""
    yaws: dict[str, float] = field(default_factory=dict)
    tilts: dict[str, float] = field(default_factory=dict)
    """Each object's turn about the vertical, and its angle from upright, in radians. They are 0 if absent."""

    def slot(self) -> np.ndarray:
        return np.array([DRAWER_FRONT[0] + DRAWER_SLOT + self.drawer, DRAWER_FRONT[1], FLOOR])

    def place_of(self, name: str) -> str:
        """`drawer`, `pot`, `front` (in the drawer's way) or `table`."""
        x, y, _ = position = self.objects[name]
        if abs(y - DRAWER_FRONT[1]) < 0.075:
            return "drawer" if x < DRAWER_FRONT[0] + self.drawer else "front"
        in_pot = name == "mushroom" and np.linalg.norm((position - self.objects["pot"])[:2]) < 0.03
        return "pot" if in_pot else "table"

    def moved(self, name: str, target: np.ndarray) -> "Layout":
        """The layout once `name` is at `target`, with whatever it holds. The drawer's target is its face."""
        objects = dict(self.objects)
        origin = np.array([DRAWER_FRONT[0] + self.drawer, DRAWER_FRONT[1], 0]) if name == "drawer" else objects[name]
        for other in self.objects:
            if other == name or self.place_of(other) == name:
                objects[other] = objects[other] + target - origin
        drawer = float(target[0] - DRAWER_FRONT[0]) if name == "drawer" else self.drawer
        return replace(self, drawer=drawer, objects=objects)

    def matches(self, goal: "Layout") -> bool:
        errors = (np.linalg.norm(self.objects[name] - goal.objects[name]) for name in goal.objects)
        return abs(self.drawer - goal.drawer) <= DRAWER_TOLERANCE and bool(max(errors) <= OBJECT_TOLERANCE)


def _footprint(name: str, position: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Discs that leave room for the open fingers."""
    grasp = (position[:2] + GRASPS[name][:2], 0.038)
    return [grasp, (position[:2], 0.054)] if name == "pot" else [grasp]


def free_spot(name: str, layouts: list[Layout], rng: np.random.Generator, min_move: float = 0) -> np.ndarray:
    """A spot in the free region that is clear of the other objects in all of `layouts`."""
    taken = [
        disc
        for layout in layouts
        for other, position in layout.objects.items()
        if other != name and layout.place_of(other) != "pot"
        for disc in _footprint(other, position)
    ]
    for spot in rng.uniform(FREE_REGION[0], FREE_REGION[1], (60, 2)):
        if min_move and np.linalg.norm(spot - layouts[0].objects[name][:2]) < min_move:
            continue
        if all(np.linalg.norm(a - b) > r + s for a, r in _footprint(name, spot) for b, s in taken):
            return np.append(spot, 0.0)
    raise NoRoom


def target_for(
    name: str, place: str, layouts: list[Layout], rng: np.random.Generator, min_move: float = 0
) -> np.ndarray:
    """A position for `name` at `place` in the first of `layouts`. The drawer's places are `open` and `shut`."""
    layout, slack = layouts[0], np.append(rng.uniform(-1, 1, 2), 0)
    if name == "drawer":
        pulled = DRAWER_TRAVEL - 0.005 * abs(slack[0]) if place == "open" else 0.0
        return np.array([DRAWER_FRONT[0] + pulled, DRAWER_FRONT[1], 0])
    if place == "drawer":
        return layout.slot() + slack * (0.004, 0.008, 0)
    if place == "pot":
        return layout.objects["pot"] + slack * 0.004 + (0, 0, FLOOR)
    if place == "front":
        return np.append(rng.uniform(*BLOCKING_REGION), 0.0)
    return free_spot(name, layouts, rng, min_move)


def draw_layout(drawer: str, can: str, mushroom: str, rng: np.random.Generator) -> Layout:
    """A random layout with each thing at the named place."""
    layout = Layout(0.0, {})
    layout = layout.moved("drawer", target_for("drawer", drawer, [layout], rng))
    for name, place in (("pot", "table"), ("can", can), ("mushroom", mushroom)):
        layout = replace(layout, objects=layout.objects | {name: target_for(name, place, [layout], rng)})
    return layout
