"""LeRobot datasets: rows in parquet, and frames in videos or among the rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data.episode import Dataset, Frames, Take, as_table
from gengoal.data.lerobot_layout import INFO, SCALARS, Entry, Layout, read_parquet
from gengoal.data.names import inside, ranges
from gengoal.data.video import describe, playable_seconds, video_frames
from gengoal.errors import InputError, require_extra
from gengoal.images import decode_picture, find_camera, read_picture

RECORDED_TIME = "recorded_time"
"""An export's column for the times that were measured. LeRobot's own `timestamp` is only the row over the rate."""


def open_lerobot(root: Path, cameras: Sequence[str]) -> Dataset:
    """An episode is whole if it has the videos of `cameras` or, if none are named, of every camera that has any."""
    require_extra("lerobot", "reading LeRobot datasets", "pyarrow")
    try:
        return _Reader(Layout(root), cameras).dataset()
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"the metadata in {(root / INFO).parent} is damaged: {error!r}") from error


def _columns(features: dict[str, Any], *names: str) -> list[str]:
    """The first of `names` that is a column of numbers, or else every column below them, such as `action.left`."""
    numbers = [key for key, feature in features.items() if re.match("float|u?int|bool", feature["dtype"])]
    below = tuple(f"{name}." for name in names)
    return [name for name in names if name in numbers][:1] or [key for key in numbers if key.startswith(below)]


def _flat(names: Any) -> list[str]:
    if isinstance(names, dict):
        return list(names) if all(isinstance(value, int) for value in names.values()) else _flat(list(names.values()))
    return [name for each in names for name in _flat(each)] if isinstance(names, list) else [names] * bool(names)


class _Reader:
    def __init__(self, layout: Layout, wanted: Sequence[str]) -> None:
        self.layout, self.entries, self.tasks = layout, layout.entries(), layout.tasks()
        self.actions = _columns(layout.features, "action", "actions")
        self.proprio = _columns(layout.features, "observation.state", "state", "observation.states")
        if not layout.cameras:
            raise InputError(f"{layout.root} has no images: its features are {', '.join(layout.features)}")
        clips = [entry.clips for entry in self.entries.values()]
        self.absent = [key for key in layout.videos if not any(each[key].path.is_file() for each in clips)]
        present = [key for key in layout.cameras if key not in self.absent] or layout.cameras
        self.cameras = [key for key in present if key in {find_camera(name, present) for name in wanted}] or present
        self.table = lru_cache(3)(self._table)

    def dataset(self) -> Dataset:
        layout, lacks, playable, held = self.layout, defaultdict(list), cache(playable_seconds), cache(_episodes_in)
        whole = []
        for index, entry in self.entries.items():
            clips = [entry.clips[key] for key in self.cameras if key in entry.clips]
            if not entry.rows.is_file():
                lacks["their rows (.parquet files) are missing"].append(index)
            elif held(entry.rows) is None:
                lacks[f"{entry.rows} is cut short or damaged"].append(index)
            elif index not in (held(entry.rows) or ()):
                lacks[f"{entry.rows} has no rows for them"].append(index)
            elif not all(clip.path.is_file() for clip in clips):
                lacks["a video is missing"].append(index)
            elif short := [clip.path for clip in clips if playable(clip.path) < clip.end]:
                lacks[f"{short[0]} is cut short or damaged"].append(index)
            else:
                whole.append(index)
        problems = layout.problems + [
            f"episodes {ranges(indices)} are left out: {why}" for why, indices in lacks.items()
        ]
        if not whole:
            if not any(entry.rows.is_file() for entry in self.entries.values()) and not layout.problems:
                raise InputError(f"{layout.root} has metadata only: its rows (data/) and videos are missing")
            raise InputError(f"{layout.root} has no whole episode: {'; '.join(problems[:3])}")
        problems += [f"camera {key} is declared, but its videos are missing" for key in self.absent]
        if (total := layout.info.get("total_episodes", len(self.entries))) != len(self.entries):
            problems.append(f"{INFO} counts {total} episodes, but {len(self.entries)} are listed")

        size = sum(prod(layout.features[key]["shape"]) for key in self.actions)
        labels = tuple(_flat([layout.features[key].get("names") for key in self.actions]))
        spec = ActionSpec(size, rate_hz=layout.fps) if size else None
        if size and layout.ours.get("action_spec"):
            spec = ActionSpec.from_json(layout.ours["action_spec"])
        names = labels if spec and spec.opaque and len(labels) == size else None
        episodes = [f"episode {index}" for index in whole]
        return Dataset(f"lerobot {layout.version}", spec, episodes, self.take, problems, layout.fps, names)

    def _table(self, path: Path) -> tuple[Any, np.ndarray]:
        table = read_parquet(path, [*SCALARS, RECORDED_TIME, *self.actions, *self.proprio, *self.cameras])
        return table, table["episode_index"].to_numpy()

    def take(self, name: str) -> Take:
        index = int(name.split()[1])
        try:
            return self._take(index, self.entries[index])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"{self.entries[index].rows} does not match {INFO}: {error!r}") from error

    def _take(self, index: int, entry: Entry) -> Take:
        table, episodes = self.table(entry.rows)
        rows = table.take(np.flatnonzero(episodes == index))
        if "frame_index" in rows.column_names:
            rows = rows.sort_by("frame_index")
            if (np.diff(rows["frame_index"].to_numpy()) != 1).any():
                raise InputError("its frame_index skips or repeats, so its rows cannot be paired with its frames")
        remarks = [f"it has {len(rows)} rows, not the {entry.length} listed"] * (entry.length not in (None, len(rows)))
        cameras: dict[str, Frames] = {}
        for key in self.cameras:
            if clip := entry.clips.get(key):
                end = clip.end
                if end == np.inf and rows["timestamp"][0].as_py() == 0 and describe(clip.path)[0] == len(rows) + 1:
                    remarks.append(f"the video of {key} has a last frame that matches no row, and is not read")
                    end = (len(rows) - 0.5) / self.layout.fps
                cameras[key] = partial(video_frames, clip.path, begin=clip.begin, end=end)
            else:
                cameras[key] = partial(_embedded, self.layout.root, key, rows[key])
        ours = self.layout.ours.get("episodes", {}).get(str(index), {})
        actions = _numbers(rows, self.actions)
        times = RECORDED_TIME if RECORDED_TIME in rows.column_names else "timestamp"
        first, stop = ours.get("valid_actions", (0, None))
        task = self.tasks.get(rows["task_index"][0].as_py()) if "task_index" in rows.column_names else None
        return Take(
            cameras,
            timestamps=rows[times].to_numpy() if times in rows.column_names else None,
            proprio=_numbers(rows, self.proprio),
            actions=actions[:-1] if actions is not None and ours.get("last_action_added") else actions,
            instruction=str(task or entry.task or "").strip() or None,
            goal=np.asarray(read_picture(inside(self.layout.root, ours["goal"]))) if "goal" in ours else None,
            fault=bool(ours.get("fault")),
            valid_actions=(min(max(int(first), 0), 1), -1 if stop else None),
            remarks=remarks,
            rewordings=tuple(map(str, ours.get("rewordings", ()))),
        )


def _episodes_in(path: Path) -> set[int] | None:
    try:
        return set(read_parquet(path, ["episode_index"])["episode_index"].unique().to_pylist())
    except (InputError, KeyError):
        return None


def _numbers(rows: Any, keys: Sequence[str]) -> np.ndarray | None:
    """Vectors come as fixed or variable lists, of any depth."""
    tables = []
    for key in keys:
        values = rows[key].to_numpy()
        while values.dtype == object and isinstance(values.flat[0], np.ndarray):
            values = np.stack(list(values.flat)).reshape(len(rows), -1)
        tables.append(as_table(values, key))
    return np.hstack(tables) if tables else None


def _embedded(root: Path, key: str, column: Any, side: int | None) -> Iterator[np.ndarray]:
    for cell in column:
        picture = cell.as_py()
        if not isinstance(picture, dict) or not (picture.get("bytes") or picture.get("path")):
            raise InputError(f"a row has no picture for {key}")
        yield np.asarray(
            decode_picture(picture.get("bytes") or inside(root, picture["path"]), f"a frame of {key}", side)
        )
