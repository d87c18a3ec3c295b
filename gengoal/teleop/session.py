"""Steering an arm through episodes, each of which is kept or discarded."""

import time
from dataclasses import replace
from itertools import count

import numpy as np

from gengoal.data.store import EpisodeStore
from gengoal.errors import InputError, RobotFault
from gengoal.protocols import Observation, Resettable
from gengoal.robots.real.robot import RealRobot
from gengoal.robots.sim.body import SimArm
from gengoal.rollout import recorded
from gengoal.teleop.controls import DISCARD, GRIP, KEEP, QUIT, SOFTEN, Wish
from gengoal.teleop.window import Window

MAX_STEPS = 6000
_SPEED = 0.12
"""In m/s, at full input."""
_SETTLE_SECONDS = 0.6
"""For which recording goes on after the last input, so that a gripper is seen to close."""
_OPEN_GAP = 0.065
"""Fingers that are closer at the start may hold something, and stay shut."""
_SOFT = 0.2
"""Of the highest stiffness, for the vertical axis."""


class Operator:
    """Turns what is held and pressed into actions."""

    def __init__(self, robot: SimArm | RealRobot) -> None:
        proprio = robot.observe().proprio
        assert proprio is not None
        self._spec, self.open, self.soft = robot.action_spec, bool(proprio[3] > _OPEN_GAP), False
        if isinstance(robot, RealRobot):
            azimuth, limits = np.radians(robot.file.camera_azimuth), robot.file.limits
        else:
            azimuth, limits = np.arctan2(*(robot.setting.camera - robot.setting.aim)[1::-1]), robot.limits
        sine, cosine, self._high = np.sin(azimuth), np.cos(azimuth), np.array(self._spec.high)
        stride = min(min(_SPEED, limits.max_speed) / (self._spec.rate_hz or 1), self._high[0])
        self._to_base = stride * np.array([[-sine, -cosine, 0], [cosine, -sine, 0], [0, 0, 1]])

    def __str__(self) -> str:
        return ("Hand open" if self.open else "Hand shut") + (", soft" if self.soft and self._spec.stiffness else "")

    def action(self, wish: Wish) -> np.ndarray:
        self.open ^= wish.pressed.count(GRIP) % 2 == 1
        self.soft ^= wish.pressed.count(SOFTEN) % 2 == 1
        stiffness = self._high[self._spec.stiffness]
        stiffness[-1:] *= _SOFT if self.soft else 1
        action = np.array([*self._to_base @ wish.direction, *stiffness, self.open])
        return action.clip(self._spec.low, self._high).astype(np.float32)


class Session:
    """Pauses are not recorded, and nothing is sent in them."""

    def __init__(self, robot: SimArm | RealRobot, window: Window, store: EpisodeStore, seed: int) -> None:
        self._robot, self._window, self._store, self._seed = robot, window, store, seed
        self._steps: list[tuple[Observation, np.ndarray]] = []
        self._period = 1 / (robot.action_spec.rate_hz or 1)

    def record(self, kept: int, episodes: int) -> None:
        """Until `kept` has risen to `episodes`, or the person quits."""
        robot, operator = self._robot, Operator(self._robot)
        for attempt in count():
            if isinstance(robot, Resettable):
                robot.lay_out(np.random.default_rng([7, self._seed, kept, attempt]))
                operator = Operator(robot)
            self._steps = []
            try:
                verdict = self._steer(operator, f"Episode {kept + 1} of {episodes}")
            except (RobotFault, InputError):
                self._write(fault=True)
                raise
            if verdict == KEEP:
                self._write(fault=False)
                kept += 1
            if verdict == QUIT or kept >= episodes:
                return

    def _write(self, fault: bool) -> None:
        if self._steps:
            episode = replace(recorded(self._steps, self._robot.action_spec), fault=fault)
            self._store.write(max(self._store.indices(), default=-1) + 1, episode)

    def _steer(self, operator: Operator, title: str) -> str:
        robot, settling, real = self._robot, 0, self._robot if isinstance(self._robot, RealRobot) else None
        while True:
            began, seen, wish = time.monotonic(), robot.observe(), self._window.poll()
            full = len(self._steps) >= MAX_STEPS
            verdicts = [name for name in wish.pressed if name in (DISCARD, QUIT) or (name == KEEP and self._steps)]
            if wish.direction.any() or {GRIP, SOFTEN} & set(wish.pressed):
                settling = 1 + round(_SETTLE_SECONDS / self._period)
            if moving := settling > 0 and not verdicts and not full:
                action, settling = operator.action(wish), settling - 1
                robot.step(action)
                self._steps.append((seen, action))
            elif real:
                real.hold()
            if verdicts:
                return verdicts[0]
            state = "full, so keep or discard it" if full else "recording" if moving else "paused"
            self._window.show(seen.image, f"{title}: {len(self._steps)} steps, {state}. {operator}.")
            if not (real and moving):
                time.sleep(max(began + self._period - time.monotonic(), 0))
