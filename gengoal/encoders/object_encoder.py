"""From images to object poses: registration, rectification, detection, and conversion to the hand's coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from gengoal.affordance.relations import SceneRelations
from gengoal.encoders.background import Background, Registration, create_pixel_grid, to_float_images
from gengoal.encoders.detector import HARMONICS, STRIDE, DetectorMaps, ObjectDetector
from gengoal.encoders.sprites import SpriteDecoder
from gengoal.encoders.table_view import TableView
from gengoal.latent import LatentSpace

MIN_SCORE = 0.35
"""The heatmap value from which an object counts as visible."""
_MIN_ARM_PROBABILITY = 0.3


def decode_poses(fields: np.ndarray, classes: np.ndarray, view: TableView, space: LatentSpace) -> np.ndarray:
    """Poses (..., 4) from the detector's `fields` for objects of `classes`."""
    orders = np.broadcast_to(space.symmetry_orders[classes].clip(1), fields.shape[:-1])
    harmonics = rearrange(fields[..., 3:], "... (harmonic part) -> ... harmonic part", part=2)
    selected = np.take_along_axis(harmonics, np.searchsorted(HARMONICS, orders)[..., None, None], axis=-2)[..., 0, :]
    yaws = space.canonicalize_yaws(np.arctan2(selected[..., 1], selected[..., 0]) / orders, classes)
    return np.concatenate([view.unproject_points(fields[..., :2], fields[..., 2]), yaws[..., None]], axis=-1)


def compute_correction_features(
    poses: np.ndarray, classes: np.ndarray, view: TableView, class_count: int
) -> np.ndarray:
    """Quadratic terms of the position that all classes share, and affine terms for each class."""
    x, y = np.moveaxis(2 * poses[..., :2] / view.size - 1, -1, 0)
    affine = np.stack([np.ones_like(x), x, y], axis=-1)
    class_terms = rearrange(np.eye(class_count)[classes][..., None] * affine[..., None, :], "... c f -> ... (c f)")
    return np.concatenate([3 * affine, np.stack([x * x, x * y, y * y], axis=-1), class_terms], axis=-1)


@dataclass(frozen=True)
class EncoderCalibration:
    correction: np.ndarray
    """From `compute_correction_features` to the position error of the camera model."""
    ood_threshold: np.ndarray
    """The registration residual at which an image is out of distribution."""
    workspace: np.ndarray
    """(2, 2): the corners of the rectangle in which objects are detected. What lies outside is clutter."""


@dataclass(frozen=True)
class ObjectEncoder:
    background: Background
    view: TableView
    space: LatentSpace
    calibration: EncoderCalibration
    detector: ObjectDetector
    relations: SceneRelations | None = None
    decoder: SpriteDecoder | None = None
    """These two are None only during training."""

    @cached_property
    def pixel_grid(self) -> Tensor:
        return create_pixel_grid(*self.background.weights.shape)

    def encode_images(self, frames: np.ndarray) -> "list[EncoderOutput]":
        """`frames` are uint8 (batch, height, width, 3), of the background's size."""
        return [EncoderOutput(self, self.background.register_images(image[None])) for image in to_float_images(frames)]

    def detect_objects(self, images: Tensor) -> DetectorMaps:
        """`images` are registered. The maps are on the CPU."""
        maps = self.detector(self.view.rectify_images(images).to(self.detector.head.weight.device))
        return DetectorMaps(maps.logits.cpu(), maps.fields.cpu(), maps.arm_logits.cpu())

    def decode_peaks(self, maps: DetectorMaps, peak_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Scores (batch, classes, peak_count) and their poses."""
        positions = torch.from_numpy(
            self.view.unproject_points(maps.fields[..., :2].numpy(), maps.fields[..., 2].numpy())
        )
        low, high = torch.from_numpy(self.calibration.workspace)
        is_outside = ((positions[..., :2] < low) | (positions[..., :2] > high)).any(-1)
        scores, fields = replace(maps, logits=maps.logits.masked_fill(is_outside, -torch.inf)).find_peaks(peak_count)
        classes = np.broadcast_to(np.arange(self.detector.class_count)[:, None], scores.shape)
        return scores.numpy(), self.correct_poses(decode_poses(fields.numpy(), classes, self.view, self.space))

    def correct_poses(self, poses: np.ndarray) -> np.ndarray:
        """`poses` have the shape (..., classes, peaks, 4)."""
        classes = np.broadcast_to(np.arange(self.detector.class_count)[:, None], poses.shape[:-1])
        offsets = (
            compute_correction_features(poses, classes, self.view, self.detector.class_count)
            @ self.calibration.correction
        )
        return np.concatenate([poses[..., :3] + offsets, poses[..., 3:]], axis=-1)

    def upsample_arm_masks(self, maps: DetectorMaps) -> Tensor:
        """Probabilities (batch, 1, height, width) in the view."""
        size = [STRIDE * (side - 1) + 1 for side in maps.arm_logits.shape[2:]]
        logits = functional.interpolate(maps.arm_logits, size, mode="bilinear", align_corners=True)
        width, height = self.view.size.tolist()
        return functional.pad(logits, (0, width - size[1], 0, height - size[0]), "replicate").sigmoid()


@dataclass(frozen=True)
class EncoderOutput:
    """What one image shows. The detector runs only if its results are read."""

    encoder: ObjectEncoder
    registration: Registration

    @property
    def ood_score(self) -> float:
        """Over 1 if the image is not of the training scene."""
        return float(self.registration.residuals[0]) / float(self.encoder.calibration.ood_threshold)

    @cached_property
    @torch.inference_mode()
    def _maps(self) -> DetectorMaps:
        return self.encoder.detect_objects(self.registration.images)

    @cached_property
    def state(self) -> np.ndarray:
        """(slots, 4), NaN for objects that are not visible."""
        classes = self.encoder.space.slot_classes
        ranks = np.tril(classes[:, None] == classes, -1).sum(1)
        scores, poses = self.encoder.decode_peaks(self._maps, int(ranks.max()) + 1)
        state = np.where(scores[0, classes, ranks, None] > MIN_SCORE, poses[0, classes, ranks], np.nan)
        if relations := self.encoder.relations:  # Height is the least certain value, and it shifts x and y.
            view = self.encoder.view
            points = view.project_poses(state)
            stack_heights = relations.stack_heights[classes]
            state[:, 2] = np.where(relations.find_overlaps(state), np.fmax(state[:, 2], stack_heights), state[:, 2])
            for _ in range(2):
                state[:, :3] = view.unproject_points(points, state[:, 2])
                state[:, 2] = relations.compute_rest_heights(state[None])[0]
        return state

    @cached_property
    def arm_mask(self) -> Tensor:
        """Probabilities (1, 1, height, width) in the view."""
        return self.encoder.upsample_arm_masks(self._maps)

    def sample_arm_mask(self, image_points: Tensor, outside: float) -> Tensor:
        """(1, 1, rows, columns): 1 at those of `image_points` that show the arm, and `outside` beyond the view."""
        view = self.encoder.view
        points = view.to_view_coordinates(image_points)
        is_outside = ((points < 0) | (points > torch.from_numpy(view.size) - 1)).any(2)
        is_arm = view.sample_maps(self.arm_mask, points[None]) > _MIN_ARM_PROBABILITY
        return is_arm.float().masked_fill(is_outside, outside)

    @cached_property
    def ignored_mask(self) -> Tensor:
        """(1, 1, height, width) of the registered image: 1 for the arm, and for what is beyond the view."""
        return self.sample_arm_mask(self.encoder.pixel_grid, 1.0)

    @cached_property
    def decoded(self) -> tuple[Tensor, Tensor]:
        """The decoder's image of `state`, and its objects' opacities (1, slots, height, width)."""
        assert self.encoder.decoder
        return self.encoder.decoder.decode_states(self.state[None], self.encoder.view, self.encoder.pixel_grid)

    def is_occluded(self, poses: np.ndarray) -> np.ndarray:
        """Whether the arm covers each of `poses`."""
        view = self.encoder.view
        points = torch.from_numpy(view.project_poses(np.nan_to_num(poses))).float()
        return (view.sample_maps(self.arm_mask, points[None, None]).flatten().numpy() > 0.5) & ~np.isnan(poses[:, 0])
