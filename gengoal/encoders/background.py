"""The static part of a scene, against which images are registered, exposure-corrected and scored for novelty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from einops import rearrange, repeat
from torch import Tensor
from torch.nn import functional

_PYRAMID = ((4, 3), (2, 3))
"""The downsampling factor of each level, and its Gauss-Newton iterations."""
_RESIDUAL_SCALE, _DAMPING, _MAX_GAIN = 0.03, 0.02, 3.0
_OOD_QUANTILE = 0.6


def to_float_images(frames: np.ndarray) -> Tensor:
    """(batch, 3, height, width) in [0, 1], from uint8 (batch, height, width, 3)."""
    return rearrange(torch.from_numpy(frames), "b h w c -> b c h w").contiguous() / 255


def create_pixel_grid(height: int, width: int) -> Tensor:
    """The normalised (x, y) of each pixel's centre, of shape (height, width, 2)."""
    return functional.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)[0]


def sample_images(images: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    return functional.grid_sample(images, grid, mode, "border", align_corners=False)


def warp_images(images: Tensor, warps: Tensor, mode: str = "bilinear") -> Tensor:
    return sample_images(images, functional.affine_grid(warps, list(images.shape), align_corners=False), mode)


@dataclass(frozen=True)
class Registration:
    images: Tensor
    """As the background's camera and exposure would show them."""
    warps: Tensor
    """(batch, 2, 3): from normalised coordinates in the background to those in the input."""
    gains: Tensor
    """(batch, 3, 1, 1): what the input's channels were multiplied by."""
    residuals: Tensor
    """(batch,): a quantile of the difference from the background."""


@dataclass(frozen=True)
class Background:
    image: np.ndarray
    """(3, height, width) in [0, 1]."""
    weights: np.ndarray
    """(height, width): near 1 where the training images agree with it."""

    @cached_property
    def _levels(self) -> dict[int, tuple[Tensor, Tensor, Tensor]]:
        """For each factor: the template, its weights, and the Jacobian of its mean channel for an affine warp."""
        levels = {}
        for factor, _ in _PYRAMID:
            template = functional.avg_pool2d(torch.from_numpy(self.image), factor)
            weights = functional.avg_pool2d(torch.from_numpy(self.weights)[None], factor)[0]
            height, width = weights.shape
            y_gradient, x_gradient = torch.gradient(template.mean(0), spacing=(2 / height, 2 / width))
            basis = functional.pad(create_pixel_grid(height, width), (0, 1), value=1.0)
            jacobian = torch.cat([x_gradient[..., None] * basis, y_gradient[..., None] * basis], dim=2)
            levels[factor] = template, weights, jacobian.flatten(0, 1)
        return levels

    def register_images(self, images: Tensor) -> Registration:
        """Fit an affine warp and a gain for each channel, by robust Lucas-Kanade."""
        warps = repeat(torch.eye(2, 3), "r c -> b r c", b=len(images)).clone()
        for factor, iteration_count in _PYRAMID:
            (template, static_weights, jacobian), small = self._levels[factor], functional.avg_pool2d(images, factor)
            weights = static_weights.expand(len(images), 1, -1, -1)
            for _ in range(iteration_count):
                warped = warp_images(small, warps)
                gains = (weights * template).sum((2, 3), True) / (weights * warped).sum((2, 3), True).clamp(min=1e-6)
                gains = gains.clamp(1 / _MAX_GAIN, _MAX_GAIN)
                errors = gains * warped - template
                magnitudes = errors.abs().mean(1, keepdim=True)
                weights = static_weights / (1 + (magnitudes / _RESIDUAL_SCALE).square())
                weighted = weights.flatten(1)[:, None] * jacobian.T
                hessian = weighted @ jacobian + _DAMPING * torch.eye(6)
                step = torch.linalg.solve(hessian, weighted @ errors.mean(1).flatten(1)[..., None])
                warps = warps - step.view(-1, 2, 3)
        residuals = magnitudes.flatten(1).quantile(_OOD_QUANTILE, dim=1) / template.mean()
        return Registration(gains * warp_images(images, warps, "bicubic"), warps, gains, residuals)
