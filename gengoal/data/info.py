"""True counts for a dataset, and what is wrong with it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from gengoal.data import Data, load_episodes
from gengoal.data.episode import Dataset, Take
from gengoal.data.names import ranges
from gengoal.errors import InputError, as_problem
from gengoal.parallel import map_threads

BLACK = 20
"""No value of a black frame is above this. Video's limited range puts black at 16."""
_SIDE = 64
_SAME = 3
_FROZEN_FRAMES, _FROZEN_SECONDS, _FROZEN_TRAVEL = 5, 0.5, 0.25
_NAMED = 5


@dataclass(frozen=True)
class DataInfo:
    format: str
    episodes: int
    frames: int
    cameras: list[str]
    action_dim: int | None
    problems: list[str]


@dataclass
class _Survey:
    """Of one episode. One that cannot be read has no counts."""

    problems: list[str]
    counts: dict[str, int] = field(default_factory=dict)
    extremes: dict[str, np.ndarray] = field(default_factory=dict)


def _frozen(same: list[bool], take: Take, rate_hz: float | None) -> str | None:
    """A still picture is a fault if the arm moved meanwhile or, with no record of that, if it lasts."""
    shortest, first, pose = max(_FROZEN_FRAMES, _FROZEN_SECONDS * (rate_hz or 0)), 0, take.proprio
    for still, run in groupby(same):
        last = first + len(list(run))
        if still and last - first + 1 >= min(shortest, max(len(same) + 1, _FROZEN_FRAMES)):
            if pose is not None and pose.ndim == 2 and len(pose) > last:
                moved = (np.ptp(pose[first : last + 1], axis=0) > _FROZEN_TRAVEL * np.ptp(pose, axis=0)).sum() > 1
            else:
                moved = last - first >= max(2 * shortest, 0.3 * len(same))
            if moved or last - first == len(same):
                return f"frozen from frame {first} to {last}"
        first = last
    return None


def _watch(take: Take, camera: str, rate_hz: float | None) -> tuple[int, str | None]:
    """How many frames the camera has, and what is wrong with them."""
    black, same, held = [], [], None
    for number, frame in enumerate(take.frames(camera, _SIDE)):
        step = max(min(frame.shape[:2]) // _SIDE, 1)
        small = frame[::step, ::step].astype(np.int16)
        black += [number] * bool(small.max() <= BLACK)
        same.append(held is not None and bool(np.abs(small - held).max() <= _SAME))
        held = held if same[-1] else small
    if black:
        return len(same), "black" if len(black) == len(same) else f"black in frames {ranges(black)}"
    return len(same), _frozen(same[1:], take, rate_hz)


def _survey(dataset: Dataset, name: str) -> _Survey:
    try:
        take = dataset.open(name)
        watched = {camera: _watch(take, camera, dataset.rate_hz) for camera in take.cameras}
    except InputError as error:
        return _Survey([as_problem(error)])
    counts = {camera: count for camera, (count, _) in watched.items()}
    faults = [f"camera {camera} is {fault}" for camera, (_, fault) in watched.items() if fault]
    tables = {"action": take.actions, "proprio": take.proprio}
    extremes = {
        k: np.stack([t.min(0), t.max(0)]) for k, t in tables.items() if t is not None and t.ndim == 2 and t.size
    }
    return _Survey(
        [*take.misfits(counts, dataset.action_spec), *take.non_finite(), *faults, *take.remarks], counts, extremes
    )


def grouped(problems: list[tuple[str, str]]) -> list[str]:
    """One line for each distinct problem, from pairs of an episode's name and a problem."""
    names = defaultdict(list)
    for name, problem in problems:
        names[problem].append(name)
    more = {problem: f" and {len(each) - _NAMED} more" * (len(each) > _NAMED) for problem, each in names.items()}
    return [f"{', '.join(each[:_NAMED])}{more[problem]}: {problem}" for problem, each in names.items()]


def data_info(data: Data, *, progress: bool = False, **reading: Any) -> DataInfo:
    """Read every frame. An episode that cannot be read is listed as a problem and not counted.

    `reading` takes the options of `load_episodes`.
    """
    dataset, lengths, faults = load_episodes(data, **reading), [], []
    cameras: dict[str, None] = {}
    extremes = defaultdict(list)
    surveys = map_threads(partial(_survey, dataset), dataset.names, "reading", progress)
    for name, survey in zip(dataset.names, surveys, strict=True):
        faults += [(name, problem) for problem in survey.problems]
        lengths += list(survey.counts.values())[:1]
        cameras |= dict.fromkeys(survey.counts)
        for kind, rows in survey.extremes.items():
            extremes[kind, rows.shape[1]].append(rows)
    if not lengths:
        raise InputError(f"no episode can be read: {grouped(faults)[0]}")
    problems = [*dataset.conflicts, *dataset.problems, *grouped(faults)]
    for (kind, size), tables in extremes.items():
        if constant := np.flatnonzero(np.ptp(np.concatenate(tables), axis=0) == 0).tolist():
            problems.append(f"{len(constant)} of {size} {kind} dimensions are constant: {ranges(constant)}")
    action_dim = dataset.action_spec.size if dataset.action_spec else None
    return DataInfo(dataset.format, len(lengths), sum(lengths), list(cameras), action_dim, problems)
