"""Tables that stay on disk, for what may be larger than memory."""

import os
import weakref
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike


class DiskTable:
    """Rows of one shape, end to end in a file. They are read and not mapped, so only the kernel's cache holds them."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> None:
        self.shape, self.dtype, self._file = shape, np.dtype(dtype), os.open(path, os.O_RDONLY)
        self._row_bytes = prod(shape) * self.dtype.itemsize
        weakref.finalize(self, os.close, self._file)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), *self.shape), self.dtype)
        for target, row in zip(out, rows.tolist(), strict=True):
            if os.preadv(self._file, [target.data], row * self._row_bytes) != self._row_bytes:
                raise OSError("the cache of frames is cut short; delete the training folder and start again")
        return out


class Film:
    """One episode's rows of a table, indexed like an array of frames."""

    def __init__(self, table: DiskTable, rows: range) -> None:
        self._table, self._rows = table, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, steps: slice | list[int]) -> np.ndarray:
        rows = self._rows[steps] if isinstance(steps, slice) else [self._rows[step] for step in steps]
        return self._table[np.array(rows)]
