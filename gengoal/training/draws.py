"""Random tensors from a numpy generator, and the type of a stream of batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

Batches = Iterator[dict[str, Any]]


def normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def chance(rng: np.random.Generator, probability: float, *shape: int) -> Tensor:
    return torch.from_numpy(rng.random(shape) < probability)


def picks(rng: np.random.Generator, weights: Tensor, size: int) -> Iterator[Tensor]:
    """Endless batches of rows, each drawn in proportion to its weight."""
    totals = weights.double().cumsum(0)
    while True:
        yield torch.searchsorted(totals, torch.from_numpy(rng.random(size)) * totals[-1], right=True)
