"""robomimic's and LIBERO's HDF5 files: `data/demo_N`, each with `actions` and `obs`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data import conventions
from gengoal.data.episode import Dataset, Take, as_table
from gengoal.data.names import natural
from gengoal.errors import InputError, require_extra
from gengoal.images import MAX_PIXELS

SUFFIXES = (".hdf5", ".h5")
_MAX_VALUES = 2**28
_PROPRIO = (
    ("ee_states", "gripper_states"),
    ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos"),
    ("ee_states",),
    ("robot0_eef_pos",),
    ("joint_states",),
)
"""The first of these that a file has is its proprioception. `states` and `object` are the simulator's, and not read."""


@contextmanager
def _demos(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            if "data" not in list(file):
                raise InputError(f"{path} is not in the layout of robomimic or LIBERO: it has no group called data")
            yield _member(file, "data")
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _member(node: Any, *names: str) -> Any:
    """HDF5 has links, and two kinds of array, that lead to other files. A soft link may pass through them."""
    import h5py

    for name in names:
        linked = isinstance(node.get(name, getlink=True), h5py.ExternalLink | h5py.SoftLink)
        if linked or (isinstance(node := node[name], h5py.Dataset) and (node.is_virtual or node.external)):
            raise InputError(f"{name} in {node.file.filename} is a link, which may lead outside the dataset")
    return node


def _cameras(demo: Any) -> list[str]:
    arrays = {name: _member(demo, "obs", name) for name in (_member(demo, "obs") if "obs" in list(demo) else ())}
    return [k for k, a in arrays.items() if getattr(a, "ndim", 0) == 4 and a.shape[3] == 3 and a.dtype == np.uint8]


def _settings(node: Any, name: str) -> dict[str, Any]:
    return dict(json.loads(node.attrs.get(name, "{}")))


def _spec(data: Any, size: int) -> ActionSpec:
    settings = _settings(data, "env_args").get("env_kwargs") or _settings(data, "env_info")
    controller, rate = settings.get("controller_configs") or {}, settings.get("control_freq")
    controller = controller.get("body_parts", {}).get("right", controller)  # Since robosuite 1.5.
    delta = controller.get("control_delta", True) and controller.get("input_type", "delta") == "delta"
    scale = controller.get("output_max")
    if size == 7 and controller.get("type") == "OSC_POSE" and delta and scale and controller.get("input_max", 1) == 1:
        return conventions.robosuite(np.broadcast_to(scale, 6).tolist(), rate or 20)
    return ActionSpec(size, rate_hz=float(rate) if rate else None, delta=None if delta else False)


def open_hdf5(path: Path) -> Dataset:
    require_extra("hdf5", "reading HDF5", "h5py")
    with _demos(path) as data:
        demos = sorted((name for name in data if name.startswith("demo")), key=natural)
        names = [name for name in demos if _cameras(_member(data, name))]
        if not names:
            raise InputError(
                f"{path} has no images, only low-dimensional states; render them with robomimic's dataset_states_to_obs"
            )
        first = data[names[0]]
        spec = _spec(data, _member(first, "actions").shape[1]) if "actions" in list(first) else None
    problems = [f"{name} has no images" for name in sorted(set(demos) - set(names), key=natural)]
    return Dataset("hdf5", spec, names, partial(_take, path), problems, spec.rate_hz if spec else None)


def _table(demo: Any, *names: str) -> np.ndarray:
    if (array := _member(demo, *names)).size > _MAX_VALUES:
        raise InputError(f"{array.name} has over {_MAX_VALUES:,} values")
    return as_table(array[()], array.name)


def _take(path: Path, name: str) -> Take:
    with _demos(path) as data:
        demo, convention = _member(data, name), data.attrs.get("macros_image_convention")
        keys = next((keys for keys in _PROPRIO if set(keys) <= set(demo["obs"])), ())
        upside_down = convention in ("opengl", b"opengl")
        said = _settings(data, "problem_info").get("language_instruction") or _settings(demo, "ep_meta").get("lang", "")
        return Take(
            {camera: partial(_frames, path, name, camera, upside_down) for camera in _cameras(demo)},
            proprio=np.hstack([_table(demo, "obs", key) for key in keys]) if keys else None,
            actions=_table(demo, "actions") if "actions" in list(demo) else None,
            instruction="".join(said).strip('" ') or None,
            # LIBERO, which alone names a convention, stores each action beside the picture that followed it.
            valid_actions=(0 if convention is None else 1, None),
        )


def _frames(path: Path, name: str, camera: str, upside_down: bool, side: int | None) -> Iterator[np.ndarray]:
    with _demos(path) as data:
        array = _member(data, name, "obs", camera)
        if (pixels := array.shape[1] * array.shape[2]) > MAX_PIXELS:
            raise InputError(f"the frames of {array.name} are too large: the limit is {MAX_PIXELS:,} pixels")
        step = MAX_PIXELS // max(pixels, 1)
        for start in range(0, len(array), step):
            yield from array[start : start + step][:, :: -1 if upside_down else 1]
