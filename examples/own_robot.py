"""A robot of your own. This one wraps the simulated WidowX, where yours would call its maker's library.

python examples/own_robot.py GOAL
"""

import sys

import numpy as np

import gengoal
from gengoal.robots import make_robot
from gengoal.robots.sim.trials import stage_trial


class MyArm:
    def __init__(self) -> None:
        self.device = make_robot("sim-widowx")
        stage_trial(self.device, "unblock-put-away", seed=0)
        self.action_spec = self.device.action_spec  # It must be that of the model's training data.
        self.safety_limits = gengoal.SafetyLimits(workspace=((0.10, -0.15, 0.012), (0.45, 0.25, 0.18)), max_speed=0.4)

    def observe(self) -> gengoal.Observation:
        return gengoal.Observation(image=self.device.render(128), proprio=self.device.observe().proprio)

    def step(self, action: np.ndarray) -> None:
        """Return when the action's period is over. Limiting the force is up to your controller."""
        self.device.step(action)


def main(goal: str) -> None:
    result = gengoal.run(MyArm(), "sim-widowx", goal=goal)
    print(f"{result.status} after {result.steps} steps")


if __name__ == "__main__":
    main(*sys.argv[1:])
