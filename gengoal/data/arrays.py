"""Opening `.npz` archives, with a size limit and without pickles."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from numpy.lib.npyio import NpzFile

from gengoal.errors import InputError

MAX_BYTES = 16 * 2**30


@contextmanager
def reading_arrays(path: Path) -> Iterator[NpzFile]:
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
            size = sum(member.file_size for member in arrays.zip.infolist()) if arrays.zip else 0
            if size > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GB; split it into several files")
            yield arrays
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, MemoryError) as error:
        raise InputError(f"{path} is not a readable .npz file: {error}") from error
