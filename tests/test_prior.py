from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import ROBOTS
from PIL import Image

import gengoal
from gengoal.pilots import perceive
from gengoal.robots import make_robot, shared_robot
from gengoal.robots.sim.tables import draw_table
from gengoal.robots.sim.trials import stage_trial
from gengoal.sources import load_models
from gengoal.training import prior
from gengoal.training.tours import find_habits, label_tour


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tours")
    for name in ROBOTS:
        gengoal.collect(name, 40, folder / name, scene="random", seed=3)
    return {name: folder / name for name in ROBOTS}


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.slow
def test_the_prior_succeeds_on_tables_that_it_has_not_seen(name):
    assert gengoal.evaluate(name, scene="random", episodes=5, seed=21, workers=1).success >= 0.85


def test_the_arms_share_every_learned_weight():
    panda, widowx = (dict(load_models(name)[0].named_parameters()) for name in ("prior-panda", "prior-widowx"))
    torch.testing.assert_close(panda, widowx, rtol=0, atol=0)


def test_the_prior_plans_one_stage_for_one_move():
    robot, agent = shared_robot("sim-widowx", "random-3"), gengoal.Agent.from_pretrained("prior-widowx")
    goal = stage_trial(robot, "put-on", seed=0).goal_image
    assert len(agent.plan(robot.render(), goal).subgoals) == 1


@torch.no_grad()
def test_the_state_drops_colours_and_keeps_the_view():
    robot, (model,), rng = make_robot("sim-panda"), load_models("prior-panda"), np.random.default_rng(0)

    def view_of(table):
        robot._build(table)
        robot.lay_out(np.random.default_rng(1))
        return perceive(model, [Image.fromarray(robot.render())])[0].traits[0, 0, 3:]

    recoloured, turned = [], []
    for _ in range(15):
        table, other = draw_table(rng), draw_table(rng)
        colours = {"colour": other.colour, "floor": other.floor, "brightness": other.brightness}
        recoloured.append((view_of(table) - view_of(replace(table, **colours))).norm())
        turned.append((view_of(table) - view_of(replace(table, view=other.view))).norm())
    assert np.median(recoloured) < 0.3 * np.median(turned)


@pytest.mark.slow
def test_labels_from_motion_match_where_the_script_put_the_objects(tours):
    dataset = gengoal.load_episodes(tours["sim-widowx"])
    habits = find_habits(dataset, load_models("prior-widowx")[0].actions)
    robot, errors = make_robot("sim-widowx", "random"), []
    for index, episode in enumerate(dataset):
        rng = np.random.default_rng([0, 3, index])
        robot.vary_scene(rng, every_skill=False)
        trial, hand, _ = robot.scene.lesson(rng)
        robot.vary_view(rng)
        robot.reset(trial.start, hand)
        if (robot.render() == episode.images[0]).all() and (tour := label_tour(habits, episode, rng)):
            for k, (name, _) in enumerate(trial.moves):
                middle = trial.start.objects[name] + (0, 0, robot.scene.things[name].height / 2)
                x, y, z = (middle - robot.data.cam_xpos[0]) @ robot.data.cam_xmat[0].reshape(3, 3)
                errors.append(np.linalg.norm(tour.rests[0, k, :2] - np.array([-x, y]) / z / np.tan(np.radians(15))))
    assert len(errors) > 60
    assert np.quantile(errors, 0.9) * 32 < 1  # In the encoder's pixels.


@pytest.mark.slow
def test_pretraining_gives_each_arm_a_model_that_loads(tours, tmp_path):
    prior.pretrain(tours, tmp_path, minutes=0.01)
    for name in ROBOTS:
        (model,) = load_models(tmp_path / name)
        assert model.broad
        assert model.config.action_spec == shared_robot(name).action_spec
        assert len(model.rehearsal) > 100
    panda, widowx = (load_models(tmp_path / name)[0].arm_centre[0] for name in ROBOTS)
    assert float(panda - widowx) == pytest.approx(0.22, abs=0.02)  # How much further back the Panda's base stands.
