"""The object-centric state and its metric.

A pose is (x, y, z, yaw): that of a hand that grasps the object, in cells and radians, with z up. A state is an array
of shape (..., slots, 4), in which an object whose pose is unknown is NaN.
"""

from dataclasses import dataclass

import numpy as np

_UNMATCHED_COST = 1e4


def wrap_angle(angle: np.ndarray, period: np.ndarray | float = 2 * np.pi) -> np.ndarray:
    """The equivalent of `angle` in [-period / 2, period / 2)."""
    return (angle + period / 2) % period - period / 2


def rotate_points(points: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Rotate `points` of shape (..., 2) counterclockwise."""
    cosine, sine, x, y = np.cos(angle), np.sin(angle), points[..., 0], points[..., 1]
    return np.stack([cosine * x - sine * y, sine * x + cosine * y], axis=-1)


def to_local_frame(poses: np.ndarray, frames: np.ndarray) -> np.ndarray:
    offsets = poses - frames
    return np.concatenate([rotate_points(offsets, -frames[..., 3]), offsets[..., 2:]], axis=-1)


def to_world_frame(offsets: np.ndarray, frames: np.ndarray) -> np.ndarray:
    planar = rotate_points(offsets, frames[..., 3])
    vertical = np.broadcast_to(offsets[..., 2:], planar.shape)
    return frames + np.concatenate([planar, vertical], axis=-1)


def is_located(poses: np.ndarray) -> np.ndarray:
    return ~np.isnan(poses[..., 0])


@dataclass(frozen=True)
class LatentSpace:
    slot_classes: np.ndarray
    symmetry_orders: np.ndarray
    """For each class, how many yaws look the same, or 0 if all do."""
    center_yaws: np.ndarray
    """For each class, the middle of the yaws at which it is grasped."""
    tolerances: np.ndarray
    """The position error and the yaw error at which two poses stop being equal."""

    def canonicalize_yaws(self, yaws: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The equivalent yaws that are nearest to those of the demonstrations."""
        orders, centers = self.symmetry_orders[classes], self.center_yaws[classes]
        return centers + wrap_angle(yaws - centers, 2 * np.pi / orders.clip(1)) * (orders > 0)

    def compute_yaw_errors(self, first: np.ndarray, second: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Between poses of objects of `classes`, up to their symmetry."""
        orders = self.symmetry_orders[classes]
        return np.abs(wrap_angle(first[..., 3] - second[..., 3], 2 * np.pi / orders.clip(1))) * (orders > 0)

    def compute_distance(self, first: np.ndarray, second: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Between poses of objects of `classes`, in tolerances. It is NaN where either pose is."""
        position_error = np.linalg.norm(first[..., :3] - second[..., :3], axis=-1)
        yaw_error = self.compute_yaw_errors(first, second, classes)
        return np.maximum(position_error / self.tolerances[0], yaw_error / self.tolerances[1])

    def assign_slots(self, state: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """`state`, with identical objects permuted to be as near as possible to their slots in `reference`."""
        return state[self.find_assignment(state, reference)]

    def find_assignment(self, state: np.ndarray, reference: np.ndarray) -> np.ndarray:
        from scipy.optimize import linear_sum_assignment  # Slow to import, and other models do not need it.

        distances = np.linalg.norm(reference[:, None, :3] - state[None, :, :3], axis=-1)
        # The square root keeps an object that has not moved in its slot.
        costs = np.nan_to_num(np.sqrt(distances), nan=_UNMATCHED_COST)
        costs[self.slot_classes[:, None] != self.slot_classes] = np.inf
        return linear_sum_assignment(costs)[1]
