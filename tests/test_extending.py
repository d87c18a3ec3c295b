"""The examples of an encoder, a goal source and a robot from outside the package."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
import toy
from bench import places
from conftest import EXAMPLES, GOAL, START
from PIL import Image, ImageOps
from presets import limit_steps

import gengoal


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(gengoal.PatchEncoder, "defined", dict(gengoal.PatchEncoder.defined))
    return lambda name: runpy.run_path(EXAMPLES / f"own_{name}.py")


def test_an_outside_encoder_trains_and_is_found_again_through_its_package(example, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    example("encoder")["main"](toy.write(tmp_path / "toy.npz", 30), tmp_path / "model")
    frames = toy.demonstrations(1, seed=9)[0][0]
    plan = gengoal.Agent.from_pretrained(tmp_path / "model").plan(frames[0], frames[-1])
    assert plan.status == "ok"

    for name, frame in (("a.png", frames[0]), ("b.png", frames[-1])):
        Image.fromarray(frame).save(tmp_path / name)
    command = [sys.executable, "-m", "gengoal", "plan", "--start", "a.png", "--goal", "b.png", "--model", "model"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(EXAMPLES)}, "capture_output": True, "text": True}
    unknown = subprocess.run(command, **options)
    assert (unknown.returncode, "unknown encoder 'edges'" in unknown.stderr) == (2, True)

    (package := tmp_path / "edges-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: edges\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[gengoal.encoders]\nedges = own_encoder:Edges\n")
    assert f"ok: {len(plan.subgoals)} stages" in subprocess.run(command, **options).stdout


@pytest.mark.parametrize("stated", [3, 4])
def test_an_outside_encoder_may_be_narrow_but_must_state_its_width(example, tmp_path, monkeypatch, stated):
    class Colours(gengoal.PatchEncoder):
        name, width = "colours", stated

        def features(self, images):
            return images[:, :, 7::14, 7::14].permute(0, 2, 3, 1)

    limit_steps(monkeypatch)
    data = toy.write(tmp_path / "toy.npz", 30)
    if stated == 3:
        assert gengoal.train(data, tmp_path / "model", encoder="colours").model.config.encoder == "colours"
    else:
        with pytest.raises(gengoal.InputError, match="colours must return features of shape"):
            gengoal.train(data, tmp_path / "model", encoder="colours")


def test_an_outside_goal_source_has_its_reachable_picture_chosen(example, tmp_path, capsys):
    ImageOps.mirror(Image.open(GOAL)).save(tmp_path / "mirrored.png")
    example("goal_source")["main"](START, tmp_path / "mirrored.png", GOAL)
    assert capsys.readouterr().out == "ok: 4 stages\n"


def test_an_outside_robot_is_taken_to_the_goal(example, tmp_path):
    arm = example("robot")["MyArm"]()
    assert gengoal.run(arm, "sim-widowx", goal=GOAL, out=tmp_path / "run.mp4").status == "reached"
    assert places(arm.device) == ("shut", "table", "drawer")


def test_an_outside_robot_does_not_move_for_a_wrong_model_or_goal(example):
    arm = example("robot")["MyArm"]()
    arm.step = None
    assert gengoal.run(arm, "sim-widowx", goal=np.zeros((64, 64, 3), np.uint8)).status == "unfamiliar_scene"
    with pytest.raises(gengoal.InputError, match="not those of your own robot"):
        gengoal.run(arm, "wiper", goal=GOAL)
    with pytest.raises(gengoal.InputError, match="name the model"):
        gengoal.run(arm, goal=GOAL)
