"""A real arm as a `Robot`: a driver and a camera behind the safety layer, paced by the clock.

Set points are sent only from within `step` and `travel`, so an arm whose caller stalls or dies goes no further.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from math import ceil, dist, hypot, inf, radians

import numpy as np

from gengoal.clock import Clock
from gengoal.errors import InputError, RobotFault
from gengoal.protocols import Observation
from gengoal.robots.real.cameras import LiveCamera, served_picture
from gengoal.robots.real.checks import Checks
from gengoal.robots.real.connecting import connect
from gengoal.robots.real.driver import Reading, as_fault
from gengoal.robots.real.file import RobotFile, read_robot_file
from gengoal.robots.real.watchdog import Watchdog
from gengoal.robots.safety import Guard, Limits, place, within
from gengoal.set_down import SetDown, SetDownConfig, SetDownPhase

TRAVEL_SPEED = 0.1
_START_MARGIN, _MAX_START_TILT = 0.01, radians(100)
_ARRIVED, _LEANING = 0.002, 0.01
_WILD = 2
"""A displacement so many times the largest is a mistake, such as of units, and no wish to go fast."""
_LATE = 0.1
"""The share of a period by which one may end late and still be on time."""
_GRIPPER_TIMEOUT, _OPENING_SECONDS = 5.0, 0.6
_SET_DOWN_SPEED, _SET_DOWN_TOLERANCE, _SET_DOWN_WINDOW_SECONDS = 0.05, 0.008, 0.6
log = logging.getLogger("gengoal")


def start_limits(limits: Limits, reading: Reading) -> Limits:
    """For the way to the parking place. The hand may come down into the workspace from straight above it."""
    hand, low, high = reading.hand, np.array(limits.low), np.array(limits.high)
    if (hand < low - _START_MARGIN).any() or (hand > high + _START_MARGIN)[:2].any():
        raise RobotFault(f"the hand is at {place(hand)}, outside the workspace; bring it into or above that box")
    if hypot(*reading.tilt) > _MAX_START_TILT:
        raise RobotFault(
            "the hand is turned over 100 degrees from pointing down with its fingers left and right; turn it nearer"
        )
    return replace(limits, high=(*limits.high[:2], max(high[2], hand[2])))


class RealRobot:
    """Connecting moves nothing; `start` does. A `passive` one only reads."""

    has_guard = True

    def __init__(self, file: RobotFile, passive: bool = False, clock: Clock | None = None) -> None:
        self.file, self.action_spec, self._passive, self.clock = file, file.action_spec, passive, clock or Clock()
        self.fault: RobotFault | None = None
        """It is raised by every call until `recover`."""
        self.started, self.periods, self.late_periods, self.picture_age = False, 0, 0, 0.0
        self._lock, self._checks, self._warned = threading.RLock(), Checks(file.camera_max_age, self.clock), False
        self._period_end: float | None = None
        self._reading: Reading | None = None
        self._read_at, self.stiffness = -inf, np.full(3, file.limits.max_stiffness)
        self._guard: Guard | None = None
        self._observed_at, self._keep_object, self._commanded_velocity = inf, False, np.zeros(3)
        with ExitStack() as stack:
            self._driver = stack.enter_context(connect(file, passive))
            self.camera = LiveCamera(file) if file.camera_source else None
            if self.camera:
                stack.callback(self.camera.close)
            self._watchdog = Watchdog(self._notice_stall, self.clock)
            stack.callback(self._watchdog.close)
            self._parts = stack.pop_all()

    def __enter__(self) -> "RealRobot":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """After a normal end, an object that the gripper could not keep once disconnected is set down."""
        try:
            if not (error_type or self.fault or self._keep_object or self._driver.keeps_grasp) and self._guard:
                self.hold()
                with self._attending():
                    self._set_down_object(self._guard)
        finally:
            self.close()

    def close(self) -> None:
        with self._lock, self._parts, suppress(RobotFault):
            self.hold()
            self.release()
        self.fault = self.fault or RobotFault("the robot is closed")

    @contextmanager
    def _attending(self) -> Iterator[None]:
        """Whatever goes wrong within stops the arm."""
        with self._lock:
            self._notice_stall()  # After SIGCONT, this thread may run before the watchdog's.
            if self.fault:
                raise self.fault
            try:
                self._watchdog.check()
                yield
            except BaseException as error:
                self.fault = error if isinstance(error, RobotFault) else None
                self._halt()
                raise

    def _halt(self, beyond: float = 0.0) -> None:
        """Bring the set point back to the hand, if it is soft or more than `beyond` ahead."""
        self._watchdog.due, self._period_end, guard, period = inf, None, self._guard, self.file.period
        self._checks.pause()
        if self.started and guard and self._reading:
            with suppress(RobotFault):  # An arm that reports a fault may still take commands.
                self.read()
            if dist(guard.point, self._reading.hand) > beyond or (guard.stiffness != self.stiffness).any():
                guard.stop(self._reading.hand)
                with suppress(RobotFault):
                    self._driver.send(guard.command(1.0, self._reading.hand, period), period)
            guard.pause()

    def hold(self) -> None:
        """Say that no action will come for a while. The hand stays, and stops leaning on anything."""
        with self._lock:
            self._notice_stall()
            self._observed_at = inf
            if self._period_end is not None:
                self._halt(_LEANING)

    def _notice_stall(self) -> None:
        with self._lock:
            if self.clock.get_time() > self._watchdog.due:
                self.fault = RobotFault(f"the policy stalled: no action for {self.file.limits_watchdog:g} s", True)
                self._halt()
                log.warning("The arm holds still, since %s.", self.fault)

    def _require_recent(self, timestamp: float, subject: str) -> None:
        if (age := self.clock.get_time() - timestamp) > self.file.limits_watchdog:
            cause = f"{subject} {age:.1f} s, over limits.watchdog = {self.file.limits_watchdog:g}"
            raise RobotFault(f"the policy stalled: {cause}", recoverable=True)

    def read(self) -> Reading:
        reading = self._driver.read()
        if not np.isfinite([*reading.hand, *reading.tilt, reading.opening]).all():
            raise RobotFault(f"the arm gives its position as {reading.hand}")
        self._checks.link(reading)
        self._reading, self._read_at = reading, self.clock.get_time()
        return reading

    def _hand(self) -> np.ndarray:
        """An arm that is slow to read is read once a period."""
        fresh = not self._driver.tick and self.clock.get_time() - self._read_at < self.file.period / 2
        return (self._reading if fresh and self._reading else self.read()).hand

    def _guard_at(self, reading: Reading, limits: Limits | None = None) -> Guard:
        return Guard(limits or self.file.limits, self.action_spec, self.stiffness, reading.hand, reading.tilt)

    def observe(self) -> Observation:
        with self._attending():
            self._observed_at, reading = self.clock.get_time(), self.read()
            picture, self.picture_age = self.camera.newest() if self.camera else (served_picture(reading), 0.0)
            self._checks.camera(picture, reading.hand)
            guard = self._guard or self._guard_at(reading)
            return Observation(picture, guard.proprio(self._predict_position(guard, reading.hand), reading.opening))

    def _predict_position(self, guard: Guard, hand: np.ndarray) -> np.ndarray:
        """Where the hand is about to be, since a policy adds its next displacement to a target that it expects reached.

        The hand is still on its way when it is read, by the driver's tracking lag and the time that reading takes.
        """
        if self._period_end is None:
            return hand
        latency = np.clip(self.clock.get_time() - self._period_end, 0, self.file.period)
        max_distance = np.abs(self._commanded_velocity) * (latency + self._driver.tracking_lag)
        return hand + (guard.target - hand).clip(-max_distance, max_distance)

    def is_grasping(self) -> bool:
        """Whether the fingers may be closed on an object."""
        with self._attending():
            return self.read().grasping

    def step(self, action: np.ndarray) -> None:
        """Carry out one action, and return at the end of its period."""
        with self._attending():
            if not self.started or not self._guard:
                raise InputError("call start() before step(); it takes the hand to its parking place")
            self._require_recent(self._observed_at, "the observation's age is")
            self._observed_at = inf
            self._watchdog.due, largest = inf, (self.action_spec.high or (0,))[0]
            with as_fault("the policy's action was refused", ValueError, TypeError):
                if np.abs(action[:3]).max() > _WILD * largest:
                    raise ValueError(f"{place(action[:3])} is huge, and an axis takes {largest:g} m at most")
                self._guard.aim(action, self._hand())
            if self._guard.out_of_reach and not self._warned:
                self._warned = True
                log.warning("A target near %s is out of reach, so the hand stops short.", place(self._guard.target))
            # A slow gripper opens before the displacement, so that nothing is lifted and dropped, and closes after it,
            # so that the last correction of a grasp counts.
            if self._guard.open:
                self._wait_for_gripper(self._guard, share=0.0)
            self._glide(self._guard)
            self._wait_for_gripper(self._guard, share=1.0)
            self._watchdog.due = self.clock.get_time() + self.file.limits_watchdog

    def _wait_for_gripper(self, guard: Guard, share: float) -> None:
        """Hold the set point at that `share` of the last displacement while a slow gripper opens or closes."""
        deadline, tick = self.clock.get_time() + _GRIPPER_TIMEOUT, self._driver.tick or self.file.period
        while guard.open is not None and self._driver.is_gripper_pending(guard.open):
            if (now := self.clock.get_time()) > deadline:
                raise RobotFault(f"the gripper did not finish its command in {_GRIPPER_TIMEOUT:g} s")
            self._send_set_point(guard, share, tick, now + tick)
            self._period_end = None
            self._checks.pause()

    def _send_set_point(self, guard: Guard, share: float, seconds: float, end_time: float) -> np.ndarray:
        """Send one command and sleep until `end_time`. Returns the hand's position before it."""
        self._watchdog.check()
        hand = self._hand()
        self._driver.send(guard.command(share, hand, seconds), seconds)
        self.clock.sleep(end_time - self.clock.get_time())
        self._require_recent(end_time, "a set point is late by")
        return hand

    def _glide(self, guard: Guard) -> None:
        period, tick, now = self.file.period, self._driver.tick, self.clock.get_time()
        origin, began, due = guard.point, now, (self._period_end or now) + period
        end = max(due, now + (tick or 0))
        while True:
            seconds = max(min(tick, end - now), 1e-3) if tick else period
            share = min((now + seconds - began) / (end - began), 1.0) if tick else 1.0
            hand = self._send_set_point(guard, share, seconds, min(now + seconds, end))
            if (now := self.clock.get_time()) >= end or share == 1:
                break
        self._commanded_velocity = (guard.point - origin) / period
        self._checks.following(guard.target, hand)
        late = now > due + _LATE * period
        self._period_end = now if late else due
        self.periods, self.late_periods = self.periods + 1, self.late_periods + late

    def start(self, keep_object: bool = False) -> None:
        """Take control where the hand is, and bring it slowly to its parking place, pointing down.

        An object in the gripper is first set down, unless `keep_object` says that it is a tool.
        """
        with self._attending():
            if self._passive:
                raise InputError("this robot was opened only to be read")
            self.hold()
            limits, self._keep_object = start_limits(self.file.limits, self.read()), keep_object
            self._driver.engage()
            self._guard, self.started = self._guard_at(self.read(), limits), True
            if not keep_object:
                self._set_down_object(self._guard)
            self.travel(self.file.park)
            self._guard.confine(self.file.limits)

    def _set_down_object(self, guard: Guard) -> None:
        """If the fingers hold something, lower it until it is supported and then open them."""
        if not self.read().grasping:
            return
        period, limits = self.file.period, guard.limits
        step = min(_SET_DOWN_SPEED, limits.max_speed) * period
        window_steps = max(round(_SET_DOWN_WINDOW_SECONDS * max(1, 0.01 * period / step) / period), 3)
        max_steps = round((limits.high[2] - limits.low[2]) / step) + 10 * window_steps
        floor_height = limits.low[2] + _ARRIVED
        set_down = SetDown(SetDownConfig(_SET_DOWN_TOLERANCE, _ARRIVED, window_steps, max_steps, floor_height))
        phase = SetDownPhase.LOWER
        while phase is not SetDownPhase.RELEASE:
            if phase is SetDownPhase.FAILED:
                raise RobotFault("the gripper holds an object that cannot be set down, so it stays closed")
            guard.shift(np.array([0, 0, step if phase is SetDownPhase.RAISE else -step]), self._hand())
            self._glide(guard)
            previous_phase, phase = phase, set_down.update_phase(self._hand()[2])
            if phase is not previous_phase:
                guard.stop(self._hand())
        guard.open = True
        self._wait_for_gripper(guard, share=1.0)
        for _ in range(ceil(_OPENING_SECONDS / period)):
            self._glide(guard)

    def travel(self, point: np.ndarray) -> None:
        """Up, across and down."""
        with self._attending():
            self.hold()
            guard = self._guard
            assert self.started and guard
            height = max(guard.target[2], self.file.park[2])
            for corner in ((*guard.target[:2], height), (*point[:2], height), point):
                goal = np.array(corner)
                while dist(guard.target, goal) > _ARRIVED or guard.tilt.any():
                    before = guard.target
                    guard.shift(within(goal - before, TRAVEL_SPEED * self.file.period), self._hand())
                    self._glide(guard)
                    if guard.out_of_reach and dist(guard.target, before) < _ARRIVED / 10 and not guard.tilt.any():
                        break
            self._period_end, self._observed_at = None, inf
            guard.pause()

    def release(self, reboot: bool = False) -> None:
        """Give control up until the next `start`. A reboot lets the arm sag where it is."""
        with self._lock:
            was_started, self.started, self._guard = self.started, False, None
            if was_started:
                self._driver.release()
            if reboot:
                self._driver.reboot()

    def recover(self) -> None:
        """Clear the fault. It takes a `start` to move again."""
        with self._lock:
            with suppress(RobotFault):
                self.release()
            self._driver.recover()
            self.fault, self._checks = None, Checks(self.file.camera_max_age, self.clock)


def open_robot(path: str | os.PathLike[str]) -> RealRobot:
    """Connect to the arm of a robot file. Use it in a `with` block, whose end stops the arm."""
    return RealRobot(read_robot_file(path))
