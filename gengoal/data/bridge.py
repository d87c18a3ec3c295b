"""The raw folders of BridgeData and of SOAR, one an episode."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gengoal.data.conventions import BRIDGE
from gengoal.data.episode import Dataset, Take, as_table
from gengoal.data.pickles import read_pickle
from gengoal.data.plain import picture_frames
from gengoal.data.video import playable_seconds, video_frames
from gengoal.errors import InputError
from gengoal.images import SCENE_CAMERA

PICKLES = ("obs_dict.pkl", "policy_out.pkl")
SOAR_FILES = ("trajectory.mp4", "actions.npy", "eef_poses.npy")
_LAG_ENDED = "2021-07-23"
"""Bridge's camera ran one step behind until this day."""


def open_bridge(root: Path, folders: Sequence[Path]) -> Dataset:
    names, problems = [], []
    for folder in folders:
        lacking = [name for name in PICKLES if not (folder / name).is_file()]
        lacking += [gap for camera in _cameras(folder) or [folder / "images0"] if (gap := _first_gap(camera))]
        problems += [f"{folder} lacks {', '.join(lacking)}"] * bool(lacking)
        names += [str(folder.relative_to(root))] * (not lacking)
    return Dataset("bridge", BRIDGE, names, lambda name: _bridge_take(root / name), problems, BRIDGE.rate_hz)


def _cameras(folder: Path) -> list[Path]:
    return sorted(folder.glob("images[0-9]"))


def _numbers(camera: Path) -> set[int]:
    return {int(path.stem[3:]) for path in camera.glob("im_*.jpg") if path.stem[3:].isdecimal()}


def _first_gap(camera: Path) -> str | None:
    numbers = _numbers(camera)
    gaps = set(range(len(numbers) or 1)) - numbers
    return f"{camera.name}/im_{min(gaps)}.jpg" if gaps else None


def _instruction(path: Path) -> str | None:
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    return next(filter(None, (line.strip() for line in text.splitlines() if "confidence" not in line)), None)


def _bridge_take(folder: Path) -> Take:
    dates = re.findall(r"(\d{4}-\d\d-\d\d)_\d\d-\d\d-\d\d", str(folder.resolve()))
    lag = int(bool(dates) and dates[-1] < _LAG_ENDED)
    observed, commanded = (read_pickle(folder / name) for name in PICKLES)
    try:
        actions = np.array([row["actions"] if isinstance(row, dict) else row for row in commanded], np.float32)
        proprio = np.array(observed["state" if "state" in observed else "full_state"], np.float32)[lag:]
        timestamps = np.array(observed["time_stamp"], float)[lag:] if "time_stamp" in observed else None
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the pickles in {folder} are not in Bridge's layout: {error!r}") from error
    cameras = {
        camera.name: partial(picture_frames, [camera / f"im_{n}.jpg" for n in sorted(_numbers(camera))[lag:]])
        for camera in _cameras(folder)
    }
    return Take(cameras, timestamps, proprio, actions[: len(actions) - lag], _instruction(folder / "lang.txt"))


def open_soar(root: Path, folders: Sequence[Path]) -> Dataset:
    names, problems = [], []
    for folder in folders:
        if lacking := [name for name in SOAR_FILES if not (folder / name).is_file()]:
            problems.append(f"{folder} lacks {', '.join(lacking)}")
        elif playable_seconds(folder / SOAR_FILES[0]) < np.inf:
            problems.append(f"{folder / SOAR_FILES[0]} is cut short or damaged")
        else:
            names.append(str(folder.relative_to(root)))
    return Dataset("soar", BRIDGE, names, lambda name: _soar_take(root / name), problems, BRIDGE.rate_hz)


def _soar_take(folder: Path) -> Take:
    """Failed rollouts are kept, since their goals are taken in hindsight."""
    try:
        actions, poses = (as_table(np.load(folder / name, "r"), str(folder / name)) for name in SOAR_FILES[1:])
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"cannot read the arrays in {folder}: {error}") from error
    goal = next(video_frames(folder / "goals.mp4", None), None) if playable_seconds(folder / "goals.mp4") else None
    cameras = {SCENE_CAMERA: partial(video_frames, folder / SOAR_FILES[0])}
    return Take(cameras, None, np.array(poses), np.array(actions), _instruction(folder / "language_task.txt"), goal)
