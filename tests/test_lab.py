"""The generated lab scenes, and the wrist rotation that they need."""

from dataclasses import replace
from math import pi

import numpy as np
import pytest
from conftest import ROBOTS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gengoal
from gengoal.actions import displacements
from gengoal.data.conventions import BRIDGE
from gengoal.robots import make_robot, shared_robot
from gengoal.robots.safety import MAX_LEAN, MAX_TURN_RATE, MAX_YAW, Guard, Limits
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.lab.objects import BOTTLE, CUBE, PACKETS, PAN
from gengoal.robots.sim.lab.placement import get_pose, set_pose
from gengoal.robots.sim.lab.scene import Lab
from gengoal.robots.sim.lab.tasks import TASK_SPECS
from gengoal.robots.sim.trials import stage_trial
from gengoal.rollout import rollout

HAND = np.array([0.25, 0.0, 0.17])


@pytest.mark.parametrize("name", ROBOTS)
def test_turns_compose_about_the_bases_axes_and_proprioception_reports_them(name):
    robot, expected = make_robot(name, "lab"), Rotation.identity()
    robot.reset(robot.scene.scatter(np.random.default_rng(0)), HAND)
    downwards = robot.data.site("tool").xmat.reshape(3, 3).copy()
    for angles in [(0, 0, 0.15)] * 6 + [(0.15, 0, 0), (0, -0.1, 0)] + [(0, 0, 0)] * 5:
        robot.step(np.array([0, 0, 0, *angles, 1]))
        expected = Rotation.from_euler("xyz", angles) * expected
    np.testing.assert_allclose(robot.data.site("tool").xmat.reshape(3, 3), expected.as_matrix() @ downwards, atol=0.02)
    np.testing.assert_allclose(robot.observe().proprio[3:6], expected.as_euler("xyz"), atol=0.02)
    np.testing.assert_allclose(robot.position, HAND, atol=0.003)


def test_the_widowx_takes_the_bridge_datasets_actions():
    assert shared_robot("sim-widowx", "lab").action_spec == BRIDGE


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.tuples(st.tuples(*[st.floats(-1, 1)] * 3), st.integers(1, 12)), min_size=1, max_size=4))
def test_the_guard_bounds_orientation_and_angular_speed(turns):
    limits, spec = Limits((0, -1, 0), (1, 1, 1), 0.25), displacements(10.0, 0.04, max_turn=0.25)
    guard, last = Guard(limits, spec, np.full(3, 1000.0), HAND), Rotation.identity()
    for angles in (angles for angles, count in turns for _ in range(count)):
        guard.aim(np.array([0, 0, 0, *angles, 1]), HAND)
        assert (np.abs(guard.get_target_angles()) <= np.array([MAX_LEAN, MAX_LEAN, MAX_YAW]) + 1e-9).all()
        orientation = Rotation.from_rotvec(guard.command(1, HAND, 0.1).tilt)
        assert (orientation * last.inv()).magnitude() <= MAX_TURN_RATE * 0.1 + 1e-9
        last = orientation


@pytest.mark.parametrize("task", TASK_SPECS)
@pytest.mark.parametrize(("name", "scene"), [("sim-widowx", "lab"), ("sim-panda", "lab-1")])
def test_a_task_starts_unsolved_and_the_script_solves_it(name, scene, task):
    robot = shared_robot(name, scene)
    staged = stage_trial(robot, task, seed=0)
    assert not robot.achieved(staged.trial.goal)
    list(rollout(robot, Demonstrator(robot, staged.trial.moves, 0.0, staged.rng), staged.step_limit))
    assert robot.achieved(staged.trial.goal)


def test_scoring_allows_for_symmetry_and_identical_packets_and_nothing_else():
    lab = Lab(0)
    goal = lab.scatter(np.random.default_rng(0))

    def matches(name, offset):
        return lab.is_match(set_pose(goal, name, get_pose(goal, name) + offset), goal)

    first, second = (get_pose(goal, name) for name in PACKETS)
    assert lab.is_match(set_pose(set_pose(goal, PACKETS[0], second), PACKETS[1], first), goal)
    assert not lab.is_match(set_pose(goal, PACKETS[0], second), goal)
    assert [matches(PAN, (distance, 0, 0, 0)) for distance in (0.019, 0.021)] == [True, False]
    assert [matches(PAN, (0, 0, 0, turn)) for turn in (0.25, 0.27, pi)] == [True, False, False]
    assert [matches(PACKETS[0], (0, 0, 0, turn)) for turn in (pi, pi / 2)] == [True, False]
    assert [matches(CUBE, (0, 0, 0, turn)) for turn in (pi / 2, pi / 4)] == [True, False]
    assert matches(BOTTLE, (0, 0, 0, 1))
    assert not lab.is_match(replace(goal, drawer=0.03), goal)


def test_a_toppled_bottle_is_no_success():
    robot = shared_robot("sim-widowx", "lab")
    goal = robot.scene.scatter(np.random.default_rng(0))
    robot.reset(goal, HAND)
    assert robot.achieved(goal)
    robot.data.joint(BOTTLE).qpos[2:] = 0.019, 0.7071, 0.7071, 0, 0
    robot.put({})
    assert not robot.achieved(goal)


@pytest.mark.parametrize(("name", "turn"), [(PACKETS[0], pi), (CUBE, pi / 2), (BOTTLE, 1.0)])
def test_a_turn_that_scoring_ignores_does_not_show(name, turn):
    robot = shared_robot("sim-widowx", "lab")
    layout = robot.scene.scatter(np.random.default_rng(0))
    robot.vary_view(np.random.default_rng(0))

    def render(offset):
        robot.reset(set_pose(layout, name, get_pose(layout, name) + offset), HAND)
        return robot.render(384).astype(int)

    image = render((0, 0, 0, 0))
    turned, moved = (np.abs(render(offset) - image).sum() for offset in ((0, 0, 0, turn), (0.01, 0, 0, 0)))
    assert turned < 0.15 * moved


def test_instances_differ_and_their_printed_objects_share_their_colours():
    first, again, second = Lab(1), Lab(1), Lab(2)
    np.testing.assert_equal(first.textures, again.textures)
    assert first.objects != second.objects
    assert not np.array_equal(first.textures["wood"], second.textures["wood"])
    palettes = [np.unique(pixels.reshape(-1, 3), axis=0) for name, pixels in first.textures.items() if name != "wood"]
    assert [palette.tolist() for palette in palettes] == [palettes[0].tolist()] * 5


def test_collect_records_seven_values_of_action_and_of_proprioception(refused, tmp_path):
    episodes = gengoal.collect("sim-panda", 4, tmp_path / "data", scene="lab-3", workers=1)
    assert {(episode.actions.shape[1], episode.proprio.shape[1]) for episode in episodes} == {(7, 7)}
    assert max(np.ptp(episode.proprio[:, 5]) for episode in episodes) > 0.5
    assert "name the model" in refused("eval", "--robot", "sim-panda", "--scene", "lab")
