"""Learning instructions, in scenes and words that the bundled predictors do not have."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import toy
from conftest import START
from presets import limit_steps

import gengoal
from gengoal.data.episode import Dataset
from gengoal.language.names import bind
from gengoal.robots.sim.errands import Errand
from gengoal.robots.sim.wordings import could_word, word
from gengoal.states import PIXEL
from gengoal.training import phases

NAMES = ("the pink tile", "the green token")


def told(count):
    """No episode raises the green one."""
    takes = []
    for frames, _, _, squares in toy.demonstrations(count, seed=1):
        shift = (squares[-1] - squares[0])[:, 1]
        index = np.abs(shift).argmax()
        if abs(shift[index]) > 8 and (index == 0 or shift[index] > 0):
            way = "up" if shift[index] < 0 else "down"
            takes.append(replace(toy.take(frames), instruction=f"drag {NAMES[index]} {way}"))
    return Dataset("toy", None, list(map(str, range(len(takes)))), lambda name: takes[int(name)])


@pytest.mark.slow
def test_words_bind_to_slots_and_combine_in_new_ways(toy_model, tmp_path, monkeypatch):
    limit_steps(monkeypatch, language=500)
    monkeypatch.setattr("gengoal.training.language._MAX_BATCHES", 100)
    agent = gengoal.train(told(300), tmp_path / "model", init=toy_model, language_only=True, minutes=60)
    video = gengoal.read_report(tmp_path / "model").video
    assert video.episodes > 5 and not video.refused
    world = toy.Toy(np.random.default_rng(0))
    world.squares, world.hand = np.array([[16.0, 32], [46, 32]]), np.array([31.0, 14])
    for text, signs in (
        ("Please drag the green token up", (0, -1)),
        (f"drag {NAMES[0]} up and drag {NAMES[1]} down", (-1, 1)),
    ):
        state = np.array(agent.plan(world.image(), gengoal.Instruction(text)).subgoals[-1].state)
        heights = state[state[:, 0].argsort(), 1] / PIXEL
        assert tuple(np.sign(heights) * (np.abs(heights) > 4)) == signs
    with pytest.raises(gengoal.InputError, match="teapot"):
        agent.plan(world.image(), gengoal.Instruction("drag the teapot down"))


@pytest.mark.slow
def test_fine_tuning_keeps_the_predictor_and_needs_no_text_encoder(tmp_path, monkeypatch):
    limit_steps(monkeypatch, language=30)
    data = gengoal.collect("sim-widowx", 8, tmp_path / "data", seed=3, workers=1)
    for name, encoder, said in (("with", None, "fine-tuned on"), ("without", str(tmp_path / "absent"), "not learned")):
        agent = gengoal.train(data, tmp_path / name, init="sim-widowx", minutes=60, text_encoder=encoder)
        assert said in gengoal.read_report(tmp_path / name).method[-1]
        assert len(agent.plan(START, gengoal.Instruction("put the mushroom in the drawer")).subgoals) == 3


@pytest.mark.slow
def test_real_videos_train_and_predict(samples, cli, tmp_path, monkeypatch):
    limit_steps(monkeypatch, decoder=40)
    monkeypatch.setattr(phases, "LANGUAGE", (replace(phases.LANGUAGE[0], min_steps=150, max_steps=150),))
    folder = samples / "panda_videos"
    notes = sorted(folder.glob("annotation/val/*.json"))
    rows = [(f"{note.stem}/0.mp4", json.loads(note.read_bytes())["texts"][0]) for note in notes]
    with (tmp_path / "said.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)
    status, out, err = cli(
        "train", folder, "--camera", "*/0.mp4", "--instructions", "said.csv", "--out", "m", "--minutes", 0.7
    )
    assert (status, "for copying the first frame" in out) == (0, True), err
    first = gengoal.load_episodes(folder / "videos/val" / rows[3][0])[0].images[0]
    video = gengoal.predict(first, rows[3][1], "m", out="video.mp4")
    assert video.status == "ok" and np.abs(np.asarray(video.frames[-1], int) - video.frames[0]).max() > 10
    assert len(gengoal.load_episodes("video.mp4")[0]) > len(video.frames)


def test_a_shared_last_word_does_not_make_two_things_one():
    (pieces, *_) = bind(["stack the blue block on the red block"] * 3, [[1]] * 3)
    assert [(piece.text, piece.slot) for piece in pieces if piece.noun] == [
        ("the blue block", 1),
        ("the red block", None),
    ]


def test_scripted_demonstrations_say_what_they_do_and_export_it(tmp_path):
    data = gengoal.collect("sim-panda", 5, tmp_path / "data", workers=1)
    gengoal.data_export(data, tmp_path / "out")
    said = [
        [(each.instruction, each.rewordings) for each in d] for d in (data, gengoal.load_episodes(tmp_path / "out"))
    ]
    assert said[0] == said[1] and max(len(set(others)) for _, others in said[0]) > 8
    text = word(Errand("into", "mushroom", "pot"), np.random.default_rng(0))
    assert could_word(Errand("into", "mushroom", "pot"), text) and not could_word(
        Errand("out", "mushroom", "pot"), text
    )
