"""Subsets of the positions that objects have had."""

import numpy as np
from scipy.spatial import KDTree


def select_spread_indices(points: np.ndarray, count: int, min_distance: float = 0.0) -> list[int]:
    """Farthest-point sampling, from the point nearest to the median."""
    indices = [int(np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin())]
    distances = np.linalg.norm(points - points[indices[0]], axis=1)
    while len(indices) < count and distances.max() > min_distance:
        indices.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[indices[-1]], axis=1))
    return indices


def remove_outliers(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The points that are not isolated, and the usual distance to a point's fifth neighbour."""
    distances = KDTree(points).query(points, [min(6, len(points))])[0][:, 0]
    usual_distance = float(np.quantile(distances, 0.9))
    return points[distances <= 2 * usual_distance + 1], usual_distance
