"""Where a LeRobot dataset's metadata says that its episodes are, in versions 2.0, 2.1 and 3.0."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gengoal.data.names import filled, inside
from gengoal.errors import InputError

INFO, OURS = "meta/info.json", "meta/gengoal.json"
"""The second, which only an export has, keeps what LeRobot has no place for."""
SCALARS = ("episode_index", "frame_index", "timestamp", "task_index")
"""Their declared shape is [1], and some writers store them so."""
VERSIONS = ("v2.0", "v2.1", "v3.0")


@dataclass(frozen=True)
class Clip:
    path: Path
    begin: float = -math.inf
    end: float = math.inf
    """Seconds. Each is half a frame before a frame's time, so that rounding in the metadata cannot pick another."""


@dataclass(frozen=True)
class Entry:
    """One episode."""

    rows: Path
    clips: dict[str, Clip]
    length: int | None
    task: str | None


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> Any:
    """Those of `columns` that the file has, or else all but statistics."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            table = file.read([k for k in names if (k in columns if columns else not k.startswith("stats/"))])
        for index, name in enumerate(table.column_names):
            if name in SCALARS and pa.types.is_nested(table[name].type):
                table = table.set_column(index, name, table[name].combine_chunks().flatten())
        return table
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error


class Layout:
    """Totals, splits and declared codecs are often wrong, so nothing is read from them."""

    def __init__(self, root: Path) -> None:
        self.root, self.problems = root, list[str]()
        self.info = json.loads((root / INFO).read_bytes())
        self.version = self.info.get("codebase_version")
        if self.version not in VERSIONS:
            raise InputError(f"{root} has the unknown LeRobot version {self.version}; {', '.join(VERSIONS)} are read")
        if self.info.get("storage_format"):
            raise InputError(f"{root} is stored as {self.info['storage_format']}, and only parquet is read")
        self.fps, self.features = float(self.info["fps"]), dict(self.info["features"])
        if not 0 < self.fps < math.inf:
            raise InputError(f"{root / INFO} gives a frame rate of {self.fps}")
        self.cameras = [key for key, feature in self.features.items() if _is_camera(feature)]
        self.videos = [key for key in self.cameras if self.features[key]["dtype"] == "video"]
        self.ours = json.loads((root / OURS).read_bytes()) if (root / OURS).is_file() else {}

    def entries(self) -> dict[int, Entry]:
        return dict(sorted(self._joined() if self.version == "v3.0" else self._separate(), key=lambda pair: pair[0]))

    def tasks(self) -> dict[int, str | None]:
        if (path := self.root / "meta/tasks.parquet").is_file():
            rows = self._parquet_rows(path)
        else:
            rows = list(self._json_lines(self.root / "meta/tasks.jsonl"))
        return {row["task_index"]: row.get("task", row.get("__index_level_0__")) for row in rows}

    def _path(self, template: str, **values: int | str) -> Path:
        return inside(self.root, filled(self.info[template], **values))

    def _separate(self) -> Iterator[tuple[int, Entry]]:
        """Version 2. A recording that was interrupted may have an episode's files and not yet its line."""
        listed = {int(row["episode_index"]): row for row in self._json_lines(self.root / "meta/episodes.jsonl")}
        stems = (re.fullmatch(r"episode_(\d+)", path.stem) for path in self.root.glob("data/*/*.parquet"))
        for index in {*listed, *(int(stem[1]) for stem in stems if stem)}:
            place = {"episode_index": index, "episode_chunk": index // self.info.get("chunks_size", 1000)}
            clips = {key: Clip(self._path("video_path", video_key=key, **place)) for key in self.videos}
            yield index, _entry(listed.get(index, {}), self._path("data_path", **place), clips)

    def _joined(self) -> Iterator[tuple[int, Entry]]:
        """Version 3, in which each camera has its own files and offsets."""

        def place(row: dict[str, Any], prefix: str) -> dict[str, int]:
            return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}

        for path in sorted(self.root.glob("meta/episodes/*/[!.]*.parquet")):
            for row in self._parquet_rows(path):
                clips = {
                    key: Clip(
                        self._path("video_path", video_key=key, **place(row, f"videos/{key}")),
                        *(row[f"videos/{key}/{end}_timestamp"] - 0.5 / self.fps for end in ("from", "to")),
                    )
                    for key in self.videos
                }
                yield int(row["episode_index"]), _entry(row, self._path("data_path", **place(row, "data")), clips)

    def _parquet_rows(self, path: Path) -> list[dict[str, Any]]:
        try:
            return read_parquet(path).to_pylist()
        except InputError as error:
            self.problems.append(str(error))
            return []

    def _json_lines(self, path: Path) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(path.read_bytes().splitlines() if path.is_file() else (), 1):
            try:
                yield from [json.loads(line)] if line.strip() else []
            except ValueError:
                self.problems.append(f"line {number} of {path} is cut short or damaged")


def _entry(row: dict[str, Any], rows: Path, clips: dict[str, Clip]) -> Entry:
    tasks = row.get("tasks") or [None]
    return Entry(rows, clips, row.get("length"), tasks if isinstance(tasks, str) else tasks[0])


def _is_camera(feature: dict[str, Any]) -> bool:
    info = (feature.get("info") or {}) | (feature.get("video_info") or {})
    depth = info.get("is_depth_map") or info.get("video.is_depth_map")
    return feature["dtype"] in ("video", "image") and not depth
