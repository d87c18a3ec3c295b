"""Velocity feedforward for an impedance controller that runs in a thread of its own and keeps its last command."""

import threading
from collections.abc import Callable
from math import hypot, sqrt

import numpy as np

from gengoal.robots.safety import Command, Limits

_MAX_OFFSET = 0.035
"""How far, in m along an axis, a feedforward that is never renewed could take the hand past its set point."""
_TIMEOUT = 0.05


def limit_feedforward(
    command: Command, damping: np.ndarray, hand: np.ndarray, hand_velocity: np.ndarray, limits: Limits
) -> np.ndarray:
    """As much of `command.velocity` as keeps the force within `limits.max_force` and the hand within the workspace.

    With `damping` in N s/m, a velocity acts as an offset of damping * velocity / stiffness from the set point.
    """
    position, stiffness = command.position, command.stiffness
    room_below, room_above = (position - limits.low).clip(0, _MAX_OFFSET), (limits.high - position).clip(0, _MAX_OFFSET)
    feedforward_force = stiffness * (damping * command.velocity / stiffness).clip(-room_below, room_above)
    feedback_force = stiffness * (position - hand) - damping * hand_velocity
    if not (squared_norm := float(feedforward_force @ feedforward_force)):
        return np.zeros(3)
    # The largest scale for which |feedback_force + scale * feedforward_force| is within the limit.
    overlap, max_force = float(feedback_force @ feedforward_force), max(limits.max_force, hypot(*feedback_force))
    discriminant = overlap**2 + squared_norm * (max_force**2 - float(feedback_force @ feedback_force))
    scale = (sqrt(max(discriminant, 0.0)) - overlap) / squared_norm
    return min(max(scale, 0.0), 1.0) * feedforward_force / damping


class ExpiryTimer:
    """Calls `on_expiry`, under `lock`, once `renew` has not been called for 50 ms."""

    def __init__(self, on_expiry: Callable[[], None]) -> None:
        self._on_expiry, self.lock = on_expiry, threading.Condition()
        self._armed = self._closed = False
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def renew(self) -> None:
        with self.lock:
            self._armed = True
            self.lock.notify()

    def _watch(self) -> None:
        with self.lock:
            while not self._closed:
                if not self.lock.wait(_TIMEOUT if self._armed else None):
                    self._armed = False
                    self._on_expiry()
        del self._on_expiry  # It refers to the driver, which disconnects only when it is collected.

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.lock.notify()
        self._thread.join()
