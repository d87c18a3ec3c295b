"""Simulated time that a stand-in and its client share, so that a test does not wait for the wall clock."""

from gengoal.clock import Clock


class SimulatedClock(Clock):
    """Time passes only in `sleep`. The stand-in advances its physics to the present before it answers anything."""

    def __init__(self, context):
        self._time = context.Value("d", 1000.0)

    def get_time(self):
        return self._time.value

    def sleep(self, seconds):
        with self._time.get_lock():
            self._time.value += max(seconds, 0.0)
