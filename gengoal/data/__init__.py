"""Episodes, and the formats they are read from."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from gengoal.actions import ActionSpec
from gengoal.data.cameras import only, scene_first
from gengoal.data.conventions import declared, read_spec
from gengoal.data.episode import Dataset, Take
from gengoal.data.instructions import with_instructions
from gengoal.data.names import natural
from gengoal.data.plain import is_frame
from gengoal.data.rlds import SHARD
from gengoal.data.search import Found, is_dataset, search
from gengoal.errors import InputError
from gengoal.files import require_not_input
from gengoal.hub import download, is_hub_id

Location: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Location | Sequence[Location] | Dataset
_FORMATS = "LeRobot, RLDS, HDF5, Bridge, SOAR, .npz, videos, numbered pictures or a folder from collect or explore"


def load_episodes(
    data: Data,
    *,
    cameras: str | Sequence[str] = (),
    instructions: Location | None = None,
    actions: ActionSpec | str | None = None,
) -> Dataset:
    """Open files, folders, patterns or a LeRobot dataset's hub id as one sequence of episodes.

    `cameras` keeps only those, the scene's first. `instructions` is a CSV of file and instruction. `actions` says
    what actions mean where the files do not.
    """
    cameras = [cameras] if isinstance(cameras, str) else cameras
    if isinstance(data, Dataset):
        dataset, places = data, [Path(name) for name in data.names]
    else:
        sources = sources_of(data)
        paths = [path for source in sources for path in locate(source)]
        if not paths:
            raise InputError("name at least one dataset")
        root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
        found, problems = search(root, paths, cameras)
        if not found:
            nothing = f"{sources[0]} holds no episodes; gengoal reads {_FORMATS}"
            raise InputError("; ".join(problems[:3]) or nothing)
        found = [(place, _with_cameras(each, cameras)) for place, each in found]
        if actions:
            found = [(place, declared(each, read_spec(actions))) for place, each in found]
        dataset, places = _joined(root, found, problems), [at / name for at, each in found for name in each.names]
    if actions:
        dataset = declared(dataset, read_spec(actions))
    if instructions:
        dataset = with_instructions(dataset, places, Path(instructions))
    return _with_cameras(dataset, cameras) if isinstance(data, Dataset) and cameras else dataset


def _with_cameras(dataset: Dataset, cameras: Sequence[str]) -> Dataset:
    """A plain folder has one camera, and took `cameras` as patterns for its files."""
    if set(dataset.format.split("+")) <= {"videos", "images"}:
        return dataset
    return replace(
        dataset, open=lambda name: only(dataset.open(name), cameras) if cameras else scene_first(dataset.open(name))
    )


def locate(source: Location) -> list[Path]:
    """The absolute paths that a file, a folder, a pattern or a hub id stands for."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if path.exists():
        return [path.parent if SHARD.fullmatch(path.name) else path]
    if matches := glob.glob(os.path.expanduser(source), recursive=True):
        return [Path(os.path.abspath(match)) for match in sorted(matches, key=natural)]
    if is_hub_id(source):
        return [download(str(source), "dataset", ["meta/*", "data/*", "videos/*", "images/*"])]
    raise InputError(f"{source} does not exist")


def sources_of(data: Data) -> Sequence[Location]:
    return [] if isinstance(data, Dataset) else [data] if isinstance(data, str | os.PathLike) else data


def require_outside(out: Path, data: Data) -> None:
    """Source data is never written to. A folder that merely has datasets somewhere below it may be."""
    for source in (Path(each).resolve() for each in sources_of(data)):
        for folder in (out.resolve(), *out.resolve().parents):
            if folder.is_relative_to(source) and folder.is_dir() and is_dataset(folder):
                raise InputError(f"{out} is inside the dataset {folder}, which is only read; write elsewhere")


def require_not_dataset_image(output_path: Path, data: Data) -> None:
    """Raise `InputError` if `output_path` exists and is a frame or a goal image of `data`."""
    if not output_path.exists():
        return
    path, sources = output_path.resolve(), [each.resolve() for source in sources_of(data) for each in locate(source)]
    require_not_input(output_path, sources)
    # The origin of an opened dataset is unknown, so every dataset's images are protected from it.
    parents = [each for each in path.parents if not sources or any(map(each.is_relative_to, sources))]
    if parents and (is_frame(path) or any(is_dataset(each) for each in parents[1:] if os.access(each, os.R_OK))):
        raise InputError(f"the output {output_path} would replace an image of the dataset; choose another --out")


def _joined(root: Path, found: Found, problems: list[str]) -> Dataset:
    if len(found) == 1:
        return replace(found[0][1], problems=[*problems, *found[0][1].problems])
    first_place, first = next((pair for pair in found if pair[1].action_spec), found[0])
    homes: dict[str, tuple[Dataset, str]] = {}
    for place, dataset in found:
        prefix = place.relative_to(root)
        homes |= {(prefix / name).as_posix(): (dataset, name) for name in dataset.names}
        problems += [f"{prefix}: {problem}" for problem in dataset.problems]
    conflicts = [
        f"the actions of {first_place} and {place} differ: {difference}"
        for place, dataset in found
        if (difference := first.differences(dataset))
    ]

    def take(name: str) -> Take:
        return homes[name][0].open(homes[name][1])

    formats = "+".join(dict.fromkeys(dataset.format for _, dataset in found))
    spec = None if conflicts else first.action_spec
    return Dataset(formats, spec, list(homes), take, problems, first.rate_hz, first.action_names, conflicts)
