import importlib.util
from pathlib import Path

import mujoco
import numpy as np
import pytest
from conftest import ROBOTS

from gengoal.data.pickles import read_pickle
from gengoal.errors import InputError, MissingLibraryError
from gengoal.robots import make_robot
from gengoal.robots.sim import rendering
from gengoal.robots.sim.tasks import TASKS

HOLD = np.array([0, 0, 0, 1.0])


def in_free_space(name):
    robot = make_robot(name)
    robot.reset(TASKS["put-away"].draw(np.random.default_rng(0)).start, np.array([0.3, 0.0, 0.14]))
    return robot


def settle(robot, seconds=2):
    for _ in range(round(seconds * robot.arm.rate_hz)):
        robot.step(HOLD)


def hand_pose(robot, joints):
    robot.data.qpos[: len(joints)] = joints
    mujoco.mj_kinematics(robot.model, robot.data)
    return robot.position - (robot.arm.base_x, 0, 0), robot.data.site("tool").xmat.reshape(3, 3)


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("axis", range(3))
def test_a_push_deflects_the_hand_by_force_over_stiffness(name, axis):
    robot = in_free_space(name)
    robot.stiffness[:3] = (300, 500, 800)
    rest, force = robot.position, 4.0 * np.eye(3)[axis]
    hand = robot.data.body("hand")
    hand.xfrc_applied = (*force, *np.cross(rest - hand.xipos, force))
    settle(robot)
    expected = force / robot.stiffness[:3]
    assert np.linalg.norm(robot.position - rest - expected) < 0.03 * np.linalg.norm(expected)


def test_posture_is_restored_without_moving_the_hand():
    robot = in_free_space("sim-panda")
    settle(robot)
    joints, rest = robot.data.qpos[:7].copy(), robot.position
    robot.data.qvel[:7] = np.linalg.svd(robot._arm_state().jacobian)[2][-1]
    robot.step(HOLD)
    assert np.abs(robot.data.qpos[:7] - joints).max() > 0.02
    assert np.linalg.norm(robot.position - rest) < 0.001
    settle(robot)
    assert np.abs(robot.data.qpos[:7] - joints).max() < 0.003


def test_panda_agrees_with_the_model_in_gymnasium_robotics():
    package = Path(importlib.util.find_spec("gymnasium_robotics").origin).parent
    model = mujoco.MjModel.from_xml_path(
        str(package / "envs/assets/kitchen_franka/kitchen_assets/kitchen_env_model.xml")
    )
    data, robot = mujoco.MjData(model), make_robot("sim-panda")
    np.testing.assert_allclose(
        robot.model.jnt_range[:7][[0, 1, 2, 4, 6]], model.jnt_range[:7][[0, 1, 2, 4, 6]], atol=1e-3
    )
    for joints in np.random.default_rng(0).uniform(*robot.model.jnt_range[:7].T, (50, 7)):
        data.qpos[:7] = joints - (0, 0, 0, 0, 0, 1.57, 0)  # That model turns the sixth joint's zero.
        mujoco.mj_kinematics(model, data)
        base, wrist = data.body("panda0_link0"), data.body("panda0_link7")
        to_base, approach = base.xmat.reshape(3, 3).T, wrist.xmat.reshape(3, 3)[:, 2]
        position, axes = hand_pose(robot, joints)
        np.testing.assert_allclose(position, to_base @ (wrist.xpos + 0.2104 * approach - base.xpos), atol=1e-3)
        np.testing.assert_allclose(axes[:, 2], to_base @ approach, atol=2e-3)  # It has 1.57 for right angles.


def test_widowx_agrees_with_the_poses_that_a_real_one_recorded(samples):
    recorded, robot = (read_pickle(samples / "widowx_drawer/train/traj0/obs_dict.pkl"), make_robot("sim-widowx"))
    poses = [hand_pose(robot, joints) for joints in recorded["qpos"]]
    errors = np.linalg.norm([position for position, _ in poses] - recorded["eef_transform"][:, :3, 3], axis=1)
    # The robot read its joints and its pose a moment apart, so they match exactly only when it stood still.
    assert np.sort(errors)[2] < 1e-6
    assert np.median(errors) < 1e-3


def test_widowx_steps_are_clipped_as_its_server_clips_them():
    robot = in_free_space("sim-widowx")
    settle(robot)  # Past the smooth start.
    rest = robot.position
    robot.step(np.array([0, 1.0, 0, 1]))
    assert robot.data.time == pytest.approx(2.2)
    settle(robot)
    np.testing.assert_allclose(robot.position - rest, (0, 0.05, 0), atol=0.002)


@pytest.mark.parametrize("name", ROBOTS)
def test_wild_actions_stay_within_torque_and_joint_limits(name):
    robot, rng = in_free_space(name), np.random.default_rng(0)
    limits = np.array([(link.torque, *link.limits) for link in robot.arm.links])
    for action in rng.uniform(-1, 1, (60, 4)):
        robot.step(action)
        joints = robot.data.qpos[: len(limits)]
        assert (np.abs(robot.data.qfrc_actuator[: len(limits)]) <= limits[:, 0]).all()
        assert ((joints > limits[:, 1] - 0.02) & (joints < limits[:, 2] + 0.02)).all()


def test_a_nan_action_is_refused():
    with pytest.raises(InputError, match="finite"):
        in_free_space("sim-panda").step(np.array([np.nan, 0, 0, 1]))


def test_a_missing_graphics_library_is_named_with_its_install_command(monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    monkeypatch.setattr(rendering.sys, "platform", "linux")
    monkeypatch.setattr(rendering, "find_library", lambda name: None)
    with pytest.raises(MissingLibraryError, match=r"libEGL.*apt-get install libegl1"):
        rendering._gl_context.__wrapped__()
