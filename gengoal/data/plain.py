"""Plain folders: each video is an episode, and so is each run of numbered pictures."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import inf
from pathlib import Path

import numpy as np

from gengoal.data import video
from gengoal.data.episode import Dataset, Frames, Take
from gengoal.data.names import natural
from gengoal.errors import InputError
from gengoal.images import SCENE_CAMERA, read_picture

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm")


def picture_frames(paths: Sequence[Path], side: int | None) -> Iterator[np.ndarray]:
    return (np.asarray(read_picture(path, side)) for path in paths)


def _runs(pictures: Sequence[Path]) -> dict[str, list[Path]]:
    """One folder's pictures, grouped by their names less the number that counts frames, each group in order.

    A further number that follows a word, as in `cam1_0007.png`, tells runs apart. A bare one, as in a time, does not.
    """
    alike = defaultdict(list)
    for path in pictures:
        if re.search(r"\d", path.stem):
            alike[re.sub(r"\d+", "#", path.stem.casefold())].append(path)
    runs = defaultdict(list)
    for paths in alike.values():
        parts = [re.split(r"(\d+)", path.stem.casefold()) for path in paths]
        places = range(1, len(parts[0]), 2)
        counter = max(reversed(places), key=lambda place: len({each[place] for each in parts}))
        blank = {i for i in places if i == counter or not re.search(r"[a-z][_-]?$", parts[0][i - 1])}
        for path, each in zip(paths, parts, strict=True):
            runs["".join("#" if i in blank else part for i, part in enumerate(each))].append(path)
    return {name: sorted(paths, key=lambda path: natural(path.stem)) for name, paths in runs.items() if len(paths) > 1}


def is_frame(path: Path) -> bool:
    """Whether the image at `path` belongs to a numbered sequence in its directory."""
    images = [sibling for sibling in path.parent.iterdir() if sibling.suffix.lower() in PICTURE_SUFFIXES]
    return any(path in frames for frames in _runs(images).values())


def open_plain(root: Path, files: Sequence[Path]) -> Dataset:
    """Episodes are named by their path from `root`."""
    episodes: dict[str, Frames] = {}
    problems, folders, rate = [], defaultdict(list), None
    for path in files:
        if path.suffix.lower() in PICTURE_SUFFIXES:
            folders[path.parent].append(path)
        elif video.playable_seconds(path) < inf:
            problems.append(f"{path} is cut short or is not a video")
        else:
            episodes[path.relative_to(root).as_posix()] = partial(video.video_frames, path)
            rate = rate or _rate(path)
    kind = "+".join(["videos"] * bool(episodes) + ["images"] * any(map(_runs, folders.values())))
    for folder, pictures in folders.items():
        runs = _runs(pictures)
        for label, paths in runs.items():
            name = (folder / label if len(runs) > 1 else folder).relative_to(root).as_posix()
            if len({tuple(natural(path.stem)) for path in paths}) < len(paths):
                problems.append(f"two pictures in {folder} have the same number, so their order is unknown")
            else:
                episodes[folder.resolve().name if name == "." else name] = partial(picture_frames, paths)
    return Dataset(kind, None, sorted(episodes, key=natural), partial(_take, episodes), problems, rate)


def _rate(path: Path) -> float | None:
    try:
        return video.describe(path)[1]
    except InputError:  # It is named when it is read.
        return None


def _take(episodes: Mapping[str, Frames], name: str) -> Take:
    return Take({SCENE_CAMERA: episodes[name]})
