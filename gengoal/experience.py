"""Stages in the encoder's terms, which is all that generators, critics and policies learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Experience:
    """The first four tables have a row a stage. The others have a row a frame, stage after stage."""

    before: Tensor
    after: Tensor
    lengths: Tensor
    finished: Tensor
    """The frame of the stage from which the hand has let go and is clear."""
    states: Tensor
    """Keypoints, without traits."""
    arm: Tensor
    """Standardised proprioception, where there is any."""
    estimated_arm: Tensor
    """The pose as odometry has it."""
    actions: Tensor
    wrist: Tensor
    """The code of the wrist cameras. Without any it has no columns, and is not stored."""

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @classmethod
    def of(cls, **tables: Tensor) -> "Experience":
        return cls(**{"wrist": tables["actions"][:, :0]} | tables)

    def tables(self) -> dict[str, Tensor]:
        return {name: table for name, table in vars(self).items() if name != "wrist" or table.shape[1]}

    @classmethod
    def cut(
        cls, before: Tensor, after: Tensor, begin: Tensor, finished: Tensor, end: Tensor, **frames: Tensor
    ) -> "Experience":
        """The stages that span the rows from `begin` to `end` of longer tables."""
        lengths = end - begin
        rows = torch.arange(int(lengths.sum())) + (end - lengths.cumsum(0)).repeat_interleave(lengths)
        tables = {name: table[rows] for name, table in frames.items()}
        return cls.of(before=before, after=after, lengths=lengths, finished=finished - begin, **tables)

    @classmethod
    def join(cls, parts: Sequence["Experience"]) -> "Experience":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, stages: Tensor) -> "Experience":
        begin = self.starts[stages]
        frames = {field.name: getattr(self, field.name) for field in fields(self)[4:]}
        ends = begin + self.finished[stages], begin + self.lengths[stages]
        return self.cut(self.before[stages], self.after[stages], begin, *ends, **frames)

    def sample(self, frames: int, rng: np.random.Generator) -> "Experience":
        """Stages at random, with about this many frames in all."""
        order = torch.from_numpy(rng.permutation(len(self)))
        return self[order[self.lengths[order].cumsum(0) - self.lengths[order] < frames]]

    def cast(self, dtype: torch.dtype) -> "Experience":
        """Actions are in the user's own units, which may need more range, so they stay at least float32."""
        tables = {name: table.to(dtype) for name, table in vars(self).items() if table.is_floating_point()}
        return replace(self, **tables | {"actions": self.actions.float()})
