"""Any episodes as a LeRobot v3.0 dataset."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gengoal.data import Data, Location, load_episodes, require_outside
from gengoal.data.episode import Dataset
from gengoal.data.export_writer import Outline, Writer, row_tables
from gengoal.data.info import grouped
from gengoal.data.lerobot import RECORDED_TIME
from gengoal.errors import InputError, as_problem, require_extra, require_range
from gengoal.files import contents, exclusive, populate_directory
from gengoal.parallel import map_threads

DEFAULT_FPS = 10


@dataclass(frozen=True)
class Export:
    episodes: int
    frames: int
    fps: int
    problems: list[str]
    """What was left out or changed."""


def _outline(dataset: Dataset, name: str) -> Outline:
    """Every frame is decoded, so that no episode fails when half of it is written."""
    try:
        take = dataset.open(name)
        shapes = {camera: next(take.frames(camera)).shape for camera in take.cameras}
        counts = {camera: sum(1 for _ in take.frames(camera, 16)) for camera in take.cameras}
    except InputError as error:
        return Outline(as_problem(error))
    if misfits := take.misfits(counts, dataset.action_spec):
        return Outline(misfits[0])
    length = next(iter(counts.values()))
    columns = {
        k: (t.shape[1], "float64" if t.dtype == float else "float32") for k, t in row_tables(take, length).items()
    }
    return Outline("", length, shapes, columns)


def data_export(
    data: Data, out: Location, *, fps: int | None = None, lossy: bool = False, progress: bool = False, **reading: Any
) -> Export:
    """Write every whole episode to the new or empty directory `out`, whose files appear only once all are written.

    `fps` is for data whose files give no rate. `reading` takes the options of `load_episodes`.
    """
    require_extra("lerobot", "writing LeRobot datasets", "pyarrow")
    folder, dataset = Path(out).resolve(), load_episodes(data, **reading)
    require_outside(folder, data)
    if dataset.conflicts:
        raise InputError(dataset.conflicts[0])
    rate = dataset.action_spec and dataset.action_spec.rate_hz
    if fps and rate and fps != round(rate):
        raise InputError(f"the actions were sent at {rate:g} Hz, not {fps}")
    fps = max(round(rate or dataset.rate_hz or DEFAULT_FPS), 1) if fps is None else fps
    require_range("the frame rate", fps, 1, 1000)
    with exclusive(folder):
        if contents(folder):
            raise InputError(f"{out} is not empty; choose a new or empty folder")
        return _write_dataset(dataset, folder, fps, lossy, progress)


def _write_dataset(dataset: Dataset, output_directory: Path, fps: int, lossy: bool, progress: bool) -> Export:
    outlines = dict(
        zip(dataset.names, map_threads(partial(_outline, dataset), dataset.names, "checking", progress), strict=True)
    )
    problems = grouped([(name, f"left out: {each.problem}") for name, each in outlines.items() if each.problem])
    if not (whole := {name: each for name, each in outlines.items() if not each.problem}):
        raise InputError(f"no episode can be exported: {problems[0]}")
    with populate_directory(output_directory, last_entry="meta") as staging_directory:
        writer = Writer(staging_directory, dataset, list(whole.values()), fps, lossy)
        if dropped := {key for each in whole.values() for key in each.columns} - {*writer.columns, RECORDED_TIME}:
            raise InputError(f"the episodes do not all have the same {' and '.join(dropped)}; export them apart")
        try:
            for name in tqdm(whole, "writing", unit="episode", leave=False, disable=None if progress else True):
                writer.add(dataset.open(name), whole[name].length)
        finally:
            for reel in writer.reels.values():
                reel.close()
        writer.finish()
    for camera, reel in writer.reels.items():
        problems += [f"camera {camera} was cropped and scaled to {reel.width} x {reel.height}"] * reel.resized
        problems += grouped(
            [(k, f"camera {camera} is absent, and written black") for k in whole if camera not in whole[k].shapes]
        )
    return Export(len(whole), writer.frames, fps, [*dataset.problems, *problems])
