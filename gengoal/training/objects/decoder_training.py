"""The sprite decoder's batches and loss, and the arm masks that its errors give."""

from collections.abc import Iterator

import numpy as np
import torch
from einops import rearrange
from scipy.ndimage import label
from torch import Tensor, nn
from torch.nn import functional

from gengoal.encoders.background import Background, create_pixel_grid, sample_images, to_float_images
from gengoal.encoders.comparison import compute_directed_difference
from gengoal.encoders.sprites import ALPHA_SCALE, SpriteDecoder, prepare_sprite_inputs
from gengoal.encoders.table_view import TableView
from gengoal.latent import is_located, rotate_points
from gengoal.networks import Losses
from gengoal.training.objects.demonstrations import Demonstrations
from gengoal.training.objects.keyframes import MIN_CHANGE
from gengoal.training.objects.pseudo_labels import PseudoLabels
from gengoal.training.objects.segmentation import KEYFRAME_SIDES

_BATCH_SIZE, _POINTS_PER_OBJECT, _POINT_SPREAD = 20, 300, 0.42
"""The spread is a share of the sprite's radius."""
_SPRITE_SAMPLE_COUNT, _EXTENT_MARGIN = 30, 1.4
_MAX_RAIL_VARIANCE = 9.0
_ERROR_SCALE, _OPACITY_WEIGHT, _ARM_DIFFERENCE = 0.06, 0.03, 0.08


class DecoderObjective(nn.Module):
    def __init__(self, decoder: SpriteDecoder) -> None:
        super().__init__()
        self.decoder = decoder

    def compute_loss(self, colors: Tensor, **inputs: Tensor) -> Losses:
        """The error is robust, since the arm is in the images and not in the state."""
        rendered, alphas = self.decoder.render_points(**inputs)
        errors = ((rendered - colors).square().mean(1) + 1e-5).sqrt()
        return {"color": (errors / _ERROR_SCALE).log1p().mean(), "opacity": _OPACITY_WEIGHT * alphas.sum(1).mean()}


def _measure_extent(view: TableView, grasp_poses: np.ndarray, change_maps: Tensor) -> float:
    """In cells from a grasp, the far edge of the region that changes there. The arm often adds to that region."""
    points, extents = view.to_view_coordinates(create_pixel_grid(*change_maps.shape[1:])).numpy(), []
    for grasp, mask in zip(view.project_poses(grasp_poses), (change_maps > MIN_CHANGE).numpy(), strict=True):
        regions, distances = label(mask)[0], np.linalg.norm(points - grasp, axis=2)
        region = regions.flat[np.where(mask, distances, np.inf).argmin()]
        extents.append(np.quantile(distances[regions == region], 0.8) if region else 0)
    return float(np.quantile(extents, 0.2))


def _average_sprite(
    decoder: SpriteDecoder, view: TableView, frames: np.ndarray, poses: np.ndarray, radius: float
) -> Tensor:
    """The mean colour in the object's frame, and the logit of how often it differs from the background."""
    offsets = radius * create_pixel_grid(*decoder.mean.shape[2:]).numpy()
    points = view.project_poses(poses)[:, None, None] + rotate_points(offsets, poses[:, 3, None, None])
    grid = view.to_image_coordinates(torch.from_numpy(points).float())
    crops = sample_images(to_float_images(frames), grid)
    behind = sample_images(decoder.background.expand(len(frames), -1, -1, -1), grid)
    masks = ((crops - behind).abs().amax(1, True) > MIN_CHANGE).float()
    colors = ((masks + 0.01) * crops).sum(0) / (masks + 0.01).sum(0)
    return torch.cat([colors, (6 * (masks.mean(0) - 0.5)).clamp(-2.5, 2.5) / ALPHA_SCALE])


@torch.no_grad()
def initialize_decoder(
    decoder: SpriteDecoder, view: TableView, background: Background, data: Demonstrations, labels: PseudoLabels
) -> None:
    """Objects that move along a line, such as drawers, are the bottom layers. The others follow by height."""
    decoder.background[:] = torch.from_numpy(background.image)
    for class_index in range(len(decoder.radii)):
        segments = np.flatnonzero(labels.slot_classes[labels.slots] == class_index)[:_SPRITE_SAMPLE_COUNT]
        poses = labels.states[segments, :, labels.slots[segments]]
        extent = _measure_extent(view, poses[:, 0], data.change_maps[segments])
        decoder.radii[class_index] = radius = max(_EXTENT_MARGIN * extent, decoder.mean.shape[2] / 2)
        rows, columns = np.nonzero(labels.visible[segments, :, labels.slots[segments]])
        frames, poses = data.keyframes[segments[rows], columns], poses[rows, KEYFRAME_SIDES[columns]]
        decoder.mean[class_index] = _average_sprite(decoder, view, frames, poses, radius)
    tracks = rearrange(labels.states[..., :3], "segment side slot xyz -> slot (segment side) xyz")
    positions = [each[is_located(each)] for each in tracks]
    is_free = [
        len(each) > 2 and np.linalg.eigvalsh(np.cov(each[:, :2].T))[0] > _MAX_RAIL_VARIANCE for each in positions
    ]
    decoder.draw_order[:] = torch.from_numpy(
        np.lexsort(([each[:, 2].sum() / max(len(each), 1) for each in positions], is_free))
    )


def generate_decoder_batches(
    decoder: SpriteDecoder, view: TableView, keyframes: np.ndarray, labels: PseudoLabels, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    """Random pixels around the objects."""
    size, spreads = (
        torch.tensor(keyframes.shape[3:1:-1]),
        _POINT_SPREAD * decoder.radii.cpu().numpy()[labels.slot_classes],
    )
    while True:
        segments, columns = (
            rng.integers(len(keyframes), size=_BATCH_SIZE),
            rng.integers(len(KEYFRAME_SIDES), size=_BATCH_SIZE),
        )
        inputs = prepare_sprite_inputs(labels.visible_states[segments, KEYFRAME_SIDES[columns]], view)
        offsets = rng.normal(0, spreads[:, None, None], (*inputs["yaws"].shape, _POINTS_PER_OBJECT, 2))
        points = view.to_image_coordinates(inputs["anchors"][:, :, None] + torch.from_numpy(offsets).float())
        pixels = ((points + 1) / 2 * size).long().clamp(min=0).minimum(size - 1)
        points, (x, y) = (2 * pixels + 1) / size - 1, rearrange(pixels.numpy(), "b s n c -> c b s n")
        colors = keyframes[segments[:, None, None], columns[:, None, None], y, x]
        yield inputs | {
            "image_points": points,
            "view_points": view.to_view_coordinates(points),
            "colors": to_float_images(colors),
        }


def label_arm_masks(decoder: SpriteDecoder, view: TableView, keyframes: np.ndarray, labels: PseudoLabels) -> np.ndarray:
    """(segments, keyframes, height, width): where each keyframe is unlike its decoded state."""
    grid, masks = create_pixel_grid(*keyframes.shape[2:4]), np.zeros(keyframes.shape[:4], bool)
    for index, states in enumerate(labels.visible_states):
        rendered = decoder.decode_states(states, view, grid)[0][KEYFRAME_SIDES]
        differs = compute_directed_difference(to_float_images(keyframes[index]), rendered) > _ARM_DIFFERENCE
        masks[index] = (functional.avg_pool2d(differs.float(), 5, 1, 2) > 0.55).numpy()
    return masks
