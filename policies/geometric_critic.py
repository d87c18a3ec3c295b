"""The reachability of a move, from the poses and clearances that demonstrations of its object show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gengoal.affordance.relations import NO_SLOT, SceneRelations

_CLEARANCE_RAMP = (0.6, 1.2)
"""The shares of the demonstrated clearance at which the score is 0 and 1."""
_OBSTACLE_RAMP = (0.6, 1.0)
"""The same for the distance from an unknown object's edge, in spacings."""
_MIN_SCORE = 0.3
"""For a crowded source, which nothing can change, and an unusual destination that the goal image shows."""


@dataclass(frozen=True)
class Transitions:
    """A batch of moves of the objects `slots`. The first axis of the other arrays is before and after."""

    relations: SceneRelations
    slots: np.ndarray
    states: np.ndarray

    @cached_property
    def containers(self) -> np.ndarray:
        return np.stack([self.relations.find_containers(each) for each in self.states])

    @cached_property
    def supports(self) -> np.ndarray:
        return np.stack([self.relations.find_supports(each) for each in self.states])

    def select_moved(self, values: np.ndarray) -> np.ndarray:
        """The moved objects' entries of `values` (2, batch, slots, ...)."""
        return values[:, np.arange(len(self.slots)), self.slots]


def _compute_distances(moves: Transitions, is_lifted: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(2, batch, count): from the source and the destination. For a slid object the second is from its whole path."""
    source, destination = moves.select_moved(moves.states)[:, :, None, :2]
    path = destination - source
    progress = ((positions - source) * path).sum(-1) / np.square(path).sum(-1).clip(1e-6)
    nearest = source + np.where(is_lifted[:, None], 1.0, progress.clip(0, 1))[..., None] * path
    return np.stack([np.linalg.norm(positions - points, axis=-1) for points in (source, nearest)])


def compute_clearances(moves: Transitions, is_lifted: np.ndarray) -> np.ndarray:
    """`_compute_distances` for the other objects. They are infinite for objects in contact."""
    slots, positions = moves.slots, moves.states[0, ..., :2]
    distances = _compute_distances(moves, is_lifted, positions)
    indices, lower = np.arange(positions.shape[1]), np.broadcast_to(slots, (2, len(slots)))[..., None]
    is_in_contact = np.tile((moves.containers[0] == slots[:, None]) | (moves.supports[0] == slots[:, None]), (2, 1, 1))
    is_in_contact |= moves.select_moved(moves.containers)[..., None] == indices
    for _ in indices:  # The object, and the whole stack below it.
        is_in_contact |= lower == indices
        lower = np.where(lower == NO_SLOT, NO_SLOT, np.take_along_axis(moves.supports, lower, axis=2))
    return np.where(is_in_contact | np.isnan(distances), np.inf, distances)


@dataclass(frozen=True)
class GeometricCritic:
    is_lifted: np.ndarray
    """For each class, whether it is carried over the others, as opposed to slid."""
    clearances: np.ndarray
    """For each class, a low quantile of the distance that its demonstrated moves kept from other objects."""
    positions: np.ndarray
    """(classes, count, 3): where each class has been."""
    bandwidths: np.ndarray
    """For each class, how far from those positions it may be expected."""

    def compute_typicality(self, poses: np.ndarray, classes: np.ndarray, ignores_height: np.ndarray) -> np.ndarray:
        """(batch,) in [0, 1]: how near `poses` are to the positions that their classes have had."""
        squares = np.square(poses[:, None, :3] - self.positions[classes])
        squared_distances = squares[..., 0] + squares[..., 1] + squares[..., 2] * ~ignores_height[:, None]
        return np.exp(-squared_distances.min(1) / (2 * self.bandwidths[classes] ** 2))

    def estimate_reachability(
        self, moves: Transitions, is_goal_pose: np.ndarray, goal_mask: np.ndarray, obstacles: np.ndarray
    ) -> np.ndarray:
        """Scores (batch,) in [0, 1].

        `is_goal_pose` (batch,) says that the goal image shows the destination, and `goal_mask` (batch, slots) which
        objects already are where it shows them. Those are known to leave room for each other.
        `obstacles` (count, 2) are positions on unknown objects.
        """
        relations, slots, rows = moves.relations, moves.slots, np.arange(len(moves.slots))
        classes, destinations = relations.slot_classes[slots], moves.select_moved(moves.states)[1]
        is_lifted, containers = self.is_lifted[classes], moves.select_moved(moves.containers)
        is_contained, is_stacked = containers[1] != NO_SLOT, moves.select_moved(moves.supports)[1] != NO_SLOT
        is_buried = ((moves.supports[0] == slots[:, None]) & (moves.containers[0] != slots[:, None])).any(1)
        is_shut_in = ((containers != NO_SLOT) & relations.is_shut(moves.states[0])[rows, containers]).any(0)
        covers_object = ((moves.containers[1] == slots[:, None]) & (moves.containers[0] != slots[:, None])).any(1)
        # Only a goal image shows that one object can stand on another.
        is_blocked = is_buried | is_shut_in | covers_object | (is_stacked & ~is_contained & ~is_goal_pose)

        (low, high), is_shown = _CLEARANCE_RAMP, is_goal_pose & is_lifted
        shares = compute_clearances(moves, is_lifted) / self.clearances[classes, None]
        source_scores, destination_scores = ((shares - low) / (high - low)).clip(0, 1)
        destination_scores = destination_scores.clip(_MIN_SCORE * (goal_mask & is_shown[:, None]))
        clearance = source_scores.min(1).clip(_MIN_SCORE) * destination_scores.min(1)
        gaps = _compute_distances(moves, is_lifted, obstacles)[1].min(1, initial=np.inf) / relations.spacing
        clearance *= np.where(is_shown, 1, np.interp(gaps, _OBSTACLE_RAMP, (0, 1)))

        corners = (
            np.quantile(self.positions[..., :2], [0, 1], axis=(0, 1)) + np.array([[-0.5], [0.5]]) * relations.spacing
        )
        is_in_workspace = (destinations[:, :2].clip(*corners) == destinations[:, :2]).all(1)
        typicality = self.compute_typicality(destinations, classes, is_stacked).clip(
            _MIN_SCORE * (is_shown & is_in_workspace)
        )
        return ~is_blocked * clearance * np.where(is_contained & is_lifted, 1.0, typicality)
