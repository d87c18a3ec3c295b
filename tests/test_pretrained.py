"""The encoder on DINOv2's features, whose weights these tests download."""

import numpy as np
import pytest
import torch
import toy
from conftest import START
from presets import TIERS, limit_steps
from transformers import Dinov2Model

import gengoal
from gengoal.encoders import dino


def cluttered(frames, seed):
    """The toy's table, under a cloth that is different in each episode."""
    cloth = np.random.default_rng(seed).integers(40, 220, (2, 2, 3), np.uint8).repeat(32, 0).repeat(32, 1)
    return np.where((frames == (150, 130, 100)).all(-1, keepdims=True), cloth, frames)


@pytest.fixture(scope="module", params=TIERS)
def full(request):
    return request.param


@pytest.fixture(scope="module")
def model(full, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluttered")
    data = toy.dataset(
        60 if full else 20,
        lambda frames, hands, actions: toy.take(cluttered(frames, int(1e6 * hands[0, 0])), hands, actions),
    )
    with pytest.MonkeyPatch.context() as patch:
        limit_steps(patch, **{"affordance": 500, "critic": 100, "policy": 500, "decoder": 200} if full else {})
        gengoal.train(data, folder, held_out_share=0.2, minutes=600)
    return folder


@pytest.fixture
def pair():
    return cluttered(toy.demonstrations(1, seed=7)[0][0], 7)[[0, -1]]


def test_varied_backgrounds_choose_it_and_it_beats_the_baselines(model, full):
    report = gengoal.read_report(model)
    assert (report.encoder, report.subgoals.episodes) == ("pretrained", 12 if full else 4)
    if full:
        assert report.subgoals.generated < min(report.subgoals.interpolation, report.subgoals.nearest_neighbour)
        assert report.actions.policy_chunk < report.actions.repeat_chunk


def test_the_stored_layers_are_the_published_model_s_and_need_no_hub(model, monkeypatch):
    images, published = torch.rand(1, 3, 56, 70), Dinov2Model.from_pretrained(dino.SOURCE)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    standard = (images - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / torch.tensor([0.229, 0.224, 0.225])[
        :, None, None
    ]
    theirs = published(standard, output_hidden_states=True).hidden_states[dino.LAYERS][0, 1:]
    ours = gengoal.Agent.from_pretrained(model).model.encoder.features(images).flatten(0, 2)
    assert torch.cosine_similarity(ours, theirs - theirs.mean(1, keepdim=True)).min() > 0.99


def test_it_plans_imagines_and_refuses(model, pair):
    agent = gengoal.Agent.from_pretrained(model)
    plan = agent.plan(*pair)
    assert plan.status == "ok" and len(plan.subgoals) >= 2
    assert np.abs(np.subtract(plan.subgoals[-1].image, plan.goal, dtype=int)).max() <= 1
    assert plan.subgoals[0].image not in (plan.start, plan.goal)
    assert agent.plan(pair[0], pair[0]).status == "already_at_goal"
    assert agent.plan(pair[0], cluttered(toy.Toy(np.random.default_rng(1)).image(), 8)).status == "unreachable"
    assert agent.plan(START, pair[1]).status == "unfamiliar_scene"
    assert len({goal.image.tobytes() for goal in agent.imagine(pair[0], 4).goals}) == 4


def test_it_acts_within_the_range_of_its_data_and_holds_still_when_covered(model, full, pair):
    agent = gengoal.Agent.from_pretrained(model)
    agent.reset(pair[1])
    for proprio in ([30, 30], None) * 2:
        action = agent.select_action(pair[0], proprio)
        assert (np.abs(action - toy.REST) <= 1.001).all()
    if full:
        assert np.abs(action - toy.REST)[:2].max() > 0.2
    np.testing.assert_allclose(agent.select_action(np.zeros_like(pair[0]))[:2], toy.REST[:2], atol=0.1)


def test_it_is_fine_tuned_to_other_actions(model, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    data = toy.dataset(6, lambda frames, hands, actions: toy.take(frames, None, actions[:, :2]), size=2, seed=1)
    before, after = gengoal.Agent.from_pretrained(model).model, gengoal.train(data, tmp_path, init=model).model
    assert torch.equal(after.encoder.projection, before.encoder.projection)
    assert 0 < (after.affordance.net.last.weight - before.affordance.net.last.weight).abs().max() < 0.01
    assert after.config.action_spec.size == 2


def test_a_hub_that_cannot_be_reached_is_named(refused, samples, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert dino.SOURCE in refused("train", samples / "bridge_videos", "--out", "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_on_real_videos_its_subgoals_beat_the_baselines(samples, tmp_path, monkeypatch):
    limit_steps(monkeypatch, affordance=500, critic=50)
    gengoal.train(samples / "bridge_videos", tmp_path, held_out_share=0.3, minutes=600)
    errors = gengoal.read_report(tmp_path).subgoals
    assert errors.generated < min(errors.interpolation, errors.nearest_neighbour)
