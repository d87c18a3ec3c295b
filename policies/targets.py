"""Actions that are absolute targets, such as joint positions. Policies learn their changes, which are summed here.

No change then holds the arm still, and no step is larger than one in the data.
"""

from math import pi

import torch
from torch import Tensor, nn

from gengoal.errors import InputError


class Targets(nn.Module):
    is_target: Tensor
    wraps: Tensor
    """Angles that jump by a turn. Inside this class they lie within half a turn of `centre`."""
    centre: Tensor
    floor: Tensor
    """Where the data's own turn begins."""
    low: Tensor
    high: Tensor
    usual: Tensor
    """Where demonstrations start."""
    column: Tensor
    """The value of proprioception that follows each target, or -1. It does so with `gain` and `offset`."""
    gain: Tensor
    offset: Tensor
    lead: Tensor
    """How far a target may get ahead of a blocked arm."""

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("is_target", "wraps"):
            self.register_buffer(name, torch.zeros(size, dtype=torch.bool))
        for name in ("centre", "floor", "low", "high", "usual", "gain", "offset", "lead"):
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("column", torch.full((size,), -1))

    def unwrapped(self, values: Tensor) -> Tensor:
        return torch.where(self.wraps, self.centre + (values - self.centre + pi) % (2 * pi) - pi, values)

    def pose(self, proprio: Tensor | None) -> Tensor:
        """The targets that would keep the arm where it is, as far as `proprio` (..., values) tells."""
        followed = self.is_target & (self.column >= 0)
        if not followed.any():
            return self.usual
        if proprio is None:
            raise InputError("this model's actions are absolute, so it needs proprio to know where the arm starts")
        return torch.where(followed, self.unwrapped(proprio[..., self.column]) * self.gain + self.offset, self.usual)

    def changes(self, actions: Tensor, starts: Tensor) -> Tensor:
        """For episodes end to end that begin at the rows `starts`."""
        level = self.unwrapped(actions)
        change = level - level.roll(1, 0)
        change[starts] = 0
        return torch.where(self.is_target, change, actions)

    def forward(self, last: Tensor | None, action: Tensor, proprio: Tensor | None) -> Tensor:
        """The targets after `action`'s changes. An arm that starts outside the data's range is not pulled into it."""
        before = self.pose(proprio) if last is None else self.unwrapped(last)
        low, high = self.low, self.high
        if proprio is not None:
            pose, lead = self.pose(proprio), self.lead.masked_fill(self.column < 0, torch.inf)
            low, high = low.maximum(pose - lead), high.minimum(pose + lead)
        level = (before + action).clamp(low.minimum(before), high.maximum(before))
        level = torch.where(self.wraps, self.floor + (level - self.floor) % (2 * pi), level)
        return torch.where(self.is_target, level, action)
