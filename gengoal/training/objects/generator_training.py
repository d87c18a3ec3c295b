"""Batches of moves for the pose generators."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gengoal.affordance.pose_generators import PoseGenerator
from gengoal.latent import LatentSpace
from gengoal.training.objects.pseudo_labels import PseudoLabels

_BATCH_SIZE, _CONDITION_NOISE, _DROPOUT_RATE = 128, 0.1, 0.4
"""The last is for each other object, so that few demonstrations are not memorised by their layouts."""


def generate_move_batches(
    generator: PoseGenerator, space: LatentSpace, labels: PseudoLabels, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    """Standardise `generator` for `labels`, and return its batches. Each move is also shown in reverse."""
    states, slots = np.concatenate([labels.states[:, 0], labels.states[:, 1]]), np.tile(labels.slots, 2)
    destinations = np.roll(states[np.arange(len(slots)), slots], len(labels.slots), axis=0)
    generator.fit_scales(destinations, space.slot_classes[slots])
    is_other = np.arange(states.shape[1])[:, None] != slots[:, None, None]
    codes = generator.encode_poses(space, destinations, space.slot_classes[slots])

    def sample_batch() -> dict[str, Tensor]:
        indices = rng.integers(len(codes), size=_BATCH_SIZE)
        is_dropped = is_other[indices] & (rng.random(is_other[indices].shape) < _DROPOUT_RATE)
        conditions = generator.encode_conditions(space, np.where(is_dropped, np.nan, states[indices]), slots[indices])
        jitter, noise = (
            torch.from_numpy(rng.standard_normal((_BATCH_SIZE, each.shape[1]), np.float32))
            for each in (conditions, codes)
        )
        times = torch.from_numpy(rng.random(_BATCH_SIZE, np.float32))
        return {
            "conditions": conditions.cpu() + _CONDITION_NOISE * jitter,
            "codes": codes[indices],
            "noise": noise,
            "times": times,
        }

    return iter(sample_batch, None)
