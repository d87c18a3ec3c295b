"""Faults that no device reports, and that show only over time."""

from math import dist

import numpy as np

from gengoal.clock import Clock
from gengoal.errors import RobotFault
from gengoal.robots.real.driver import Reading
from gengoal.robots.safety import place

_SILENT_SECONDS = 0.5
_SEEN_MOVE = 0.02
_BLOCKED_SECONDS, _PULLED, _STIRRED = 3.0, 0.015, 0.003


class Checks:
    def __init__(self, max_age: float, clock: Clock) -> None:
        self._max_age, self._get_time = max_age, clock.get_time
        self._clock = (np.nan, 0.0)
        self._picture: tuple[np.ndarray, np.ndarray, float] | None = None
        self._pulled: tuple[np.ndarray, float] | None = None

    def link(self, reading: Reading) -> None:
        now, (clock, since) = self._get_time(), self._clock
        if reading.clock != clock:
            self._clock = reading.clock, now
        elif now - since > _SILENT_SECONDS:
            raise RobotFault(f"lost the link to the arm: it has been silent for {now - since:.1f} s")

    def camera(self, picture: np.ndarray, hand: np.ndarray) -> None:
        """A source may go on sending its last picture. One that the hand's motion leaves untouched is such."""
        now = self._get_time()
        if not self._picture or not np.array_equal(picture, self._picture[0]):
            self._picture = picture, hand, np.inf
        elif dist(hand, self._picture[1]) > _SEEN_MOVE:
            self._picture = picture, self._picture[1], min(now, self._picture[2])
            if now - self._picture[2] > self._max_age:
                raise RobotFault("the camera is frozen: the hand has moved and its picture has not changed at all")

    def following(self, target: np.ndarray, hand: np.ndarray) -> None:
        now = self._get_time()
        if dist(target, hand) < _PULLED:
            self._pulled = None
        elif not self._pulled or dist(hand, self._pulled[0]) > _STIRRED:
            self._pulled = hand, now
        elif now - self._pulled[1] > _BLOCKED_SECONDS:
            causes = "it is blocked, the target is out of reach, or an overloaded servo has shut down"
            raise RobotFault(f"the hand does not follow to {place(target)}: {causes}", recoverable=True)

    def pause(self) -> None:
        self._pulled = None
