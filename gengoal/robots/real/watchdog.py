"""The thread that notices a stalled policy, and the handling of signals while an arm is connected."""

import signal
import threading
import time
from collections.abc import Callable
from math import inf
from types import FrameType

from gengoal.clock import Clock
from gengoal.errors import Signalled
from gengoal.files import STOP_SIGNALS

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 1.0


class Watchdog:
    """A signal is raised at the next `check`, between two commands, and not in the middle of one.

    If none comes soon, or a second signal does, it is raised wherever the program is.
    """

    def __init__(self, on_timeout: Callable[[], None], clock: Clock) -> None:
        self.due = inf
        """When to call `on_timeout`, by `clock`, which must set it anew."""
        self._on_timeout, self._clock = on_timeout, clock
        self._signal, self._force_at, self._closed = 0, inf, threading.Event()
        main = threading.current_thread() is threading.main_thread()
        heeded = [number for number in STOP_SIGNALS if main and signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._note) for number in heeded}
        threading.Thread(target=self._watch, daemon=True).start()

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.check()
        self._signal, self._force_at = number, time.monotonic() + _GRACE_SECONDS

    def check(self) -> None:
        if number := self._signal:
            self._signal, self._force_at = 0, inf
            raise Signalled(number)

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            if self._clock.get_time() > self.due:
                self._on_timeout()
            if time.monotonic() > self._force_at and (number := self._signal):
                self._force_at = inf
                signal.pthread_kill(threading.main_thread().ident or 0, number)

    def close(self) -> None:
        self._closed.set()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self.check()
