"""Light, shadows, compression and a camera that are not as in training."""

import numpy as np
import pytest
import torch
from conftest import GOAL, ROBOTS, START
from PIL import Image

import gengoal
from gengoal.robots import testbed as open_testbed
from gengoal.robots.sim.conditions import CONDITIONS
from gengoal.states import PIXEL
from gengoal.training.batches import shifted


def test_each_condition_changes_the_picture_and_nothing_else():
    def trial(*altered):
        bed = open_testbed("sim-widowx", altered=altered)
        limit, seen = bed.begin("put-away", seed=3).step_limit, bed.observe()
        return seen.image.astype(int), (limit, seen.proprio.tolist()), bed.robot.model.cam_pos[0].copy()

    usual, rest, camera = trial()
    for name in CONDITIONS:
        image, same, moved = trial(name)
        assert same == rest
        assert np.abs(image - usual).mean() > 1
        assert np.linalg.norm(moved - camera) == pytest.approx(0.01 * (name == "camera"))
    assert np.array_equal(trial()[0], usual)


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.slow
def test_long_tasks_succeed_under_all_of_them_at_once(robot):
    assert gengoal.evaluate(robot, episodes=3, seed=11, tasks=["take-out", "close-block"], altered="all").success > 0.8


def test_subgoals_are_drawn_where_a_shifted_picture_has_things(agent):
    def nudged(path):
        picture = Image.open(path)
        return picture.transform(picture.size, Image.Transform.AFFINE, (1, 0, -picture.width / 32, 0, 1, 0))

    plans = agent.plan(START, GOAL), agent.plan(nudged(START), nudged(GOAL))
    usual, moved = (np.array(plan.subgoals[-1].state) for plan in plans)
    assert np.abs((moved - usual)[usual[:, 2] > 0, :2] * 32 - (2, 0)).max() < 0.6


def test_the_camera_is_measured_only_once_it_moves_and_then_in_that_very_frame():
    model, picture = gengoal.Agent.from_pretrained("sim-widowx").model, Image.open(START).convert("RGB")
    frame, measured = model.config.camera.fit(picture, model.config.camera.encoder_size)[None], []
    with torch.no_grad():
        first, _ = model.perceive(frame)
        model.registrar.register_forward_hook(lambda *_: measured.append(None))
        same, _ = model.perceive(frame, first, first)
        assert not measured
        nudged, strangeness = model.perceive(shifted(frame, np.array([2, -1])), first, same)
    assert (nudged.shift - first.shift)[0].tolist() == pytest.approx([2, -1], abs=0.5)
    assert (nudged.state - first.state).abs().max() < 0.5 * PIXEL
    assert strangeness < 1


def test_an_unknown_condition_is_refused(refused):
    assert "lighting, shadows, jpeg, camera, all" in refused("eval", "--robot", "sim-panda", "--alter", "fog")
