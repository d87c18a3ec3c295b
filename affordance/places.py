"""Kinds of place, which carry over from one layout to another: hidden, in or on an object, or in a region.

A region is a connected patch of the places where training saw an object rest, such as the table top or "open".
"""

from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gengoal.affordance.generator import NOISE_SIZE, WAYS
from gengoal.states import ONTO, PIXEL

if TYPE_CHECKING:
    from gengoal.model import Model

HIDDEN, ASTRAY = -1, -2
"""Kinds from 0 are the objects that hold it, and after those come the regions."""
_LINK, _MARGIN, _SEATED = 1.3, 0.9, 2.0
"""In tolerances: between the rests of one region, around it, and around the usual spot in or on a holder."""
_WIDE = 4
"""The tolerances from its middle past which a region is an area, whose edge is known half as well as a spot's."""
_NEIGHBOURS, _ROOM = 4, 12 * PIXEL
_CROWDING_COST, _MAX_STRAIN = 2.0, 1.4


def _regions(points: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The points that have company, a number for each that chains of neighbours share, and its region's margin."""
    link = _LINK * tolerance
    points = points[(torch.cdist(points, points) < link).sum(1) >= _NEIGHBOURS]
    near, numbers = torch.cdist(points, points) < link, torch.arange(len(points), device=points.device)
    while len(points) and ((spread := numbers.where(near, len(points)).amin(1)) != numbers).any():
        numbers = spread[spread]
    fellows = (numbers[:, None] == numbers).to(points)
    far = (points - fellows @ points / fellows.sum(1, keepdim=True)).norm(dim=1) > _WIDE * tolerance
    return points, numbers, _MARGIN * tolerance * (1 + (fellows @ far.to(points) > 0))


def _sparseness(offsets: Tensor, known: Tensor) -> Tensor:
    return torch.cdist(offsets, known).topk(_NEIGHBOURS, largest=False).values.mean(1)


class Places:
    def __init__(self, model: "Model") -> None:
        self.model, self.space, generator = model, model.space, model.affordance
        self._onto = (generator.ways[..., 3:] > 0.25) & ~generator.hides[:, None]
        """(objects, ways, objects): whether that way puts the first in or on the second."""
        # A general model rehearses other tables' objects, and a table of loose ones is all one region.
        old = None if model.config.general else model.rehearsal
        self._rests = old.before.to(model.device) if old else model.arm_centre.new_zeros(0, self.space.objects, 3)
        self._offsets: dict[tuple[int, int], tuple[Tensor, Tensor] | None] = {}

    @cached_property
    def _regions(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        rests = self._rests.unbind(1)
        return [_regions(each[each[:, 2] > 0, :2], self.space.tolerance[k]) for k, each in enumerate(rests)]

    def seat(self, states: Tensor, k: int, holder: int) -> Tensor:
        """The usual spot of object k in or on the holder."""
        way = self.model.affordance.ways[k, :, 3 + holder].argmax().expand(len(states))
        return self.model.affordance.place(states, k * WAYS + way, states.new_zeros(len(states), NOISE_SIZE))

    def kinds(self, states: Tensor, k: int) -> Tensor:
        """(batch,), for object k."""
        spot, (points, numbers, margins), tolerance = states[:, k, :2], self._regions[k], self.space.tolerance[k]
        kinds = torch.full_like(spot[:, 0], self.space.objects, dtype=torch.long)
        if len(points):
            distance, nearest = torch.cdist(spot, points).min(1)
            kinds = (kinds + numbers[nearest]).where(distance < margins[nearest], ASTRAY)
        for holder in self._onto[k].any(0).nonzero()[:, 0].tolist():
            seat = self.seat(states, k, holder)[:, :2]
            close = ((states[:, holder, :2] - seat).norm(dim=1) < 1.5 * ONTO) & (states[:, holder, 2] > 0)
            kinds = kinds.masked_fill(close & ((spot - seat).norm(dim=1) < _SEATED * tolerance), holder)
        return kinds.where(states[:, k, 2] > 0, HIDDEN)

    def kind(self, state: Tensor, k: int) -> int:
        return int(self.kinds(state[None], k))

    def _known(self, k: int, j: int) -> tuple[Tensor, Tensor] | None:
        """Where k has stood from j, and how sparse that gets near j."""
        if (k, j) not in self._offsets:
            offsets = (self._rests[:, k] - self._rests[:, j])[(self._rests[:, [k, j], 2] > 0).all(1), :2]
            near = offsets[offsets.norm(dim=1) < 1.3 * _ROOM]
            enough = len(near) > 5 * _NEIGHBOURS
            self._offsets[k, j] = (
                (offsets, _sparseness(near, offsets).quantile(0.95).clamp(min=PIXEL)) if enough else None
            )
        return self._offsets[k, j]

    def crowding(self, states: Tensor, k: int) -> Tensor:
        """The cost of k's standing near others. It is infinite if it is nearer to one than demonstrations come."""
        offsets = states[:, k, None, :2] - states[..., :2]
        apart = offsets.norm(dim=2).where(states[:, k, 2:3] * states[..., 2] > 0, torch.inf)
        cost = _CROWDING_COST * ((1 - apart / _ROOM).relu().square() * (apart > ONTO)).sum(1)
        for j in range(states.shape[1]):
            if j != k and (near := apart[:, j] < _ROOM).any() and (known := self._known(k, j)):
                strain = _sparseness(offsets[near, j], known[0]) / known[1]
                cost[near] += (strain - 0.5).relu().where(strain < _MAX_STRAIN, torch.inf)
        return cost
