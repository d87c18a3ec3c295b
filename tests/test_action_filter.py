"""Users' robots and Gymnasium environments behind the action filter."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from conftest import GOAL

import gengoal
from gengoal.action_filter import ActionFilter
from gengoal.robots import make_robot
from gengoal.robots.sim.trials import stage_trial


class UserRobot:
    """It records every action, and passes on what `transform(action, step_count)` makes of it."""

    def __init__(self, transform=lambda action, step_count: action, has_proprio=True):
        self.simulator, self._transform, self._has_proprio = make_robot("sim-widowx"), transform, has_proprio
        stage_trial(self.simulator, "unblock-put-away", seed=0)
        self.action_spec, self.actions = self.simulator.action_spec, []

    def observe(self):
        observation = self.simulator.observe()
        return observation if self._has_proprio else gengoal.Observation(observation.image, None)

    def step(self, action):
        self.actions.append(action)
        self.simulator.step(self._transform(action, len(self.actions)))


def raise_at(fault, *step_counts):
    def transform(action, step_count):
        if step_count in step_counts:
            raise fault
        return action

    return transform


@pytest.mark.parametrize("step_count", [1, 5])
@pytest.mark.parametrize("episodes", [1, 4])
def test_an_emergency_stop_ends_exploration_at_once(tmp_path, step_count, episodes):
    robot = UserRobot(raise_at(gengoal.RobotFault("emergency stop"), step_count))
    with pytest.raises(gengoal.RobotFault, match="emergency stop"):
        gengoal.explore.run(robot, episodes, tmp_path, model="sim-widowx")
    assert len(robot.actions) == step_count
    assert len(list(tmp_path.glob("episode_*"))) == (step_count > 1)


def test_recoverable_faults_are_recovered_a_bounded_number_of_times(tmp_path):
    robot, recoveries = UserRobot(raise_at(gengoal.RobotFault("timeout", recoverable=True), *range(2, 99, 2))), []
    robot.recover = lambda: recoveries.append(len(robot.actions))
    with pytest.raises(gengoal.RobotFault, match="one fault more"):
        gengoal.explore.run(robot, 20, tmp_path, model="sim-widowx")
    assert (recoveries, len(robot.actions)) == ([2, 4, 6, 8, 10], 12)


@pytest.mark.parametrize("has_proprio", [True, False])
@pytest.mark.parametrize("command", ["run", "explore"])
def test_a_hand_that_does_not_follow_is_a_fault(tmp_path, command, has_proprio):
    robot = UserRobot(lambda action, _: action * (0, 0, 0, 1), has_proprio)
    with pytest.raises(gengoal.RobotFault, match="does not follow"):
        if command == "run":
            gengoal.run(robot, "sim-widowx", goal=GOAL)
        else:
            gengoal.explore.run(robot, 3, tmp_path, model="sim-widowx")
    assert np.abs(np.cumsum(robot.actions, axis=0)[:, :3]).max() < 0.15


def test_a_robot_without_proprioception_reaches_its_goal():
    assert gengoal.run(UserRobot(has_proprio=False), "sim-widowx", goal=GOAL).status == "reached"


def drive_unbounded_robot(action, gain=1, limits=None, step_count=40):
    """The positions of a hand that has no limits of its own and moves by `gain` times each displacement."""
    model = gengoal.Agent.from_pretrained("sim-widowx").model
    action_filter = ActionFilter(SimpleNamespace(action_spec=model.config.action_spec, safety_limits=limits), model)
    positions, image = [np.array([0.3, 0.0, 0.1])], np.zeros((64, 64, 3), np.uint8)
    for _ in range(step_count):
        observation = gengoal.Observation(image, np.append(positions[-1], 0.074))
        sent = action_filter.filter_action(observation, np.array([*action, 1.0]), action_filter.clock.get_time())
        positions.append(positions[-1] + gain * sent[:3])
    return np.array(positions)


@pytest.mark.parametrize("direction", [*np.eye(3), *-np.eye(3)], ids=str)
def test_the_training_range_bounds_a_robot_that_states_no_limits(direction):
    positions = drive_unbounded_robot(0.04 * direction)
    assert (positions > (0.12, -0.19, 0.005)).all() and (positions < (0.47, 0.26, 0.2)).all()
    assert (positions[-1] - positions[0]) @ direction > 0.06


def test_stated_limits_bound_position_and_speed():
    limits = gengoal.SafetyLimits(workspace=((0.2, -0.1, 0.05), (0.6, 0.1, 0.2)), max_speed=0.1)
    positions = drive_unbounded_robot([0.05, 0.03, -0.01], limits=limits)
    np.testing.assert_allclose(positions[-1], [0.6, 0.1, 0.05], atol=1e-6)
    assert np.linalg.norm(np.diff(positions, axis=0), axis=1).max() == pytest.approx(0.1 / 5)


def test_an_inverted_axis_is_a_fault():
    with pytest.raises(gengoal.RobotFault, match="left its bounds"):
        drive_unbounded_robot([0, 0.04, 0], gain=-1, step_count=10)


def test_no_action_is_sent_for_a_stale_observation():
    robot, clock = UserRobot(), SimpleNamespace(get_time=lambda: 3.0)
    action_filter = ActionFilter(robot, gengoal.Agent.from_pretrained("sim-widowx").model, clock)
    with pytest.raises(gengoal.RobotFault, match=r"3\.0 s old"):
        action_filter.filter_action(robot.observe(), np.array([0, 0, 0, 1.0]), observed_at=0.0)


class UndeclaredEnv(gymnasium.Env):
    """The bench, with the given bounds and no statement of what its actions mean."""

    def __init__(self, low, high):
        self.robot, self.action_space = UserRobot(), gymnasium.spaces.Box(np.float32(low), np.float32(high))
        self.observation_space = gymnasium.spaces.Box(0, 255, (128, 128, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        goal = stage_trial(self.robot.simulator, "move-mushroom", seed=0).goal_image
        return vars(self.robot.observe()), {"goal": goal}

    def step(self, action):
        self.robot.step(action)
        return vars(self.robot.observe()), 0.0, False, False, {}


for _name, _low, _high in (
    ("Unit", [-1] * 4, [1] * 4),
    ("Unbounded", [-np.inf] * 4, [np.inf] * 4),
    ("Metric", [-0.05, -0.05, -0.05, 0], [0.05, 0.05, 0.05, 1]),
):
    gymnasium.register(f"undeclared/{_name}-v0", UndeclaredEnv, kwargs={"low": _low, "high": _high})


@pytest.mark.parametrize("name", ["Unit", "Unbounded"])
def test_an_environment_with_other_bounds_is_not_driven(refused, name):
    assert "bounds" in refused("run", "--robot", f"gym:undeclared/{name}-v0", "--model", "sim-widowx")


def test_an_environment_with_the_models_own_bounds_is_driven():
    assert gengoal.run("gym:undeclared/Metric-v0", "sim-widowx").status == "reached"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"names": None, "low": None, "high": None}, "trained on actions from"),
        ({"low": (-1.0,) * 4, "high": (1.0,) * 4}, "does not state what its normalised actions mean"),
    ],
)
def test_equal_sizes_and_normalised_bounds_do_not_show_equal_meaning(changes, cause):
    model = gengoal.Agent.from_pretrained("sim-widowx").model
    agent = gengoal.Agent(model.copy(gengoal.ActionSpec(**vars(model.config.action_spec) | changes)))
    with pytest.raises(gengoal.InputError, match=cause):
        gengoal.run("gym:undeclared/Unit-v0", agent)
