"""The two threads that franky needs of its caller."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any

import franky

from gengoal.errors import RobotFault

_GRIP_SPEED, _GRIP_FORCE, _WIDEST = 0.1, 20.0, 0.1
_MIN_HOMED_WIDTH, _OPEN_MARGIN = 0.01, 0.005
_WIDTH_RESOLUTION, _SETTLING_SECONDS = 0.002, 0.3
ERRORS = (franky.Exception, RuntimeError)
_ANSWER_SECONDS = 10


class Urgent:
    """A thread for connecting and for starting the tracker.

    libfranka gives the highest real-time priority to the thread that connects, and the 1 kHz loop inherits that of the
    thread that starts it. Were that the main thread, the policy and the learner would have it too and starve the loop.
    """

    def __init__(self) -> None:
        self._jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        for work, future in iter(self._jobs.get, None):
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            del work, future

    def call(self, work: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._jobs.put((partial(work, *arguments, **keywords), future := Future[Any]()))
        if not wait([future], _ANSWER_SECONDS).done:
            raise RuntimeError(f"no answer in {_ANSWER_SECONDS} s; is FCI on, and no other program connected?")
        return future.result()

    def close(self) -> None:
        self._jobs.put(None)


class Hand:
    """The gripper's calls block, reading included, so they have a thread to themselves."""

    def __init__(self, gripper: franky.Gripper) -> None:
        self._gripper, self.state, self._closed = gripper, gripper.state, threading.Event()
        if self.state.max_width < _MIN_HOMED_WIDTH:  # Opening moves to max_width, so it would close the fingers.
            del self._gripper, gripper
            raise RobotFault(f"the hand is not homed: its max_width is {self.state.max_width:g} m; home it in Desk")
        self.requested_open: bool | None = None
        self.settled_open = True if self.state.width > self.state.max_width - _OPEN_MARGIN else None
        """The last command that the fingers finished, if any."""
        self.link_error: BaseException | None = None
        self.command_fault: RobotFault | None = None
        """No command is sent while it is set."""
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        gripper, sent = self._gripper, None
        motion: Any = None
        width, sent_at, moved_at = self.state.width, 0.0, 0.0
        try:
            while not self._closed.wait(0.01):
                finished = motion and motion.wait(0)
                self.state, now = gripper.state, time.monotonic()
                if abs(self.state.width - width) > _WIDTH_RESOLUTION:
                    width, moved_at = self.state.width, now
                if finished:
                    self._finish_command(motion, bool(sent))
                    motion = None
                elif motion and sent_at < moved_at < now - _SETTLING_SECONDS:  # The reply may come much later.
                    self.settled_open = sent
                if not motion and not self.command_fault and self.requested_open not in (None, self.settled_open):
                    sent, sent_at, self.settled_open = self.requested_open, now, None
                    # With these margins any width counts as a grasp, so that the fingers keep their force.
                    grasp = (0.0, _GRIP_SPEED, _GRIP_FORCE, _WIDEST, _WIDEST)
                    motion = gripper.open_async(_GRIP_SPEED) if sent else gripper.grasp_async(*grasp)
            if motion:
                motion.wait(2)
        except ERRORS as error:
            self.link_error = error.with_traceback(None)

    def _finish_command(self, motion: Any, gripper_open: bool) -> None:
        try:
            cause = "" if motion.get() else "it reports a failure"
        except franky.CommandException as error:
            cause = str(error)
        if cause:
            self.requested_open = self.settled_open = None
            self.command_fault = RobotFault(f"the gripper did not {'open' if gripper_open else 'close'}: {cause}", True)
        else:
            self.settled_open = gripper_open

    def close(self) -> None:
        self._closed.set()
        self._thread.join(3)
        del self._gripper  # The library has no other way to disconnect.
