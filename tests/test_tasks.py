import numpy as np
import pytest
from conftest import ROBOTS

from gengoal.collection import demonstrate
from gengoal.robots import shared_robot
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.tasks import TASKS, draw_skill
from gengoal.robots.sim.trials import disturb, stage_trial
from gengoal.rollout import rollout


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("task", TASKS)
def test_a_task_starts_unsolved_and_the_script_solves_it(name, task):
    robot = shared_robot(name)
    staged = stage_trial(robot, task, seed=0)
    assert not robot.achieved(staged.trial.goal)
    steps = len(list(rollout(robot, Demonstrator(robot, staged.trial.moves, 0.0, staged.rng), 400)))
    assert robot.achieved(staged.trial.goal)
    assert staged.step_limit == 4 * steps


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_no_drawing_of_a_task_is_solved_before_its_last_move(task):
    rng = np.random.default_rng(0)
    for _ in range(100):
        trial = task.draw(rng)
        layout = trial.start
        for move in trial.moves:
            assert not layout.matches(trial.goal)
            layout = layout.moved(*move)


def test_an_object_still_in_the_hand_is_no_success():
    robot = shared_robot("sim-panda")
    staged = stage_trial(robot, "move-mushroom", seed=0)
    for _, action in rollout(robot, Demonstrator(robot, staged.trial.moves, 0.0, staged.rng), 100):
        if action[3] == 0 and robot.layout().matches(staged.trial.goal):
            break
    assert robot.layout().matches(staged.trial.goal)
    assert not robot.achieved(staged.trial.goal)


def test_skills_are_single_moves_that_the_arrangement_allows():
    rng = np.random.default_rng(0)
    for skill in (draw_skill(rng) for _ in range(500)):
        ((name, place),) = skill.moves
        assert not (name == "drawer" and skill.can == "front")
        assert not (name == "mushroom" and "drawer" in (place, skill.mushroom) and skill.drawer == "shut")


def test_lighting_and_camera_vary_by_seed_and_repeat_with_it():
    robot = shared_robot("sim-widowx")
    first, second, again = (demonstrate(robot, np.random.default_rng(seed)).images for seed in (0, 1, 0))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first[0, -20:].astype(int) - second[0, -20:]).mean() > 2


def test_a_disturbance_moves_an_object_of_the_task_five_centimetres():
    robot = shared_robot("sim-widowx")
    for seed in range(5):
        staged = stage_trial(robot, "unblock-open", seed)
        assert disturb(robot, staged.trial, staged.rng)
        assert np.linalg.norm(robot.layout().objects["can"] - staged.trial.start.objects["can"]) >= 0.05
