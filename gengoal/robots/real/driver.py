"""What a real arm's driver does. Only `RealRobot` calls one, and only with a `Guard`'s commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from gengoal.errors import RobotFault
from gengoal.robots.safety import Command


@dataclass(frozen=True)
class Reading:
    hand: np.ndarray
    """The point between the fingers, in the base frame."""
    tilt: np.ndarray
    """The rotation vector from straight down."""
    opening: float
    clock: float
    """The arm's own. It stands still if the link is silent."""
    grasping: bool
    """Whether the fingers may be closed on an object."""
    picture: bytes | None = None
    """A JPEG, if the arm's server has the camera."""


class Driver(ABC):
    """Making one connects and, unless it is `passive`, readies the arm and clears what error an earlier run left.

    Its methods fail with `RobotFault`.
    """

    tick: float | None = None
    """The seconds between set points, or None for one a period."""
    tracking_lag = 0.0
    """The seconds by which a moving hand trails its target."""
    keeps_grasp = True
    """Whether the gripper goes on squeezing after `close`."""

    @abstractmethod
    def read(self) -> Reading: ...

    @abstractmethod
    def engage(self) -> None:
        """Take control, with the set point where the hand is."""

    @abstractmethod
    def send(self, command: Command, seconds: float) -> None:
        """Be there in so many seconds. It does not wait."""

    def is_gripper_pending(self, gripper_open: bool) -> bool:
        """Whether a gripper that the arm must wait for has yet to finish the command `gripper_open`."""
        return False

    @abstractmethod
    def release(self) -> None:
        """Leave the arm holding still by itself, with whatever is in its hand."""

    @abstractmethod
    def recover(self) -> None:
        """Clear the arm's error, without moving."""

    def reboot(self) -> None:  # noqa: B027
        """Restart servos that may shut down unnoticed. They go limp meanwhile."""

    @abstractmethod
    def close(self) -> None: ...


@contextmanager
def as_fault(what: str, *kinds: type[BaseException]) -> Iterator[None]:
    """The cause loses its traceback, whose frames would keep a library's connection open."""
    try:
        yield
    except RobotFault:
        raise
    except kinds as error:
        raise RobotFault(f"{what}: {error}") from error.with_traceback(None)
