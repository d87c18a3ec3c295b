"""Learning from long, unsegmented play, with pictures and actions alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy_play
from presets import TINY_ENCODER_STEPS, limit_steps, use_tiny_preset
from toy_play import PlayToy

import gengoal
from gengoal.training.turns import find_turns


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("play")
    toy_play.write(folder / "play.npz", 40)
    with pytest.MonkeyPatch.context() as patch:
        limit_steps(patch, encoder=700, affordance=600, critic=400, policy=1200)
        gengoal.train(folder / "play.npz", folder / "model", minutes=600)
    return folder


@pytest.mark.slow
def test_a_lamp_is_told_from_a_square_of_its_colour(tmp_path, monkeypatch):
    toy_play.write(tmp_path / "play.npz", 40)
    use_tiny_preset(monkeypatch, encoder=TINY_ENCODER_STEPS)
    gengoal.train(tmp_path / "play.npz", tmp_path / "model", minutes=600)
    said = " ".join(gengoal.read_report(tmp_path / "model").method)
    assert "loose objects: 2, fixtures: 1" in said
    assert "gripper's speed" in said


def wins(agent, trials=10):
    rng, won = np.random.default_rng(99), 0
    for _ in range(trials):
        world, goal = PlayToy(rng), PlayToy(rng)
        goal.hand, goal.lit = np.array([60.0, 10.0]), not world.lit
        agent.reset(goal.image())
        for _ in range(300):
            world.step(agent.select_action(world.image()))
            if agent.status != "running":
                break
        placed = np.linalg.norm(world.squares - goal.squares, axis=1).max() < 3
        won += agent.status == "reached" and placed and world.lit == goal.lit
    return won


@pytest.mark.slow
def test_three_changes_are_made_from_pictures_alone(folder):
    assert wins(gengoal.Agent.from_pretrained(folder / "model")) >= 8


@pytest.mark.slow
def test_a_few_short_episodes_fine_tune_it_without_losing_the_gripper(folder, tmp_path, monkeypatch):
    rng = np.random.default_rng(5)
    episodes = [toy_play.play(rng, moves=2) for _ in range(12)]
    images, actions, _ = (np.concatenate(column) for column in zip(*episodes, strict=True))
    ends = np.concatenate([np.arange(len(each[0]))[::-1] == 0 for each in episodes])
    np.savez(tmp_path / "few.npz", observations=images, actions=actions, terminals=ends)
    limit_steps(monkeypatch)
    agent = gengoal.train(tmp_path / "few.npz", tmp_path / "tuned", init=folder / "model", minutes=600)
    assert "its policy is fine-tuned" in gengoal.read_report(tmp_path / "tuned").method
    assert wins(agent, 5) >= 4


def turning(period):
    """Sums that come back to a place, and sums that come back to a turn give or take whole periods."""
    rng, (count, length) = np.random.default_rng(0), (30, 400)
    stops = rng.normal(0, 0.2, (count, length // 40 + 1, 2))
    stops[..., 1] += period * rng.integers(2, size=stops.shape[:2])
    path = np.stack([[np.interp(np.arange(length + 1), np.arange(0, length + 1, 40), c) for c in e.T] for e in stops])
    path = path.transpose(0, 2, 1) + 3 * np.sin(np.arange(length + 1) * np.pi / 40)[:, None]
    data = SimpleNamespace(
        actions=torch.from_numpy(np.diff(path, axis=1).reshape(-1, 2)),
        starts=np.arange(count) * length,
        lengths=np.full(count, length),
        episode_of=np.arange(count).repeat(length),
    )
    return find_turns(data, [np.arange(0, count * length, 40)]), path[:, :-1, 1].ravel()


def test_the_hands_turn_is_found_from_where_it_lets_go():
    turns, truth = turning(period=12)
    assert np.abs(turns.numpy() @ [1, 1j] - np.exp(2j * np.pi * truth / 12)).mean() < 0.2
    assert turning(period=0)[0] is None
