"""Writing the files of a LeRobot v3.0 dataset, an episode at a time."""

import json
import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gengoal.data.episode import Dataset, Take
from gengoal.data.export_stats import Stats, as_lists, measure, pooled
from gengoal.data.export_video import CHUNK_FILES, VIDEO_PATH, Reel, file_place
from gengoal.data.lerobot import RECORDED_TIME
from gengoal.data.lerobot_layout import INFO, OURS

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_MAX_TABLE_BYTES = 100 * 2**20
_SAMPLE_ROWS = 200_000


@dataclass
class Outline:
    """What one episode has. One that cannot be exported has only a problem."""

    problem: str = ""
    length: int = 0
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    columns: dict[str, tuple[int, str]] = field(default_factory=dict)


def row_tables(take: Take, length: int) -> dict[str, np.ndarray]:
    tables = {"action": take.actions, "observation.state": take.proprio}
    if take.timestamps is not None and take.timestamps.shape == (length,):
        tables[RECORDED_TIME] = take.timestamps.astype(float)[:, None]
    return {key: rows for key, rows in tables.items() if rows is not None}


class Writer:
    """A LeRobot dataset gives every episode the same features."""

    def __init__(self, root: Path, dataset: Dataset, outlines: list[Outline], fps: int, lossy: bool) -> None:
        self.root, self.dataset, self.fps, self.reels = root, dataset, fps, dict[str, Reel]()
        for camera, shape in (pair for outline in outlines for pair in outline.shapes.items()):
            if camera not in self.reels:
                key = re.sub(r"[^\w.-]", "_", camera)
                key = key if key.startswith("observation.") else f"observation.images.{key}"
                key += f"_{len(self.reels)}" * any(reel.key == key for reel in self.reels.values())
                self.reels[camera] = Reel(root, key, shape, fps, lossy)
        self.columns = {
            k: v for k, v in outlines[0].columns.items() if all(o.columns.get(k, (0,))[0] == v[0] for o in outlines)
        }
        self.stride = sum(outline.length for outline in outlines) // _SAMPLE_ROWS + 1
        self.episodes, self.pending, self.tasks = list[dict[str, Any]](), list[Any](), dict[str, int]()
        self.stats, self.samples = defaultdict[str, list[Stats]](list), defaultdict[str, list[np.ndarray]](list)
        self.ours: dict[str, dict[str, Any]] = {}
        self.dtypes: dict[str, tuple[int, str]] = {}
        self.frames = self.files = self.bytes = 0

    def add(self, take: Take, length: int) -> None:
        import pyarrow as pa

        index, steps, tables = len(self.episodes), np.arange(length), row_tables(take, length)
        task = take.instruction or ""
        ours: dict[str, Any] = {"fault": take.fault, "last_action_added": len(tables.get("action", steps)) < length}
        if ours["last_action_added"]:
            tables["action"] = np.vstack([tables["action"], self._holding(tables["action"])])
        if take.valid_actions != (0, None):
            ours["valid_actions"] = take.valid_actions
        if take.rewordings:
            ours["rewordings"] = list(take.rewordings)
        if take.goal is not None:
            ours["goal"] = f"meta/goals/episode-{index:06d}.png"
            Image.fromarray(take.goal).save(self._new(ours["goal"]))
        self.ours |= {str(index): ours} if any(ours.values()) else {}
        tables = {key: tables[key].astype(dtype) for key, (_, dtype) in self.columns.items()}
        standard: dict[str, np.ndarray] = {
            "timestamp": (steps / self.fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(length, index),
            "index": self.frames + steps,
            "task_index": np.full(length, self.tasks.setdefault(task, len(self.tasks))),
        }
        tables.update({key: column[:, None] for key, column in standard.items()})
        self.dtypes = {key: (rows.shape[1], rows.dtype.name) for key, rows in tables.items()}
        vectors: dict[str, Any] = {
            key: pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]) for key, rows in tables.items()
        }
        self.pending.append(pa.table({k: v.values if v.type.list_size == 1 else v for k, v in vectors.items()}))

        row: dict[str, Any] = {"episode_index": index, "tasks": [task], "length": length}
        row |= {f"data/{name}": number for name, number in file_place(self.files).items()}
        row |= {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
        for camera, reel in self.reels.items():
            black = repeat(np.zeros((reel.height, reel.width, 3), np.uint8), length)
            place, tables[reel.key] = reel.add(take.frames(camera) if camera in take.cameras else black)
            row |= place
        for key, rows in tables.items():
            self.stats[key].append(measure(rows, length))
            self.samples[key].append(rows[:: self.stride * len(rows) // length + (key not in self.dtypes)].copy())
            lists = as_lists(self.stats[key][-1], key not in self.dtypes)
            row |= {f"stats/{key}/{name}": values for name, values in lists.items()}
        self.episodes.append(row | {f"meta/episodes/{name}": 0 for name in file_place(0)})
        self.frames, self.bytes = self.frames + length, self.bytes + self.pending[-1].nbytes
        if self.bytes > _MAX_TABLE_BYTES:
            self._flush()

    def _holding(self, actions: np.ndarray) -> np.ndarray:
        """For a last frame that has no action: no displacement where that is known, or else the action before."""
        spec, last = self.dataset.action_spec, actions[-1].copy() if len(actions) else np.zeros(actions.shape[1])
        if spec and spec.delta:
            last[: spec.size - (spec.gripper_open is not None)] = 0
        return last

    def _new(self, relative: str) -> Path:
        (self.root / relative).parent.mkdir(parents=True, exist_ok=True)
        return self.root / relative

    def _flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.pending:
            pq.write_table(pa.concat_tables(self.pending), self._new(_DATA_PATH.format(**file_place(self.files))))
            self.pending, self.files, self.bytes = [], self.files + 1, 0

    def _write_tasks(self) -> None:
        """LeRobot reads them with pandas, and needs the text to be the index."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
        columns = [
            {"name": k, "field_name": k, "pandas_type": a, "numpy_type": b, "metadata": None}
            for k, (a, b) in kinds.items()
        ]
        pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
        tasks = pa.table(
            {"task_index": list(self.tasks.values()), "task": list(self.tasks)}, metadata={"pandas": pandas}
        )
        pq.write_table(tasks, self._new("meta/tasks.parquet"))

    def finish(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._flush()
        self._write_tasks()
        pq.write_table(pa.Table.from_pylist(self.episodes), self._new("meta/episodes/chunk-000/file-000.parquet"))
        spec = self.dataset.action_spec
        features: dict[str, Any] = {
            key: {"dtype": dtype, "shape": [size], "names": None} for key, (size, dtype) in self.dtypes.items()
        }
        if spec and "action" in features:
            features["action"]["names"] = spec.names or self.dataset.action_names
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self.episodes),
            "total_frames": self.frames,
            "total_tasks": len(self.tasks),
            "chunks_size": CHUNK_FILES,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self.fps,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": _DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": {reel.key: reel.feature for reel in self.reels.values()} | features,
        }
        stats = {
            k: as_lists(pooled(each, np.concatenate(self.samples[k])), k not in features)
            for k, each in self.stats.items()
        }
        ours = {"action_spec": asdict(spec) if spec else None, "episodes": self.ours}
        for relative, content in ((OURS, ours), ("meta/stats.json", stats), (INFO, info)):
            self._new(relative).write_text(json.dumps(content, indent=2))
