"""Light, shadow, blur and grain that the recordings do not have."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.training.draws import normal

_SHADOWS = 600


def relit(images: Tensor, grain: Tensor, rng: np.random.Generator) -> Tensor:
    """In place: each picture under its own light, with some of `grain`, which is twice as long. Some are blurred."""
    count = len(images)
    some, blur = images[-count // 4 :], rng.uniform(0, 0.5)
    some[..., 1:-1].lerp_((some[..., :-2] + some[..., 2:]) / 2, blur)
    some[..., 1:-1, :].lerp_((some[..., :-2, :] + some[..., 2:, :]) / 2, blur)
    gain = (0.15 * normal(rng, count, 1, 1, 1) + 0.05 * normal(rng, count, 3, 1, 1)).exp()
    offset = rng.integers(count)
    return images.mul_(gain).add_(grain[offset : offset + count], alpha=rng.uniform(0, 0.02)).clamp_(0, 1)


class Lighting:
    """For batches of `count` pictures of one size. A third of them also get hard shadows."""

    def __init__(self, size: tuple[int, int], count: int, rng: np.random.Generator) -> None:
        self.rng, self.grain = rng, normal(rng, 2 * count, size[1], size[0], 3).permute(0, 3, 1, 2)
        layers = [F.interpolate(normal(rng, _SHADOWS, 1, n, n), size[::-1], mode="bicubic") / n for n in (4, 9, 20)]
        clouds = torch.stack(layers).sum(0)
        depth = torch.from_numpy(rng.uniform(0.15, 0.55, (_SHADOWS, 1, 1, 1))).float()
        self.shadows = 1 - depth * (40 * (clouds - 0.1)).clamp(0, 1)

    def __call__(self, images: Tensor) -> Tensor:
        shaded = images[1::3]
        shaded *= self.shadows[self.rng.integers(_SHADOWS, size=len(shaded))]
        return relit(images, self.grain, self.rng)
