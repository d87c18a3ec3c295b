"""The scripted demonstrator. It reads simulator state, and reacts to it, so it recovers from its own noise."""

import numpy as np

from gengoal.robots.sim.robot import SimRobot

_SPEED = 0.035
_TURN_STEP, _ALIGNED_YAW, _TURNING_HEIGHT = 0.2, 0.05, 0.1
"""In rad, rad and m. Below that height the hand turns only to correct its aim."""
_REST_HEIGHT = 0.14
_CLEAR_HEIGHT = 0.06
_KICK_CHANCE = 0.06


class Demonstrator:
    """Takes each named body to its target in turn: reach, grasp, carry, release, rise.

    A flat body is pressed with the shut fingers and swept along the table.
    """

    def __init__(
        self, robot: SimRobot, moves: list[tuple[str, np.ndarray]], noise: float, rng: np.random.Generator
    ) -> None:
        self._robot, self._moves, self._noise, self._rng = robot, list(moves), noise, rng
        self._released = self._swept = False
        self._closing = 0
        self.status = "running"

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray:
        move, close = self._decide()
        turn = self._select_turn() if self._robot.action_spec.has_rotation else ()
        self._closing = self._closing + 1 if close else 0
        if self._noise and self.status == "running":
            move = move + self._rng.normal(0, self._noise, 3) * (0.6 + np.linalg.norm(move) / _SPEED)
            if self._rng.random() < _KICK_CHANCE and not self._released:
                move[:2] += self._rng.normal(0, 4 * self._noise, 2)
        step = self._robot.arm.max_step
        return np.array([*move.clip(-step, step), *turn, 0.0 if close else 1.0], np.float32)

    def _get_target_yaw(self) -> float:
        """The hand's: that of the body to grasp, or that which turns the grasped body to its target."""
        robot, (name, target) = self._robot, self._moves[0]
        if name == "drawer" or not robot.action_spec.has_rotation:
            return 0.0
        if not (self._closing and all(name in bodies for bodies in robot.touched())):
            return robot.scene.wrap_yaw(name, robot.get_yaw(name))
        offset = robot.scene.wrap_yaw(name, robot.get_hand_angles()[2] - robot.get_yaw(name))
        return robot.scene.wrap_yaw(name, target[3]) + offset

    def _is_aligned(self, tolerance: float = _ALIGNED_YAW) -> bool:
        robot = self._robot
        return (
            not robot.action_spec.has_rotation or abs(self._get_target_yaw() - robot.get_hand_angles()[2]) < tolerance
        )

    def _select_turn(self) -> np.ndarray:
        roll, pitch, yaw = self._robot.guard.get_target_angles()
        low = self._robot.position[2] < _TURNING_HEIGHT
        waits = self._released or not self._moves or (low and not self._is_aligned(4 * _ALIGNED_YAW))
        levelling = -complex(roll, pitch) * np.exp(1j * yaw)  # Actions turn about the base's axes.
        turn = np.array([levelling.real, levelling.imag, 0 if waits else self._get_target_yaw() - yaw])
        noise = self._rng.normal(0, self._noise, 3) * (1, 1, 4) if self._noise else 0
        return (turn + noise).clip(-_TURN_STEP, _TURN_STEP)

    def _decide(self) -> tuple[np.ndarray, bool]:
        robot, name, target = self._robot, self._moves[0][0], self._moves[0][1][:3]
        hand, body = robot.position, robot.data.body(name)
        up, still = np.array([0, 0, _SPEED]), np.zeros(3)
        if self._released:
            behind = hand[0] < robot.scene.parking[1, 0] or not robot.scene.parks
            if hand[2] < _REST_HEIGHT or not behind:
                back = robot.scene.parks and not behind and hand[2] > _CLEAR_HEIGHT
                return np.array([-_SPEED * back, 0, _SPEED]), False
            self._moves, self._released = self._moves[1:], False
            if self._moves:
                return self._decide()
            self.status = "reached"
            return still, False

        if self._closing and name in robot.scene.swept:
            return self._sweep(name, (target - body.xpos)[:2])
        if self._closing and all(name in bodies for bodies in robot.touched()):
            offset = target - body.xpos
            if name == "drawer":
                self._released = abs(offset[0]) < 0.004
                pull = np.array([np.clip(offset[0], -0.7 * _SPEED, 0.7 * _SPEED), 0, 0])
                return (still, False) if self._released else (pull + hand - robot.target, True)
            self._released = bool(np.linalg.norm(offset[:2]) < 0.007 and offset[2] > -0.008 and self._is_aligned())
            return (still, False) if self._released else (self._approach(hand + offset + (0, 0, 0.002)), True)

        grasp = body.xpos + body.xmat.reshape(3, 3) @ robot.scene.grasps[name]
        near = np.linalg.norm((grasp - hand)[:2]) < 0.008 and abs(grasp[2] - hand[2]) < 0.008 and self._is_aligned()
        if self._closing:
            return (grasp - hand, True) if self._closing < 3 and robot.opening > 0.034 else (up, False)
        if robot.opening < 0.05:
            return up * (hand[2] < robot.scene.carry_height), False
        return (grasp - robot.target, True) if near else (self._approach(grasp), False)

    def _sweep(self, name: str, offset: np.ndarray) -> tuple[np.ndarray, bool]:
        distance, pressing = float(np.linalg.norm(offset)), name in set.union(*self._robot.touched())
        self._swept = self._swept or distance < 0.007
        if self._swept:  # Fingers that open while they press would fling it.
            self._released = not pressing
            self._swept = pressing
            return np.array([0, 0, 0.02 * pressing]), pressing
        lag = (self._robot.position - self._robot.target)[:2]
        stride = (offset + lag) * min(1, 0.7 * _SPEED / distance) * pressing
        return np.append(stride, -0.012), True

    def _approach(self, point: np.ndarray) -> np.ndarray:
        """Rise clear of everything, cross, and come down a funnel onto `point`."""
        hand = self._robot.target
        across = (point - hand)[:2]
        distance = float(np.linalg.norm(across))
        carry_height = self._robot.scene.carry_height
        clear = np.clip((hand[2] - (carry_height - 0.07)) / 0.045, 0.0, 1.0)
        stride = min(distance, _SPEED * clear + (0.012 if distance < 0.025 else 0.0) * (1 - clear))
        height = min(point[2] + 2.5 * max(distance - 0.01, 0.0), carry_height)
        height = height if self._is_aligned(3 * _ALIGNED_YAW) else carry_height
        return np.append(across * stride / max(distance, 1e-9), np.clip(height - hand[2], -0.03, _SPEED))
