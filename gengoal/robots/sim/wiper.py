"""The script that demonstrates wiping, and the trial that scores it."""

from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

from gengoal.errors import choose
from gengoal.protocols import Challenge
from gengoal.robots.safety import SLACK
from gengoal.robots.sim.bed import Bed
from gengoal.robots.sim.body import IMAGE_SIZE
from gengoal.robots.sim.trials import STEP_ALLOWANCE
from gengoal.robots.sim.wiping import MAX_FORCE, PARKING, SPOTS, WipingRobot
from gengoal.rollout import rollout
from gengoal.sources import WIPER

MAX_STEPS = 150
"""For the script."""
MIN_WIPED = 0.9
_FLYING, _LOW = 0.145, 0.12
"""The hand's height between smears, and that below which it may meet the board."""
_IN_AIR, _ON_BOARD = np.array([800.0, 800.0, 1200.0]), np.array([1500.0, 1500.0, 400.0])
_BEHIND = np.array([0.03, 0.0])
"""It lands this far behind a spot, which then stays in sight."""
_PRESS, _PRESSING = 10.0, 5.5
"""The push that it wipes with, and that from which it takes itself to be on the board."""
_ALL_BUT_DIRT = np.array([1, 0, 0, 0, 0, 0], np.uint8)


class Wiper:
    """It goes only for the dirt that the camera sees, and finds the board by feel, as a learner must."""

    def __init__(self, robot: WipingRobot, noise: float, rng: np.random.Generator) -> None:
        self._robot, self._noise, self._rng, self.status = robot, noise, rng, "running"

    def _in_sight(self, spot: np.ndarray) -> bool:
        robot, camera = self._robot, self._robot.data.cam_xpos[0]
        return bool(mujoco.mj_ray(robot.model, robot.data, camera, spot - camera, _ALL_BUT_DIRT, 1, -1, None) > 0.995)

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray:
        stiffness = self.stiffness(self._robot.position[2])
        move = self._decide(stiffness[2])
        move += self._rng.normal(0, self._noise, 3)
        if self._rng.random() < 0.05:
            move[:2] += self._rng.normal(0, 5 * self._noise, 2)
        return np.array([*move.clip(-0.02, 0.02), *stiffness, 0], np.float32)

    def stiffness(self, height: float) -> np.ndarray:
        return _IN_AIR + (_ON_BOARD - _IN_AIR) * np.clip((_FLYING - height) / (_FLYING - _LOW), 0, 1)

    def _decide(self, stiffness: float) -> np.ndarray:
        robot, hand = self._robot, self._robot.position
        spots = np.reshape([spot[:2] for spot in robot.dirt if self._in_sight(spot)], (-1, 2))
        if not len(spots):
            way = PARKING.mean(0) - robot.target
            self.status = "reached" if ((hand > PARKING[0]) & (hand < PARKING[1])).all() else "running"
            return np.append(_stride(way[:2], 0.02 * (hand[2] > _LOW)), min(way[2], 0.02))
        pressing = robot.guard.push(hand)[2] < -_PRESSING and hand[2] < _LOW
        ways = spots - hand[:2] - (0 if pressing else _BEHIND)
        way = ways[(np.hypot(*ways.T) + (0.4 if pressing else 1.5) * spots[:, 0]).argmin()]
        if pressing:
            lead = _PRESS / stiffness
            return np.append(
                _stride(way, 0.012), np.clip(hand[2] - robot.target[2], min(lead - 0.005, SLACK), SLACK) - lead
            )
        height = min(2.5 * np.hypot(*way), _FLYING)
        return np.append(
            _stride(0.7 * way, 0.02), np.clip(height - hand[2], -0.007 if hand[2] < _LOW else -0.011, 0.015)
        )


def _stride(way: np.ndarray, length: float) -> np.ndarray:
    return way * min(1.0, length / max(float(np.hypot(*way)), 1e-9))


def wiped(robot: WipingRobot) -> bool:
    return len(robot.dirt) <= round((1 - MIN_WIPED) * SPOTS) and robot.peak_force <= MAX_FORCE


class WipingTestbed(Bed[WipingRobot]):
    default_task = "wipe"

    def __init__(self, robot: WipingRobot, altered: Sequence[str] = ()) -> None:
        super().__init__(robot, altered)
        self.tasks = {self.default_task: 1}
        self.default_model: str | Path | None = WIPER

    def begin(self, task: str, seed: int, index: int = 0, side: int | None = None) -> Challenge:
        choose("task", task, self.tasks)
        robot, rng = self.robot, np.random.default_rng([1, seed, 0, index])
        robot.lay_out(rng, self._altered)
        hand = robot.position
        steps = sum(1 for _ in rollout(robot, Wiper(robot, 0.0, rng), MAX_STEPS))
        robot.reset(rng.uniform(*PARKING), dirty=False)
        goal = robot.render(side or IMAGE_SIZE)
        robot.reset(hand, dirty=True)
        return Challenge(goal, STEP_ALLOWANCE * steps, rng)

    def succeeded(self) -> bool:
        return wiped(self.robot)
