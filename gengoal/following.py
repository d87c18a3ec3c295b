"""Detecting a hand that does not follow its actions, and bounding what is commanded meanwhile."""

import numpy as np

# Displacements are in standard deviations of the training actions, and counts are in policy decisions.
_MIN_MOTION, _MIN_DEMAND, _MAX_DEMAND = 0.15, 1.0, 4.0
_TIMEOUT_STEPS = 20
"""Longer than the executor needs to notice an obstacle and retreat from it."""


class FollowingMonitor:
    def __init__(self, action_size: int, stride: int) -> None:
        """`stride` is the number of steps in one policy decision."""
        self._stride, self._idle_steps = stride, 0
        self._demand = np.zeros(action_size)
        """The displacement sent along each axis since the hand last moved along it."""
        self._reference_position = np.full(action_size, np.inf)
        self._reference_signal: np.ndarray | None = None
        self._idle_demand = np.zeros(action_size)
        """The displacement requested since the hand last moved at all."""

    def limit_windup(
        self, displacement: np.ndarray, measured: tuple[np.ndarray, np.ndarray] | None, motion_signal: np.ndarray
    ) -> np.ndarray:
        """`displacement`, less whatever would push further along an axis that is blocked.

        `measured` is the hand's position along each action axis, and a mask of the axes for which that is known.
        `motion_signal` has a value that changes by 1 or more when the hand has moved along any axis.
        """
        moved = self._reference_signal is None or bool(np.abs(motion_signal - self._reference_signal).max() >= 1)
        if moved:
            self._reference_signal, self._idle_steps, self._idle_demand = motion_signal, 0, np.zeros_like(displacement)
        self._idle_demand += displacement
        self._idle_steps += bool(self._idle_steps or np.abs(self._idle_demand).max() > _MIN_DEMAND)

        axis_moved = np.full(len(displacement), moved)
        if measured:
            position, known_mask = measured
            axis_moved = np.where(known_mask, np.abs(position - self._reference_position) > _MIN_MOTION, moved)
            self._reference_position = np.where(axis_moved, position, self._reference_position)
        previous, limit = np.where(axis_moved, 0, self._demand), _MAX_DEMAND * self._stride
        self._demand = np.where(axis_moved, displacement, (previous + displacement).clip(-limit, limit))
        return self._demand - previous

    def is_unresponsive(self) -> bool:
        return self._idle_steps > _TIMEOUT_STEPS * self._stride
