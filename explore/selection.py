"""Choosing what to practise, after ATR: predicted success plus novelty, both from the attempts so far.

A skill is (object, whether it starts in or on another, whether it ends so).
"""

from collections.abc import Sequence

import numpy as np

from gengoal.explore.outcomes import Outcome
from gengoal.states import PIXEL

MEMORY = 400
"""How many episodes back selection looks."""
_BANDWIDTH = 6 * PIXEL
_HALF_LIFE = 60
_NOVELTY_WEIGHT = 1.5
_TEMPERATURE = 0.45
_TRIES, _RECENT = 6, 20


def choose_evenly(skills: np.ndarray, rng: np.random.Generator, merit: np.ndarray | float = 0.0) -> int:
    """A row at random. Each skill has the same chance however many rows it has, but for their `merit`."""
    alike = (skills[:, None] == skills).all(2).sum(1)
    return int(np.argmax(merit - np.log(alike) + rng.gumbel(size=len(skills))))


class History:
    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._skills = np.reshape([(o.lead, o.off is not None, o.onto is not None) for o in outcomes], (-1, 3))
        self._targets = np.reshape([outcome.target for outcome in outcomes], (-1, 2))
        # Moving the object at all counts half, since at first nothing else succeeds.
        self._success = np.array([(outcome.reached + outcome.moved) / 2 for outcome in outcomes])
        self._moved = np.array([outcome.moved for outcome in outcomes], float)
        self.ability = sum(outcome.reached for outcome in outcomes[-_RECENT:]) / _RECENT
        self._recency = 0.5 ** (np.arange(len(outcomes))[::-1] / _HALF_LIFE)

    def grip(self, lead: int, off: bool) -> float:
        """How often, of late, a try at this object from such a place has moved it at all."""
        moved = self._moved[(self._skills[:, :2] == (lead, off)).all(1)][-_TRIES:]
        return float((moved.sum() + 1) / (len(moved) + 1))

    def appraise(self, skills: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each goal's chance of success, and its novelty, both from 0 to 1.

        The chance is that of nearby goals of its skill, drawn towards the object's own rate. Novelty falls with
        their number.
        """
        alike = skills[:, None] == self._skills
        distance = np.linalg.norm(targets[:, None] - self._targets, axis=2) / _BANDWIDTH
        same, near = alike[..., 0] * self._recency, alike.all(2) * np.exp(-(distance**2) / 2) * self._recency
        usual = (same @ self._success + 0.5) / (same.sum(1) + 1)
        return (near @ self._success + 2 * usual) / (near.sum(1) + 2), 1 / np.sqrt(1 + near.sum(1))

    def choose(self, skills: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> int:
        """Softly, or the choice would always be the generator's wildest goal."""
        chance, novelty = self.appraise(skills, targets)
        return choose_evenly(skills, rng, (chance + _NOVELTY_WEIGHT * novelty) / _TEMPERATURE)
