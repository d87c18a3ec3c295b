"""gengoal's own episode store: `dataset.json` and one compressed `.npz` an episode.

Each file appears by an atomic rename, so a killed writer leaves only whole episodes.
"""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data.arrays import reading_arrays
from gengoal.data.episode import Dataset, Episode, Take
from gengoal.errors import InputError
from gengoal.files import contents, replacing, uninterrupted

FORMAT_VERSION = 1
MANIFEST = "dataset.json"
_CAMERA, _NOTE = "camera.", "note."
logger = logging.getLogger("gengoal")


class EpisodeStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            version = manifest["format_version"]
            if version == FORMAT_VERSION:
                self.action_spec = ActionSpec.from_json(manifest["action_spec"])
                self.source = dict(manifest["source"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged: {error}") from error
        if version != FORMAT_VERSION:
            raise InputError(f"{folder} has episode format {version}, not {FORMAT_VERSION}; upgrade gengoal")

    @classmethod
    def create(cls, folder: Path, action_spec: ActionSpec, source: dict[str, Any]) -> "EpisodeStore":
        """Start a store in an empty folder, or reopen one that the same `source` began."""
        if store := cls.reopen(folder, action_spec, source):
            return store
        manifest = {"format_version": FORMAT_VERSION, "action_spec": asdict(action_spec)}
        with replacing(folder / MANIFEST) as unfinished:
            unfinished.write_text(json.dumps(manifest | {"source": source}, indent=2))
        return cls(folder)

    @classmethod
    def reopen(cls, directory: Path, action_spec: ActionSpec, source: dict[str, Any]) -> "EpisodeStore | None":
        """The store that the same `source` began, or None if `directory` is empty. Any other content is refused."""
        if not directory.exists() or not contents(directory):
            return None
        if (directory / MANIFEST).exists():
            store = cls(directory)
            if (store.source, store.action_spec) == (source, action_spec):
                store.quarantine_damaged_episodes()
                return store
            if store.source.get("kind") == source["kind"]:
                names = [name for name in store.source | source if store.source.get(name) != source.get(name)]
                began = ", ".join(f"{name} {store.source.get(name, 'unset')}" for name in names) or "other actions"
                advice = "repeat that or choose a new folder"
                raise InputError(f"{directory} holds other data, begun with {began}; {advice}")
        raise InputError(f"{directory} already holds other data; choose a new or empty folder")

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("episode_*.npz"))

    def indices(self) -> list[int]:
        return [int(number) for name in self.names() if (number := name[len("episode_") : -len(".npz")]).isdecimal()]

    def path(self, index: int) -> Path:
        return self.folder / f"episode_{index:07d}.npz"

    def quarantine_damaged_episodes(self) -> None:
        """Report each episode file that cannot be read, and rename it so that its index is recorded again."""
        for name in self.names():
            path = self.folder / name
            try:
                with reading_arrays(path) as arrays:
                    if arrays.zip and (member := arrays.zip.testzip()):
                        raise ValueError(f"{member} fails its checksum")
                    if not any(key.startswith(_CAMERA) for key in arrays):
                        raise ValueError("it holds no camera")
            except InputError as error:
                backups = (path.with_name(f"{name}.damaged-{number}") for number in count(1))
                backup = path.rename(next(each for each in backups if not each.exists()))
                logger.warning("%s. It is now %s, and will be recorded again.", error, backup.name)

    def write(self, index: int, episode: Episode, notes: Mapping[str, np.ndarray] | None = None) -> None:
        """`notes` are the writer's own. They share the episode's file, so that neither is there without the other."""
        if self.path(index).exists():
            raise InputError(f"{self.path(index)} already exists")
        arrays: dict[str, Any] = {_CAMERA + name: frames for name, frames in episode.cameras.items()}
        arrays |= {k: v for k, v in vars(episode).items() if k != "cameras" and v is not None}
        if not episode.rewordings:
            del arrays["rewordings"]
        arrays |= {_NOTE + name: note for name, note in (notes or {}).items()}
        with uninterrupted(), replacing(self.path(index)) as unfinished:
            np.savez_compressed(unfinished, **arrays)

    def open(self, name: str) -> Take:
        path = self.folder / name
        with reading_arrays(path) as arrays:
            cameras = {k.removeprefix(_CAMERA): partial(_frames, path, k) for k in arrays if k.startswith(_CAMERA)}
            if not cameras:
                raise InputError(f"{path} holds no camera")
            return Take(
                cameras,
                timestamps=arrays.get("timestamps"),
                proprio=arrays.get("proprio"),
                actions=arrays.get("actions"),
                instruction=str(arrays["instruction"]) if "instruction" in arrays else None,
                goal=arrays.get("goal"),
                fault=bool(arrays["fault"]),
                rewordings=tuple(map(str, arrays.get("rewordings", ()))),
            )

    def read(self, name: str) -> Episode:
        return Dataset("gengoal", self.action_spec, [name], self.open)[0]

    def notes(self, index: int) -> dict[str, np.ndarray]:
        with reading_arrays(self.path(index)) as arrays:
            return {name.removeprefix(_NOTE): arrays[name] for name in arrays if name.startswith(_NOTE)}

    def dataset(self) -> Dataset:
        return Dataset("gengoal", self.action_spec, self.names(), self.open, rate_hz=self.action_spec.rate_hz)


def _frames(path: Path, key: str, side: int | None) -> np.ndarray:
    with reading_arrays(path) as arrays:
        return arrays[key]
