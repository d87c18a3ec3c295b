"""Lowering a grasped object until it is supported, from the gripper's height alone."""

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from math import inf


class SetDownPhase(Enum):
    LOWER = auto()
    RAISE = auto()
    RELEASE = auto()
    """The object is supported, and the gripper may open."""
    FAILED = auto()
    """Support was not confirmed, and the gripper must stay closed."""


@dataclass(frozen=True)
class SetDownConfig:
    """Heights and distances share one unit."""

    tolerance: float
    """The largest acceptable drop, and the height of the probing lift."""
    min_progress: float
    window_steps: int
    """The gripper has stopped if it moved less than `min_progress` in this many steps."""
    max_steps: int
    floor_height: float = -inf
    """The gripper is not lowered past it."""
    support_height: float = -inf
    """A height at which the object is known to have been supported."""


class SetDown:
    """A gripper that stops descending is either in contact or not following its commands.

    Above `support_height` the two are told apart by a probing lift: it must rise, descend and stop again.
    """

    def __init__(self, config: SetDownConfig) -> None:
        self.config, self.phase = config, SetDownPhase.LOWER
        self._heights = deque[float](maxlen=config.window_steps + 1)
        self._step_count, self._stop_height, self._probe_height = 0, inf, -inf

    def update_phase(self, height: float) -> SetDownPhase:
        """The phase for the next step, given the gripper's measured `height`."""
        config, heights = self.config, self._heights
        heights.append(height)
        self._step_count += 1
        stopped = len(heights) == heights.maxlen and max(heights) - min(heights) < config.min_progress
        if self.phase is SetDownPhase.RAISE:
            if height > self._stop_height + config.tolerance:
                self._probe_height = height
                self._enter_phase(SetDownPhase.LOWER)
            elif stopped:
                self._enter_phase(SetDownPhase.LOWER)
        elif height <= config.floor_height:
            self._enter_phase(SetDownPhase.RELEASE)
        elif stopped:
            confirmed = height < self._probe_height - config.tolerance / 2
            supported = confirmed or height <= config.support_height + config.tolerance
            self._stop_height = height
            self._enter_phase(SetDownPhase.RELEASE if supported else SetDownPhase.RAISE)
        if self._step_count > config.max_steps and self.phase is not SetDownPhase.RELEASE:
            self.phase = SetDownPhase.FAILED
        return self.phase

    def _enter_phase(self, phase: SetDownPhase) -> None:
        self.phase = phase
        self._heights.clear()
