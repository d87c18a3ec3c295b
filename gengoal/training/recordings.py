"""The cached episodes as training sees them: small tables in memory, and frames on disk."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gengoal.actions import ActionSpec
from gengoal.encoders.wrist import WRIST_SIDE
from gengoal.errors import InputError
from gengoal.images import Camera
from gengoal.training import cache
from gengoal.training.cache import Clip
from gengoal.training.disk import DiskTable, Film
from gengoal.training.draws import picks

MAX_HELD_OUT = 100
_FEWEST_TO_SPLIT = 5


@dataclass(frozen=True)
class Recordings:
    """Episodes end to end, those with actions first. Every tensor has one row a frame, of zeros where it is unknown."""

    camera: Camera
    wrist_cameras: tuple[Camera, ...]
    action_spec: ActionSpec
    rate_hz: float | None
    clips: list[Clip]
    actions: Tensor
    proprio: Tensor | None
    tables: dict[str, DiskTable]
    cached_views: np.ndarray
    """The rows of the cache that it also has at the decoder's size."""
    stride: int = 1
    """The recorded steps in each of its rows."""

    def __len__(self) -> int:
        return len(self.clips)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([clip.length for clip in self.clips], int)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def episode_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.array([clip.offset for clip in self.clips], int)

    def _cached(self, rows: np.ndarray) -> np.ndarray:
        episodes = self.episode_of[rows]
        return self._offsets[episodes] + self.stride * (rows - self.starts[episodes])

    @cached_property
    def weights(self) -> Tensor:
        """One an episode."""
        return torch.tensor([clip.weight for clip in self.clips])

    @cached_property
    def videos(self) -> list[Film]:
        spans = (range(clip.offset, clip.offset + clip.length * self.stride, self.stride) for clip in self.clips)
        return [Film(self.tables[cache.FRAMES], span) for span in spans]

    @cached_property
    def acted(self) -> "Recordings":
        """The episodes with actions, whose rows have the same numbers there as here."""
        count = sum(clip.acted for clip in self.clips)
        return self if count == len(self) else self.subset(np.arange(count))

    @cached_property
    def views(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a view, and where in its table each is."""
        rows = np.arange(len(self.actions))
        _, ours, theirs = np.intersect1d(self._cached(rows), self.cached_views, True, True)
        return ours, theirs

    def frames(self, rows: np.ndarray, table: str = cache.FRAMES) -> np.ndarray:
        return self.tables[table][self._cached(rows)]

    def draws(self, rng: np.random.Generator, size: int) -> Iterator[np.ndarray]:
        """Endless batches of rows, by the datasets' weights."""
        for episodes in picks(rng, self.weights * torch.from_numpy(self.lengths), size):
            yield self.starts[episodes.numpy()] + rng.integers(self.lengths[episodes.numpy()])

    def subset(self, episodes: np.ndarray) -> "Recordings":
        lengths = self.lengths[episodes]
        rows = np.arange(lengths.sum()) + np.repeat(self.starts[episodes] - (lengths.cumsum() - lengths), lengths)
        proprio = None if self.proprio is None else self.proprio[rows]
        return replace(self, clips=[self.clips[i] for i in episodes], actions=self.actions[rows], proprio=proprio)

    def sample(self, frames: int) -> "Recordings":
        """Evenly spread episodes, with about this many frames in all."""
        if len(self.actions) <= frames:
            return self
        count = max(len(self) * frames // len(self.actions), 1)
        return self.subset(np.linspace(0, len(self) - 1, count).astype(int))

    def thinned(self, stride: int) -> "Recordings":
        """Every so many frames, each with the mean of the actions up to the next."""
        if stride == 1 or not self:
            return replace(self, stride=stride)
        rows = np.flatnonzero((np.arange(len(self.actions)) - self.starts[self.episode_of]) % stride == 0)
        counts = np.diff(rows, append=len(self.actions))[:, None]
        actions = torch.from_numpy(np.add.reduceat(self.actions.double().numpy(), rows) / counts).float()
        clips = [replace(clip, length=-(-clip.length // stride)) for clip in self.clips]
        proprio, rate = None if self.proprio is None else self.proprio[rows], self.rate_hz and self.rate_hz / stride
        return replace(self, clips=clips, actions=actions, proprio=proprio, rate_hz=rate, stride=stride)

    def fingerprint(self) -> str:
        episodes = repr([(clip.digest, clip.length, clip.weight) for clip in self.clips])
        return hashlib.sha256(self.actions.numpy().tobytes() + episodes.encode()).hexdigest()


def open_recordings(folder: Path, held_out_share: float) -> tuple[Recordings, Recordings, list[str]]:
    """The episodes to learn from, those held out, and the problems that reading met."""
    index = json.loads((folder / cache.INDEX).read_bytes())
    camera, *wrists = (Camera(**fields) for fields in index["cameras"])
    shapes = {
        cache.FRAMES: (*camera.encoder_size[::-1], 3),
        cache.VIEWS: (*camera.view_size[::-1], 3),
        cache.WRIST: (len(wrists), WRIST_SIDE, WRIST_SIDE, 3),
    }
    tables = {name: DiskTable(folder / name, shape) for name, shape in shapes.items()}
    clips, (weights, named) = [Clip(**fields) for fields in index["clips"]], zip(*index["sources"], strict=True)
    held = np.array([named[clip.source] for clip in clips]) if any(named) else _chosen(clips, held_out_share)
    unseen = {clip.digest for clip, out in zip(clips, held, strict=True) if out}
    kept = np.array([clip.digest not in unseen for clip in clips])
    if not kept.any():
        raise InputError("every episode to train on is also among those held out")
    if weights[0]:
        frames = np.bincount([clip.source for clip in clips], [clip.length for clip in clips] * kept).clip(1)
        clips = [replace(c, weight=float((weights[c.source] or 1) * frames.sum() / frames[c.source])) for c in clips]
    with np.load(folder / cache.TABLES) as arrays:
        actions, proprio = (torch.from_numpy(arrays[name]) for name in ("actions", "proprio"))
        rows = actions, proprio if proprio.shape[1] else None, tables, arrays["view_rows"]
    whole = Recordings(
        camera, tuple(wrists), ActionSpec.from_json(index["action_spec"]), index["rate_hz"], clips, *rows
    )
    order = np.argsort([not clip.acted for clip in clips], kind="stable")
    return whole.subset(order[kept[order]]), whole.subset(order[held[order]]), index["problems"]


def _chosen(clips: list[Clip], share: float) -> np.ndarray:
    """Episodes to hold out. They are chosen by their pictures, so that copies of one all fall on the same side."""
    held: set[str] = set()
    for acted in (True, False):
        digests = sorted({clip.digest for clip in clips if clip.acted == acted})
        if share and len(digests) >= _FEWEST_TO_SPLIT:
            held.update(digests[: min(max(round(share * len(digests)), 1), MAX_HELD_OUT)])
    return np.array([clip.digest in held for clip in clips])
