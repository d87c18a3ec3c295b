"""Models and datasets named by a Hugging Face id."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from gengoal.errors import InputError


def is_hub_id(source: str | os.PathLike[str]) -> bool:
    """A mistyped path below a folder that exists is not sent to the hub."""
    shaped = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    return bool(shaped) and not Path(source).parent.exists()


@contextmanager
def asking_for(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises errors of several unrelated libraries.
        if Path(name).is_dir():
            raise InputError(f"cannot load {name}: {error}") from error
        raise InputError(f"{name} is no folder, and the hub did not supply it: {type(error).__name__}") from error


@contextmanager
def quiet_loading(*libraries: str) -> Iterator[None]:
    """Without the progress bars and notices of transformers and of those libraries."""
    logs = [import_module(f"{name}.utils.logging") for name in ("transformers", *libraries)]
    before = [(log.get_verbosity(), log.is_progress_bar_enabled()) for log in logs]
    for log in logs:
        log.set_verbosity_error()
        log.disable_progress_bar()
    try:
        yield
    finally:
        for log, (level, showing) in zip(logs, before, strict=True):
            log.set_verbosity(level)
            if showing:
                log.enable_progress_bar()


def download(name: str, kind: str, patterns: list[str]) -> Path:
    """The folder, in the hub's cache, that has the matching files of a `model` or a `dataset`."""
    from huggingface_hub import snapshot_download

    with asking_for(name):
        return Path(snapshot_download(name, repo_type=kind, allow_patterns=patterns))
