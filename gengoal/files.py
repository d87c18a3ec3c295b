"""Reading text, writes that a crash cannot leave half done, and folders that only one process writes."""

import fcntl
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gengoal.errors import InputError

PARTIAL_PREFIX = ".partial-"
_FILE_SYSTEM_ENTRIES = (
    "lost+found",
    "$RECYCLE.BIN",
    "System Volume Information",
    ".fseventsd",
    ".Trashes",
    ".DS_Store",
)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def read_text(path: Path, max_bytes: int) -> str:
    """A file that a person wrote, however their editor saved it."""
    import charset_normalizer

    if not path.is_file() or path.stat().st_size > max_bytes:
        raise InputError(f"{path} is not a file of at most {max_bytes >> 10:,} kB")
    text = str(charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
    if not text or "\0" in text:
        raise InputError(f"{path} is empty, or not text in a known encoding; save it as UTF-8")
    return text


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and its kin take effect when the block is over."""
    caught: list[int] = []
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {n: signal.signal(n, lambda n, _: caught.append(n)) for n in numbers if signal.getsignal(n) is not None}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Likewise for a folder. A crash leaves the old one, the new one or, for an instant between them, neither."""
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        yield partial
        discard(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def populate_directory(directory: Path, last_entry: str) -> Iterator[Path]:
    """Yield a staging directory whose entries then move into the empty, locked `directory`, `last_entry` last.

    `directory` itself is never renamed, so it may be a mount point and its lock stays valid.
    """
    staging_directory = directory / f"{PARTIAL_PREFIX}staging"
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        yield staging_directory
        with uninterrupted():
            for entry in sorted(staging_directory.iterdir(), key=lambda path: path.name == last_entry):
                entry.rename(directory / entry.name)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def select_paths(*values: object) -> tuple[Path, ...]:
    """The absolute paths among `values`, including the file of an image that Pillow opened."""
    names = (getattr(value, "filename", value) for value in values)
    return tuple(Path(name).absolute() for name in names if isinstance(name, str | os.PathLike) and name)


def require_not_input(output_path: Path, input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if writing `output_path` would replace one of `input_paths`, under any name."""
    for input_path in input_paths:
        if output_path.exists() and input_path.exists() and output_path.samefile(input_path):
            raise InputError(f"the output {output_path} would replace the input {input_path}; choose another --out")


def discard(folder: Path) -> None:
    """Delete a folder, if it is there, without ever showing part of it."""
    doomed = folder.with_name(f"{PARTIAL_PREFIX}old-{folder.name}")
    shutil.rmtree(doomed, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(doomed))


def contents(folder: Path) -> set[str]:
    """The names in `folder`, less what an interrupted `replacing` left and what an empty volume has."""
    names = (entry.name for entry in folder.iterdir())
    return {name for name in names if not name.startswith(PARTIAL_PREFIX) and name not in _FILE_SYSTEM_ENTRIES}


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and lock it, until the block or the process ends. A new one that stays empty is removed."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder to write to")
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = os.path.samestat(os.fstat(handle), folder.stat())  # The last holder may have removed it.
        except (BlockingIOError, FileNotFoundError):
            locked = False
        if not locked:
            raise InputError(f"another process is writing to {folder}")
        try:
            yield
        finally:
            if not existed:
                with suppress(OSError):
                    folder.rmdir()
    finally:
        os.close(handle)
