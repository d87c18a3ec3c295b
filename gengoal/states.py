"""The latent state: for each discovered object, (x, y, present).

x and y run from the middle of the picture in halves of its long side, right and down. An object that is
out of sight, say in a shut drawer, is (0, 0, 0). States are tensors (..., objects, 3). The arm is no part of one.
A general model's states go on, for each object, with its traits: SHAPE values, then VIEW values.
"""

import torch
from torch import Tensor, nn

from gengoal.images import ENCODER_SIDE

PIXEL = 2 / ENCODER_SIDE
ONTO = 4.5 * PIXEL
"""An object that is this near another is in it or on it."""
SHAPE, VIEW = 3, 6
TRAITS = SHAPE + VIEW


def make_state(positions: Tensor, present: Tensor, traits: Tensor | None = None) -> Tensor:
    flag = present[..., None].to(positions.dtype)
    return torch.cat([positions * flag, flag, *([] if traits is None else [traits * flag])], dim=-1)


def jitter(states: Tensor, noise: Tensor) -> Tensor:
    return make_state(states[..., :2] + noise, states[..., 2], states[..., 3:])


def of_object(states: Tensor, index: Tensor) -> Tensor:
    """(batch, 3): one object's part of each state."""
    return states[torch.arange(len(states), device=states.device), index]


def relations(a: Tensor, b: Tensor) -> Tensor:
    """(..., 4) for pairs of objects: whether they coincide, are near, and on which side."""
    offset = a[..., :2] - b[..., :2]
    square, both = offset.square().sum(-1, keepdim=True), a[..., 2:3] * b[..., 2:3]
    near, close = (both / (1 + square / (reach * PIXEL) ** 2).square() for reach in (7, 3))
    return torch.cat([2 * close, 3 * near, near * (2 / (7 * PIXEL)) * offset], dim=-1)


class StateSpace(nn.Module):
    """The scale of each object's motion, measured in the training data."""

    tolerance: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, objects: int, shape: int = 0) -> None:
        super().__init__()
        self.objects, self.shape = objects, shape
        self.features_size = (3 + shape) * objects + 2 * objects * (objects - 1)
        self.register_buffer("tolerance", torch.full((objects,), 1.5 * PIXEL))
        self.register_buffer("centre", torch.zeros(objects, 2))
        self.register_buffer("spread", torch.ones(objects, 1))

    def gaps(self, a: Tensor, b: Tensor) -> Tensor:
        """(..., objects): how far apart each object is, in tolerances. Appearing or vanishing counts as 5."""
        apart = torch.linalg.vector_norm(a[..., :2] - b[..., :2], dim=-1) / self.tolerance
        return torch.where(a[..., 2] == b[..., 2], apart, 5.0)

    def lead(self, before: Tensor, after: Tensor) -> Tensor:
        """The object that the arm handles, as opposed to one that rides along or is nudged.

        Objects are numbered largest first, and the larger is taken to carry the smaller.
        """
        gaps, flipped = self.gaps(before, after), before[..., 2] != after[..., 2]
        distance = torch.where(flipped | (gaps < 1), 0.0, gaps * self.tolerance)
        moved = (distance > 0) & (distance >= 0.3 * distance.amax(-1, keepdim=True))
        return torch.where(moved.any(-1), moved.byte().argmax(-1), gaps.argmax(-1))

    def standardised(self, states: Tensor) -> Tensor:
        return make_state((states[..., :2] - self.centre) / self.spread, states[..., 2])

    def features(self, states: Tensor, known: Tensor | None = None) -> Tensor:
        """(batch, features_size): each object, then each pair, then any shapes. Several networks share `known` ones."""
        if known is not None:
            return known
        first, second = torch.triu_indices(self.objects, self.objects, 1, device=states.device)
        pairs = relations(states.index_select(1, first), states.index_select(1, second))
        shapes = states[..., 3 : 3 + self.shape]
        return torch.cat([self.standardised(states).flatten(1), pairs.flatten(1), shapes.flatten(1)], dim=1)

    def move_features(self, before: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        """(batch, 7 * objects): where the lead object goes, and what it lands near."""
        chosen = nn.functional.one_hot(lead, self.objects)[..., None]
        goes = chosen * self.standardised(target[:, None].expand(-1, self.objects, -1))
        return torch.cat([goes, relations(target[:, None], before)], dim=2).flatten(1)
