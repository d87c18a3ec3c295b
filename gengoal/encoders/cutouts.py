"""Subgoal pictures for a general model, which has no decoder: objects are cut out of the start picture and moved."""

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.discovery import widen
from gengoal.encoders.labels import pixel_centres
from gengoal.states import PIXEL

_SIDE = 128
_REACH, _RIDER_REACH = 11 * PIXEL, 5 * PIXEL


def _grow(masks: Tensor, steps: int = 1) -> Tensor:
    grown = masks.numpy() > 0
    for _ in range(steps):
        grown = widen(grown)
    return torch.from_numpy(grown).float()


def _hue(pixels: Tensor) -> Tensor:
    """Unit vectors that neither shading nor paleness turns far."""
    return F.normalize(pixels - pixels.mean(0), dim=0)


def _masks(pixels: Tensor, state: Tensor) -> Tensor:
    """(objects, height, width): what is near each keypoint, unlike the table, and of the hue that is nearest it."""
    distance = (pixel_centres(*pixels.shape[1:]) - state[:, None, None, :2]).norm(dim=3)
    distance[state[:, 2] == 0] = torch.inf
    table = pixels[:, (distance.amin(0) - _REACH).abs() < PIXEL].median(1).values
    loose, hue = (pixels - table[:, None, None]).abs().amax(0) > 0.09, _hue(pixels)

    def usual(weights: Tensor) -> Tensor:
        """The commonest hue among the weighted pixels."""
        hues, weights = hue[:, weights > 0].T, weights[weights > 0]
        return hues[((hues @ hues.T > 0.95).float() @ weights).argmax()] if len(hues) else hue.new_zeros(3)

    # Of two keypoints that nearly coincide, the lower in the picture is the thing underneath, which shows around.
    close = torch.cdist(state[:, :2], state[:, :2]) < _RIDER_REACH
    beneath = (close & (state[:, None, 1] > state[None, :, 1]) & (state[None, :, 2] > 0)).any(1)
    cores = torch.where(beneath[:, None, None], (distance - 4.5 * PIXEL).abs(), distance) < 1.5 * PIXEL
    likeness = torch.einsum("kc,chw->khw", torch.stack([usual(core.float()) for core in cores & loose]), hue)
    likeness = likeness.masked_fill(distance > _REACH, -1)
    candidates = (loose & (likeness > 0.75) & (likeness == likeness.amax(0))).float()
    masks = candidates * cores
    for _ in range(12):
        masks = _grow(masks, 2) * candidates
    return masks


def _filled(pixels: Tensor, hole: Tensor) -> Tensor:
    """`pixels`, with `hole` filled from the finest of ever coarser copies that reaches it."""
    levels = [torch.cat([pixels, torch.ones_like(hole)])[None] * (1 - hole)]
    while min(levels[-1].shape[2:]) > 1:
        levels.append(F.avg_pool2d(levels[-1], 2, ceil_mode=True))
    filled = levels.pop()
    for level in reversed(levels):
        filled = level + 0.01 * (1 - level[:, 3:]) * F.interpolate(filled, level.shape[2:], mode="bilinear")
    return filled[0, :3] / filled[0, 3:].clamp(min=1e-30)


def paint_cutouts(picture: Image.Image, start: Tensor, states: Tensor) -> list[Image.Image]:
    start, states, scale = start.cpu(), states.cpu(), _SIDE / max(picture.size)
    small = picture.resize((round(picture.width * scale), round(picture.height * scale)))
    pixels = rearrange(torch.from_numpy(np.array(small)), "h w c -> c h w") / 255
    masks = _masks(pixels, start)

    def layer(colours: Tensor, alpha: Tensor) -> Image.Image:
        values = rearrange(torch.cat([colours, alpha]) * 255, "c h w -> h w c").byte().numpy()
        return Image.fromarray(values).resize(picture.size, Image.Resampling.BILINEAR)

    # The largest go down first. What stood on one has left a hole in it, which its own colours fill.
    order = [k for k in masks.sum((1, 2)).argsort(descending=True).tolist() if start[k, 2]]
    holes = _grow(masks, 2)
    bare = Image.alpha_composite(
        picture.convert("RGBA"), layer(_filled(pixels, _grow(holes.amax(0, True))), holes.amax(0, True))
    )
    sprites = {}
    for k in order:
        whole = 1 - _grow(1 - _grow(masks[k, None], 6), 6)
        sprites[k] = layer(_filled(pixels, 1 - masks[k, None]), whole)
    painted = []
    for state in states:
        image = bare.copy()
        for k in order:
            if state[k, 2]:
                x, y = ((state[k, :2] - start[k, :2]) * max(picture.size) / 2).round().int().tolist()
                image.paste(sprites[k], (x, y), sprites[k])
        painted.append(image.convert("RGB"))
    return painted
