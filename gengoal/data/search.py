"""Finding the datasets at or below a path, by the names of their files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from gengoal.data import bridge, hdf5, plain, rlds, video
from gengoal.data.episode import Dataset
from gengoal.data.lerobot import open_lerobot
from gengoal.data.lerobot_layout import INFO
from gengoal.data.names import natural
from gengoal.data.npz import open_npz
from gengoal.data.store import MANIFEST, EpisodeStore
from gengoal.errors import InputError, as_problem

MAX_DEPTH = 32
_FILES = (
    dict.fromkeys((*video.SUFFIXES, *plain.PICTURE_SUFFIXES), "media")
    | dict.fromkeys(hdf5.SUFFIXES, "hdf5")
    | {".npz": "npz"}
)
_FOLDERS = ("store", "lerobot", "rlds", "bridge", "soar")
_LITTER = ("__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")
Found = list[tuple[Path, Dataset]]


def _folder_kind(folder: Path, names: Sequence[str]) -> str | None:
    if MANIFEST in names and (len(names) == 1 or any(name.startswith(("episode_", "models")) for name in names)):
        return "store"
    if (folder / INFO).is_file():
        return "lerobot"
    if any(map(rlds.SHARD.fullmatch, names)) or {"features.json", "dataset_info.json"} <= set(names):
        return "rlds"
    if any(name in names for name in bridge.PICKLES):
        return "bridge"
    if "eef_poses.npy" in names or {"trajectory.mp4", "actions.npy"} <= set(names):
        return "soar"
    if "model.safetensors" in names or (folder / "training/run.json").is_file():
        return "model"
    return "pictures of bridge" if "images0" in names else None


def is_dataset(folder: Path) -> bool:
    return _folder_kind(folder, os.listdir(folder)) not in (None, "model")


def _walk(path: Path, seen: set[Path], depth: int = 0) -> Iterator[tuple[str, Path]]:
    """The kind of each dataset's folder and of each file outside them. Hidden names and link loops are passed over."""
    if not path.is_dir():
        if kind := _FILES.get(path.suffix.lower()):
            yield kind, path
    elif path.resolve() not in seen:
        if depth > MAX_DEPTH:
            raise InputError(f"{path} is more than {MAX_DEPTH} folders deep")
        seen.add(path.resolve())
        names = [name for name in os.listdir(path) if not name.startswith(".") and name not in _LITTER]
        if kind := _folder_kind(path, names):
            yield kind, path
        if kind in (None, "pictures of bridge"):
            for name in sorted(names, key=natural):
                yield from _walk(path / name, seen, depth + 1)


def search(root: Path, paths: Sequence[Path], cameras: Sequence[str]) -> tuple[Found, list[str]]:
    """The datasets in `paths`, which lie in `root`, each with its place, and why any others cannot be opened.

    Videos and pictures count only in those of `paths` that hold no dataset, beside which they are mostly previews.
    Among them, `cameras` are patterns for files.
    """
    kinds, seen = defaultdict(list), set[Path]()
    media = {}
    for path in paths:
        walked = list(_walk(path, seen))
        media[path] = [place for kind, place in walked if kind == "media"]
        for kind, place in walked:
            kinds[kind].append(place)
    filmed = {path.with_suffix("") for path in kinds["media"]}
    openers: list[tuple[Path, Callable[[], Dataset]]] = [
        *((path, partial(_open_store, path)) for path in kinds["store"]),
        *((path, partial(open_lerobot, path, cameras)) for path in kinds["lerobot"]),
        *((path, partial(rlds.open_rlds, path)) for path in kinds["rlds"]),
        *((path, partial(hdf5.open_hdf5, path)) for path in kinds["hdf5"]),
        *((path, partial(open_npz, path)) for path in kinds["npz"] if path.with_suffix("") not in filmed),
    ]
    if kinds["bridge"]:
        folders = sorted(kinds["bridge"] + kinds["pictures of bridge"], key=natural)
        openers.append((root, partial(bridge.open_bridge, root, folders)))
    if kinds["soar"]:
        openers.append((root, partial(bridge.open_soar, root, kinds["soar"])))
    found, problems = _open_all(openers)
    datasets = [*(place for place, _ in found if place != root), *(place for kind in _FOLDERS for place in kinds[kind])]
    taken = {folder for place in datasets for folder in (place, *place.parents)}
    if unread := [file for path in taken & set(media) for file in media[path] if file.suffix.lower() in video.SUFFIXES]:
        problems.append(f"{len(unread)} videos outside any dataset, such as {min(unread)}, are read only if named")
    if not (loose := [file for path in paths if path not in taken for file in media[path]]):
        return found, problems
    # Beside other datasets, cameras are theirs.
    files = [path for path in loose if not cameras or any(_matches(path, each) for each in cameras)]
    files = loose if found and not files else files
    if not files:
        example = loose[0].relative_to(root)
        raise InputError(
            f"in a plain folder a camera is a pattern, and {cameras[0]!r} matches no file such as {example}"
        )
    filmed_only, more = _open_all([(root, partial(plain.open_plain, root, files))])
    return found + filmed_only, more + problems * bool(found or not filmed_only)


def _open_store(folder: Path) -> Dataset:
    return EpisodeStore(folder).dataset()


def _matches(path: Path, pattern: str) -> bool:
    """Such as `*/0.mp4`, or the name of each episode's video or folder of pictures."""
    return bool(pattern.strip("./")) and any(each.match(pattern) for each in (path, path.with_suffix(""), path.parent))


def _open_all(openers: Sequence[tuple[Path, Callable[[], Dataset]]]) -> tuple[Found, list[str]]:
    found, problems = [], []
    for place, opener in openers:
        try:
            dataset = opener()
        except InputError as error:
            problems.append(as_problem(error))
            continue
        if dataset:
            found.append((place, dataset))
        else:
            problems += dataset.problems
    return found, problems
