"""One `.npz` of episodes: `observations`, with `terminals` or an axis for the episode, and optional tables."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from gengoal.actions import ActionSpec
from gengoal.data.arrays import reading_arrays
from gengoal.data.episode import Dataset, Take, as_table
from gengoal.errors import ChecksumError, InputError
from gengoal.images import SCENE_CAMERA

_FRAMES = "observations"
_UNPACKING = threading.Lock()


def _header(archive: NpzFile) -> tuple[IO[bytes], tuple[int, ...], bool, np.dtype]:
    """The frames' bytes, then their shape, whether they are in Fortran order, and their type."""
    assert archive.zip
    member = archive.zip.open(f"{_FRAMES}.npy")
    read = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    return member, *read(member)


@lru_cache(4)
def _unpacked(path: Path, version: tuple[int, int]) -> IO[bytes]:
    """The frames in a temporary file, where any one can be read without the others being in memory."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  It lasts as long as the cache or a reader holds it.
    with reading_arrays(path) as archive:
        member, shape, fortran, _ = _header(archive)
        if fortran:
            file.write(archive[_FRAMES].tobytes())
        else:
            shutil.copyfileobj(member, file, 2**22)
        if file.tell() != prod(shape):
            raise ValueError(f"{_FRAMES} are cut short")
    file.flush()
    return file


def _frames(path: Path, shape: tuple[int, ...], rows: range, side: int | None) -> Iterator[np.ndarray]:
    try:
        with _UNPACKING:
            file = _unpacked(path.absolute(), (path.stat().st_mtime_ns, path.stat().st_size))
    except InputError as error:  # All of its episodes share one checksum.
        raise ChecksumError(str(error)) from error
    for row in rows:
        yield np.frombuffer(os.pread(file.fileno(), prod(shape), row * prod(shape)), np.uint8).reshape(shape)


def open_npz(path: Path) -> Dataset:
    with reading_arrays(path) as archive:
        shape, _, dtype = _header(archive)[1:] if _FRAMES in archive else ((), False, None)
        stacked = len(shape) == 5
        if missing := [name for name in (_FRAMES, "terminals")[: 2 - stacked] if name not in archive]:
            raise InputError(f"{path} lacks {', '.join(missing)}; it holds {', '.join(archive) or 'nothing'}")
        if dtype != np.uint8 or len(shape) not in (4, 5) or shape[-1] != 3:
            raise InputError(f"{path}: observations are {dtype} {shape}, not uint8 (N, H, W, 3)")
        keys = {"actions": "actions"} | ({"states": "proprio"} if stacked else {"terminals": "terminals"})
        arrays = {name: archive[key] for key, name in (keys | {"proprio": "proprio"}).items() if key in archive}
    count, tables = prod(shape[:-3]), {}
    for name, rows in arrays.items():
        rows = rows.reshape(-1, *rows.shape[2:]) if stacked and rows.shape[:2] == shape[:2] else rows
        tables[name] = as_table(rows, f"{path}: {name}").astype(np.float32, copy=False)
        if len(tables[name]) != count:
            raise InputError(f"{path}: {name} have {len(tables[name])} rows, but observations have {count}")
    if stacked:
        ends = np.arange(shape[0] + 1) * shape[1]
    elif tables["terminals"].shape[1] != 1 or not np.isin(tables["terminals"], (0, 1)).all():
        raise InputError(f"{path}: terminals must be one true or false a row, true on an episode's last")
    else:
        ends = np.union1d(np.flatnonzero(tables["terminals"]) + 1, [0, count]).astype(int)
    spans = {f"episode {i}": range(ends[i], ends[i + 1]) for i in range(len(ends) - 1)}

    def take(name: str) -> Take:
        rows = {key: table[spans[name]] for key, table in tables.items()}
        frames = partial(_frames, path, shape[-3:], spans[name])
        return Take({SCENE_CAMERA: frames}, proprio=rows.get("proprio"), actions=rows.get("actions"))

    return Dataset("npz", ActionSpec(tables["actions"].shape[1]) if "actions" in tables else None, list(spans), take)
