import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from presets import TIERS, TINY_ENCODER_STEPS, limit_steps, use_tiny_preset
from writers import write_hdf5, write_video

import gengoal
from gengoal.training import pipeline
from gengoal.training.recordings import open_recordings


@pytest.fixture
def data(toy_data):
    return toy_data


@pytest.fixture
def model(tiny_model):
    return tiny_model


@pytest.mark.slow
def test_single_moves_are_composed_in_a_scene_never_seen_before(toy_model):
    assert toy.wins(gengoal.Agent.from_pretrained(toy_model)) >= 8


def test_tiny_training_learns_perception_planning_and_actions(model):
    """A broken loss of the encoder, the generator, the critic or the policy fails here."""
    rng = np.random.default_rng(5)
    start, goal = toy.Toy(rng), toy.Toy(rng)
    agent = gengoal.Agent.from_pretrained(model)
    plan = agent.plan(start.image(), goal.image())
    assert len(plan.subgoals) == 2
    assert min(subgoal.reachability for subgoal in plan.subgoals) > 0.6
    undemonstrated_corner = torch.tensor([[0.95, -0.95, 1.0]])
    assert agent.model.critic(torch.tensor([plan.subgoals[-1].state]), torch.tensor([0]), undemonstrated_corner) < 0.3
    positions = np.array(plan.subgoals[-1].state)[:, :2] * 32 + 32
    np.testing.assert_allclose(positions[positions[:, 0].argsort()], goal.squares, atol=2)
    errors = gengoal.read_report(model).actions
    assert errors.policy_chunk < 0.7 * errors.repeat_chunk


@pytest.mark.parametrize("full", TIERS)
def test_the_report_scores_episodes_that_were_held_out(base_model, full):
    report = gengoal.read_report(base_model)
    assert (report.encoder, report.episodes, len(report.held_out)) == ("keypoints", 360, 40)
    if full:
        assert report.actions.policy < 0.5 * report.actions.repeat
    assert (base_model / "report.html").read_text().count("<img") >= 4


def test_an_opaque_spec_holds_still_with_the_resting_action_of_its_data(model):
    agent, image = gengoal.Agent.from_pretrained(model), toy.Toy(np.random.default_rng(0)).image()
    agent.reset(image)
    np.testing.assert_allclose(agent.select_action(image), toy.REST, atol=0.05)
    assert agent.status == "reached"


def test_an_opaque_model_drives_no_arm(refused, model):
    assert "actions are not those of sim-panda" in refused("run", "--robot", "sim-panda", "--model", model)


def test_train_overwrites_nothing(refused, data, model):
    assert "already holds a model" in refused("train", data, "--out", model)
    assert "other files" in refused("train", data, "--out", data.parent)
    assert "is a file" in refused("train", data, "--out", data)


def test_data_that_disagrees_is_refused(refused, data, write_npz):
    assert "size 3 against 4" in refused("train", data, write_npz(), "--out", "model")
    assert "one positive weight for each of the 2" in refused("train", data, data, "--weights", "1", "--out", "model")
    assert "choose from scene" in refused("train", data, "--camera", "top", "--out", "model")


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Runs `train` as far as reading the data, and returns what it would learn from, hold out and complain of."""

    class Read(Exception):
        pass

    def stop(*arguments):
        raise Read(open_recordings(*arguments))

    def call(data, **options):
        with pytest.raises(Read) as stopped:
            gengoal.train(data, tmp_path / "model", **options)
        return stopped.value.args[0]

    monkeypatch.setattr(pipeline, "open_recordings", stop)
    return call


def test_weights_are_shares_of_the_batches_whatever_the_sizes(cached, data, tmp_path):
    small = toy.write(tmp_path / "small.npz", 10, seed=1)
    for weights, share in ((None, 10 / 410), ([1, 3], 0.75)):
        recordings = cached([data, small], weights=weights, held_out_share=0)[0]
        rows = next(recordings.draws(np.random.default_rng(0), 20_000))
        from_small = np.array([clip.source == 1 or "small" in clip.name for clip in recordings.clips])
        assert from_small[recordings.episode_of[rows]].mean() == pytest.approx(share, abs=0.01)


def test_frames_come_off_the_disk_beside_their_own_rows(cached, data):
    arrays, rng = np.load(data), np.random.default_rng(0)
    where, frames = (
        {hand.astype(np.float32).tobytes(): row for row, hand in enumerate(arrays["proprio"][::-1])},
        arrays["observations"][::-1],
    )
    for part in cached(data)[:2]:
        rows = part.starts[rng.integers(len(part), size=30)]
        np.testing.assert_array_equal(
            part.frames(rows), frames[[where[hand.tobytes()] for hand in part.proprio[rows].numpy()]]
        )


def test_copies_of_an_episode_are_held_out_together(cached):
    once = toy.dataset(20, toy.take)
    kept, held, _ = cached(replace(once, names=[*once.names, *(f"0{name}" for name in once.names)]))
    assert len(held) == 4
    assert not {int(clip.name) for clip in kept.clips} & {int(clip.name) for clip in held.clips}


def test_episodes_named_as_held_out_are_not_learned_from(cached):
    every = toy.dataset(6, toy.take)
    kept, held, _ = cached(every, held_out=every[4:])
    assert [[clip.name for clip in part.clips] for part in (kept, held)] == [["0", "1", "2", "3"], ["4", "5"]]


def test_unfit_episodes_are_left_out_by_name_and_nan_only_on_request(cached, tmp_path):
    sound = toy.dataset(6, toy.take)
    faults = {"1": {"actions": np.zeros((2, 3))}, "2": {"proprio": sound.open("2").proprio * np.nan}}
    faulty = replace(sound, open=lambda name: replace(sound.open(name), **faults.get(name, {})))
    with pytest.raises(gengoal.InputError, match="2: proprio hold NaN"):
        gengoal.train(faulty, tmp_path / "model")
    kept, _, problems = cached(faulty, skip_nan=True)
    assert [clip.name for clip in kept.clips] == ["0", "3", "4", "5"]
    assert [problem[:11] for problem in problems] == ["left out 1:", "left out 2:"]


def test_libero_actions_are_moved_to_the_frames_that_they_followed(cached, tmp_path):
    kept = cached(write_hdf5(tmp_path / "demos.hdf5", libero=True))[0]
    assert kept.actions[:5, 0].tolist() == [1, 2, 3, 4, 4]


@pytest.mark.slow
def test_videos_without_actions_give_a_model_that_plans_and_will_not_act(tmp_path, monkeypatch):
    use_tiny_preset(monkeypatch, encoder=TINY_ENCODER_STEPS, affordance=300, critic=200)
    for number, (frames, *_) in enumerate(toy.demonstrations(80)):
        write_video(tmp_path / f"videos/{number}.mp4", frames)
    agent, rng = gengoal.train(tmp_path / "videos", tmp_path / "model"), np.random.default_rng(5)
    start, goal = toy.Toy(rng).image(), toy.Toy(rng).image()
    assert len(agent.plan(start, goal).subgoals) == 2
    with pytest.raises(gengoal.InputError, match="without actions"):
        agent.reset(goal)


@pytest.mark.slow
def test_a_killed_run_resumes_without_repeating_what_it_finished(tmp_path, monkeypatch):
    out = tmp_path / "model"
    data = toy.write(tmp_path / "toy.npz", 60)
    script = "import sys, pytest, presets, gengoal.cli\n"
    script += "presets.use_tiny_preset(pytest.MonkeyPatch(), encoder=presets.TINY_ENCODER_STEPS, policy=10**5)\n"
    script += "sys.exit(gengoal.cli.main(['train', *sys.argv[1:], '--minutes', '600']))"
    command = [sys.executable, "-c", script, data, "--out", out]
    for stop, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        with subprocess.Popen(command, cwd=Path(__file__).parent, stderr=subprocess.PIPE, text=True) as process:
            assert any("policy" in line and "actions=" in line for line in process.stderr)
            process.send_signal(stop)
            errors = process.communicate()[1]
        assert process.returncode == status
        assert ("interrupted by SIGTERM" in errors) == (stop == signal.SIGTERM)
    encoder = torch.load(next(out.glob("training/encoder*.ckpt")))["state_dict"]

    with pytest.raises(gengoal.InputError, match="repeat the train command"):
        gengoal.Agent.from_pretrained(out)
    with pytest.raises(gengoal.InputError, match="unfinished run"):
        gengoal.train(data, out, seed=1)
    use_tiny_preset(monkeypatch, encoder=TINY_ENCODER_STEPS)
    monkeypatch.setattr("gengoal.training.cache.read_episode", None)  # The frames are cached already.
    resumed = gengoal.train(data, out).model.encoder
    assert torch.equal(resumed.maps.weight, encoder["module.maps.weight"])
    assert sorted(path.name for path in out.iterdir()) == [
        "model.json",
        "model.safetensors",
        "report.html",
        "report.json",
    ]


@pytest.mark.slow
def test_on_real_photos_the_drawer_opens_before_the_object_goes_in(samples, tmp_path, monkeypatch):
    limit_steps(monkeypatch, encoder=700, affordance=800, critic=800, decoder=900)
    folder = samples / "widowx_drawer"
    plan = gengoal.train(folder / "train", tmp_path, minutes=600).plan(folder / "start.jpg", folder / "goal.jpg")

    def red(image, box):
        r, g, _ = np.asarray(image.crop(box), float).transpose(2, 0, 1)
        return (r > 2 * g).mean()

    pulled_front, on_cloth = (40, 100, 100, 125), (198, 160, 226, 185)
    steps = [plan.start, *(subgoal.image for subgoal in plan.subgoals)]
    assert [red(image, pulled_front) > 0.2 for image in steps] == [False, True, True]
    assert [red(image, on_cloth) > 0.2 for image in steps] == [True, True, False]
