"""The lossy encoder: a picture becomes one keypoint an object, plus a code for the arm."""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.labels import pixel_centres
from gengoal.networks import ConvBlock, Losses, Perceptron, full_precision
from gengoal.states import PIXEL, make_state

STRIDE = 4
_ARM_POINTS = 8


@dataclass(frozen=True)
class Percept:
    """What a batch of pictures shows."""

    positions: Tensor
    """(batch, objects, 2)."""
    visibility: Tensor
    """(batch, objects), as logits."""
    arm_cover: Tensor
    """(batch, rows, columns): the share of each cell that the arm covers, as logits."""
    arm: Tensor
    """(batch, arm_size): standardised proprioception, or what stands in for it."""
    heat: Tensor
    """(batch, objects, cells): log probabilities."""
    traits: Tensor
    """(batch, objects, traits), of which a one-scene encoder has none."""
    looks: Tensor
    """(objects, ...): 1 for each slot in use, then whatever the encoder needs to find the same objects again."""
    shift: Tensor | None = None
    """(batch, 2): the pixels by which a nudged camera had moved the pictures. The rest is as if it had not."""
    anchor: "Percept | None" = None
    """What the encoder saw in the picture in which `shift` was last measured."""

    @property
    def state(self) -> Tensor:
        return make_state(self.positions, self.visibility > 0, self.traits)

    @property
    def tracked(self) -> Tensor:
        return self.looks[:, 0] > 0


def as_input(images: Tensor) -> Tensor:
    """uint8 (batch, height, width, 3) to float (batch, 3, height, width) in 0..1."""
    return rearrange(images, "b h w c -> b c h w") / 255


class KeypointEncoder(nn.Module):
    """Each keypoint rests on what lies within 17 pixels of it, so the rest of the picture cannot move it."""

    def __init__(self, objects: int, arm_size: int, width: int = 48) -> None:
        super().__init__()
        self.objects = objects
        self.stem = nn.Sequential(ConvBlock(3, 32, 4, 2), ConvBlock(32, width, 4, 2))
        self.near = ConvBlock(width, width, 3)
        self.far = ConvBlock(width, width, 3, dilation=2)
        self.maps = nn.Conv2d(width, 3 * objects + 3 * _ARM_POINTS + 1, 1)
        self.arm_head = Perceptron(4 * _ARM_POINTS, 96, 2, arm_size)

    def forward(self, images: Tensor, looks: Tensor | None = None, shift: Tensor | None = None) -> Percept:
        """Its objects are always the same, so it needs no `looks`.

        `shift` is how far the pictures have been moved, all (2,) or each (batch, 1, 2). The results undo it.
        """
        x = self.stem(images * 4 - 2)
        x = x + self.near(x)
        x = x + self.far(x)
        with full_precision(x):
            maps = self.maps(x.float()).contiguous()
            cells = pixel_centres(*maps.shape[2:]).to(maps).flatten(0, 1)
            moved = 0 if shift is None else shift
            n = self.objects
            logits, offsets, arm_logits, arm_values = (
                maps[:, 1:].flatten(2).split([n, 2 * n, _ARM_POINTS, 2 * _ARM_POINTS], dim=1)
            )
            heat = logits.log_softmax(2)
            weights = heat.exp()
            fine = (weights[:, :, None] * offsets.unflatten(1, (n, 2))).sum(3)
            attention = arm_logits.softmax(2)
            values = (attention[:, :, None] * arm_values.unflatten(1, (-1, 2))).sum(3)
            arm = self.arm_head(3 * (attention @ cells - moved).flatten(1), values.flatten(1))
            positions, visibility = weights @ cells - moved + fine * PIXEL, logits.logsumexp(2) - 5
            return Percept(positions, visibility, maps[:, 0], arm, heat, fine[..., :0], fine.new_ones(n, 1))

    @torch.no_grad()
    def reorder(self, order: list[int]) -> None:
        """Make object k the one that was `order[k]`."""
        n = self.objects
        rows = [1 + k for k in order] + [1 + n + 2 * k + axis for k in order for axis in (0, 1)]
        for tensor in self.maps.parameters():
            tensor[1 : 1 + 3 * n] = tensor[rows]

    def compute_loss(self, images: Tensor, shift: Tensor, **targets: Tensor) -> Losses:
        return keypoint_losses(self(images, shift=shift), shift, **targets)


def pose_error(arm: Tensor, pose: Tensor, relative: Tensor) -> Tensor:
    """Rows 2i and 2i + 1 come from one episode. NaN in `pose` means unknown.

    A `relative` value of `pose`, such as a sum of actions, is known only up to a constant an episode.
    """
    error, usable = arm - pose.nan_to_num(), ~pose.isnan()
    both = usable[::2] & usable[1::2]
    return (error.abs() * usable * ~relative).mean() + ((error[::2] - error[1::2]).abs() * both * relative).mean()


def keypoint_losses(
    seen: Percept, shift: Tensor, labels: Tensor, arm_mask: Tensor, pose: Tensor, relative: Tensor
) -> Losses:
    """The visibility in `labels` is NaN where it is unclear."""
    known, shown = ~labels[..., 2].isnan(), labels[..., 2] == 1
    cells = pixel_centres(*seen.arm_cover.shape[1:]).to(labels).flatten(0, 1) - shift
    wanted = (-torch.cdist(labels[..., :2], cells[None]).square() / (3 * PIXEL) ** 2).softmax(2)
    misplaced = (seen.positions - labels[..., :2]).abs().sum(2) / PIXEL
    doubt = F.binary_cross_entropy_with_logits(seen.visibility, shown.float(), reduction="none")
    return {
        "heat": 0.3 * (-(wanted * seen.heat).sum(2) * shown).mean(),
        "position": 0.5 * (misplaced * shown).mean(),
        "visibility": 2 * (doubt * known).mean(),
        "arm cover": F.binary_cross_entropy_with_logits(seen.arm_cover, F.avg_pool2d(arm_mask, STRIDE)),
        "arm": 3 * pose_error(seen.arm, pose, relative),
    }
