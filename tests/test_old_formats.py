"""Folders that earlier releases wrote. In the models, large tensors are zeroed, to save room."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from conftest import GOAL, START

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.explore.outcomes import from_notes
from gengoal.language.predictor import Predictor


@pytest.fixture
def version_1(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-1.zip", tmp_path / "old")
    assert json.loads((tmp_path / "old/model/model.json").read_text())["format_version"] == 1
    return tmp_path / "old"


def test_a_version_1_model_opens_whole_and_is_saved_whole(version_1, tmp_path):
    agent = gengoal.Agent.from_pretrained(version_1 / "model")
    stored = safetensors.torch.load_file(version_1 / "model/model.safetensors")
    agent.save_pretrained(tmp_path / "new")
    torch.testing.assert_close(
        gengoal.Agent.from_pretrained(tmp_path / "new").model.state_dict(), stored, rtol=0, atol=0
    )
    assert len(agent.plan(START, GOAL).subgoals) == 4


def test_a_version_1_model_imagines_and_explores_with_its_cvae(version_1, cli, refused):
    model = ("--model", version_1 / "model")
    assert cli("imagine", "--start", START, *model)[0] == 0
    assert cli("explore", "--robot", "sim-widowx", "--episodes", 1, "--out", "run", *model)[0] == 0
    assert "--init" in refused("imagine", "--start", START, "--generator", "diffusion", *model)


def test_a_version_2_prior_and_its_explored_episode_open_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-2.zip", tmp_path)
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == 2
    model = gengoal.Agent.from_pretrained(tmp_path / "model").model
    assert model.broad
    assert model.weights() == (tmp_path / "model/model.safetensors").read_bytes()
    (episode,) = gengoal.load_episodes(tmp_path / "episodes")
    experience = from_notes(EpisodeStore(tmp_path / "episodes").notes(0))[1]
    torch.testing.assert_close(experience.actions, torch.from_numpy(episode.actions[: len(experience.actions)]))


@pytest.mark.parametrize("kind", ["keypoints", "pretrained"])
def test_a_version_3_model_opens_whole(tmp_path, kind):
    shutil.unpack_archive(Path(__file__).parent / "data/format-3.zip", tmp_path)
    assert json.loads((tmp_path / kind / "model.json").read_text())["format_version"] == 3
    model = gengoal.Agent.from_pretrained(tmp_path / kind).model
    assert (model.config.encoder, model.config.stride, bool(model.wrist), bool(model.targets)) == (kind, 2, True, True)
    assert model.weights() == (tmp_path / kind / "model.safetensors").read_bytes()


def test_a_version_4_model_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-4.zip", tmp_path)
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == 4
    model = gengoal.Agent.from_pretrained(tmp_path / "model").model
    assert (model.config.play, bool(model.registrar)) == (True, True)
    assert model.weights() == (tmp_path / "model/model.safetensors").read_bytes()


def test_a_version_5_model_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-5.zip", tmp_path)
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == 5
    model = gengoal.Agent.from_pretrained(tmp_path / "model").model
    assert (model.config.encoder, model.language) == ("pixels", {})
    assert model.weights() == (tmp_path / "model/model.safetensors").read_bytes()


def test_a_version_6_model_and_its_reworded_episode_open_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data/format-6.zip", tmp_path)
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == 6
    model = gengoal.Agent.from_pretrained(tmp_path / "model").model
    assert model.weights() == (tmp_path / "model/model.safetensors").read_bytes()
    torch.testing.assert_close(Predictor.of(model).tensors(), model.language, rtol=0, atol=0)
    (episode,) = gengoal.load_episodes(tmp_path / "episodes")
    assert episode.instruction and len(episode.rewordings) == 11


def test_version_1_episodes_open_and_are_added_to(version_1):
    assert len(gengoal.collect("sim-widowx", 2, version_1 / "episodes")) == 2
    assert gengoal.data_info(version_1 / "episodes").problems == []
