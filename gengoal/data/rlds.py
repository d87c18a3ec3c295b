"""RLDS datasets as TFDS lays them out: Bridge, DROID and Open X-Embodiment. One record is one episode."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data import conventions
from gengoal.data.episode import Dataset, Take, as_table
from gengoal.data.names import natural
from gengoal.data.tfrecords import index_records, read_example
from gengoal.errors import InputError, require_extra
from gengoal.images import MAX_PIXELS, decode_picture

SHARD = re.compile(r".*-(?P<split>\w+)\.tfrecord-\d+-of-\d+")
_OBSERVATION = "steps/observation/"
_PROPRIO = (
    ("state",),
    ("proprio",),
    ("cartesian_position", "gripper_position"),
    ("robot_state",),
    ("robot_obs",),
    ("base_pose_tool_reached", "gripper_closed"),
    ("end_effector_cartesian_pos",),
    ("joint_states", "gripper_states"),
    ("joint_pos",),
    ("joint_state",),
    ("effector_translation",),
)
"""The first of these that a dataset has is its proprioception."""
_ACTION_ORDER = ("world_vector", "rotation_delta")
_DROID = {
    "steps/action_dict/cartesian_position",
    "steps/observation/exterior_image_1_left",
    "episode_metadata/recording_folderpath",
}
_BLUE_FIRST = {
    "berkeley_autolab_ur5": ("hand_image",),
    "stanford_hydra_dataset_converted_externally_to_rlds": ("image", "wrist_image"),
    "utaustin_mutex": ("image", "wrist_image"),
    "berkeley_fanuc_manipulation": ("image", "wrist_image"),
}
_MIRRORED = re.compile(r"libero_\w+_no_noops")
"""OpenVLA's copies of LIBERO, whose upside-down pictures were turned round and not flipped."""


@dataclass(frozen=True)
class _Feature:
    kind: str
    shape: tuple[int, ...]
    dtype: str
    encoding: str

    @property
    def is_camera(self) -> bool:
        return self.dtype == "uint8" and len(self.shape) == 3 and self.shape[2] in (3, 4)

    @property
    def is_numbers(self) -> bool:
        return self.kind == "tensor" and self.dtype != "string" and min(self.shape, default=1) > 0

    def array(self, values: Any) -> np.ndarray:
        """(steps, *shape). TFDS keeps plain floats of every width as float32."""
        if self.encoding == "zlib":
            values = [zlib.decompressobj().decompress(each, 4 * MAX_PIXELS) for each in values]
        if self.encoding in ("bytes", "zlib"):
            return np.frombuffer(b"".join(values), self.dtype).reshape(-1, *self.shape)
        return np.array(values, np.uint8 if self.is_camera else np.float32).reshape(-1, *self.shape)


def _leaves(node: dict[str, Any], path: str = "") -> Iterator[tuple[str, _Feature]]:
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            yield from _leaves(child, f"{path}/{name}".lstrip("/"))
    elif "sequence" in node:
        yield from _leaves(node["sequence"]["feature"], path)
    elif kind := next((kind for kind in ("image", "tensor", "text") if kind in node), None):
        shape = tuple(map(int, node[kind].get("shape", {}).get("dimensions", ())))
        yield path, _Feature(kind, shape, node[kind].get("dtype", "string"), node[kind].get("encoding", "none"))


def _action_keys(features: Mapping[str, _Feature]) -> list[str]:
    """An action in several parts is laid out as translation, rotation, the rest by name, then the gripper."""
    keys = [k for k, f in features.items() if re.match(r"steps/actions?(/|$)", k) and f.is_numbers]
    first = {f"steps/action/{part}": place for place, part in enumerate(_ACTION_ORDER)}
    return sorted((k for k in keys if "terminate" not in k), key=lambda k: (first.get(k, 2 + ("grip" in k)), k))


def _spec(name: str, size: int, is_droid: bool) -> ActionSpec | None:
    if size == 7 and name in ("bridge", "bridge_dataset", "bridge_orig", "soar_dataset"):
        return conventions.BRIDGE
    if size == 7 and (is_droid or re.fullmatch(r"droid(_\d+)?", name)):
        return conventions.DROID
    if size == 7 and _MIRRORED.fullmatch(name):
        return conventions.robosuite()
    return ActionSpec(size) if size else None


def open_rlds(folder: Path) -> Dataset:
    require_extra("rlds", "reading RLDS", "google.protobuf", "google_crc32c")
    try:
        info = json.loads((folder / "dataset_info.json").read_bytes())
        features = dict(_leaves(json.loads((folder / "features.json").read_bytes())))
        name, layout = str(info["name"]), info.get("fileFormat", "tfrecord")
        listed = {split["name"]: sum(map(int, split.get("shardLengths", ()))) for split in info.get("splits", ())}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{folder} needs a sound dataset_info.json and features.json: {error}") from error
    if layout != "tfrecord":
        raise InputError(f"{folder} is stored as {layout}, and only tfrecord is read")
    cameras = sorted((k for k, f in features.items() if k.startswith(_OBSERVATION) and f.is_camera), key=natural)
    if not cameras:
        raise InputError(f"{folder} has no images among its steps' observations")
    records, problems = _records(folder, listed)
    actions = _action_keys(features)
    numbers = {key.removeprefix(_OBSERVATION) for key, feature in features.items() if feature.is_numbers}
    proprio = [_OBSERVATION + key for key in next((keys for keys in _PROPRIO if numbers.issuperset(keys)), ())]
    texts = sorted(key for key in features if re.search(r"language_instruction(_\d)?$", key))

    def take(episode: str) -> Take:
        values = read_example(*records[episode])

        def table(keys: Sequence[str]) -> np.ndarray | None:
            return np.hstack([as_table(features[key].array(values[key]), key) for key in keys]) if keys else None

        try:
            frames = {k.removeprefix(_OBSERVATION): partial(_frames, name, k, features[k], values[k]) for k in cameras}
            said = (text.strip() for key in texts for text in values.get(key, ()) if isinstance(text, bytes))
            instruction = next(filter(None, said), b"").decode(errors="replace") or None
            # By the RLDS specification the last step's action was never sent.
            return Take(frames, None, table(proprio), table(actions), instruction, valid_actions=(0, -1))
        except (KeyError, ValueError, TypeError, zlib.error) as error:
            raise InputError(f"its record does not match features.json: {error!r}") from error

    spec = _spec(name, sum(prod(features[key].shape) for key in actions), features.keys() >= _DROID)
    return Dataset("rlds", spec, list(records), take, problems, spec.rate_hz if spec else None)


def _records(folder: Path, listed: Mapping[str, int]) -> tuple[dict[str, tuple[Path, int, int]], list[str]]:
    """Where each episode is, and what is missing."""
    records, problems, found = {}, [], Counter[str]()
    for path in sorted(folder.glob("[!.]*")):
        if match := SHARD.fullmatch(path.name):
            places, cut = index_records(path)
            problems += [f"{path} is cut short after {len(places)} whole episodes"] * cut
            for place in places:
                records[f"{match['split']}/{found[match['split']]}"] = (path, *place)
                found[match["split"]] += 1
    if not records:
        raise InputError(f"{folder} has metadata only: {'; '.join(problems) or 'its .tfrecord files are missing'}")
    short = (
        f"split {split} has {found[split]} of its {n} episodes" for split, n in listed.items() if found[split] != n
    )
    return records, [*problems, *short]


def _frames(dataset: str, key: str, feature: _Feature, values: Any, side: int | None) -> Iterator[np.ndarray]:
    try:
        if feature.kind == "image":
            frames: Any = (np.asarray(decode_picture(data, f"a frame of {key}", side)) for data in values)
        else:
            frames = feature.array(values)[..., :3]
        for frame in frames:
            frame = frame[..., ::-1] if key.removeprefix(_OBSERVATION) in _BLUE_FIRST.get(dataset, ()) else frame
            yield frame[:, ::-1] if _MIRRORED.fullmatch(dataset) else frame
    except (ValueError, TypeError, OverflowError, zlib.error) as error:
        raise InputError(f"cannot read {key}: {error}") from error
