"""How far a nudged camera has moved the picture from where training had it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.keypoints import Percept
from gengoal.networks import ConvBlock, Losses, full_precision
from gengoal.states import PIXEL

MAX_SHIFT = 4
"""In pixels, as are the next. A camera that has moved further shows another view, and not just a shifted one."""
_NONE, _STILL, _SAME, _LEFT_OVER = 0.3, 0.4, 0.8, 1.8


class Registrar(nn.Module):
    """It learns from shifted frames, and leaves out their margins, where a shift would give itself away."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.maps = nn.Sequential(ConvBlock(3, 16, 4, 2), ConvBlock(16, 24, 4, 2), ConvBlock(24, 24, 3, 2))
        width, height = (-(-(side - 2 * MAX_SHIFT) // 8) for side in size)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(24 * width * height, 24), nn.SiLU(), nn.Linear(24, 2))

    def forward(self, images: Tensor) -> Tensor:
        """(batch, 2) in pixels."""
        maps = self.maps(images[..., MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT] * 4 - 2)
        with full_precision(maps):
            return self.head(maps.float())

    def compute_loss(self, images: Tensor, shift: Tensor) -> Losses:
        return {"shift": F.smooth_l1_loss(self(images), shift, beta=0.2)}

    def steady(self, images: Tensor, known: Tensor | None) -> Tensor:
        """A shift near the `known` one, or else the last picture's, is taken to be it. So keypoints stand still."""
        shift = self(images).clamp(-MAX_SHIFT, MAX_SHIFT)
        shift = shift * (shift.norm(dim=1, keepdim=True) > _NONE)
        known = (shift if known is None else known)[-1]
        return torch.where((shift - known).norm(dim=1, keepdim=True) < _SAME, known, shift)

    def still_off(self, corrected: Tensor) -> Tensor:
        """Whether the camera has gone further than can be made up for."""
        return self(corrected).norm(dim=1) > _LEFT_OVER


def stands_still(seen: Percept, anchor: Percept) -> bool:
    """Whether the camera does. A nudge moves every keypoint, and the arm seldom moves most of them."""
    shown = (seen.visibility > 0) & (anchor.visibility > 0)
    still = shown & (torch.linalg.vector_norm(seen.positions - anchor.positions, dim=2) < _STILL * PIXEL)
    return 2 * int(still.sum()) > int(shown.sum())


def moved_back(images: Tensor, steps: Tensor) -> Tensor:
    """By whole pixels (batch, 2), which blurs nothing. The edges are drawn out."""
    if not steps.any():
        return images
    ys, xs = (
        (torch.arange(size, device=steps.device) + step[:, None].long()).clamp(0, size - 1)
        for size, step in zip(images.shape[2:], steps.flip(1).T, strict=True)
    )
    rows = torch.arange(len(images), device=steps.device)[:, None, None]
    return images.permute(0, 2, 3, 1)[rows, ys[:, :, None], xs[:, None]].permute(0, 3, 1, 2)
