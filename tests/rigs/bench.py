"""gengoal's MuJoCo bench on a given clock, with no safety layer of its own."""

import io

import numpy as np
from PIL import Image

from gengoal.robots import make_robot
from gengoal.robots.safety import Command
from gengoal.robots.sim.body import TICK, WORKSPACE
from gengoal.robots.sim.trials import stage_trial
from rigs.clock import SimulatedClock

SIDE = 256


def jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95)
    return file.getvalue()


class Bench:
    """Positions are in the arm's base frame."""

    def __init__(self, twin, clock):
        self.robot, self.clock = make_robot(twin), clock
        self.base = np.array([self.robot.arm.base_x, 0, 0])
        self.point, self.open, self.trace, self._clock = None, True, [], clock.get_time()

    def workspace(self):
        low, high = (np.round(corner - self.base, 4).tolist() for corner in WORKSPACE)
        return {"workspace.low": low, "workspace.high": high}

    def set_up(self, task, seed, index):
        self.staged = stage_trial(self.robot, task, seed, index, SIDE)
        self.point, self.open, self.trace, self._clock = (
            self.robot.position - self.base,
            True,
            [],
            self.clock.get_time(),
        )
        self._release_heights, self._was_open = [], True
        return self.staged.goal_image

    def ticks_due(self):
        due = int((self.clock.get_time() - self._clock) / TICK + 1e-6)
        self._clock += due * TICK
        return due if isinstance(self.clock, SimulatedClock) else min(due, 20)

    def follow(self, point):
        if self.open and not self._was_open:
            self._release_heights.append(self.get_object_height())
        self._was_open = self.open
        velocity, self.point = (point - self.point) / TICK, point
        self.robot._follow(Command(point + self.base, velocity, self.robot.stiffness[:3], np.zeros(3), self.open))

    def note(self, hand, timestamp=None):
        self.trace.append((timestamp or self.clock.get_time(), *hand))

    def get_object_height(self):
        """Of the highest object's base over the table."""
        return max(position[2] for position in self.robot.layout().objects.values())

    def get_release_heights(self):
        """That height at each opening of the gripper since `stage`."""
        return self._release_heights

    def get_gripper_gap(self):
        return self.robot.opening

    def get_object_position(self, name):
        return self.robot.layout().objects[name] - self.base

    def place_object(self, name, position):
        self.robot.put({name: np.add(position, self.base)})

    def path(self):
        """Rows of time, x, y and z of the hand since `stage`."""
        return np.array(self.trace)

    def step_limit(self):
        return self.staged.step_limit

    def succeeded(self):
        return self.robot.achieved(self.staged.trial.goal)
