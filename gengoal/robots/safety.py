"""The safety layer. Every arm, simulated or real, gets its set points from a `Guard` and from nowhere else.

An action moves a target. Over the action's period the set point glides there, and at every tick it

    lies in the workspace box,
    is no further from the last one than the speed limit allows, which rises from zero at a start,
    leads the measured hand by so little that |stiffness * lead| is within the force limit.

Where the hand is pushed so far or so fast that these conflict, a torque-controlled arm softens and any other stops.
"""

from dataclasses import dataclass
from math import hypot

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.errors import InputError, RobotFault

Vector = tuple[float, float, float]

SLACK = 0.02
"""How far a target that the hand did not reach is carried over to the next action, on each axis."""
START_SECONDS = 0.3
"""In which the speed limit rises from zero."""
TURN_RATE = 0.4
"""In rad/s, for the hand's turn to straight down."""
MAX_TURN_RATE, MAX_LEAN, MAX_YAW = 2.0, 0.5, 1.85
"""For actions with rotation, in rad/s and rad: the hand's angular speed, its roll and its pitch, and its yaw."""


@dataclass(frozen=True)
class Reach:
    """Where a hand can point down: within `radius` of a level ring about the base's axis."""

    ring: float
    height: float
    radius: float

    def excess(self, point: Vector | np.ndarray) -> float:
        return max(hypot(hypot(point[0], point[1]) - self.ring, point[2] - self.height) - self.radius, 0.0)

    def short_of(self, start: np.ndarray, target: np.ndarray) -> np.ndarray:
        """As much of the way along each axis as takes the hand no further out. It never goes where it was not sent."""
        for step in np.diag(target - start):
            tries = (start + share * step for share in (1, 0.5, 0.25, 0))
            start = next(point for point in tries if self.excess(point) <= self.excess(start))
        return start


@dataclass(frozen=True)
class Limits:
    """Metres, seconds and newtons."""

    low: Vector
    high: Vector
    max_speed: float
    max_force: float = 40.0
    min_stiffness: float = 100.0
    max_stiffness: float = 2000.0
    compliant: bool = True
    """Whether the arm takes a stiffness. If not, the one given is an estimate of its servos' own."""
    reach: Reach | None = None


@dataclass(frozen=True)
class Command:
    """Absolute, so that sending one twice does no more than sending it once."""

    position: np.ndarray
    velocity: np.ndarray
    stiffness: np.ndarray
    tilt: np.ndarray
    """The rotation vector from straight down."""
    open: bool | None
    """None leaves the gripper as it is."""


def within(vector: np.ndarray, length: float) -> np.ndarray:
    size = hypot(*vector)
    return vector if size <= length else vector * (length / size)


class Guard:
    """It starts at rest where the hand is, so the first command is no jump."""

    def __init__(
        self, limits: Limits, spec: ActionSpec, stiffness: np.ndarray, hand: np.ndarray, tilt: np.ndarray | None = None
    ) -> None:
        """`stiffness` is for actions that have none."""
        self.spec, self.usual, self.point = spec, stiffness, hand.copy()
        self.confine(limits)
        self._stiffen(stiffness)
        self.tilt = np.zeros(3) if tilt is None else tilt
        self._target_tilt = self.tilt if spec.has_rotation else np.zeros(3)
        self.open: bool | None = None
        self.out_of_reach = False
        """Whether the last displacement was cut short for that."""
        self._moving = 0.0

    def confine(self, limits: Limits) -> None:
        self.limits, self._low, self._high = limits, np.array(limits.low), np.array(limits.high)
        self.point = self._origin = self.target = self._boxed(self.point)

    def _boxed(self, point: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(point, self._low), self._high)

    def aim(self, action: np.ndarray, hand: np.ndarray) -> None:
        """Take an action: a displacement from the last target, stiffness if the spec has it, and the gripper."""
        spec = self.spec
        if np.shape(action) != (spec.size,) or not np.isfinite(action).all():
            raise InputError(f"an action is {spec.size} finite numbers ({', '.join(spec.names or ())}), not {action}")
        action = np.clip(action, spec.low, spec.high)
        self._stiffen(action[spec.stiffness] if spec.stiffness else self.usual)
        self.open = bool(action[-1] > 0.5)
        self.shift(action[:3], hand)
        if spec.has_rotation:
            self._turn_target(action[3:6])

    def _turn_target(self, angles: np.ndarray) -> None:
        from scipy.spatial.transform import Rotation

        turn = within(Rotation.from_euler("xyz", angles).as_rotvec(), MAX_TURN_RATE / (self.spec.rate_hz or 1))
        target, limit = (
            Rotation.from_rotvec(turn) * Rotation.from_rotvec(self._target_tilt),
            np.array([MAX_LEAN, MAX_LEAN, MAX_YAW]),
        )
        self._target_tilt = Rotation.from_euler("xyz", target.as_euler("xyz").clip(-limit, limit)).as_rotvec()

    def get_target_angles(self) -> np.ndarray:
        """The target's roll, pitch and yaw from straight down."""
        from scipy.spatial.transform import Rotation  # It is slow to import, and planning needs none.

        return Rotation.from_rotvec(self._target_tilt).as_euler("xyz")

    def shift(self, step: np.ndarray, hand: np.ndarray) -> None:
        limits = self.limits
        last = self._boxed(self.target.clip(hand - SLACK, hand + SLACK))
        target = self._boxed(last + within(step, limits.max_speed / (self.spec.rate_hz or 1)))
        self.out_of_reach = bool(limits.reach and limits.reach.excess(target))
        if limits.reach and self.out_of_reach:
            target = limits.reach.short_of(last, target)
        self._origin, self.target = self.point, target

    def stop(self, hand: np.ndarray) -> None:
        """Give the target up, so that the hand stays firmly where it is and pushes no more."""
        self._origin = self.target = self._boxed(hand)
        self._stiffen(self.usual)

    def _stiffen(self, stiffness: np.ndarray) -> None:
        self.stiffness = stiffness.clip(self.limits.min_stiffness, self.limits.max_stiffness)

    def pause(self) -> None:
        """The next motion starts smoothly."""
        self._moving = 0.0

    def command(self, share: float, hand: np.ndarray, seconds: float) -> Command:
        """The set point for the next `seconds`, at whose end that `share` of the period will have passed."""
        limits, stiffness, anchor = self.limits, self.stiffness, self._boxed(hand)
        lead = self._origin + share * (self.target - self._origin) - anchor
        pull, room = hypot(*stiffness * lead), max(limits.max_force - hypot(*stiffness * (anchor - hand)), 0.0)
        wanted = anchor + (lead if pull <= room else lead * (room / pull))

        self._moving += seconds
        speed = limits.max_speed * min(self._moving / START_SECONDS, 1.0)
        move = within(wanted - self.point, speed * seconds)
        force = hypot(*stiffness * (self.point + move - hand))
        if force > limits.max_force * (1 + 1e-9):
            if not limits.compliant:
                raise RobotFault(f"the hand was forced to {place(hand)}, off its set point or out of the workspace")
            stiffness = stiffness * (limits.max_force / force)
        turn_rate = MAX_TURN_RATE if self.spec.has_rotation else TURN_RATE
        self.point, self.tilt = (
            self.point + move,
            self.tilt + within(self._target_tilt - self.tilt, turn_rate * seconds),
        )
        return Command(self.point, move / seconds, stiffness, self.tilt, self.open)

    def push(self, hand: np.ndarray) -> np.ndarray:
        """The force that the set point asks of the hand."""
        return within(self.stiffness * (self.point - hand), self.limits.max_force)

    def proprio(self, hand: np.ndarray, opening: float, angles: np.ndarray | None = None) -> np.ndarray:
        """The hand's position, its `angles` if actions turn it, the fingers' gap and, with stiffness, the push.

        Without `angles`, the hand is taken to have the target's.
        """
        orientation = (self.get_target_angles() if angles is None else angles) if self.spec.has_rotation else ()
        return np.array([*hand, *orientation, opening, *(self.push(hand) if self.spec.stiffness else ())], np.float32)


def place(point: Vector | np.ndarray) -> str:
    return "[" + ", ".join(f"{value:.3f}" for value in point) + "]"
