"""What the objects and the arm do not explain: in one image, and in the difference between two."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.latent import is_located

_OBJECT_MARGIN, _ARM_MARGIN, _WINDOW, _FINGER_LENGTH = 2, 3, 5, 10
"""In pixels of the encoder's image."""
_MAX_ESTIMATE_ERROR, _MIN_USABLE_SHARE, _MAX_UNMOVED_RATIO = 4.0, 0.15, 0.22
"""In tolerances; of an object's pixels; and of its contrast with the background."""
_MIN_OPACITY, _MAX_SHADING, _MIN_JUDGED_PIXELS = 0.3, 1.25, 12
_MIN_FINGER_DIFFERENCE, _MIN_SOLID_SHARE = 0.1, 0.9


def dilate_masks(masks: Tensor, radius: int) -> Tensor:
    rows = functional.max_pool2d(masks, (1, 2 * radius + 1), 1, (0, radius))
    return functional.max_pool2d(rows, (2 * radius + 1, 1), 1, (radius, 0))


def compute_directed_difference(first: Tensor, second: Tensor) -> Tensor:
    """(batch, height, width): from each pixel of `first` to its most similar neighbour in `second`, up to shading."""
    height, width = first.shape[2:]
    brightness, padded = first.mean(1, keepdim=True), functional.pad(second, (1, 1, 1, 1), "replicate")
    inverse_brightness, difference = 1 / padded.mean(1, keepdim=True).clamp(min=1e-3), torch.ones_like(first[:, 0])
    for row, column in np.ndindex(3, 3):
        window = ..., slice(row, row + height), slice(column, column + width)
        shading = (brightness * inverse_brightness[window]).clamp(1 / _MAX_SHADING, _MAX_SHADING)
        difference = difference.minimum((first - shading * padded[window]).abs().amax(1))
    return difference


def _average_unexplained(difference: Tensor, *observations: EncoderOutput) -> Tensor:
    """(height, width): the local mean of `difference`, outside the objects and the arm of all `observations`."""
    objects = torch.cat([each.decoded[1] for each in observations], dim=1).amax(1, True) > _MIN_OPACITY
    arms = torch.cat([each.ignored_mask for each in observations], dim=1).amax(1, True)
    # The arm's mask misses thin fingers, which are differences that adjoin a solid part of it.
    grown = (functional.avg_pool2d(arms, _WINDOW, 1, _WINDOW // 2, count_include_pad=False) > _MIN_SOLID_SHARE).float()
    for _ in range(_FINGER_LENGTH // 2):
        grown = grown.maximum(dilate_masks(grown, 2) * arms.maximum(difference > _MIN_FINGER_DIFFERENCE))
    arms = arms.maximum(grown)
    is_explained = dilate_masks(dilate_masks(arms, _ARM_MARGIN - _OBJECT_MARGIN).maximum(objects), _OBJECT_MARGIN)
    return functional.avg_pool2d(difference * (1 - is_explained), _WINDOW, 1, _WINDOW // 2)[0, 0]


def compute_unexplained_difference(first: EncoderOutput, second: EncoderOutput) -> Tensor:
    """(height, width), between the registered images."""
    images = torch.cat([first.registration.images, second.registration.images])
    return _average_unexplained(compute_directed_difference(images, images.flip(0)).amax(0, True), first, second)


def find_obstacles(observation: EncoderOutput, min_difference: float) -> np.ndarray:
    """Table positions (count, 2) at which the image shows something other than the background, objects or the arm."""
    difference = compute_directed_difference(observation.registration.images, observation.decoded[0])
    is_obstacle, encoder = _average_unexplained(difference, observation) > min_difference, observation.encoder
    return encoder.view.to_view_coordinates(encoder.pixel_grid[::2, ::2][is_obstacle[::2, ::2]]).numpy()


def find_altered_pixels(observation: EncoderOutput, min_difference: float) -> Tensor:
    """A mask (height, width) of the objects of which most unoccluded pixels are unlike the decoder's."""
    image, alphas = observation.decoded
    difference = compute_directed_difference(observation.registration.images, image)[0]
    masks = (alphas[0] > 1 - _MIN_OPACITY) & (alphas[0].sum(0) < 1.5) & (observation.ignored_mask[0] == 0)
    altered_counts, counts = (masks & (difference > min_difference)).sum((1, 2)), masks.sum((1, 2))
    return masks[(2 * altered_counts > counts) & (counts >= _MIN_JUDGED_PIXELS)].any(0)


def find_unmoved_objects(first: EncoderOutput, second: EncoderOutput, states: np.ndarray, alphas: Tensor) -> np.ndarray:
    """The mask of the objects whose unoccluded pixels are the same in both images.

    `states` (2, slots, 4) are those of the two images, with matched slots, and `alphas` their decoded opacities. Two
    estimates of one pose disagree when something stands in front of the object in one image, so only objects that are
    near or missing are compared.
    """
    encoder, images = first.encoder, torch.cat([first.registration.images, second.registration.images])
    assert encoder.decoder
    distances = encoder.space.compute_distance(states[0], states[1], encoder.space.slot_classes)
    masks = dilate_masks((alphas.amax(0, True) > 0.5).float(), 1)[0]
    usable = (masks * (1 - first.ignored_mask.maximum(second.ignored_mask)[0]) * (masks.sum(0) < 1.5)).flatten(1)
    difference = (images[0] - images[1]).abs().mean(0).flatten()
    contrast = (images - encoder.decoder.background.detach().cpu()).abs().mean(1).amax(0).flatten()
    is_unmoved = (usable.sum(1) > _MIN_USABLE_SHARE * masks.sum((1, 2))) & (
        usable @ difference < _MAX_UNMOVED_RATIO * (usable @ contrast)
    )
    return is_unmoved.numpy() & is_located(states).any(0) & ~(distances > _MAX_ESTIMATE_ERROR)
