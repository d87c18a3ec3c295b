"""Subgoal images at the input's resolution, from real pixels wherever the start or the goal image has them."""

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor
from torch.nn import functional

from gengoal.encoders.background import create_pixel_grid, sample_images, to_float_images
from gengoal.encoders.comparison import dilate_masks
from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.encoders.sprites import SpriteDecoder
from gengoal.latent import is_located

_MIN_OPACITY = 0.2


def _apply_warp(warp: Tensor, points: Tensor) -> Tensor:
    return points @ warp[:, :2].T + warp[:, 2]


def _feather_mask(mask: Tensor, radius: int) -> Tensor:
    """Grow `mask` by 2 * radius pixels, of which the outer ones fade."""
    return functional.avg_pool2d(dilate_masks(mask, 2 * radius), 2 * radius + 1, 1, radius, count_include_pad=False)


@torch.inference_mode()
def composite_states(
    decoder: SpriteDecoder, states: np.ndarray, *references: tuple[Image.Image, EncoderOutput]
) -> list[Image.Image]:
    """Images of `states` (count, slots, 4), in which hidden objects are NaN.

    `references` are the start image and, optionally, the goal image, each with its encoding. They have one size.
    """
    (start_image, start), *others = references
    space, view, registration = start.encoder.space, start.encoder.view, start.registration
    inverse_warp = torch.linalg.inv(torch.cat([registration.warps[0], torch.eye(3)[2:]]))[:2]
    points = _apply_warp(inverse_warp, create_pixel_grid(start_image.height, start_image.width))
    radius = max(round(start_image.width / registration.images.shape[3]), 1)

    def compute_change_mask(state: np.ndarray, alphas: Tensor, reference: np.ndarray) -> Tensor:
        """Where the objects that are not in both states are, in either."""
        reference = space.assign_slots(reference, state)
        unchanged = space.compute_distance(state, reference, space.slot_classes) < 1
        changed = torch.from_numpy(~unchanged & (is_located(state) | is_located(reference)))
        both = torch.maximum(alphas, decoder.decode_states(reference[None], view, points)[1])
        return _feather_mask(((both * changed[:, None, None]).amax(1, True) > _MIN_OPACITY).float(), radius)

    images = []
    for state in states:
        rendered, alphas = decoder.decode_states(state[None], view, points)
        for image, observation in others:
            pixels = observation.registration.gains * to_float_images(np.array(image)[None])
            pixels = sample_images(pixels, _apply_warp(observation.registration.warps[0], points)[None], "bicubic")
            arm_mask = _feather_mask(observation.sample_arm_mask(points, 0.0), radius)
            rendered = torch.lerp(
                pixels, rendered, compute_change_mask(state, alphas, observation.state).maximum(arm_mask)
            )
        start_pixels, mask = (
            to_float_images(np.array(start_image)[None]),
            compute_change_mask(state, alphas, start.state),
        )
        result = torch.lerp(start_pixels, rendered / registration.gains, mask)
        images.append(
            Image.fromarray(rearrange((255 * result).round().clamp(0, 255).byte(), "1 c h w -> h w c").numpy())
        )
    return images
