"""Rough image positions of the hand, which constrain the camera when there are few contacts."""

from dataclasses import dataclass

import numpy as np
from torch.nn import functional

from gengoal.encoders.background import create_pixel_grid, to_float_images

_SAMPLE_COUNT, _MIN_DIFFERENCE, _MIN_PIXEL_COUNT = 60, 0.15, 10
_TIP_LENGTH = 0.06
"""In normalised image coordinates."""


@dataclass(frozen=True)
class Fingertips:
    positions: np.ndarray
    """(count, 3), from proprioception."""
    image_points: np.ndarray
    """(count, 2), normalised."""


def select_motion_rows(positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(count, 2): consecutive rows between which the hand moves faster than it usually does."""
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=1) * (steps[1:] > 0)
    rows = np.flatnonzero(speeds >= np.median(speeds[speeds > 0]))
    return rows[:: len(rows) // _SAMPLE_COUNT + 1, None] + (0, 1)


def locate_fingertips(frame_pairs: np.ndarray, position_pairs: np.ndarray) -> Fingertips:
    """The lowest pixels that change in each of `frame_pairs`, since the hand points down."""
    difference = (to_float_images(frame_pairs[:, 0]) - to_float_images(frame_pairs[:, 1])).abs().amax(1)
    masks = functional.avg_pool2d((difference > _MIN_DIFFERENCE).float(), 3, 1, 1).flatten(1) > 0.5
    is_found, grid = masks.sum(1) >= _MIN_PIXEL_COUNT, create_pixel_grid(*difference.shape[1:]).flatten(0, 1)
    weights = (masks[is_found].float().log() + grid[:, 1] / _TIP_LENGTH).softmax(1)
    return Fingertips(position_pairs[is_found.numpy()].mean(1), (weights @ grid).numpy())
