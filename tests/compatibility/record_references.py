"""Records `tests/data/references`. It is run only with release 0.7.0 installed, whose outputs later ones must keep.

python tests/compatibility/record_references.py
"""

import json
import tempfile
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from PIL import Image
from stored_models import (
    REFERENCE_DIRECTORY,
    STEP_COUNT,
    assemble_model,
    compute_outputs,
    disable_autocast,
    draw_tensor,
    find_mismatches,
    read_base_model,
    read_recipe,
    write_model,
)
from transformers import Dinov2Config, Dinov2Model

import gengoal
from gengoal.images import Camera
from gengoal.language.predictor import Predictor
from gengoal.robots import testbed
from gengoal.rollout import rollout

SCENES = {
    "widowx-bench": ("sim-widowx", "bench", "put-away"),
    "panda-bench": ("sim-panda", "bench", "close-block"),
    "widowx-table": ("sim-widowx", "random-3", "put-on"),
    "panda-table": ("sim-panda", "random-3", "move"),
    "wipe": ("sim-panda", "wipe", "wipe"),
}
INSTRUCTION = "move the can to the left, then put the mushroom in the pot"
MAX_STORED_VALUES = 1024
"""A larger new parameter is drawn from a seed, and not stored."""


def record_scene(name, robot, scene, task):
    bed = testbed(robot, scene)
    agent, goal = gengoal.Agent.from_pretrained(bed.default_model), bed.begin(task, seed=3).goal_image
    agent.reset(goal)
    observations = [observation for observation, _ in rollout(bed, agent, STEP_COUNT)]
    frames, proprio = (np.stack([getattr(each, field) for each in observations]) for field in ("image", "proprio"))
    np.savez_compressed(REFERENCE_DIRECTORY / f"{name}.npz", frames=frames, proprio=proprio, goal=goal)


def derive_model(base, **changes):
    """A model with the changed config, and every tensor of `base` that still fits."""
    model = type(base)(replace(base.config, **changes))
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    model.load_state_dict({k: v for k, v in base.state_dict().items() if shapes.get(k) == v.shape}, strict=False)
    return model


def add_play_policy(base):
    model = derive_model(base, play=True, proprio_size=None)
    model.odometry.slack.fill_(0.5)
    model.odometry.effect.normal_(0, 0.1)
    return model


def add_wrist_camera_and_absolute_actions(base):
    model = derive_model(base, wrist_cameras=(Camera(128, 128, "wrist"),), absolute=True, stride=2)
    for parameter in model.wrist.parameters():
        parameter *= 4 if parameter.ndim > 1 else 1  # At its initial scale, the code is nearly constant.
    values = {"is_target": [1, 1, 1, 0], "column": [0, 1, 2, -1], "gain": [1] * 4, "lead": [0.2] * 4}
    values |= {"low": [-1] * 4, "high": [1] * 4}
    model.targets.load_state_dict({name: torch.tensor(each) for name, each in values.items()}, strict=False)
    return model


def add_alignment(base):
    model = derive_model(base, aligned=True)
    model.alignment.matrix += 0.02 * torch.randn(2, 2)
    model.alignment.offsets += 0.01 * torch.randn_like(model.alignment.offsets)
    return model


def adopt_scene(base):
    return base.adopting(Image.fromarray(np.load(REFERENCE_DIRECTORY / "widowx-table.npz")["frames"][0]))


def add_dinov2_encoder(base):
    """Two layers with random weights stand for the published ones."""
    model = derive_model(base, encoder="pretrained")
    config = Dinov2Config(hidden_size=384, num_hidden_layers=2, num_attention_heads=6, image_size=518)
    with tempfile.TemporaryDirectory() as directory:
        Dinov2Model(config).save_pretrained(directory)
        model.encoder.pretrained = safetensors.torch.load_file(Path(directory, "model.safetensors"))
    model.encoder.projection.normal_(0, 0.2)
    model.encoder.limit.fill_(1000)
    model.critic.reach.fill_(1000)
    return model


def add_patch_predictor(base):
    """It keeps the bench's reader, so that it accepts the instruction."""
    bench_predictor = Predictor.of(gengoal.Agent.from_pretrained("sim-widowx").model)
    predictor, trained = Predictor(bench_predictor.source, bench_predictor.features, 0), bench_predictor.state_dict()
    for name, tensor in predictor.state_dict().items():
        if name.startswith("reader."):
            tensor.copy_(trained[name][tuple(map(slice, tensor.shape))])
    model = base.copy()
    model.language = predictor.tensors()
    return model


KEYPOINTS = {"generators": ["cvae", "diffusion"], "pose_sources": ["proprio", "images"], "instruction": None}
BENCH = KEYPOINTS | {"base": "sim-widowx", "scene": "widowx-bench"}
VARIANT = BENCH | {"generators": ["cvae"]}
PRIOR = KEYPOINTS | {"base": "priors/sim-widowx", "scene": "widowx-table"}
PATCHES = VARIANT | {"base": "tools/wiper", "scene": "wipe"}
CASES = {
    "format-1": (VARIANT | {"base": "format-1.zip"}, None),
    "sim-widowx": (BENCH | {"instruction": INSTRUCTION}, None),
    "sim-panda": (BENCH | {"base": "sim-panda", "scene": "panda-bench", "instruction": INSTRUCTION}, None),
    "prior-widowx": (PRIOR, None),
    "prior-panda": (PRIOR | {"base": "priors/sim-panda", "scene": "panda-table"}, None),
    "wiper": (PATCHES, None),
    "play": (VARIANT | {"pose_sources": ["images"]}, add_play_policy),
    "wrist-absolute-stride": (VARIANT | {"pose_sources": ["proprio"]}, add_wrist_camera_and_absolute_actions),
    "aligned": (VARIANT, add_alignment),
    "no-actions": (
        VARIANT | {"pose_sources": []},
        partial(derive_model, action_spec=gengoal.ActionSpec(0), proprio_size=None),
    ),
    "adopted-prior": (PRIOR, adopt_scene),
    "dinov2": (PATCHES, add_dinov2_encoder),
    "patch-language": (PATCHES | {"instruction": INSTRUCTION}, add_patch_predictor),
}


@torch.no_grad()
def write_recipe(case, recipe, transform, work_directory):
    base_config, base_tensors = read_base_model(recipe["base"])
    config, stored, seeded, removed = {}, {}, {}, []
    if transform:
        torch.manual_seed(0)
        model = transform(gengoal.Agent.from_pretrained(write_model(base_config, base_tensors, work_directory)).model)
        tensors, buffers = safetensors.numpy.load(model.weights()), dict(model.named_buffers())
        config, removed = asdict(model.config), sorted(set(base_tensors) - set(tensors))
        for name, tensor in tensors.items():
            if name in base_tensors and np.array_equal(tensor, base_tensors[name]):
                continue
            if name in buffers or name.startswith(("language.reader", "language.notes")):
                stored[name] = tensor
            elif tensor.size > MAX_STORED_VALUES or (tensor.size and not tensor.any()):
                seeded[name] = [tensor.shape, round(float(tensor.mean()), 3), round(max(float(tensor.std()), 0.02), 3)]
            else:
                stored[name] = tensor
    (directory := REFERENCE_DIRECTORY / case).mkdir(exist_ok=True)
    np.savez_compressed(directory / "tensors.npz", **stored)
    (directory / "recipe.json").write_text(
        json.dumps(recipe | {"config": config, "removed": removed, "seeded": seeded})
    )


def find_observed_parts(case, expected, work_directory):
    """The networks for which noise of a tenth of the weights' spread changes some output."""
    (config, tensors), observed = assemble_model(case), set()
    for part in {name.partition(".")[0] for name, tensor in tensors.items() if tensor.ndim > 1 and tensor.size} - {
        "rehearsal"
    }:
        changed = {
            name: (tensor + draw_tensor(f"noise.{name}", tensor.shape, 0, 0.1 * tensor.astype(float).std())).astype(
                tensor.dtype
            )
            for name, tensor in tensors.items()
            if name.startswith(f"{part}.") and tensor.ndim > 1 and tensor.dtype.kind == "f"
        }
        try:
            outputs = compute_outputs(write_model(config, tensors | changed, work_directory), read_recipe(case))
        except (IndexError, gengoal.InputError):  # It no longer finds a plan.
            outputs = {}
        if find_mismatches(outputs, expected):
            observed.add(part)
        else:
            print(f"{case}: no output depends on {part}")
    return observed


def main():
    assert version("gengoal") == "0.7.0" and not hasattr(gengoal, "SafetyLimits"), "install release 0.7.0 (122e988)"
    disable_autocast(pytest.MonkeyPatch())
    for name, arguments in SCENES.items():
        record_scene(name, *arguments)
    for case, (recipe, transform) in CASES.items():
        with tempfile.TemporaryDirectory() as directory:
            write_recipe(case, recipe, transform, Path(directory))
            outputs = compute_outputs(write_model(*assemble_model(case), Path(directory)), read_recipe(case))
            np.savez_compressed(REFERENCE_DIRECTORY / case / "outputs.npz", **outputs)
            print(f"{case}: outputs depend on {sorted(find_observed_parts(case, outputs, Path(directory)))}")


if __name__ == "__main__":
    main()
