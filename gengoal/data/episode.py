"""The episode records. Images are uint8 (time, height, width, RGB)."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.errors import InputError

MAX_EPISODE_BYTES = 8 * 2**30

Frames = Callable[[int | None], Iterable[np.ndarray]]
"""One camera's frames in order. Given a number of pixels, it may shrink them until their short side is that long."""


@dataclass(frozen=True)
class Episode:
    """One recording. Row t of `actions` was sent after row t of the cameras and `proprio` was seen.

    The last action, whose effect no frame shows, may be left out.
    """

    cameras: dict[str, np.ndarray]
    """The first is the scene camera."""
    timestamps: np.ndarray | None = None
    proprio: np.ndarray | None = None
    actions: np.ndarray | None = None
    instruction: str | None = None
    goal: np.ndarray | None = None
    fault: bool = False
    rewordings: Sequence[str] = ()
    """Other instructions that it also carries out."""

    @property
    def images(self) -> np.ndarray:
        return next(iter(self.cameras.values()))

    def __len__(self) -> int:
        return len(self.images)


@dataclass(frozen=True)
class Take:
    """An episode whose pictures are still on disk, so that one of any length can be read a frame at a time."""

    cameras: Mapping[str, Frames]
    timestamps: np.ndarray | None = None
    proprio: np.ndarray | None = None
    actions: np.ndarray | None = None
    instruction: str | None = None
    goal: np.ndarray | None = None
    fault: bool = False
    valid_actions: tuple[int, int | None] = (0, None)
    """The slice of `actions` whose first row was sent after the first frame, and all of whose rows were sent."""
    remarks: Sequence[str] = ()
    """Faults that the reader made up for."""
    rewordings: Sequence[str] = ()

    def misfits(self, counts: Mapping[str, int], spec: ActionSpec | None) -> list[str]:
        """Why rows and frames cannot be paired, given how many frames each camera turned out to have."""
        length = next(iter(counts.values()))
        found = [f"camera {name} has {count} frames, not {length}" for name, count in counts.items() if count != length]
        for name, rows, spare in (("actions", self.actions, 1), ("proprio", self.proprio, 0)):
            if rows is not None and (rows.ndim != 2 or not length - spare <= len(rows) <= length):
                found.append(f"{name} of shape {rows.shape} do not match {length} frames")
        if not found and spec and self.actions is not None and self.actions.shape[1] != spec.size:
            found.append(f"actions have {self.actions.shape[1]} values, not {spec.size}")
        return found

    def non_finite(self) -> list[str]:
        return [
            f"{name} hold NaN or infinity in row {np.argwhere(~np.isfinite(rows))[0, 0]}"
            for name, rows in (("actions", self.actions), ("proprio", self.proprio))
            if rows is not None and not np.isfinite(rows).all()
        ]

    def frames(self, camera: str, side: int | None = None) -> Iterator[np.ndarray]:
        """At least one frame, and all of one size."""
        shape = None
        for frame in self.cameras[camera](side):
            if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
                raise InputError(f"camera {camera} gives {frame.dtype} {frame.shape}, not uint8 (H, W, 3)")
            if frame.shape != (shape := shape or frame.shape):
                raise InputError(f"the frames of camera {camera} differ in size")
            yield frame
        if not shape:
            raise InputError(f"camera {camera} has no frames")


@dataclass(frozen=True)
class Dataset(Sequence[Episode]):
    """Episodes that are read from disk when they are asked for."""

    format: str
    action_spec: ActionSpec | None
    names: Sequence[str]
    open: Callable[[str], Take]
    problems: Sequence[str] = ()
    """What is wrong with the files as a whole, such as which episodes are missing."""
    rate_hz: float | None = None
    """Of the frames, as the files have it."""
    action_names: tuple[str, ...] | None = None
    """What the files call the values of an opaque action."""
    conflicts: Sequence[str] = ()
    """How the actions of the datasets that it joins disagree. Such episodes can be looked at, and no more."""

    def read(self, name: str) -> Episode:
        """One whose rows do not match its frames is marked as a fault."""
        take, size = self.open(name), 0
        cameras: dict[str, list[np.ndarray]] = {camera: [] for camera in take.cameras}
        for camera, frames in cameras.items():
            for frame in take.frames(camera):
                frames.append(frame)
                if (size := size + frame.nbytes) > MAX_EPISODE_BYTES:
                    raise InputError(f"{name} is over {MAX_EPISODE_BYTES >> 30} GB; stream it with Dataset.open")
        fault = take.fault or bool(take.misfits({k: len(frames) for k, frames in cameras.items()}, self.action_spec))
        stacked = {camera: np.stack(cameras.pop(camera)) for camera in take.cameras}
        return Episode(
            stacked, take.timestamps, take.proprio, take.actions, take.instruction, take.goal, fault, take.rewordings
        )

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Episode]:
        return map(self.read, self.names)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: Any) -> "Episode | Dataset":
        if isinstance(index, slice):
            return replace(self, names=self.names[index])
        return self.read(self.names[index])

    def differences(self, other: "Dataset") -> str:
        """Why the actions of two datasets cannot be mixed; empty if they can, or if either has none."""
        if not self.action_spec or not other.action_spec:
            return ""
        renamed = self.action_names and other.action_names and self.action_names != other.action_names
        names = f"names {self.action_names} against {other.action_names}" if renamed else ""
        return self.action_spec.differences(other.action_spec) or names


def as_table(rows: Any, what: str) -> np.ndarray:
    """One row of floats a step. Float64 stays as it is."""
    table = np.atleast_1d(np.asarray(rows))
    if table.dtype.kind not in "biuf":
        raise InputError(f"{what} are {table.dtype} {table.shape}, not a table of numbers")
    table = table.reshape(len(table), int(np.prod(table.shape[1:])))
    return table if table.dtype == np.float64 else table.astype(np.float32)
