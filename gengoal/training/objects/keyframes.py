"""The segments' keyframes in memory, registered to a background that is fitted to them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from gengoal.configs import IMAGE_SIDE
from gengoal.encoders.background import Background, to_float_images
from gengoal.parallel import map_threads
from gengoal.training.features import read_frames
from gengoal.training.objects.segmentation import AFTER_COUNT, BEFORE_COUNT
from gengoal.training.recordings import Recordings
from gengoal.training.request import Request

BATCH_SIZE = 32
MIN_CHANGE = 0.1
"""The difference of colour from which a pixel counts as changed."""
_BACKGROUND_SAMPLE_COUNT, _STATIC_DEVIATION = 200, 0.04


def read_keyframes(request: Request, data: Recordings, rows: np.ndarray) -> np.ndarray:
    """The frames at `rows`, uint8 of shape (*rows.shape, height, width, 3), at the encoder's resolution."""
    flat_rows, size = rows.ravel(), data.camera.size(IMAGE_SIDE)
    episodes, frames = data.episode_of[flat_rows], np.empty((rows.size, *size[::-1], 3), np.uint8)
    jobs = [(index, np.unique(flat_rows[episodes == index]) - data.starts[index]) for index in np.unique(episodes)]
    results = map_threads(partial(read_frames, request, data, size), jobs, "keyframes", request.progress)
    for (index, steps), episode_frames in zip(jobs, results, strict=True):
        mask = episodes == index
        frames[mask] = episode_frames[np.searchsorted(steps, flat_rows[mask] - data.starts[index])]
    return frames.reshape(*rows.shape, *frames.shape[1:])


def iterate_batches(frames: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
    """Consecutive float images, with their indices in `frames`, of shape (count, height, width, 3)."""
    for start in range(0, len(frames), BATCH_SIZE):
        yield slice(start, start + BATCH_SIZE), to_float_images(frames[start : start + BATCH_SIZE])


def fit_background(frames: np.ndarray) -> Background:
    """Alternate between a median of `frames` and their registration to it."""
    sample = images = to_float_images(frames[:: len(frames) // _BACKGROUND_SAMPLE_COUNT + 1])
    for _ in range(3):
        median = images.median(0).values
        deviations = (images - median).abs().mean(1).quantile(0.8, dim=0)
        background = Background(median.numpy(), (1 / (1 + (deviations / _STATIC_DEVIATION) ** 2)).numpy())
        images = background.register_images(sample).images
    return background


def register_frames(background: Background, frames: np.ndarray) -> np.ndarray:
    """Register `frames` in place, and return their residuals."""
    residuals = np.empty(len(frames))
    for indices, images in iterate_batches(frames):
        registration = background.register_images(images)
        frames[indices] = rearrange((255 * registration.images).round().clamp(0, 255), "b c h w -> b h w c").numpy()
        residuals[indices] = registration.residuals.numpy()
    return residuals


def compute_change_maps(keyframes: np.ndarray) -> Tensor:
    """(segments, height, width): how much each keyframe after differs from each one before, at least."""
    maps = []
    for frames in keyframes:
        before, after = to_float_images(frames).split([BEFORE_COUNT, AFTER_COUNT])
        change = (before[:, None] - after).abs().amax(2).amin((0, 1))
        maps.append(functional.avg_pool2d(change[None], 3, 1, 1)[0].clamp(max=0.25))
    return torch.stack(maps)
