"""What the tests of real arms share."""

from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

import gengoal
from gengoal.explore import actor
from gengoal.robots.real import robot as real_robot

HOLD = np.array([0, 0, 0, 1.0])


def use_rig_clock(monkeypatch, rig):
    """Every robot that a command opens then keeps the rig's time."""
    monkeypatch.setattr(real_robot, "Clock", lambda: rig.clock)


def prepare(rig, folder, **changes):
    """Sets a one-stage task up, and returns the robot file and the goal picture."""
    Image.fromarray(rig.stage("move-mushroom", 21)).save(folder / "goal.png")
    return rig.write(folder / "arm.toml", **changes), folder / "goal.png"


@contextmanager
def started(rig, folder, **changes):
    with gengoal.open_robot(prepare(rig, folder, **changes)[0]) as robot:
        robot.start()
        yield robot


def wander(robot, seconds):
    """To and fro at 0.1 m/s, as a policy would drive it."""
    period = robot.file.period
    for step in range(round(seconds / period)):
        robot.observe()
        robot.step(np.array([0, 0.1 * period * (-1) ** int(step * period / 0.8), 0, 1]))


def assert_holds(rig, file, since):
    """From one period after `since` the hand only settles, and it was never outside the workspace."""
    rig.clock.sleep(since + file.period + 0.7 - rig.clock.get_time())
    path, limits = rig.path(), file.limits
    after = path[path[:, 0] > since + file.period, 1:]
    assert np.ptp(after, axis=0).max() < 0.012
    assert np.ptp(after[-10:], axis=0).max() < 0.001
    assert (path[:, 1:] > np.subtract(limits.low, 0.01)).all()
    assert (path[:, 1:3] < np.add(limits.high, 0.01)[:2]).all()
    assert after[-1, 2] < limits.high[2] + 0.01


def assert_stops(rig, robot, inject, cause):
    """A fault in mid-motion is named and stays, and after it no command leads the hand on."""
    wander(robot, 0.4)
    sent, send = [], robot._driver.send
    robot._driver.send = lambda command, seconds: (sent.append((robot.fault, command)), send(command, seconds))
    with pytest.raises(gengoal.RobotFault, match=cause) as caught:
        inject()
        wander(robot, 8)
    noticed = rig.clock.get_time()
    with pytest.raises(gengoal.RobotFault, match=cause):
        robot.step(HOLD)
    later = [command for fault, command in sent if fault]
    assert len(later) <= 1
    assert all(np.linalg.norm(command.position - robot._reading.hand) < 0.006 for command in later)
    assert_holds(rig, robot.file, noticed)
    return caught.value


def move_to(robot, position, gripper):
    for _ in range(100):
        if np.linalg.norm(offset := position - robot._guard.target) < 0.002:
            break
        robot.step(np.append(offset.clip(-0.02, 0.02), gripper))
    for _ in range(2):
        robot.step(np.array([0, 0, 0, gripper]))


def lift_mushroom(rig, robot):
    """Leaves it 6 cm above the table."""
    grasp = np.add(rig.get_object_position("mushroom"), (0, 0, 0.03))
    for height, gripper in ((0.07, 1), (0, 1), (0, 0), (0.065, 0)):
        move_to(robot, np.add(grasp, (0, 0, height)), gripper)
    robot.hold()
    assert rig.get_object_height() > 0.05


def inject_in_episodes(monkeypatch, inject, *which):
    """After the third step of those episodes of an exploration."""
    attempt, count = actor.attempt, iter(range(1000))

    def faulty(robot, *arguments):
        step, steps, chosen = robot.step, iter(range(10_000)), next(count) in which
        with monkeypatch.context() as patch:
            patch.setattr(robot, "step", lambda action: (chosen and next(steps) == 3 and inject(), step(action)))
            return attempt(robot, *arguments)

    monkeypatch.setattr(actor, "attempt", faulty)
    monkeypatch.setattr(actor, "_PRACTICE_STAGES", 1)


def faults(folder):
    return [episode.fault for episode in gengoal.load_episodes(folder)]
