"""Subgoal pictures: the decoder's drawing of what changes, laid over the user's start picture."""

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.decoder import StateDecoder
from gengoal.encoders.familiarity import exposure
from gengoal.encoders.keypoints import as_input
from gengoal.encoders.labels import pixel_centres
from gengoal.states import PIXEL

_REACH = 16 * PIXEL


def _near_moves(start: Tensor, states: Tensor, pixels: Tensor) -> Tensor:
    """(states, height, width): 1 around where objects left or arrived, fading to 0."""
    ends = torch.cat([start.expand_as(states), states], dim=1)
    moved = ((states - start).norm(dim=2) > PIXEL).repeat(1, 2) * ends[..., 2]
    across, down = (pixels[0, :, 0] - ends[..., :1]).square(), (pixels[:, 0, 1] - ends[..., 1:2]).square()
    square = (down.masked_fill(moved[..., None] == 0, torch.inf)[..., None] + across[:, :, None]).amin(1)
    return (5 - 4 / _REACH * square.sqrt()).clamp(0, 1)


def _overlaid(picture: Image.Image, layer: Image.Image) -> Image.Image:
    """Only the part of the layer that shows is scaled, with a margin for the filter."""
    result, scale = picture.copy(), np.tile(np.divide(picture.size, layer.size), 2)
    if shown := layer.getbbox():
        box = (np.add(shown, (-2, -2, 2, 2)) * scale).round().clip(0, picture.size * 2).astype(int)
        source = np.minimum(box / scale, layer.size * 2)
        part = layer.resize(tuple(box[2:] - box[:2]), Image.Resampling.BICUBIC, tuple(source))
        result.paste(part, tuple(box[:2]), part)
    return result


def paint(decoder: StateDecoder, picture: Image.Image, start: Tensor, states: Tensor) -> list[Image.Image]:
    drawn = decoder(torch.cat([start[None], states]))
    photo = as_input(torch.from_numpy(np.array(picture))[None].to(drawn.device))
    coarse = (16, 16)
    drawn = drawn * exposure(F.adaptive_avg_pool2d(photo, coarse), F.adaptive_avg_pool2d(drawn[:1], coarse))
    # With the states as channels, and those last, pooling is vectorised.
    difference = (drawn[1:] - drawn[:1]).abs().contiguous().amax(1)[None].contiguous(memory_format=torch.channels_last)
    changed = ((F.avg_pool2d(difference, 3, 1, 1) - 0.05) / 0.05).clamp(0, 1)
    changed = F.avg_pool2d(F.max_pool2d(changed, 5, 1, 2), 3, 1, 1)[0]
    changed = changed * _near_moves(start, states, pixel_centres(*drawn.shape[2:]).to(drawn))
    layers = rearrange((torch.cat([drawn[1:], changed[:, None]], 1).clamp(0, 1) * 255).byte(), "n c h w -> n h w c")
    return [_overlaid(picture, Image.fromarray(layer)) for layer in layers.contiguous().cpu().numpy()]
