"""What every driver must do, through its client library and against its protocol's simulator."""

import os
import signal
import time

import numpy as np
import pytest
from driving import (
    assert_holds,
    assert_stops,
    inject_in_episodes,
    lift_mushroom,
    prepare,
    started,
    use_rig_clock,
    wander,
)
from PIL import Image
from rigs import Rig

import gengoal

RIGS = [pytest.param(kind, marks=pytest.mark.realtime) for kind in ("franka", "trossen")] + ["bridge"]


@pytest.fixture(scope="module", params=RIGS)
def rig(request):
    with Rig(request.param, simulated_time=request.param == "bridge") as rig, pytest.MonkeyPatch.context() as patch:
        use_rig_clock(patch, rig)
        yield rig


def test_snap_doctor_and_a_dry_run_move_nothing(rig, cli, tmp_path):
    file, goal = prepare(rig, tmp_path)
    rig.clock.sleep(0.2)
    assert cli("snap", "--robot", file, "--out", "now.png")[0] == 0
    assert gengoal.Agent.from_pretrained().plan(Image.open("now.png"), goal).status == "ok"
    status, report, _ = cli("doctor", "--robot", file, "--json")
    assert [check["name"] for check in report["checks"] if check["ok"]] == ["link", "camera", "limits", "model", "rate"]
    assert status == 0
    status, out, _ = cli("run", "--robot", file, "--goal", goal, "--dry-run")
    positions = np.array([line.split()[1:4] for line in out.splitlines()[2:]], float)
    assert (status, len(positions)) == (0, 20)
    assert np.ptp(positions, axis=0).max() > 0.05
    assert np.ptp(rig.path()[:, 1:], axis=0).max() < 0.001
    assert not (tmp_path / "run.mp4").exists()


def test_a_whole_run_reaches_its_goal(rig, cli, tmp_path):
    file, goal = prepare(rig, tmp_path)
    status, out, err = cli("run", "--robot", file, "--goal", goal)
    assert (status, out.split()[0]) == (0, "reached"), err
    assert rig.succeeded()
    assert (tmp_path / "run.mp4").stat().st_size > 5000


def test_a_short_exploration_stores_sound_episodes(rig, cli, tmp_path, monkeypatch):
    inject_in_episodes(monkeypatch, None)
    status, _, err = cli("explore", "--robot", prepare(rig, tmp_path)[0], "--episodes", 2, "--out", "run")
    assert status == 0, err
    episodes = gengoal.load_episodes("run")
    assert [episode.fault for episode in episodes] == [False, False]
    assert all(np.ptp(episode.proprio[:, 2]) > 0.05 for episode in episodes)
    assert (tmp_path / "run/report.html").exists()


def test_a_nan_a_huge_action_and_a_stalled_policy_each_stop_the_arm(rig, tmp_path, caplog):
    def stall():
        rig.clock.sleep(0.7)
        time.sleep(0.1)
        assert "policy stalled" in caplog.text  # Said while the policy is still away.

    with started(rig, tmp_path, limits_watchdog=0.5) as robot:
        for inject, cause in (
            (lambda: robot.step(np.array([np.nan, 0, 0, 1])), "finite"),
            (lambda: robot.step(np.array([0, 20.0, 0, 1])), "huge"),
            (stall, "policy stalled"),
        ):
            robot.start()
            assert_stops(rig, robot, inject, cause)
            robot.recover()


def test_a_silent_link_is_noticed_and_its_return_moves_nothing(rig, tmp_path):
    with started(rig, tmp_path, camera_max_age=2.0) as robot:
        wander(robot, 0.4)
        os.kill(rig.process.pid, signal.SIGSTOP)
        try:
            with pytest.raises(gengoal.RobotFault, match="link"):
                wander(robot, 5)
        finally:
            os.kill(rig.process.pid, signal.SIGCONT)
        assert_holds(rig, robot.file, rig.clock.get_time() + 0.2)


def test_a_second_command_is_refused_before_it_sends_anything(rig, cli, tmp_path):
    file, goal = prepare(rig, tmp_path)
    alias = rig.write(tmp_path / "alias.toml", address="localhost")
    with gengoal.open_robot(file) as robot:
        for command in (("run", "--goal", goal), ("explore", "--episodes", 1, "--out", "run")):
            status, _, err = cli(*command, "--robot", alias)
            assert (status, "in use by another process" in err) == (2, True)
        assert "in use" in gengoal.doctor(file)[0].detail
        robot.observe()
    assert not (tmp_path / "run").exists()
    assert np.ptp([*(rig.clock.sleep(0.05) or rig.path())[:, 1:]], axis=0).max() < 0.001


def test_an_object_left_in_the_gripper_is_kept_and_then_set_down(rig, tmp_path):
    with pytest.raises(KeyboardInterrupt), started(rig, tmp_path) as robot:
        lift_mushroom(rig, robot)
        raise KeyboardInterrupt
    with gengoal.open_robot(tmp_path / "arm.toml") as robot:
        rig.clock.sleep(0.3)
        assert rig.get_object_height() > 0.05
        robot.start()
        assert not robot.is_grasping()
    assert max(rig.get_release_heights()) < 0.01
    assert rig.get_object_height() < 0.01
