"""The object-centric model from training to closed loop, in a world whose state is known exactly."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from printed_world import PrintedWorld, sample_poses, write_demonstrations

import gengoal
from gengoal.configs import TrainConfig
from gengoal.latent import wrap_angle

BARS = np.array([(40.0, 40, 0, 0.3), (85, 70, 0, -0.9)])
MOVED_BARS = np.array([(80.0, 32, 0, -0.6), BARS[1]])


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    return write_demonstrations(tmp_path_factory.mktemp("printed") / "data.npz", 60)


@pytest.fixture(scope="module")
def model_directory(data_path):
    steps = {"identity": 80, "bootstrap": 200, "detector": 300, "decoder": 60, "generator": 100}
    with pytest.MonkeyPatch.context() as patch:
        tiny = {f"{name}_steps": count for name, count in steps.items()} | {"batch_size": 12}
        patch.setattr(TrainConfig, "scale_steps", lambda config, minutes: replace(config, **tiny))
        gengoal.train(data_path, directory := data_path.parent / "model")
    return directory


@pytest.fixture
def agent(model_directory):
    return gengoal.Agent.from_pretrained(model_directory)


def render_bars(bars):
    return PrintedWorld(bars).render()


def run_agent(agent, world, should_stop=lambda: False):
    for _ in range(200):
        world.step(agent.select_action(*world.observe()))
        if agent.status != "running" or should_stop():
            return


def lift_bar(agent):
    world = PrintedWorld(BARS)
    agent.reset(render_bars(MOVED_BARS))
    run_agent(agent, world, lambda: world.bars[0, 2] > 12)
    assert world.held_index == 0
    return world


def test_data_with_a_turning_hand_gets_the_objects_encoder_and_a_saved_config(model_directory):
    config = json.loads((model_directory / "model.json").read_text())
    assert config["encoder"] == "objects"
    assert config["object_model"]["slot_classes"] == [0, 1]
    assert config["object_model"]["training"]["detector_steps"] == 300


@pytest.mark.parametrize("generator", ["cvae", "diffusion"])
def test_both_bars_are_moved_and_turned_to_their_goals(agent, generator):
    rng, outcomes = np.random.default_rng(1), []
    for _ in range(4):
        start, goal = np.split(sample_poses(rng, 4), 2)
        agent.reset(render_bars(goal), generator=generator)
        run_agent(agent, world := PrintedWorld(start))
        outcomes.append(world.is_at(goal) and agent.status == "reached" and max(world.drop_heights) < 2)
    assert sum(outcomes) >= 3


def test_exchanging_two_bars_takes_a_generated_subgoal(agent):
    plan = agent.plan(render_bars(BARS), render_bars(BARS[::-1]))
    assert (plan.status, len(plan.subgoals)) == ("ok", 3)


def test_a_bar_that_is_only_turned_is_not_at_its_goal(agent):
    turned = BARS + np.array([(0, 0, 0, 0.7), (0, 0, 0, 0)])
    assert agent.plan(render_bars(BARS), render_bars(BARS + 0.03)).status == "already_at_goal"
    (subgoal,) = agent.plan(render_bars(BARS), render_bars(turned)).subgoals
    assert min(abs(wrap_angle(row[4] - turned[0, 3], np.pi)) for row in subgoal.state) < np.radians(15)


def test_the_subgoal_image_has_the_moved_bar_and_no_ghost(agent):
    plan = agent.plan(render_bars(BARS), render_bars(MOVED_BARS))
    start, subgoal, goal = (np.asarray(image, float) for image in (plan.start, plan.subgoals[0].image, plan.goal))
    changed = np.abs(start - goal).max(2) > 40
    assert np.abs(subgoal - goal)[changed].mean() < 0.1 * np.abs(start - goal)[changed].mean()


def test_an_unknown_object_is_refused_only_if_one_image_lacks_it(agent):
    start, goal = render_bars(BARS), render_bars(MOVED_BARS)
    goal[35:47, 30:42] = (20, 200, 60)
    plan = agent.plan(start, goal)
    left, top, right, bottom = 128 * np.array(plan.region)
    assert plan.status == "unreachable" and "no known object" in plan.reason
    assert 20 < left < right < 52 and 25 < top < bottom < 57
    agent.reset(goal)
    run_agent(agent, world := PrintedWorld(BARS))
    assert agent.status == "unreachable" and world.is_at(BARS)
    start[35:47, 30:42] = (20, 200, 60)
    assert agent.plan(start, goal).status == "ok"


def test_a_goal_in_which_a_bar_has_other_colors_is_refused(agent):
    goal = render_bars(MOVED_BARS)
    is_bar = (goal != render_bars([BARS[1]] * 2)).any(2) & (np.arange(128)[:, None] > 75)
    goal[is_bar] = goal[is_bar] * (0.5, 1, 0.5)
    assert agent.plan(render_bars(BARS), goal).status == "unreachable"


def test_an_absent_bar_and_another_scene_are_refused(agent):
    absent = render_bars([BARS[0], (-99, 0, 0, 0)])
    assert agent.plan(render_bars(BARS), absent).status == agent.plan(absent, render_bars(BARS)).status == "unreachable"
    assert agent.plan(render_bars(BARS)[::-1].copy(), render_bars(MOVED_BARS)).status == "unfamiliar_scene"


def test_a_shifted_and_dimmed_camera_gives_the_same_plan(agent):
    def degrade(image):
        return (0.8 * np.array(Image.fromarray(image).transform((128, 128), 0, (0.96, 0, 4, 0, 0.96, 1), 3))).astype(
            "u1"
        )

    images = render_bars(BARS), render_bars(MOVED_BARS)
    (expected,), (actual,) = agent.plan(*images).subgoals, agent.plan(*map(degrade, images)).subgoals
    np.testing.assert_allclose(np.array(actual.state)[:, :2], np.array(expected.state)[:, :2], atol=0.02)


def test_imagined_goals_each_move_one_bar(agent):
    start = np.array(agent.plan(render_bars(MOVED_BARS), render_bars(BARS)).subgoals[0].state)
    goals = agent.imagine(render_bars(BARS), 4).goals
    assert len(goals) == 4
    assert all((np.abs(np.array(goal.state) - start)[:, [0, 1, 4]].max(1) > 0.04).sum() == 1 for goal in goals)


def test_a_reset_during_a_carry_sets_the_bar_down(agent):
    world = lift_bar(agent)
    agent.reset(np.zeros((128, 128, 3), np.uint8))
    run_agent(agent, world)
    assert agent.status == "unfamiliar_scene" and world.held_index == 0
    agent.reset(render_bars(BARS))
    run_agent(agent, world, lambda: world.drop_heights)
    assert world.drop_heights[0] < 1


def test_a_bar_taken_from_the_hand_is_not_reached(agent):
    world = lift_bar(agent)
    world.bars[0], world.held_index = (-99, 0, 0, 0), None
    run_agent(agent, world)
    assert agent.status == "unreachable"


def test_a_hand_that_stops_following_keeps_its_grip_and_ends_the_run(agent):
    world = lift_bar(agent)
    actions = [agent.select_action(*world.observe()) for _ in range(200)]
    assert agent.status == "stuck" and min(action[6] for action in actions) > 0


def test_acting_needs_proprioception(agent):
    agent.reset(render_bars(MOVED_BARS))
    with pytest.raises(gengoal.InputError, match="needs proprio"):
        agent.select_action(render_bars(BARS))


def test_objects_that_do_not_account_for_the_moves_are_an_error_with_an_image(tmp_path):
    data_path = write_demonstrations(tmp_path / "data.npz", 20)
    with pytest.raises(gengoal.InputError, match=r"account for \d+ of \d+ moves; .*missed\.png"):
        gengoal.train(data_path, tmp_path / "model", minutes=0.01)
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["missed.png"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("actions"), "needs at least 4 action values"),
        (lambda arrays: arrays.update(proprio=arrays["proprio"][:, ::-1]), "not the hand's position"),
        (lambda arrays: arrays.update(proprio=arrays["proprio"][:, :6]), "follows the gripper"),
    ],
)
def test_unsuitable_data_is_refused_with_its_cause(tmp_path, change, message):
    change(arrays := dict(np.load(write_demonstrations(tmp_path / "data.npz", 6))))
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(gengoal.InputError, match=message):
        gengoal.train(tmp_path / "data.npz", tmp_path / "model", encoder="objects")


@pytest.mark.slow
def test_real_photos_give_a_plan_that_opens_the_drawer_and_then_hides_the_object(samples, tmp_path):
    agent = gengoal.train(samples / "widowx_drawer/train", tmp_path / "model")
    plan = agent.plan(samples / "widowx_drawer/start.jpg", samples / "widowx_drawer/goal.jpg")
    assert (agent.model.config.encoder, plan.status) == ("objects", "ok")
    assert [sum(row[2] for row in subgoal.state) for subgoal in plan.subgoals] == [2, 1]
