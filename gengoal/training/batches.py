"""Endless batches of pictures, for a one-scene encoder and its decoder. Keys are the arguments of `loss`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.familiarity import exposure
from gengoal.encoders.keypoints import STRIDE, as_input
from gengoal.encoders.labels import pixel_centres
from gengoal.encoders.tracking import under_arm
from gengoal.model import Model
from gengoal.states import PIXEL
from gengoal.training.cache import VIEWS
from gengoal.training.draws import Batches
from gengoal.training.lighting import Lighting
from gengoal.training.recordings import Recordings

ENCODER_BATCH, DECODER_BATCH = 64, 8


@dataclass(frozen=True)
class Sightings:
    """What the encoder is to see in some recordings."""

    labels: Tensor
    """(frames, objects, 3): x, y and visibility, which is NaN where unclear."""
    arm_mask: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Of some rows and their frames."""
    turns: Tensor | None = None
    """(frames, 2): how the hand is turned, where play shows that."""


def shifted(frames: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """(batch, height, width, ...) moved by x and y pixels, with the edges drawn out."""
    ys, xs = ((np.arange(n) - s).clip(0, n - 1) for n, s in zip(frames.shape[1:3], shift[::-1], strict=True))
    return frames.take(ys, 1).take(xs, 2)


def paired(data: Recordings, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row, followed by one near it in its episode."""
    starts, lengths = (each[data.episode_of[first]] for each in (data.starts, data.lengths))
    return np.stack([first, (first + rng.integers(-12, 13, len(first))).clip(starts, starts + lengths - 1)], 1).ravel()


def encoder_batches(
    data: Recordings, seen: Sightings, pose: Tensor, relative: Tensor, rng: np.random.Generator
) -> Batches:
    """Pairs of nearby frames, shifted, relit, blurred, and some with a second arm pasted in."""
    width, height = data.camera.encoder_size
    lighting = Lighting((width, height), ENCODER_BATCH, rng)
    pasted = ENCODER_BATCH // 8
    for first in data.draws(rng, ENCODER_BATCH // 2):
        rows = paired(data, first, rng)
        frames, label, arm_pose = data.frames(rows), seen.labels[rows], pose[rows]
        arm = seen.arm_mask(rows, frames)

        # A goal picture may show the arm where no demonstration took it.
        roll = rng.integers(height), rng.integers(width)
        stray = np.roll(arm[-pasted:], roll, (1, 2))
        frames[:pasted][stray], arm[:pasted] = (np.roll(frames[-pasted:], roll, (1, 2))[stray], arm[:pasted] | stray)
        cover = F.max_pool2d(torch.from_numpy(stray).float(), STRIDE).logit(1e-3)
        label[:pasted, :, 2][under_arm(label[:pasted], cover)] = torch.nan
        arm_pose[:pasted] = torch.nan

        shift = rng.integers(-3, 4, 2)
        yield {
            "images": lighting(as_input(torch.from_numpy(shifted(frames, shift)))),
            "shift": torch.from_numpy(shift * PIXEL).float(),
            "labels": label,
            "arm_mask": torch.from_numpy(shifted(arm, shift)).float(),
            "pose": arm_pose,
            "relative": relative,
        }


def decoder_batches(model: Model, data: Recordings, states: Tensor, rng: np.random.Generator) -> Batches:
    """Frames under the usual lighting, with the arm masked out."""
    (rows, places), usual = data.views, model.familiarity.usual
    with torch.no_grad():
        frames = (data.frames(each) for each in np.array_split(rows, len(rows) // 128 + 1))
        covers = torch.cat([model.encoder(model.pixels(each)).arm_cover for each in frames]).sigmoid()
        states = model.in_picture(states[rows])
    while True:
        picks = rng.integers(len(rows), size=DECODER_BATCH)
        images = as_input(torch.from_numpy(data.tables[VIEWS][places[picks]]))
        cover = F.interpolate(covers[picks, None], images.shape[2:], mode="bilinear")
        gain = exposure(F.adaptive_avg_pool2d(images, (usual.shape[1], usual.shape[2])), usual)
        keep = (1 - cover / 0.5).clamp(min=0.01) ** 2
        if model.config.play:  # Beside large fixtures, a small loose object would not be worth drawing.
            offsets = pixel_centres(*images.shape[2:]) - states[picks, :, None, None, :2]
            near = (-offsets.square().sum(4) / (3.5 * PIXEL) ** 2).exp() * states[picks, :, None, None, 2]
            keep = keep * (1 + 30 * near.amax(1, keepdim=True))
        yield {"states": states[picks], "images": images / gain, "keep": keep}
