import numpy as np
import pytest
from conftest import ROBOTS

import gengoal
from gengoal.robots import shared_robot
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.tables import TARGETS, draw_table
from gengoal.robots.sim.trials import stage_trial
from gengoal.rollout import rollout


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("scene", [*TARGETS, "random"])
def test_a_tables_tasks_start_unsolved_and_the_script_solves_them(name, scene):
    robot = shared_robot(name, scene)
    assert list(robot.scene.tasks) == ["move", "put-on", "take-off", "sweep"]
    for task in robot.scene.tasks:
        staged = stage_trial(robot, task, seed=0)
        assert not robot.achieved(staged.trial.goal)
        list(rollout(robot, Demonstrator(robot, staged.trial.moves, 0.0, staged.rng), staged.step_limit))
        assert robot.achieved(staged.trial.goal)


def test_the_cloth_is_swept_and_never_lifted():
    robot = shared_robot("sim-panda", "sweep")
    staged = stage_trial(robot, "sweep", seed=0)
    assert 2 * robot.scene.things["cloth"].radius > 2 * robot.arm.finger_range[1]
    script = Demonstrator(robot, staged.trial.moves, 0.0, staged.rng)
    assert max(robot.layout().objects["cloth"][2] for _ in rollout(robot, script, 60)) < 0.004


def test_random_tables_vary_and_hold_nothing_of_the_targets():
    tables = [draw_table(np.random.default_rng(seed)) for seed in range(500)]
    shapes = {thing.shape for table in tables for thing in table.things.values()}
    assert {len(table.things) for table in tables} == {1, 2, 3, 4}
    assert len(shapes) == 6
    assert len({table.colour for table in tables}) == len({table.view for table in tables}) == 500
    for target in TARGETS.values():
        assert {thing.shape for thing in target.things.values()} - shapes
        assert abs(target.view.bearing) > 2 * max(abs(table.view.bearing) for table in tables)


def test_collect_films_a_new_table_each_episode_and_keeps_scenes_apart(refused, tmp_path):
    first, second = gengoal.collect("sim-widowx", 2, tmp_path / "data", scene="random")
    assert np.abs(first.images[0].astype(int) - second.images[0]).mean() > 10
    assert "other data" in refused("collect", "--robot", "sim-widowx", "--episodes", 3, "--out", tmp_path / "data")


def test_an_unknown_scene_or_task_lists_the_known_ones(refused):
    assert "kitchen, workshop, sweep" in refused("eval", "--robot", "sim-panda", "--scene", "garage")
    assert "put-on" in refused("run", "--robot", "sim-panda", "--scene", "kitchen", "--task", "put-away")
