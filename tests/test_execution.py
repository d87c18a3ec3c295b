from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import GOAL, ROBOTS, START

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.protocols import Observation
from gengoal.robots import shared_robot
from gengoal.robots.sim.layouts import free_spot
from gengoal.robots.sim.trials import stage_trial
from gengoal.rollout import rollout

HOLD_OPEN = [0, 0, 0, 1]


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.slow
def test_the_bundled_models_succeed_with_the_planner_and_not_without(name):
    assert gengoal.evaluate(name, episodes=4, seed=21).success >= 0.85
    for floor in ("none", "random"):
        assert gengoal.evaluate(name, episodes=3, seed=21, planner=floor, tasks=["take-out"]).success == 0


@pytest.mark.parametrize("name", ROBOTS)
def test_a_run_stops_released_within_limits_and_needs_no_proprioception(agent, name, monkeypatch):
    robot = shared_robot(name)
    staged = stage_trial(robot, "take-out", seed=5)
    monkeypatch.setattr(robot, "observe", lambda: Observation({"scene": robot.render(), "wrist": None}, None))
    agent.reset(staged.goal_image)
    actions = np.stack([action for _, action in rollout(robot, agent, staged.step_limit)])
    assert agent.status == "reached"
    assert robot.achieved(staged.trial.goal)
    assert (np.abs(actions[:, :3]) <= np.float32(robot.arm.max_step)).all()
    assert agent.select_action(robot.render()).tolist() == HOLD_OPEN


def test_an_object_that_was_already_placed_is_put_back(agent):
    robot = shared_robot("sim-widowx")
    staged = stage_trial(robot, "unblock-put-in", seed=5)
    agent.reset(staged.goal_image)
    moved = False
    for _ in rollout(robot, agent, staged.step_limit):
        if not moved and robot.layout().drawer > 0.05:
            robot.put({"can": free_spot("can", [robot.layout()], staged.rng, min_move=0.06)})
            moved = True
    assert moved
    assert robot.achieved(staged.trial.goal)


def test_an_arm_that_does_not_move_is_stuck(agent):
    agent.reset(GOAL)
    for _ in range(300):
        action = agent.select_action(START)
    assert agent.status == "stuck"
    assert action[:3].tolist() == [0, 0, 0]


def test_a_circling_arm_is_stopped_however_long_the_critic_allows(agent, monkeypatch):
    agent.reset(GOAL)
    monkeypatch.setattr(agent.model.critic, "steps_needed", lambda *_: torch.tensor([1e6]))
    for step in range(2500):
        agent.select_action(START, [0.25 + 0.05 * np.sin(step), 0.05 * np.cos(step), 0.15, 0.074])
        if agent.status != "running":
            break
    assert agent.status == "stuck"


def test_a_covered_camera_stops_the_arm_without_dropping_what_it_holds(agent):
    robot = shared_robot("sim-panda")
    agent.reset(stage_trial(robot, "move-mushroom", seed=5).goal_image)
    next(action for _, action in rollout(robot, agent, 50) if action[3] == 0)
    dark = np.zeros((128, 128, 3), np.uint8)
    assert [agent.select_action(dark).tolist() for _ in range(6)] == [[0, 0, 0, 0]] * 6
    assert agent.status == "unfamiliar_scene"


def test_an_unreachable_goal_moves_nothing(agent):
    robot = shared_robot("sim-widowx")
    layout, start = stage_trial(robot, "put-away", seed=3).trial.start, robot.render()
    robot.reset(replace(layout, objects=layout.objects | {"pot": (2, 2, 0)}), np.array([0.15, -0.1, 0.18]))
    agent.reset(robot.render())
    assert agent.select_action(start).tolist() == HOLD_OPEN
    assert agent.status == "unreachable"


def test_misuse_is_named(agent):
    with pytest.raises(gengoal.InputError, match="reset"):
        agent.select_action(START)
    agent.reset(GOAL)
    for proprio in ([0.1] * 7, [np.nan] * 4):
        with pytest.raises(gengoal.InputError, match="4 finite"):
            agent.select_action(START, proprio)


def test_the_interval_matches_a_published_value():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998.
