"""The WidowX 250 S's own faults, and signals and rests, which are the same for every arm."""

import os
import pickle
import signal
import time
from functools import partial
from types import SimpleNamespace

import lz4.frame
import numpy as np
import pytest
from driving import (
    HOLD,
    assert_holds,
    assert_stops,
    faults,
    inject_in_episodes,
    lift_mushroom,
    prepare,
    started,
    use_rig_clock,
    wander,
)
from rigs import Rig

import gengoal
from gengoal import snapping
from gengoal.explore.upkeep import Upkeep
from gengoal.robots.real.bridge import SERVOS
from gengoal.robots.real.care import Caretaker
from gengoal.robots.real.file import read_robot_file
from gengoal.robots.real.robot import RealRobot
from gengoal.robots.real.watchdog import Watchdog


@pytest.fixture(scope="module")
def rig():
    with Rig("bridge", simulated_time=True) as rig, pytest.MonkeyPatch.context() as patch:
        use_rig_clock(patch, rig)
        yield rig


def names(rig):
    return [request["name"] for request in rig.requests()]


def test_bridge_server_is_not_initialised_by_doctor_or_for_an_unfamiliar_goal(rig, cli, tmp_path):
    file, _ = prepare(rig, tmp_path)
    status, out, _ = cli("doctor", "--robot", file)
    assert (status, "not initialised" in out) == (4, True)
    gengoal.snap("sim-widowx", "kitchen.png", scene="kitchen")
    assert cli("run", "--robot", file, "--goal", "kitchen.png")[0] == 3
    assert set(names(rig)) == {"hash", "obs"}


def test_bridge_server_never_gets_a_timed_out_step_twice(rig, tmp_path):
    before = []
    with started(rig, tmp_path) as robot:

        def late():
            before.append(len(rig.requests()))
            rig.delay("step_action", 1.3)
            robot.step(np.array([0.0123, 0, 0, 1]))

        assert assert_stops(rig, robot, late, "step_action timed out").recoverable
        assert names(rig)[before[0] :].count("step_action") == 1
        Caretaker(robot).tend()
        wander(robot, 0.4)
        np.testing.assert_allclose(rig.requests()[-1]["target"], robot._guard.point, atol=0.002)


def test_bridge_server_target_does_not_wind_up_when_a_servo_shuts_down(rig, tmp_path):
    with started(rig, tmp_path, workspace_park=[0.25, -0.1, 0.15]) as robot:
        rig.shut_down_servo()
        with pytest.raises(gengoal.RobotFault, match="does not follow"):
            for _ in range(40):
                robot.observe()
                robot.step(np.array([0, 0.05, 0, 1]))
        steps = [request for request in rig.requests() if "target" in request]
        assert 0.04 < max(np.linalg.norm(step["target"] - step["hand"]) for step in steps) < 40 / 700 + 0.003
        assert np.linalg.norm(steps[-1]["target"] - steps[-1]["hand"]) < 0.01


def test_bridge_server_hand_is_turned_down_and_its_frozen_picture_noticed(rig, tmp_path):
    file, _ = prepare(rig, tmp_path)
    rig.turn([0.2, -0.3, 0.25])
    with gengoal.open_robot(file) as robot:
        robot.start()
        assert np.abs(robot.read().tilt).max() < 1e-6
        assert_stops(rig, robot, partial(rig.camera, "repeating"), "camera is frozen")


@pytest.mark.parametrize("spot", [[0.2, 0.0, 0.1], None])
def test_bridge_server_servos_are_rebooted_only_at_the_resting_spot(rig, tmp_path, caplog, spot):
    schedule = {"unattended_work_minutes": 0.001, "unattended_rest_minutes": 0.002}
    with started(rig, tmp_path, workspace_rest=spot, workspace_park=[0.2, 0, 0.15], **schedule) as robot:
        caretaker = Caretaker(robot)
        robot.step(HOLD)
        robot.hold()
        caretaker.tend()
        reboots = [request for request in rig.requests() if request["name"] == "reboot_motor"]
        assert "rests" in caplog.text
        assert [request["joint_name"] for request in reboots] == (list(SERVOS) if spot else [])
        assert all(np.linalg.norm(request["hand"] - spot) < 0.005 for request in reboots)
        assert np.linalg.norm(robot.read().hand - (0.2, 0, 0.15)) < 0.01


class Mischief:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_bridge_server_replies_run_no_code(rig, tmp_path):
    file, _ = prepare(rig, tmp_path)
    replies = [
        {"status": Mischief(os.mkdir, (str(tmp_path / "ran"),))},
        {"state": Mischief(np.ndarray, ((1,), "O", b"AAAAAAAA"))},
        {"state": np.full(7, np.nan), "full_image": b""},
        {"state": np.zeros(7), "full_image": b"no picture"},
        {"padding": bytes(2**26)},
        "text",
    ]
    for reply in [*(lz4.frame.compress(pickle.dumps(each)) for each in replies), b"not lz4"]:
        rig.forge(None)
        with gengoal.open_robot(file) as robot, pytest.raises(gengoal.RobotFault, match=r"refused|camera is broken"):
            rig.forge(reply)
            robot.observe()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_safety_a_signal_stops_the_arm_and_loses_no_finished_episode(rig, cli, tmp_path, monkeypatch, number, cause):
    """Ctrl-C comes in the second episode, and SIGTERM while the first is being written."""
    file, _ = prepare(rig, tmp_path)
    times, write = [], np.savez_compressed

    def send():
        times.append(rig.clock.get_time())
        os.kill(os.getpid(), number)

    inject_in_episodes(monkeypatch, send, 1)
    if number == signal.SIGTERM:
        monkeypatch.setattr(np, "savez_compressed", lambda *a, **k: (send(), send(), time.sleep(1.2), write(*a, **k)))
    before = signal.signal(number, signal.default_int_handler)
    try:
        status, _, err = cli("explore", "--robot", file, "--episodes", 5, "--out", "run")
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)
    assert (status, cause in err, faults("run")) == (128 + number, True, [False])
    later = [each for each in rig.requests() if "target" in each and each["time"] > times[0]]
    assert all(np.linalg.norm(each["target"] - each["hand"]) < 0.01 for each in later)
    assert_holds(rig, read_robot_file(file), times[0] + 0.2)


def test_safety_a_signal_gets_through_to_a_stalled_policy(rig, tmp_path):
    with pytest.raises(KeyboardInterrupt), gengoal.open_robot(prepare(rig, tmp_path)[0]):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(30)


def test_a_second_connection_does_not_initialise_the_server_and_still_grips(rig, cli, tmp_path):
    file, goal = prepare(rig, tmp_path)
    assert cli("snap", "--robot", file, "--out", "now.png")[0] == 0
    assert cli("run", "--robot", file, "--goal", goal)[0] == 0
    assert rig.succeeded()
    assert [request["image_size"] for request in rig.requests() if request["name"] == "init"] == [128]


def test_snap_initialises_the_server_when_the_camera_is_elsewhere(rig, cli, tmp_path, monkeypatch):
    camera = SimpleNamespace(newest=lambda: (np.zeros((32, 32, 3), np.uint8), 0), close=lambda: None)
    monkeypatch.setattr(snapping, "LiveCamera", lambda file: camera)
    file, _ = prepare(rig, tmp_path, camera_source="/dev/video99")
    assert "gengoal snap" in gengoal.doctor(file)[0].detail
    assert cli("snap", "--robot", file, "--out", "now.png")[0] == 0
    assert gengoal.doctor(file)[0].ok


def test_the_first_step_may_take_as_long_as_compiling_does(rig, tmp_path):
    rig.clear_compilation_cache()
    with started(rig, tmp_path) as robot:
        wander(robot, 0.4)
        assert robot.fault is None


def test_a_gripper_that_a_server_restart_left_open_is_a_fault(rig, tmp_path):
    with started(rig, tmp_path) as robot, pytest.raises(gengoal.RobotFault, match=r"does not close.*restart it"):
        rig.restart_after_overload()
        robot.start()
        for _ in range(10):
            robot.step(np.zeros(4))


def test_clipping_by_another_programs_workspace_leaves_no_offset(rig, tmp_path):
    file, _ = prepare(rig, tmp_path)
    rig.initialise_externally([0.1, -0.15, 0], [0.3, 0.25, 0.3])
    with gengoal.open_robot(file) as robot:
        robot.start()
        for displacement in [0.04] * 9 + [-0.03] * 4 + [0] * 2:
            robot.observe()
            robot.step(np.array([displacement, 0, 0, 1]))
        np.testing.assert_allclose(robot.read().hand, robot._guard.point, atol=0.004)


def test_a_late_reply_during_a_carry_drops_nothing(rig, cli, tmp_path, monkeypatch):
    file, goal = prepare(rig, tmp_path)
    step, delayed = RealRobot.step, []

    def step_with_delay(robot, action):
        if not delayed and rig.get_object_height() > 0.05:
            delayed.append(rig.delay("step_action", 1.3))
        step(robot, action)

    monkeypatch.setattr(RealRobot, "step", step_with_delay)
    assert cli("explore", "--robot", file, "--goal", goal, "--episodes", 2, "--out", "run")[0] == 0
    assert faults("run") == [True, False]
    assert max(rig.get_release_heights()) < 0.02


def test_an_object_that_cannot_be_set_down_stays_in_the_gripper(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        lift_mushroom(rig, robot)
        rig.shut_down_servo()
        with pytest.raises(gengoal.RobotFault, match=r"cannot be set down|does not follow"):
            robot.start()
    assert rig.get_release_heights() == []


def test_a_tool_stays_in_the_gripper(rig, tmp_path):
    with started(rig, tmp_path) as robot:
        lift_mushroom(rig, robot)
    with gengoal.open_robot(tmp_path / "arm.toml") as robot:
        robot.start(keep_object=True)
        assert robot.is_grasping()
    assert rig.get_release_heights() == []


@pytest.mark.parametrize("max_speed", [0.1, 0.03])
def test_step_budgets_follow_the_speed_limit(rig, tmp_path, max_speed):
    file, goal = prepare(rig, tmp_path, limits_max_speed=max_speed)
    assert gengoal.run(file, goal=goal).status == "reached"
    assert rig.succeeded()
    (release_height,) = rig.get_release_heights()
    assert release_height < 0.02


def test_proprioception_allows_for_the_cameras_latency(rig, tmp_path):
    rig.stage("move-mushroom", 21, 0, 0.08)
    with gengoal.open_robot(rig.write(tmp_path / "arm.toml")) as robot:
        robot.start()
        for _ in range(3):
            robot.observe()
            robot.step(np.array([0, 0.04, 0, 1]))
        proprio, target = robot.observe().proprio, robot._guard.target
        assert target[1] - robot._reading.hand[1] > 0.01
        assert proprio[1] == pytest.approx(target[1], abs=0.004)


@pytest.mark.parametrize("moment", ["between steps", "before the first step", "within a step"])
def test_a_suspended_process_trips_the_watchdog(rig, tmp_path, monkeypatch, moment):
    """The watchdog's thread is suspended too, so it is stopped here."""
    monkeypatch.setattr(Watchdog, "_watch", lambda self: None)
    with started(rig, tmp_path) as robot:
        if moment != "before the first step":
            robot.step(HOLD)
        robot.observe()
        if moment == "within a step":
            send = robot._driver.send
            robot._driver.send = lambda *arguments: (send(*arguments), rig.clock.sleep(3))
        else:
            rig.clock.sleep(3)
        with pytest.raises(gengoal.RobotFault, match="stalled"):
            robot.step(np.array([0, 0.05 * (moment != "within a step"), 0, 1]))
        assert np.linalg.norm(robot._guard.point - robot.file.park) < 0.005


def test_control_is_released_while_a_person_is_asked(rig, tmp_path, monkeypatch):
    file, _ = prepare(rig, tmp_path)
    causes = iter(["object 1 is out of sight"])
    monkeypatch.setattr(Upkeep, "_lost", lambda *_: next(causes, None))
    request_counts = []
    with pytest.raises(gengoal.RobotFault, match="nobody confirmed"):
        gengoal.explore.run(file, 1, tmp_path / "run", confirm=lambda _: request_counts.append(len(rig.requests())))
    assert request_counts == [len(rig.requests())]
