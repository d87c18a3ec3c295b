"""What the actions of known sources mean. Values are never rescaled: a model answers in its data's own units."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from operator import le
from pathlib import Path
from typing import Any

from gengoal.actions import ActionSpec
from gengoal.data.episode import Dataset
from gengoal.errors import InputError, choose
from gengoal.robots.real.file import read_robot_file
from gengoal.robots.sim.arms import ARMS

BRIDGE = ActionSpec(
    size=7,
    names=("x", "y", "z", "roll", "pitch", "yaw", "gripper"),
    units=("m", "m", "m", "rad", "rad", "rad", "fraction"),
    frame="base",
    rate_hz=5.0,
    delta=True,
    gripper_open=1.0,
    low=(-0.05, -0.05, -0.05, -0.25, -0.25, -0.25, 0.0),
    high=(0.05, 0.05, 0.05, 0.25, 0.25, 0.25, 1.0),
)
DROID = replace(BRIDGE, rate_hz=15.0, delta=False, gripper_open=0.0, low=None, high=None)
"""The wrist's target pose, though DROID's own description says joint velocities."""


def robosuite(full_scale: Sequence[float] = (0.05, 0.05, 0.05, 0.5, 0.5, 0.5), rate_hz: float = 20.0) -> ActionSpec:
    """The OSC_POSE controller. A value of 1 asks for `full_scale`, in metres and then radians about each axis."""
    units = (f"{scale:g} {unit}" for scale, unit in zip(full_scale, ("m",) * 3 + ("rad",) * 3, strict=True))
    names = ("x", "y", "z", "rx", "ry", "rz", "gripper")
    return ActionSpec(7, names, (*units, "sign"), "world", float(rate_hz), True, -1.0, (-1.0,) * 7, (1.0,) * 7)


KNOWN = {"bridge": BRIDGE, "droid": DROID, "robosuite": robosuite()} | {k: arm.action_spec for k, arm in ARMS.items()}


def read_spec(source: ActionSpec | str) -> ActionSpec:
    """A spec, the name of a known one, a robot file, or a JSON file of its fields."""
    if isinstance(source, ActionSpec):
        return source
    if source in KNOWN:
        return KNOWN[source]
    if source.lower().endswith(".toml"):
        return read_robot_file(source).action_spec
    if not Path(source).is_file():
        raise InputError(f"unknown actions {source!r}; give a JSON file, a robot file or one of {', '.join(KNOWN)}")
    try:
        return _typed_spec(json.loads(Path(source).read_bytes(), object_pairs_hook=_unrepeated))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{source} is not an action spec: {error}") from error


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"it gives {repeated[0]!r} twice")
    return dict(pairs)


def _typed_spec(entries: Any) -> ActionSpec:
    """A spec that a person wrote, which is checked more closely than one that gengoal stored."""
    if not isinstance(entries, dict) or "size" not in entries:
        raise InputError('it must be an object with a size, such as {"size": 4}')
    for key, value in entries.items():
        choose("key", key, vars(BRIDGE))
        if isinstance(vars(BRIDGE)[key], tuple) and not isinstance(value, list | None):
            raise InputError(f"{key} is a list with an entry for each action value")
    spec = ActionSpec.from_json(entries)
    if not all(isinstance(text, str) for text in (*(spec.names or ()), *(spec.units or ()), spec.frame or "")):
        raise InputError("names, units and frame are text")
    if spec.rate_hz is not None and not 0 < spec.rate_hz < inf:
        raise InputError(f"rate_hz must be above 0, not {spec.rate_hz}")
    if spec.low and spec.high and not all(map(le, spec.low, spec.high)):
        raise InputError("each low must be a number no larger than its high")
    return spec


def declared(dataset: Dataset, spec: ActionSpec) -> Dataset:
    """`dataset` with the meaning that its owner gives its actions, unless that contradicts what its files say."""
    if not (own := dataset.action_spec):
        return dataset
    if difference := own.differences(spec, [name for name, value in vars(own).items() if value is not None]):
        raise InputError(f"the files and --actions disagree: {difference}")
    return replace(dataset, action_spec=spec, action_names=None)
