"""The broad prior's encoder: it finds loose objects on any table, and keeps of them only what acting needs.

Objects get their slots from one picture, and are found again by a code for their looks. The looks go no further.
A slot holds a keypoint and its traits: a few values for the object's shape, and a few for the camera's view.
Traits pass a variational information bottleneck, after FLAP, and are paid for only by the policy's aim, so the
colours of table and objects, the lighting and the distractors are dropped.
"""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.keypoints import Percept
from gengoal.encoders.labels import pixel_centres
from gengoal.networks import ConvBlock, Losses, Perceptron, full_precision
from gengoal.states import PIXEL, SHAPE, TRAITS, VIEW

SLOTS = 4
LOOK = 6
_LAYERS = 2
"""A cell reports two objects, so that one may stand on another."""
_FOUND = 0.3
_INFORMATION_COST = 0.004


@dataclass(frozen=True)
class _Maps:
    """The first four have a row for each layer and cell: (batch, places, ...)."""

    objectness: Tensor
    points: Tensor
    looks: Tensor
    shapes: Tensor
    view: Tensor
    arm: Tensor
    arm_cover: Tensor


class GeneralEncoder(nn.Module):
    looks: Tensor
    """(SLOTS, 1 + LOOK) once a scene is adopted: whether the slot is in use, and its object's code."""
    traits: Tensor

    def __init__(self, arm_size: int, width: int = 64) -> None:
        super().__init__()
        self.stem = nn.Sequential(ConvBlock(3, 32, 4, 2), ConvBlock(32, width, 4, 2))
        self.near = ConvBlock(width, width, 3)
        self.far = ConvBlock(width, width, 3, dilation=2)
        self.maps = nn.Conv2d(width, 1 + _LAYERS * (3 + LOOK + SHAPE), 1)
        self.whole = nn.Sequential(
            ConvBlock(width, 48, 3, 2), ConvBlock(48, 32, 3, 2), nn.AdaptiveAvgPool2d(4), nn.Flatten()
        )
        self.whole_head = Perceptron(32 * 16, 128, 2, VIEW + arm_size)
        self.log_noise = nn.Parameter(torch.full((TRAITS,), -2.0))
        self.sureness = nn.Parameter(torch.tensor([1.5, 3.0]))
        self.register_buffer("looks", torch.zeros(SLOTS, 1 + LOOK))
        self.register_buffer("traits", torch.zeros(SLOTS, TRAITS))

    @property
    def adopted(self) -> bool:
        return bool(self.looks.any())

    def adopt(self, seen: Percept) -> None:
        """Keep to the objects of the last picture in `seen`, and to their traits there."""
        self.looks, self.traits = seen.looks.clone(), seen.traits[-1].clone()

    def forward(self, images: Tensor, looks: Tensor | None = None, shift: Tensor | None = None) -> Percept:
        """The objects are those of the adopted scene, or else of `looks`, or else of the last picture.

        `shift` is taken off their positions.
        """
        maps = self._maps(images)
        if self.adopted:
            looks = self.looks
        elif looks is None:
            looks = _detect(maps.objectness[-1].sigmoid(), maps.points[-1], maps.looks[-1])
        heat, positions, visibility = self._locate(maps, looks[None, :, 1:])
        traits = self.traits.expand(len(images), -1, -1) if self.adopted else _traits(maps, heat.exp())
        visibility = visibility.masked_fill(looks[:, 0] == 0, -20)
        positions = positions if shift is None else positions - shift
        return Percept(positions, visibility, maps.arm_cover, maps.arm, heat, traits, looks)

    def _maps(self, images: Tensor) -> _Maps:
        x = self.stem(images * 4 - 2)
        x = x + self.near(x)
        x = x + self.far(x)
        whole = self.whole_head(self.whole(x))
        with full_precision(x):
            maps = self.maps(x.float())
        places = rearrange(maps[:, 1:], "b (layer c) h w -> b (layer h w) c", layer=_LAYERS)
        objectness, offsets, looks, shapes = places.split([1, 2, LOOK, SHAPE], dim=2)
        points = _cells(maps[:, 0]).repeat(_LAYERS, 1) + 2 * PIXEL * offsets
        return _Maps(objectness[..., 0] - 4, points, looks, shapes, whole[:, :VIEW], whole[:, VIEW:], maps[:, 0])

    def _locate(self, maps: _Maps, looks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For (batch, objects, LOOK): log probabilities over places, positions, and logits of being in sight."""
        with full_precision(looks):
            unlike = looks.square().sum(2)[..., None] - 2 * looks @ maps.looks.mT + maps.looks.square().sum(2)[:, None]
            scores = F.logsigmoid(maps.objectness)[:, None] - unlike
            # Only places near the best one count, so that something alike elsewhere cannot pull the keypoint.
            best = maps.points.gather(1, scores.argmax(2)[..., None].expand(-1, -1, 2)).detach()
            near = torch.cdist(best, maps.points.detach()) < 5 * PIXEL
            positions = scores.masked_fill(~near, -1e4).softmax(2) @ maps.points
            return scores.log_softmax(2), positions, self.sureness[0] * scores.logsumexp(2) + self.sureness[1]

    def lesson(
        self, images: Tensor, labels: Tensor, layers: Tensor, arm_cover: Tensor, pose: Tensor
    ) -> tuple[Losses, Tensor]:
        """The losses, and noisy traits for each pair. Rows 2i and 2i + 1 show one scene, the first unobstructed.

        `labels` (batch, SLOTS, 3) end in visibility: NaN where unclear, and -1 for an empty slot.
        """
        maps = self._maps(images)
        with full_precision(images):
            shown, unclear = labels[..., 2] == 1, labels[..., 2].isnan()
            spot = (-torch.cdist(labels[..., :2], _cells(arm_cover)[None]).square() / (3 * PIXEL) ** 2).softmax(2)
            wanted = (F.one_hot(layers, _LAYERS)[..., None] * spot[:, :, None]).flatten(2)
            looks = (wanted[::2] @ maps.looks[::2]).repeat_interleave(2, 0)
            heat, positions, visibility = self._locate(maps, looks + 0.15 * torch.randn_like(looks))
            described = shown[::2].repeat_interleave(2, 0)
            found = shown & described
            objectness = F.binary_cross_entropy_with_logits(
                maps.objectness,
                (wanted * shown[..., None]).sum(1).clamp(max=1),
                ((wanted * unclear[..., None]).sum(1) < 0.01).float(),
                reduction="sum",
            )
            doubt = F.binary_cross_entropy_with_logits(visibility, shown.float(), reduction="none")
            traits = _traits(maps, wanted)[::2]
            information = (traits.square() + (2 * self.log_noise).exp() - 1) / 2 - self.log_noise
            losses = {
                "objects": 0.15 * objectness / len(images),
                "heat": 0.4 * (-(wanted * heat).sum(2) * found).mean(),
                "position": 0.7 * ((positions - labels[..., :2]).abs().sum(2) / PIXEL * found).mean(),
                "visibility": 2 * (doubt * (described & ~unclear)).mean(),
                "arm cover": F.binary_cross_entropy_with_logits(maps.arm_cover, arm_cover),
                "arm": (maps.arm - pose).abs().mean(),
                "information": _INFORMATION_COST * (information.sum(2) * shown[::2]).mean(),
            }
            return losses, traits + self.log_noise.exp() * torch.randn_like(traits)


def _cells(grid: Tensor) -> Tensor:
    return pixel_centres(*grid.shape[1:]).to(grid).flatten(0, 1)


def _traits(maps: _Maps, weights: Tensor) -> Tensor:
    return torch.cat([weights @ maps.shapes, maps.view[:, None].expand(-1, weights.shape[1], -1)], dim=2)


def _detect(chances: Tensor, points: Tensor, looks: Tensor) -> Tensor:
    """The slots' looks, from one picture. Of two objects that look alike, the less sure one is left out."""
    slots, filled = chances.new_zeros(SLOTS, 1 + LOOK), 0
    layer = torch.arange(len(chances), device=chances.device) * _LAYERS // len(chances)
    for _ in range(2 * SLOTS):
        peak = chances.argmax()
        unlike, distance = (looks - looks[peak]).square().sum(1), (points - points[peak]).norm(dim=1)
        own = chances * (distance < 4 * PIXEL) * ((layer == layer[peak]) | (unlike < 2))
        if own.sum() > _FOUND and filled < SLOTS:
            slots[filled, 0], slots[filled, 1:] = 1, own @ looks / own.sum()
            filled += 1
        chances = (chances - own) * (unlike > 1.5)
    return slots
