"""An object in the gripper is set down before the gripper opens, or kept. Heights come from the simulator."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROBOTS

import gengoal
from gengoal.robots import make_robot
from gengoal.robots.sim.trials import stage_trial
from gengoal.rollout import rollout
from gengoal.set_down import SetDown, SetDownConfig, SetDownPhase


class CarryRecorder:
    """A user's robot. Once an object is 5 cm up, `disturb(action, step_count)` replaces each action."""

    def __init__(self, name="sim-widowx", disturb=lambda action, step_count: action):
        self.simulator, self._disturb = make_robot(name), disturb
        self.goal = stage_trial(self.simulator, "move-mushroom", seed=5).goal_image
        self.action_spec, self.observe = self.simulator.action_spec, self.simulator.observe
        self.release_heights, self.disturbed_steps, self._open = [], 0, True

    def get_object_height(self):
        return max(position[2] for position in self.simulator.layout().objects.values())

    def step(self, action):
        if self.disturbed_steps or self.get_object_height() > 0.05:
            self.disturbed_steps += 1
            action = self._disturb(action, self.disturbed_steps)
        if action[3] > 0.5 and not self._open:
            self.release_heights.append(self.get_object_height())
        self._open = action[3] > 0.5
        self.simulator.step(action)


def run_until_lifted(robot, agent):
    agent.reset(robot.goal)
    assert any(robot.get_object_height() > 0.06 for _ in rollout(robot, agent, 100))


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("blocked_axes", [(0, 0, 1, 1), (0, 0, 0, 1)], ids=["horizontal", "all"])
def test_a_stalled_carry_is_set_down_and_tried_again(agent, name, blocked_axes):
    robot = CarryRecorder(name, lambda action, step_count: action * blocked_axes if step_count < 18 else action)
    agent.reset(robot.goal)
    list(rollout(robot, agent, 300))
    assert agent.status == "reached"
    assert max(robot.release_heights) < 0.02


def test_an_arm_that_stays_blocked_keeps_the_object(agent):
    robot = CarryRecorder(disturb=lambda action, _: action * (0, 0, 0, 1))
    agent.reset(robot.goal)
    list(rollout(robot, agent, 300))
    assert (agent.status, robot.release_heights) == ("stuck", [])
    assert robot.get_object_height() > 0.05


def test_a_new_goal_during_a_carry_sets_the_object_down_first(agent):
    run_until_lifted(robot := CarryRecorder(), agent)
    agent.reset(np.zeros((64, 64, 3), np.uint8))
    list(rollout(robot, agent, 5))
    assert (agent.status, robot.release_heights) == ("unfamiliar_scene", [])
    agent.reset(robot.goal)
    list(rollout(robot, agent, 200))
    assert agent.status == "reached"
    assert max(robot.release_heights) < 0.02


def test_a_reset_scene_after_a_carry_starts_with_an_open_gripper(agent):
    run_until_lifted(CarryRecorder(), agent)
    robot = CarryRecorder()
    agent.reset(robot.goal)
    assert [action[3] for _, action in rollout(robot, agent, 3)] == [1, 1, 1]


def test_a_run_does_not_open_a_gripper_that_it_finds_closed_on_an_object(agent):
    run_until_lifted(robot := CarryRecorder(), agent)
    with pytest.raises(gengoal.RobotFault, match="closed on an object"):
        gengoal.run(robot, "sim-widowx", goal=robot.goal)
    assert robot.release_heights == []


def test_exploration_sets_the_object_down_after_a_recoverable_fault(tmp_path):
    def fail_once(action, step_count):
        if step_count == 1:
            raise gengoal.RobotFault("link timeout", recoverable=True)
        return action

    robot = CarryRecorder(disturb=fail_once)
    result = gengoal.explore.run(robot, 2, tmp_path, model="sim-widowx", goal=robot.goal)
    assert (result.episodes, result.faults) == (2, 1)
    assert max(robot.release_heights) < 0.02


@pytest.mark.parametrize(
    ("surface", "responsive_steps", "expected"),
    [(0.0, 99, SetDownPhase.RELEASE), (4.0, 99, SetDownPhase.RELEASE), (0.0, 3, SetDownPhase.FAILED)],
    ids=["table", "raised surface", "arm dies on the way"],
)
def test_set_down_releases_only_on_a_surface(surface, responsive_steps, expected):
    set_down, arm = SetDown(SetDownConfig(0.8, 0.2, 3, 60, support_height=0.0)), SimpleNamespace(height=8.0, steps=0)
    while (phase := set_down.update_phase(arm.height)) in (SetDownPhase.LOWER, SetDownPhase.RAISE):
        if (step_count := arm.steps) < responsive_steps:
            arm.height = max(arm.height + (1 if phase is SetDownPhase.RAISE else -1), surface)
        arm.steps = step_count + 1
    assert (phase, arm.height == surface) == (expected, expected is SetDownPhase.RELEASE)
