"""Weighted k-means, for colour palettes and for objects' destinations."""

import numpy as np


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)


def k_means(points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` centres, seeded greedily so that a small, distant cluster gets one."""
    centres, gaps = points[:0], np.full(len(points), 1e6)
    while len(centres) < count and gaps.any():
        chances = weights * gaps
        trials = points[rng.choice(len(points), 6, p=chances / chances.sum())]
        narrowed = np.minimum(gaps, ((points - trials[:, None]) ** 2).sum(2))
        best = (narrowed @ weights).argmin()
        centres, gaps = np.vstack([centres, trials[best]]), narrowed[best]
    for _ in range(15):
        members = np.eye(len(centres))[nearest(points, centres)] * weights[:, None]
        centres = ((members.T @ points + 1e-6 * centres) / (members.sum(0)[:, None] + 1e-6)).astype(np.float32)
    return centres
