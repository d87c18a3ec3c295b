"""Things that change in place, such as drawers, sliding doors and lights, whatever their colours.

A fixture shows as pixels that always change together. Its keypoint runs along a short line over those pixels, in
proportion to how far the fixture is from one of its extremes to the other.
"""

from dataclasses import dataclass

import numpy as np

from gengoal.clustering import k_means
from gengoal.encoders.labels import pixel_centres
from gengoal.encoders.rests import Rests
from gengoal.states import PIXEL

_SHARE_OF_GRIPS, _FEWEST_PIXELS = 0.04, 6
_TOGETHER = 0.82
"""The overlap of two pixels' changes."""
_WIDE = 3.0
_LANDMARKS = 32
_STIRRED = 0.1
_SHORTEST, _LONGEST = 8 * PIXEL, 12 * PIXEL


@dataclass(frozen=True)
class Fixture:
    pixels: np.ndarray
    """(height, width): those that change with it and with nothing else."""
    travel: np.ndarray
    """In each rest, from 0 to 1."""

    def stirred(self, rests: Rests) -> np.ndarray:
        """Whether each grip changed it."""
        return np.abs(self.travel[rests.grips + 1] - self.travel[rests.grips]) > _STIRRED

    def keypoints(self) -> np.ndarray:
        """(rests, 3)."""
        places = pixel_centres(*self.pixels.shape).numpy()
        spreads, axes = np.linalg.eigh(np.cov(places[self.pixels].T))
        line = axes[:, 1] * np.clip(4 * spreads[1] ** 0.5, _SHORTEST, _LONGEST)
        room = places[-1, -1] - np.abs(line) / 2
        points = places[self.pixels].mean(0).clip(-room, room) + (self.travel[:, None] - 0.5) * line
        return np.c_[points, np.ones(len(points))]


def _travel(looks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distance along the chain of like looks. Straight distances stop growing once thin parts no longer overlap."""
    looks = looks - looks.mean(0)
    points = looks @ np.linalg.svd(looks[:: len(looks) // 1000 + 1], full_matrices=False)[2][:16].T
    centres = k_means(points, np.ones(len(points)), _LANDMARKS, rng)
    length = np.linalg.norm(centres[:, None] - centres, axis=2)
    cost = length**3  # Which makes many short hops cheaper than one long one.
    for k in range(len(centres)):
        better = cost[:, k, None] + cost[k] < cost
        cost, length = (np.where(better, each[:, k, None] + each[k], each) for each in (cost, length))
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    order, tenth = points[:, 0].argsort(), len(points) // 10 + 1
    first, last = (np.bincount(distances[rows].argmin(1)).argmax() for rows in (order[:tenth], order[-tenth:]))
    weights = (distances.min(1, keepdims=True).clip(1e-3) / distances.clip(1e-3)) ** 6
    along = weights @ (length[first] - length[last]) / weights.sum(1)
    low, high = np.quantile(along, [0.1, 0.9])
    return ((along - low) / max(high - low, 1e-6)).clip(0, 1)


def _is_sharp(core: np.ndarray, halo: int, width: int) -> bool:
    """A large loose object also changes a few neighbouring pixels as one, but amid many that it changes less often."""
    return len(core) > 0.3 * halo or bool(np.hypot(*np.std(np.divmod(core, width), axis=1)) > _WIDE)


def find_fixtures(rests: Rests, rng: np.random.Generator) -> list[Fixture]:
    """The largest first. Each takes the grips and pixels that it explains from those that follow."""
    changed, fixtures = rests.changed.reshape(len(rests.grips), -1), list[Fixture]()
    unexplained, unclaimed = np.ones(len(changed), bool), np.ones(changed.shape[1], bool)
    while True:
        counts = changed[unexplained].sum(0)
        often = np.flatnonzero(unclaimed & (counts > max(_SHARE_OF_GRIPS * len(changed), 5)))
        table = changed[unexplained][:, often].astype(np.float32)
        both = table.T @ table
        together = both > _TOGETHER * (counts[often, None] + counts[often] - both)
        scores = together.sum(1) * counts[often] * (together.sum(1) >= _FEWEST_PIXELS)
        if not scores.any():
            return fixtures
        core = often[together[scores.argmax()]]
        moved = changed[:, core].mean(1) > 0.5
        still = changed[:, core].mean(1) < 0.1
        with_it, without = changed[moved].mean(0), changed[still].sum(0) / max(still.sum(), 1)
        if not _is_sharp(core, (unclaimed & (with_it > 0.4)).sum(), rests.changed.shape[2]):
            unclaimed[core] = False
            continue
        pixels = unclaimed & (with_it > 0.25) & (without < 0.03 * with_it)
        pixels[core] = True
        looks = rests.pictures.reshape(len(rests.pictures), -1, 3)[:, pixels].reshape(len(rests.pictures), -1)
        fixtures.append(Fixture(pixels.reshape(rests.changed.shape[1:]), _travel(looks.astype(np.float32), rng)))
        unexplained &= ~moved & ~fixtures[-1].stirred(rests)
        unclaimed &= with_it < 0.1 + 2 * without
        unclaimed[core] = False
