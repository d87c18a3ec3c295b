"""Image editors. The pipeline is tiny and untrained, so this shows that the code works and not how well it draws."""

import json
import shutil
import string

import bench
import numpy as np
import pytest
import torch
from conftest import GOAL, START
from PIL import Image
from presets import limit_steps

import gengoal
from gengoal.editor import Editor
from gengoal.images import Camera
from gengoal.rollout import rollout
from gengoal.training import editor as training


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    import diffusers
    import transformers

    torch.manual_seed(0)
    letters = [*string.ascii_lowercase, *(c + "</w>" for c in string.ascii_lowercase)]
    vocabulary = {token: i for i, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    sizes = {"block_out_channels": (8, 16), "norm_num_groups": 4}
    text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    pipeline = diffusers.StableDiffusionInstructPix2PixPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2, **sizes
        ),
        text_encoder=transformers.CLIPTextModel(
            transformers.CLIPTextConfig(vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=1, **text)
        ),
        tokenizer=transformers.CLIPTokenizer(vocabulary, [], model_max_length=77),
        unet=diffusers.UNet2DConditionModel(
            sample_size=8,
            in_channels=8,
            layers_per_block=1,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=16,
            attention_head_dim=2,
            **sizes,
        ),
        scheduler=diffusers.EulerAncestralDiscreteScheduler(steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.save_pretrained(folder := tmp_path_factory.mktemp("editor"))
    return folder


def drawn(editor, text="open the drawer", seed=0):
    chance = torch.Generator().manual_seed(seed)
    return np.asarray(editor.edit(Image.open(START).convert("RGB"), Camera(64, 64), text, 2, chance), int)


def test_a_picture_depends_on_the_words_and_the_seed_alone(tiny):
    editor = Editor.load(tiny)
    np.testing.assert_array_equal(drawn(editor), drawn(editor))
    assert (drawn(editor) != drawn(editor, "shut it")).any() and (drawn(editor) != drawn(editor, seed=1)).any()


def test_noise_is_no_goal_and_the_arm_stays(tiny, cli, tmp_path):
    status, _, err = cli("run", "--robot", "sim-widowx", "--instruction", "open the drawer", "--editor", tiny)
    assert (status, "none of the 4 proposed pictures" in err, list(tmp_path.iterdir())) == (3, True, [])


def test_a_lora_lowers_the_loss_and_is_loaded_again(tiny, cli, refused, monkeypatch):
    limit_steps(monkeypatch, editor=60)
    adapters, fit = [], training.fit

    def watched(adapter, batches, *rest):
        batch = next(batches)
        before = adapter.compute_loss(**batch)["noise"].item()
        fit(adapter, batches, *rest)
        adapters.append((adapter, before, adapter.compute_loss(**batch)["noise"].item()))

    monkeypatch.setattr(training, "fit", watched)
    gengoal.collect("sim-widowx", 4, "data", workers=1)
    command = ("train-editor", "data", "--editor", tiny, "--out", "tuned")
    assert cli(*command)[0] == 0
    ((adapter, before, after),) = adapters
    assert after < before
    tuned = drawn(Editor.load("tuned"))
    np.testing.assert_array_equal(tuned, drawn(Editor(adapter.pipeline, "", 16)))
    assert (tuned != drawn(Editor.load(tiny))).any()
    assert "other files" in refused(*command)
    assert cli("train-editor", "data", "--editor", "tuned", "--out", "again")[0] == 0
    assert adapters[1][0].lora[1].any() and len(adapters[1][0].lora) == len(adapter.lora)


def test_what_is_no_editor_is_refused(tiny, refused, tmp_path, write_npz):
    plan = ("plan", "--start", START, "--instruction", "open the drawer", "--editor")
    assert "no image editor" in refused(*plan, "./absent")
    assert "model_index.json" in refused(*plan, tmp_path)
    assert "needs an instruction" in refused("plan", "--start", START, "--editor", tiny)
    assert "no episode has an instruction" in refused("train-editor", write_npz(), "--editor", tiny, "--out", "m")
    index = json.loads((shutil.copytree(tiny, tmp_path / "odd") / "model_index.json").read_text())
    (tmp_path / "odd/model_index.json").write_text(json.dumps(index | {"unet": ["own_code", "Net"]}))
    assert "not run" in refused(*plan, "odd")


def test_the_critic_picks_the_picture_that_can_be_reached(agent):
    robot, trial = bench.laid_out("shut", "table", "table", (("mushroom", "pot"),))
    start, pictures = robot.observe().image, [Image.open(GOAL).rotate(90)]
    for objects in ({}, {"pot": np.array([0.36, 0.26, 0])}, trial.goal.objects):
        robot.put(objects)
        pictures.append(robot.observe().image)
        robot.put(trial.start.objects)

    class Sketches:
        def propose(self, outset):
            return pictures

    assert len(agent.reset(Sketches(), start=start).subgoals) == 1
    for _ in rollout(robot, agent, 100):
        pass
    assert robot.achieved(trial.goal)
