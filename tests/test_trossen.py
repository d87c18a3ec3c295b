"""The WidowX AI's own faults, and those of a camera, which are the same for every arm."""

import time
from functools import partial

import numpy as np
import pytest
import trossen_arm
from driving import assert_holds, assert_stops, lift_mushroom, prepare, started
from rigs import Rig

import gengoal
from gengoal.robots.real.cameras import LiveCamera
from gengoal.robots.real.care import Caretaker
from gengoal.robots.real.file import read_robot_file

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def rig():
    with Rig("trossen") as rig:
        yield rig


def test_trossen_unfolds_slowly_and_stops_short_of_an_unreachable_target(rig, tmp_path, caplog):
    with started(rig, tmp_path) as robot:
        path = rig.path()[::10]
        assert (np.linalg.norm(np.diff(path[:, 1:], axis=0), axis=1) / np.diff(path[:, 0])).max() < 0.16
        assert np.abs(robot.read().tilt).max() < 0.05
        for _ in range(10):
            robot.step(np.array([0.05, 0, 0, 1]))
        robot.hold()
        assert "out of reach" in caplog.text
        assert 0.28 < robot.read().hand[0] < 0.4
        assert robot.read().hand[2] == pytest.approx(robot.file.park[2], abs=0.005)
        assert_holds(rig, robot.file, time.monotonic())
    assert rig.modes() == ["IDLE"] * 7


def test_trossen_rests_when_warm_recovers_from_an_overload_and_gives_up_when_overheated(rig, tmp_path, caplog):
    with started(rig, tmp_path, unattended_rest_minutes=0.005) as robot:
        caretaker = Caretaker(robot)
        for fields, cause in (({"rotor_temperature": 80.0}, "overheating"), ({"external_effort": 25.0}, "overload")):
            assert_stops(rig, robot, partial(rig.report, fields), cause)
            rig.report({})
            caretaker.tend()
            assert caplog.text.count("rests") == 1
        assert_stops(rig, robot, partial(rig.fault, "JOINT_OVERHEATED"), "overheated")
        with pytest.raises(gengoal.RobotFault, match="switch the controller off"):
            caretaker.tend()


def test_trossen_squeezes_with_a_bounded_force_and_sets_the_object_down_before_disconnecting(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        lift_mushroom(rig, robot)
        assert rig.get_gripper_force() == -20
    assert max(rig.get_release_heights()) < 0.01


def test_trossen_singularity_is_a_recoverable_fault_and_no_lost_link(rig, tmp_path):
    with gengoal.open_robot(prepare(rig, tmp_path)[0]) as robot:
        with pytest.raises(gengoal.RobotFault, match="near a singularity") as caught, robot._driver._faults():
            raise trossen_arm.RuntimeError("This is a singularity where position control in cartesian space is unsafe.")
        assert caught.value.recoverable


@pytest.mark.parametrize(
    ("state", "cause"), [("silent", "frozen"), ("repeating", "frozen"), ("unplugged", "unplugged")]
)
def test_safety_stops_the_arm_for_a_failed_camera(rig, tmp_path, state, cause):
    with started(rig, tmp_path) as robot:
        assert not assert_stops(rig, robot, partial(rig.camera, state), f"camera.* {cause}").recoverable


def test_safety_camera_gives_the_newest_picture_after_a_pause(rig, tmp_path):
    camera = LiveCamera(read_robot_file(prepare(rig, tmp_path)[0]))
    before = camera.newest()[0]
    time.sleep(0.7)
    rig.stage("take-out", 5)
    time.sleep(0.3)
    after, age = camera.newest()
    camera.close()
    assert np.abs(after.astype(int) - before).mean() > 2
    assert 0 < age < 0.3


def test_safety_doctor_names_a_failed_camera_without_its_password(rig, cli, tmp_path):
    url = rig.settings()["camera.source"].replace("//", "//user:hunter2@") + "?token=hunter2"
    for source, cause in ((url, "cannot open the camera http://127.0.0.1"), ("/dev/video99", "No such file")):
        file, _ = prepare(rig, tmp_path, camera_source=source)
        rig.camera("unplugged")
        status, out, err = cli("doctor", "--robot", file)
        assert status == 4
        assert cause in next(line for line in out.splitlines() if line.startswith("FAIL  camera"))
        assert "hunter2" not in out + err
