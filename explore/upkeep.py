"""Noticing that an object is lost, and getting the table put right: by a reset in simulation, or else by a person."""

import logging
import sys
import termios
from collections import deque
from collections.abc import Callable

import numpy as np
from torch import Tensor

from gengoal.encoders.discovery import MAX_OBJECTS
from gengoal.encoders.keypoints import Percept
from gengoal.encoders.tracking import remember
from gengoal.errors import InputError, RobotFault
from gengoal.explore.outcomes import Outcome
from gengoal.images import read_picture
from gengoal.model import Model
from gengoal.pilots import perceive
from gengoal.protocols import Episodic, Resettable, Robot
from gengoal.robots.real.care import Caretaker
from gengoal.robots.real.robot import RealRobot

_UNSEEN, _STOWED = 3, 40
"""Episodes for which an object may stay out of sight: in general, and if there is somewhere to put it away."""
_FAILURES, _ABLE, _RECENT = 6, 5, 20
"""An object is out of reach after so many tries in a row that do not move it. A try counts only while the arm is
able, having reached so many of so many recent goals; until then, failing is to be expected."""
_FRUITLESS = 45
"""Episodes in which nothing moves, after which nothing is taken to be in reach."""
_MAX_RESETS = 20
_NO_SCENE = "the camera does not show the scene"
_MAX_RECOVERIES = 5
"""For a robot with no robot file."""
log = logging.getLogger("gengoal")
Confirmation = Callable[[str], bool]
"""Given the cause of a pause, it blocks until a person has answered, and returns whether the arm may move again."""


def confirm_on_stdin(cause: str) -> bool:
    """Wait for Enter, ignoring keys pressed before the pause. False if there is no input to read."""
    try:
        if sys.stdin.isatty():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        return not input("Put the objects in sight and in reach, stand clear of the arm, and press Enter: ").strip()
    except (EOFError, OSError, NotImplementedError):  # The last is from a notebook that is run without a frontend.
        return False


class Upkeep:
    """Keeps what is known of the table from one episode to the next."""

    def __init__(self, robot: Robot, confirm: Confirmation, keep_object: bool) -> None:
        self.robot, self._confirm, self._recovery_count = robot, confirm, 0
        self._fault: RobotFault | None = None
        self._reached: deque[bool] = deque(maxlen=_RECENT)
        self.caretaker = Caretaker(robot, keep_object) if isinstance(robot, RealRobot) else None
        self._forget()

    def tend(self) -> None:
        """Recover from the last fault, if it is recoverable and there have not been too many. Otherwise raise."""
        fault, self._fault = self._fault, None
        if fault and not fault.recoverable:
            raise fault
        if self.caretaker:
            self.caretaker.tend()
        elif fault:
            self._recovery_count += 1
            if self._recovery_count > _MAX_RECOVERIES:
                raise RobotFault(f"{fault}; that is one fault more than the {_MAX_RECOVERIES} that are recovered")
            log.warning("Recovery %d of %d, since %s.", self._recovery_count, _MAX_RECOVERIES, fault)
            if recover := getattr(self.robot, "recover", None):
                recover()

    def record_fault(self, fault: RobotFault) -> None:
        """For one that was raised between episodes."""
        self._fault = fault

    def _forget(self) -> None:
        self._memory: Tensor | None = None
        self._unseen = np.zeros(MAX_OBJECTS, int)
        self._failures = np.zeros(MAX_OBJECTS, int)
        self._resets = self._fruitless = 0

    def look(self, model: Model) -> tuple[np.ndarray, Percept, Tensor, str | None]:
        """The picture, what it shows, the state with what the arm hides filled in, and what is wrong, if anything."""
        image = self.robot.observe().image
        seen, strangeness = perceive(model, [read_picture(image)])
        self._unseen[(seen.visibility[0] > 0).nonzero()[:, 0].tolist()] = 0
        state = seen.state[0] if self._memory is None else remember(self._memory, seen.state[0], seen.arm_cover[0])
        trouble = _NO_SCENE if strangeness > 1 else self._lost(model, seen)
        return image, seen, state, trouble

    def _lost(self, model: Model, seen: Percept) -> str | None:
        if isinstance(self.robot, Episodic) and self.robot.over:
            return "the environment ended its episode"
        for k in seen.tracked.nonzero()[:, 0].tolist():
            stowable = bool(model.affordance.hides[:, k].any())
            if self._unseen[k] >= (_STOWED if stowable else _UNSEEN):
                return f"object {k + 1} is out of sight"
            if self._failures[k] >= _FAILURES:
                return f"object {k + 1} cannot be moved from where it is"
        return "nothing can be moved from where it is" if self._fruitless >= _FRUITLESS else None

    def note(self, state: Tensor, outcome: Outcome, fault: RobotFault | None) -> None:
        """After an episode that ended in `state`."""
        self._memory, self._resets, self._fault = state, 0, fault
        if outcome.is_faulty:
            return
        self._unseen += 1
        self._fruitless = 0 if outcome.moved else self._fruitless + 1
        self._reached.append(outcome.reached)
        counted = sum(self._reached) >= _ABLE
        self._failures[outcome.lead] = 0 if outcome.moved else self._failures[outcome.lead] + counted

    def restore(self, cause: str, rng: np.random.Generator) -> None:
        resets = self._resets + 1
        if not isinstance(self.robot, Resettable):
            self._wait_for_confirmation(cause)
        elif resets > _MAX_RESETS:
            raise InputError(f"cannot explore: {cause}, however the table is laid")
        else:
            self.robot.lay_out(rng)
        self._forget()
        self._resets = resets

    def _wait_for_confirmation(self, cause: str) -> None:
        """Send nothing until a person says that the arm may move."""
        log.warning("Paused: %s.", cause)
        if isinstance(self.robot, RealRobot):
            self.robot.release()
        if not self._confirm(cause):
            advice = "put the objects in sight and in reach, and repeat the command"
            raise RobotFault(f"{cause}, and nobody confirmed that the arm may move again; {advice}")
        self.tend()
