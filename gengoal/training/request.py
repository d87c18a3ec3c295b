"""What `train` was asked to do, and the datasets that it names."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from gengoal.actions import ActionSpec
from gengoal.data import Data, Location, load_episodes, locate, sources_of
from gengoal.data.episode import Dataset
from gengoal.data.instructions import UnmatchedError
from gengoal.encoders.naming import require_encoder
from gengoal.errors import InputError, require_range, require_seed
from gengoal.learned import MAX_VECTOR, MAX_WRIST_CAMERAS

MAX_PROCESSES = 256


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    weight: float | None = None
    held_out: bool = False


@dataclass(frozen=True)
class Request:
    data: Data
    out: Path
    init: Location | None
    minutes: float
    seed: int
    cameras: Sequence[str]
    wrist_cameras: Sequence[str]
    instructions: Location | None
    actions: ActionSpec | str | None
    weights: Sequence[float] | None
    encoder: str | None
    held_out: Data | None
    held_out_share: float
    skip_nan: bool
    language_only: bool
    text_encoder: str | None
    devices: int
    nodes: int
    progress: bool

    def __post_init__(self) -> None:
        require_range("minutes", self.minutes, 0.01, 10_000)
        require_seed(self.seed)
        require_range("the held-out share", self.held_out_share, 0, 0.5)
        require_range("the number of wrist cameras", len(self.wrist_cameras), 0, MAX_WRIST_CAMERAS)
        require_range("the number of devices", self.devices, 1, MAX_PROCESSES)
        require_range("the number of nodes", self.nodes, 1, MAX_PROCESSES)
        if self.encoder is not None:
            require_encoder(self.encoder)
        if self.language_only and self.init is None:
            raise InputError("--language-only adds to a model; name one with --init")
        if self.weights is not None:
            count = len(sources_of(self.data))
            if len(self.weights) != count or not all(0 < weight < math.inf for weight in self.weights):
                raise InputError(f"give one positive weight for each of the {count} datasets, not {list(self.weights)}")

    @cached_property
    def sources(self) -> list[Source]:
        """They have one action spec, or none."""
        cameras = [*self.cameras, *self.wrist_cameras] if self.cameras else ()
        load = partial(load_episodes, cameras=cameras, actions=self.actions)
        whole = load(self.data, instructions=self.instructions)
        if whole.conflicts:
            raise InputError(whole.conflicts[0])
        require_range("the size of an action", whole.action_spec.size if whole.action_spec else 0, 0, MAX_VECTOR)
        sources = [Source(whole)]

        def part(data: Data) -> Dataset:
            """The table of instructions may have none for it, and has rows for other parts."""
            dataset = load(data)
            with suppress(UnmatchedError):
                if self.instructions:
                    dataset = replace(load(data, instructions=self.instructions), problems=dataset.problems)
            return dataset

        if self.weights:
            sources = list(map(Source, map(part, sources_of(self.data)), self.weights))
        if self.held_out is not None:
            sources.append(Source(part(self.held_out), held_out=True))
            if difference := whole.differences(sources[-1].dataset):
                raise InputError(f"the actions of the data and of the held-out data differ: {difference}")
        return sources

    def signature(self) -> str | None:
        """It changes if the files or the way to read them do. Episodes that were handed over opened have none."""
        if isinstance(self.data, Dataset) or isinstance(self.held_out, Dataset):
            return None
        settings = (self.cameras, self.wrist_cameras, self.weights, self.skip_nan, self.init)
        episodes = [(source.dataset.names, source.dataset.action_spec) for source in self.sources]
        digest = hashlib.sha256(os.fsencode(repr((settings, episodes))))
        places = [*sources_of(self.data), *sources_of(self.held_out or ()), *filter(None, [self.instructions])]
        for path in chain.from_iterable(map(locate, places)):
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if file.is_file() and not file.is_relative_to(self.out):
                    digest.update(os.fsencode(f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}"))
        return digest.hexdigest()
