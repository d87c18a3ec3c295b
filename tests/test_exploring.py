import io
import logging
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import GOAL, START
from PIL import Image
from presets import TIERS

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.explore import loop, request, upkeep
from gengoal.explore.folder import RunFolder
from gengoal.explore.outcomes import Outcome
from gengoal.explore.rounds import PRACTICE, ROUND, is_challenger, judge
from gengoal.explore.selection import History
from gengoal.policies.values import Values
from gengoal.robots import make_robot
from gengoal.robots.sim.trials import stage_trial
from gengoal.sources import load_models

EXPLORE = ("explore", "--robot", "sim-widowx", "--out", "run", "--episodes")
WON = Outcome(0, [0, 0], [0, 0], None, None, True, True, 1.0, "reached", 1, 25, False, [], 0.1)
MISSED = replace(WON, reached=False, moved=False, score=0.0, status="stuck")


def outcomes(folder):
    return list(RunFolder(EpisodeStore(folder)).outcomes.values())


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
def test_practice_turns_a_scene_that_the_prior_fails_into_one_that_it_handles(workshop):
    def score(model, scene="workshop"):
        return gengoal.evaluate("sim-panda", model, scene=scene, episodes=5, seed=21, workers=1).success

    assert score(None) <= 0.4
    assert score(workshop / "model") >= 0.8
    assert score(workshop, "random") >= 0.85


@pytest.mark.slow
def test_a_longer_run_learns_to_make_up_for_a_nudged_camera(workshop, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_REGISTERING_EPISODES", 201)
    shutil.copytree(workshop, tmp_path / "run")
    gengoal.explore.run("sim-panda", 201, tmp_path / "run", scene="workshop", seed=7)
    settings = {"scene": "workshop", "episodes": 4, "seed": 21, "workers": 1, "altered": "camera"}
    assert load_models(tmp_path / "run")[0].registrar
    assert gengoal.evaluate("sim-panda", tmp_path / "run", **settings).success >= 0.85


@pytest.mark.parametrize("full", TIERS)
def test_the_old_models_are_kept(exploration):
    (prior,), (start,) = load_models("prior-panda"), load_models(exploration / "models/start")
    best, beside = load_models(exploration / "model")
    assert start.weights() == beside.weights() == prior.weights()
    assert not torch.equal(best.diffusion.denoiser.last.weight, prior.diffusion.denoiser.last.weight)
    assert not torch.equal(best.affordance.placer.last.weight, prior.affordance.placer.last.weight)
    for verdict in RunFolder(EpisodeStore(exploration)).verdicts:
        assert load_models(exploration / f"models/{verdict.holder:04d}")


@pytest.mark.parametrize("full", TIERS)
def test_episodes_follow_on_without_resets_and_hold_their_goals(exploration):
    episodes = list(gengoal.load_episodes(exploration))
    # A reset would park the hand anywhere in 29 cm. Without one it only brakes, at 60 N at most, and settles.
    for earlier, later, outcome in zip(episodes, episodes[1:], outcomes(exploration)[1:], strict=False):
        assert outcome.lost or np.linalg.norm(earlier.proprio[-1] - later.proprio[0]) < 0.05
        assert later.goal.shape == later.images[0].shape
    assert sum(bool(outcome.lost) for outcome in outcomes(exploration)) < 0.1 * len(episodes)


def test_repeating_a_finished_command_changes_nothing(cli, tmp_path):
    assert cli(*EXPLORE, 3)[0] == 0
    before = snapshot(tmp_path / "run")
    assert cli(*EXPLORE, 3)[0] == cli(*EXPLORE, 2)[0] == 0
    assert snapshot(tmp_path / "run") == before
    assert cli(*EXPLORE, 5)[0] == 0
    info = gengoal.data_info(tmp_path / "run")
    assert (info.episodes, info.problems) == (5, [])


@pytest.mark.parametrize("goals", ["cvae", "uniform", "random"])
def test_every_source_of_goals_runs(cli, tmp_path, goals):
    assert cli(*EXPLORE, 3, "--scene", "random-1", "--goals", goals)[0] == 0
    assert any(outcome.reached for outcome in outcomes(tmp_path / "run")) == (goals != "random")


def test_a_long_task_is_practised_there_and_back(cli, tmp_path):
    assert cli(*EXPLORE, 4, "--goal", GOAL)[0] == 0
    played = outcomes(tmp_path / "run")
    assert [(each.homeward, each.reached) for each in played] == [(False, True), (True, True)] * 2
    assert min(each.stages for each in played) >= 3


@pytest.mark.slow
def test_a_model_that_does_worse_replaces_nothing(tmp_path, monkeypatch):
    def spoil(best, experience, rng):
        model = best.copy()
        model.policy.aim.correction[0] += 2
        return model

    monkeypatch.setattr(loop, "learn", spoil)
    result = gengoal.explore.run("sim-widowx", ROUND, tmp_path, scene="random-1")
    assert result.improvements == 0
    assert load_models(result.model)[0].weights() == load_models("prior-widowx")[0].weights()


def test_a_verdict_needs_every_trial_and_more_than_a_tie():
    better = {index: WON if is_challenger(index) else MISSED for index in range(ROUND)}
    assert judge(better, []).winner == 1
    assert judge(dict.fromkeys(range(ROUND), WON), []).winner == 0
    del better[ROUND - 3]
    assert judge(better, []) is None


@pytest.mark.parametrize("status", ["fault", "unfamiliar_scene"])
def test_faulty_validation_episodes_count_for_neither_model(status):
    holder_indices = [index for index in range(PRACTICE, ROUND) if not is_challenger(index)]
    tie, faulty = dict.fromkeys(range(ROUND), WON), replace(MISSED, status=status)
    verdict = judge(tie | {holder_indices[0]: faulty}, [])
    assert (verdict.winner, verdict.scores) == (0, (1, 1))
    assert judge(tie | dict.fromkeys(holder_indices, faulty), []).winner == 0
    better = tie | dict.fromkeys(holder_indices, MISSED) | {PRACTICE: faulty}
    assert judge(better, []).scores == (1, 0)


@pytest.mark.parametrize("pattern", ["episode_*", f"episode_{PRACTICE:07d}.npz", "models"])
def test_deleting_episodes_never_replaces_the_trained_model(exploration_round, tmp_path, pattern):
    directory = shutil.copytree(exploration_round, tmp_path / "run")
    trained = load_models(directory / "model")[0].weights()
    assert trained != load_models("prior-panda")[0].weights()
    for path in directory.glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = gengoal.explore.run("sim-panda", 1, directory, scene="workshop", seed=7)
    assert load_models(result.model)[0].weights() == trained


def test_a_model_directory_that_the_run_did_not_write_is_not_replaced(cli, refused, tmp_path):
    assert cli(*EXPLORE, 1)[0] == 0
    (tmp_path / "run/model/round-0000").unlink()
    before = snapshot(tmp_path / "run")
    assert "not written by this exploration" in refused(*EXPLORE, 2)
    assert snapshot(tmp_path / "run") == before


def test_selection_prefers_what_works_and_what_is_new():
    history = History([WON, replace(MISSED, lead=1)] * 10)
    skills, targets = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0]]), np.array([[0, 0], [0, 0], [0, 0]])
    rng = np.random.default_rng(0)
    picks = np.bincount([history.choose(skills, targets, rng) for _ in range(2000)], minlength=3)
    assert picks[2] > picks[0] > picks[1]
    _, (here, elsewhere) = history.appraise(skills[[0, 0]], np.array([[0, 0], [0.8, 0.8]]))
    assert elsewhere > 2 * here


def test_values_favour_the_action_that_ends_the_stage_sooner():
    torch.manual_seed(0)
    values = Values(1, 1)
    optimiser = torch.optim.Adam(values.parameters(), 1e-2)
    here, chunks, over = torch.zeros(2, 1), torch.tensor([[[1.0]], [[-1.0]]]), torch.tensor([True, False])
    for _ in range(300):
        optimiser.zero_grad()
        sum(values.compute_loss(here, chunks, here, torch.tensor([6, 6]), over).values()).backward()
        optimiser.step()
    finishing, dawdling = values.weights(here, chunks)
    assert finishing > 1 > 4 * dawdling


def lose_the_can_after_two_episodes(monkeypatch, robot):
    note, seen = upkeep.Upkeep.note, []

    def note_and_lose(self, *arguments):
        seen.append(note(self, *arguments))
        if len(seen) == 2:
            robot.put({"can": np.array([2.0, 2.0, 0.0])})

    monkeypatch.setattr(upkeep.Upkeep, "note", note_and_lose)


def test_a_simulated_table_is_reset_when_an_object_is_lost(tmp_path, monkeypatch):
    robot = make_robot("sim-widowx")
    monkeypatch.setattr(request, "make_robot", lambda *_: robot)
    lose_the_can_after_two_episodes(monkeypatch, robot)
    assert gengoal.explore.run("sim-widowx", 8, tmp_path).lost == 1
    assert robot.layout().objects["can"][0] < 0.5
    assert "is out of sight</td><td>1" in (tmp_path / "report.html").read_text()


def create_user_robot():
    simulator = make_robot("sim-widowx")
    stage_trial(simulator, "move-mushroom", seed=0)
    return simulator, SimpleNamespace(action_spec=simulator.action_spec, observe=simulator.observe, step=simulator.step)


def test_a_robot_without_resets_waits_for_a_confirmation(tmp_path, monkeypatch, caplog):
    (simulator, robot), pauses = create_user_robot(), []

    def confirm(cause):
        pauses.append(cause)
        simulator.put({"can": np.array([0.42, -0.12, 0.0])})
        return True

    lose_the_can_after_two_episodes(monkeypatch, simulator)
    with caplog.at_level(logging.WARNING):
        result = gengoal.explore.run(robot, 6, tmp_path, model="sim-widowx", confirm=confirm)
    assert (result.episodes, result.lost, len(pauses)) == (6, 1, 1)
    assert "Paused" in caplog.text
    assert "out of sight" in pauses[0]


@pytest.mark.parametrize("typed", ["", "\n", "no\n"], ids=["end of input", "Enter", "other text"])
def test_returning_a_lost_object_restarts_the_arm_only_after_enter(tmp_path, monkeypatch, typed):
    (simulator, robot), pause_times = create_user_robot(), []

    class Keyboard(io.StringIO):
        def readline(self):
            pause_times.append(simulator.data.time)
            simulator.put({"can": np.array([0.42, -0.12, 0.0])})
            return typed

    monkeypatch.setattr(sys, "stdin", Keyboard())
    lose_the_can_after_two_episodes(monkeypatch, simulator)
    with nullcontext() if typed == "\n" else pytest.raises(gengoal.RobotFault, match="nobody confirmed"):
        gengoal.explore.run(robot, 6, tmp_path, model="sim-widowx")
    assert (pause_times == [simulator.data.time]) == (typed != "\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((0,), "episodes"),
        ((5, "--goals", "dreams"), "diffusion, cvae"),
        ((5, "--scene", "random"), "random-1"),
        ((5, "--scene", "kitchen", "--model", "sim-widowx"), "broad prior"),
        ((5, "--model", "prior-panda"), "rate_hz"),
        ((5, "--goal", "absent.png"), "absent.png"),
        ((5, "--goal", START, "--scene", "kitchen"), "nothing to practise"),
        ((5, "--goal", GOAL, "--goals", "cvae"), "not both"),
        ((5, "--workers", 0), "workers"),
        ((5, "--workers", 1, "--address", "nonsense"), "HOST:PORT"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(refused, tmp_path, options, cause):
    assert cause in refused(*EXPLORE, *options)
    assert not (tmp_path / "run").exists()


def test_a_folder_of_something_else_is_left_alone(cli, refused, tmp_path):
    assert cli(*EXPLORE, 1)[0] == 0
    before = snapshot(tmp_path / "run")
    assert "begun with seed 0" in refused(*EXPLORE, 2, "--seed", 1)
    assert "other data" in refused(*EXPLORE, 2, "--scene", "kitchen")
    assert snapshot(tmp_path / "run") == before
    Image.open(START).save(tmp_path / "photo.png")
    assert "other data" in refused("explore", "--robot", "sim-widowx", "--episodes", 1, "--out", tmp_path)
