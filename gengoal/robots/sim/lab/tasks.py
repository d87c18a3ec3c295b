"""The lab's tasks of one to four stages, and the single skills that are demonstrated."""

from dataclasses import dataclass, replace

import numpy as np

from gengoal.robots.sim.lab.objects import BOTTLE, CUBE, PACKETS, PAN, ObjectSpec
from gengoal.robots.sim.lab.placement import get_pose, is_accessible, is_cube_in_drawer, sample_pose, set_pose
from gengoal.robots.sim.layouts import Layout, NoRoom, target_for
from gengoal.robots.sim.tasks import OPEN, SHUT, Move, Trial, until_there_is_room

_PACKET, _OTHER_PACKET = PACKETS


@dataclass(frozen=True)
class TaskSpec:
    """A shortest solution, and the sites at which the drawer, the bottle and the cube start."""

    moves: tuple[Move, ...]
    drawer: str = "shut"
    bottle: str = "table"
    cube: str = "table"
    min_move: float = 0.06


TASK_SPECS = {
    "move-packet": TaskSpec(((_PACKET, "table"),)),
    "move-pan": TaskSpec(((PAN, "table"),)),
    "stack": TaskSpec(((CUBE, _PACKET),)),
    "move-both-packets": TaskSpec(((_PACKET, "table"), (_OTHER_PACKET, "table"))),
    "unstack-move": TaskSpec(((CUBE, "table"), (_PACKET, "table")), cube=_PACKET),
    "put-away": TaskSpec((OPEN, (CUBE, "drawer"), SHUT)),
    "take-out-stack": TaskSpec((OPEN, (CUBE, _PACKET), SHUT), cube="drawer"),
    "unblock-put-away": TaskSpec(((BOTTLE, "table"), OPEN, (CUBE, "drawer"), SHUT), bottle="front"),
}


def _move_drawer(layout: Layout, target: np.ndarray) -> Layout:
    """`target` is the position of its face. A cube inside moves with it."""
    moved = replace(layout, objects={CUBE: layout.objects[CUBE]} if is_cube_in_drawer(layout) else {})
    moved = moved.moved("drawer", target)
    return replace(moved, objects=layout.objects | moved.objects)


@dataclass(frozen=True)
class LabTask:
    objects: dict[str, ObjectSpec]
    spec: TaskSpec

    @property
    def stages(self) -> int:
        return len(self.spec.moves)

    def draw(self, rng: np.random.Generator) -> Trial:
        return until_there_is_room(lambda: self._sample_trial(rng))

    def _sample_trial(self, rng: np.random.Generator) -> Trial:
        spec, layout = self.spec, Layout(0.0, {})
        layout = layout.moved("drawer", target_for("drawer", spec.drawer, [layout], rng))
        for name, site in {
            BOTTLE: spec.bottle,
            PAN: "table",
            **dict.fromkeys(PACKETS, "table"),
            CUBE: spec.cube,
        }.items():
            layout = set_pose(layout, name, sample_pose(self.objects, layout, name, site, rng))
        start, moves = layout, []
        for name, site in spec.moves:
            if name == "drawer":
                target = target_for(name, site, [layout], rng)
                layout = _move_drawer(layout, target)
            else:
                self._require_accessible(layout, name)
                target = sample_pose(self.objects, layout, name, site, rng, spec.min_move)
                layout = set_pose(layout, name, target)
            moves.append((name, target))
        # Otherwise exchanging the packets' roles would solve the task in fewer stages.
        vacated = [start.objects[name] for name, _ in moves if name in PACKETS]
        targets = [target[:3] for name, target in moves if name in PACKETS]
        if any(np.linalg.norm(origin - target) < spec.min_move for origin in vacated for target in targets):
            raise NoRoom
        return Trial(start, moves, layout)

    def _require_accessible(self, layout: Layout, name: str) -> None:
        at_drawer = layout.place_of(name) in ("drawer", "front") if name in (CUBE, BOTTLE) else False
        if not at_drawer and not is_accessible(self.objects, layout, name, get_pose(layout, name)):
            raise NoRoom


def sample_skill(rng: np.random.Generator) -> TaskSpec:
    """One move, chosen among those that a random arrangement allows."""
    drawer, bottle = [("open", "table"), ("shut", "table"), ("shut", "front")][rng.choice(3, p=(0.42, 0.38, 0.2))]
    cube = str(rng.choice(("table", "drawer", _PACKET), p=(0.5, 0.25, 0.25)))
    weights = {(BOTTLE, "table"): 2.0 if bottle == "front" else 0.5, (PAN, "table"): 1.0, (_OTHER_PACKET, "table"): 1.6}
    if bottle != "front":
        weights[SHUT if drawer == "open" else OPEN] = 1.2
    if cube != "drawer" or drawer == "open":
        weights[CUBE, "table"] = 0.5 if cube == "table" else 1.5
        weights[CUBE, _OTHER_PACKET] = 1.0
        weights[CUBE, "drawer"] = 1.8 if drawer == "open" and cube != "drawer" else 0.0
    probabilities = np.array(list(weights.values()))
    move = list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]
    return TaskSpec((move,), drawer, bottle, cube, min_move=0.02)
