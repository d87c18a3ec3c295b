"""Stored models with non-zero weights, built without gengoal's code, and their outputs through its public interface.

A case is a directory in `tests/data/references`. Its `recipe.json` names a `base` model and the `scene` to run on.
Its model is the base, less the `removed` tensors, with `seeded` tensors drawn and those of `tensors.npz` added.
"""

import hashlib
import json
import zipfile
import zlib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import safetensors.numpy

DATA_DIRECTORY = Path(__file__).parent.parent / "data"
REFERENCE_DIRECTORY = DATA_DIRECTORY / "references"
STEP_COUNT = 20


def disable_autocast(patch):
    """Whether bfloat16 is used depends on the processor, and its rounding could change a plan."""
    patch.setattr("torch.autocast", lambda *arguments, **keywords: nullcontext())


def read_recipe(case):
    return json.loads((REFERENCE_DIRECTORY / case / "recipe.json").read_text())


def read_base_model(name):
    """The contents of `model.json` and the tensors of a model in an archive or in `bundled-0.7.0`."""
    directory = DATA_DIRECTORY / "bundled-0.7.0" / name
    if name.endswith(".zip"):
        directory = zipfile.Path(DATA_DIRECTORY / name, "model/")
    config = json.loads((directory / "model.json").read_text())
    return config, safetensors.numpy.load((directory / "model.safetensors").read_bytes())


def draw_tensor(name, shape, mean, deviation):
    """`RandomState`, unlike `Generator`, gives the same stream in every version of numpy."""
    return np.random.RandomState(zlib.crc32(name.encode())).normal(mean, deviation, shape).astype(np.float32)


def assemble_model(case):
    recipe = read_recipe(case)
    config, tensors = read_base_model(recipe["base"])
    tensors = {name: tensor for name, tensor in tensors.items() if name not in recipe["removed"]}
    tensors |= {name: draw_tensor(name, *arguments) for name, arguments in recipe["seeded"].items()}
    return config | recipe["config"], tensors | dict(np.load(REFERENCE_DIRECTORY / case / "tensors.npz"))


def write_model(config, tensors, output_directory):
    weights = safetensors.numpy.save(tensors)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "model.safetensors").write_bytes(weights)
    checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    (output_directory / "model.json").write_text(json.dumps(config | checksum))
    return output_directory


def _summarise_subgoals(name, subgoals):
    """Critic scores are nearly 1, so they are compared by the logarithm of what they lack."""
    return {
        f"{name}.states": np.float32([subgoal.state for subgoal in subgoals]),
        f"{name}.critic": 0.1 * np.log(np.float32([1.0001 - subgoal.reachability for subgoal in subgoals])),
        f"{name}.image": np.asarray(subgoals[0].image)[::3, ::3],
    }


def compute_outputs(model_directory, recipe):
    """States, plans, critic scores, decoded images and actions, by name."""
    import gengoal

    agent, scene = (
        gengoal.Agent.from_pretrained(model_directory),
        np.load(REFERENCE_DIRECTORY / f"{recipe['scene']}.npz"),
    )
    frames, goal, outputs = scene["frames"], scene["goal"], {}
    for generator in recipe["generators"]:
        outputs |= _summarise_subgoals(f"plan.{generator}", agent.plan(frames[0], goal, generator=generator).subgoals)
        outputs |= _summarise_subgoals(f"imagine.{generator}", agent.imagine(frames[0], 2, generator=generator).goals)
    shifted_start, shifted_goal = (np.roll(image, 3, axis=1) for image in (frames[0], goal))
    outputs |= _summarise_subgoals("shifted_camera", agent.plan(shifted_start, shifted_goal).subgoals)
    covered = [np.where(np.arange(128)[:, None, None] < rows, np.uint8(90), goal) for rows in range(8, 129, 8)]
    outputs["unfamiliar"] = np.array([agent.plan(image, image).status == "unfamiliar_scene" for image in covered])
    if recipe["instruction"]:
        plan = agent.plan(frames[0], gengoal.Instruction(recipe["instruction"]))
        outputs |= _summarise_subgoals("instruction", plan.subgoals)
    for source in recipe["pose_sources"]:
        agent.reset(goal)
        # The wrist camera, if the model has one, is shown the scene upside down.
        images = [{"scene": frame, "wrist": frame[::-1].copy()} for frame in frames]
        poses = scene["proprio"] if source == "proprio" else [None] * STEP_COUNT
        outputs[f"actions.{source}"] = np.stack(list(map(agent.select_action, images, poses)))
    return outputs


def find_mismatches(outputs, expected):
    """The names of the outputs that differ by more than rounding on another processor would."""

    def is_close(name):
        if outputs[name].shape != expected[name].shape:
            return False
        if expected[name].dtype == np.uint8:
            return np.mean(np.abs(outputs[name].astype(int) - expected[name]) > 2) < 0.001
        return np.allclose(outputs[name], expected[name], rtol=1e-3, atol=2e-4 if "actions" in name else 2e-3)

    return sorted(
        name for name in {*outputs, *expected} if not (name in outputs and name in expected and is_close(name))
    )
