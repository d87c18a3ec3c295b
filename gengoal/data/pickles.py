"""Reading pickles of plain data and numpy arrays without running their code.

numpy's own constructors would let a pickle pass bytes off as pointers, so it gets narrower ones.
"""

import codecs
import math
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from gengoal.errors import InputError

MAX_BYTES = 2**30


class _Dtype:
    def __init__(self, code: str) -> None:
        self.real = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        *_, shape, dtype, fortran, data = state
        if dtype.real.hasobject and (dtype.real.kind != "O" or len(data) != math.prod(shape)):
            raise pickle.UnpicklingError("an array of objects does not match its shape")
        super().__setstate__((1, shape, dtype.real, fortran, data))


def _scalar(dtype: _Dtype, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.real)[0]


_ALLOWED = {
    "numpy.ndarray": None,
    "numpy.dtype": lambda code, *_: _Dtype(code),
    "numpy._core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(data, dtype.real).reshape(
        shape, order=order
    ),
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": codecs.encode,
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = f"{module.replace('numpy.core', 'numpy._core')}.{name}"  # numpy 1 wrote Bridge's files.
        if known not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {known:.80}, and only plain data is read")
        return _ALLOWED[known]


def load_plain(file: IO[bytes]) -> Any:
    return _PlainUnpickler(file, encoding="latin1").load()


def read_pickle(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 30} GB")
        with path.open("rb") as file:
            return load_plain(file)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"cannot read {path}: {error}") from error
