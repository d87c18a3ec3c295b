import os
import time
from pathlib import Path

import franky
import numpy as np
import pytest
from driving import assert_stops, faults, inject_in_episodes, prepare, started
from rigs import Rig

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.explore.outcomes import from_notes
from gengoal.robots.real.care import Caretaker
from gengoal.robots.real.franka import JOINT_LIMITS

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def rig():
    with Rig("franka") as rig:
        yield rig


def test_franka_joint_limits_are_those_of_the_simulators_fr3(rig):
    np.testing.assert_allclose(JOINT_LIMITS["fr3"], rig.joint_limits(), atol=1e-3)


def test_franka_needs_a_real_time_kernel_by_default(rig, tmp_path):
    file, _ = prepare(rig, tmp_path, require_realtime=None)
    if Path("/sys/kernel/realtime").exists():
        gengoal.open_robot(file).close()
    else:
        with pytest.raises(gengoal.RobotFault, match=r"(?i)real-?time"):
            gengoal.open_robot(file)


def test_franka_does_not_start_from_beside_its_workspace(rig, tmp_path):
    file, _ = prepare(rig, tmp_path, workspace_low=[0.5, -0.15, 0.012])
    with gengoal.open_robot(file) as robot:
        assert os.sched_getscheduler(0) == os.SCHED_OTHER  # libfranka makes the thread that connects real-time.
        with pytest.raises(gengoal.InputError, match="start"):
            robot.step(np.array([0.01, 0, 0, 1]))
        with pytest.raises(gengoal.RobotFault, match="outside the workspace"):
            robot.start()
    assert np.ptp(rig.path()[:, 1:], axis=0).max() < 0.001


def test_franka_takes_each_axis_stiffness_from_the_action(rig, tmp_path):
    with started(rig, tmp_path, actions_variable_stiffness=True, workspace_park=[0.45, 0.05, 0.12]) as robot:

        def settle():
            for _ in range(12):
                robot.step(np.array([0, 0, 0, 2000, 800, 1400, 1.0]))
            return robot.observe().proprio

        rest = settle()
        rig.push([15, 15, 15])
        pushed = settle() - rest
        rig.push([0, 0, 0])
        settle()
    np.testing.assert_allclose(pushed[:3], 15 / np.array([2000, 800, 1400]), rtol=0.35)  # Its joints have friction.
    np.testing.assert_allclose(pushed[4:], -15, rtol=0.35)


def test_franka_reflex_stops_it_and_its_stop_button_is_never_overruled(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        caretaker = Caretaker(robot)
        assert_stops(rig, robot, rig.reflex, "reflex")
        caretaker.tend()
        assert rig.recoveries() == 1
        assert_stops(rig, robot, rig.stop_button, "stop button")
        with pytest.raises(gengoal.RobotFault, match="stop button"):
            caretaker.tend()
        assert rig.recoveries() == 1


def test_franka_explores_through_reflexes_a_bounded_number_of_times(rig, cli, tmp_path, monkeypatch):
    file, _ = prepare(rig, tmp_path, unattended_recoveries=1)
    inject_in_episodes(monkeypatch, rig.reflex, 0, 2)
    status, _, err = cli("explore", "--robot", file, "--episodes", 9, "--out", "run")
    assert status == 4
    assert "reflex" in err.splitlines()[-1]
    assert "unattended.recoveries = 1" in err.splitlines()[-1]
    assert (faults("run"), rig.recoveries()) == ([True, False, True], 1)
    outcome, experience = from_notes(EpisodeStore(tmp_path / "run").notes(0))
    assert "reflex" in outcome.fault
    assert experience is None
    assert "reflex" in (tmp_path / "run/report.html").read_text()
    assert "reflex" in gengoal.doctor(file)[0].detail
    with gengoal.open_robot(file) as robot:  # A person who starts a command has seen the message.
        robot.observe()


def test_franka_reflex_thresholds_are_within_each_joints_torque_limit(rig, tmp_path):
    gengoal.open_robot(prepare(rig, tmp_path)[0]).close()
    torques, wrench = rig.get_collision_thresholds()
    assert (np.array(torques) < [87, 87, 87, 87, 12, 12, 12]).all()
    assert wrench[:3] == [55, 55, 55]
    assert max(wrench[3:]) < 12


def test_franka_hand_that_is_not_homed_is_refused(rig, tmp_path):
    file, _ = prepare(rig, tmp_path)
    rig.set_max_hand_width(0.0)
    with pytest.raises(gengoal.RobotFault, match="not homed"):
        gengoal.open_robot(file)


def test_franka_waits_for_its_fingers_and_reports_a_failed_command(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        robot.step(np.array([0, 0, 0, 0]))
        assert robot.observe().proprio[3] < 0.005
        start_time, height = time.monotonic(), robot.read().hand[2]
        robot.step(np.array([0, 0, 0.02, 1.0]))
        path = rig.path()
        assert np.abs(path[(path[:, 0] > start_time) & (path[:, 0] < start_time + 0.7), 3] - height).max() < 0.008
        robot.step(np.array([0, 0, 0, 0]))
        rig.fail_next_hand_command()
        with pytest.raises(gengoal.RobotFault, match="gripper did not open"):
            robot.step(np.array([0, 0, 0, 1.0]))
        Caretaker(robot).tend()
        robot.step(np.array([0, 0, 0, 1.0]))
        assert robot.observe().proprio[3] > 0.07


def test_franka_feeds_its_velocity_forward_until_set_points_stop(rig, tmp_path, monkeypatch):
    set_target, speeds = franky.CartesianImpedanceTracker.set_target, []

    def record_speed(tracker, pose, twist=None):
        speeds.append(twist.linear[1] if twist else 0.0)
        set_target(tracker, pose, twist)

    with started(rig, tmp_path, workspace_park=[0.45, -0.05, 0.15]) as robot:
        monkeypatch.setattr(franky.CartesianImpedanceTracker, "set_target", record_speed)
        for _ in range(10):
            robot.step(np.array([0, 0.015, 0, 1.0]))
        assert np.median(speeds) == pytest.approx(0.15, rel=0.4)
        time.sleep(0.7)
        assert rig.path()[-1, 2] == pytest.approx(robot._guard.point[1], abs=0.01)


def test_franka_closes_its_fingers_where_the_actions_displacement_ends(rig, tmp_path):
    with started(rig, tmp_path, workspace_park=[0.45, 0.05, 0.15]) as robot:
        robot.step(np.array([0, 0.02, 0, 0.0]))
        assert rig.get_gripper_gap() < 0.01
        assert rig.hand()[1] == pytest.approx(0.07, abs=0.006)


def test_franka_released_in_motion_does_not_coast(rig, tmp_path):
    with started(rig, tmp_path, workspace_park=[0.45, 0.05, 0.12]) as robot:
        for _ in range(5):
            robot.step(np.array([0, -0.04, 0, 1.0]))
        set_point = robot._guard.point
    time.sleep(0.3)
    assert rig.path()[-1, 2] > set_point[1] - 0.008


def test_franka_that_is_switched_off_is_a_lost_link(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        rig.process.kill()
        began = time.monotonic()
        with pytest.raises(gengoal.RobotFault, match="lost the link"):
            while time.monotonic() - began < 10:
                robot.step(np.array([0, 0, 0, 1.0]))
