"""The skills that a table of loose objects allows: move a thing, put it on a flat one, take it off, sweep."""

from dataclasses import dataclass

import numpy as np

from gengoal.robots.sim.layouts import Layout, NoRoom
from gengoal.robots.sim.tasks import Trial, until_there_is_room
from gengoal.robots.sim.things import FLAT_HEIGHT, Thing

CENTRE, RADIUS = np.array([0.3, 0.04]), 0.12
"""The disc in which things start and end."""
_FINGER_ROOM = 0.03
Places = dict[str, np.ndarray]


def _free_spot(
    things: dict[str, Thing], places: Places, name: str, rng: np.random.Generator, min_move: float = 0
) -> np.ndarray:
    """A spot with room for the fingers. A flat thing that is on the table already needs a clear way there."""
    angles, radii = rng.uniform(0, 2 * np.pi, 40), RADIUS * np.sqrt(rng.random(40))
    spots = CENTRE + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    fits, path = np.ones(len(spots), bool), spots[:, None]
    if name in places:
        fits &= np.linalg.norm(spots - places[name][:2], axis=1) >= min_move
        if things[name].flat:
            path = np.linspace(places[name][:2], spots, 8, axis=1)
    for other in places.keys() - {name}:
        room = things[name].radius + things[other].radius + _FINGER_ROOM
        fits &= (np.linalg.norm(path - places[other][:2], axis=2) > room).all(1)
    if not fits.any():
        raise NoRoom
    return np.append(spots[fits.argmax()], 0.0)


def _on(flat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return flat + np.append(rng.uniform(-0.008, 0.008, 2), FLAT_HEIGHT)


def _scattered(things: dict[str, Thing], rng: np.random.Generator, rider: str | None = None) -> Places:
    """`rider` starts on the flat thing, which comes first in `things`."""
    places: Places = {}
    for name in things:
        places[name] = _on(next(iter(places.values())), rng) if name == rider else _free_spot(things, places, name, rng)
    return places


def scatter(things: dict[str, Thing], rng: np.random.Generator) -> Layout:
    return until_there_is_room(lambda: Layout(0.0, _scattered(things, rng)))


def _trial(
    things: dict[str, Thing], start: Places, moves: list[tuple[str, bool]], min_move: float, rng: np.random.Generator
) -> Trial:
    """Each move is a thing, and whether it goes on the flat one."""
    places, targets = dict(start), []
    for name, on_flat in moves:
        flat = next(iter(places.values()))
        places[name] = _on(flat, rng) if on_flat else _free_spot(things, places, name, rng, min_move)
        targets.append((name, places[name]))
    return Trial(Layout(0.0, start), targets, Layout(0.0, places))


@dataclass(frozen=True)
class TableTask:
    things: dict[str, Thing]
    skill: str
    stages = 1

    def draw(self, rng: np.random.Generator) -> Trial:
        name = str(rng.choice([name for name, thing in self.things.items() if thing.flat == (self.skill == "sweep")]))
        rider, moves = name if self.skill == "take-off" else None, [(name, self.skill == "put-on")]
        return until_there_is_room(lambda: _trial(self.things, _scattered(self.things, rng, rider), moves, 0.07, rng))


def draw_tour(things: dict[str, Thing], rng: np.random.Generator) -> Trial:
    """Every thing moves once, in any order that sweeps the flat one while it is bare."""
    order = [str(name) for name in rng.permutation(list(things))]
    turn = next((index for index, name in enumerate(order) if things[name].flat), None)
    earlier, later = ([], []) if turn is None else (order[:turn], order[turn + 1 :])
    rider, loaded = (str(rng.choice(names)) if names and rng.random() < 0.7 else None for names in (earlier, later))
    moves = [(name, name == loaded) for name in order]
    return until_there_is_room(lambda: _trial(things, _scattered(things, rng, rider), moves, 0.03, rng))
