"""The time source of real-time control, which tests replace with a simulated one."""

import time


class Clock:
    """The system's monotonic clock, in seconds."""

    def get_time(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))
