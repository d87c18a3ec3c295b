"""What differs between the real arms."""

from dataclasses import dataclass

from gengoal.robots.safety import Reach
from gengoal.robots.sim.arms import ARMS, Arm


@dataclass(frozen=True)
class RealArm:
    driver: str
    """Also the name of its extra."""
    twin: str
    """The simulated arm whose actions and bundled model it takes by default."""
    compliant: bool
    stiffness: float
    """For an arm that takes positions, an estimate of its servos' at the hand."""
    reach: Reach

    @property
    def simulated(self) -> Arm:
        return ARMS[self.twin]


_FRANKA = RealArm("franka", "sim-panda", True, 2000.0, Reach(0.088, 0.123, 0.68))
REAL_ARMS = {
    "panda": _FRANKA,
    "fr3": _FRANKA,
    # Its wrist cannot bend past a right angle, which ends its reach before the arm is straight.
    "widowx-ai": RealArm("trossen", "sim-widowx", False, 2000.0, Reach(0.25, -0.085, 0.25)),
    "widowx-250s": RealArm("bridge", "sim-widowx", False, 700.0, Reach(0.0, -0.048, 0.495)),
}
