"""The detector's batches and loss."""

from collections.abc import Iterator

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from gengoal.configs import TrainConfig
from gengoal.encoders.background import sample_images
from gengoal.encoders.detector import HARMONICS, STRIDE, ObjectDetector
from gengoal.encoders.table_view import TableView, create_cell_grid
from gengoal.latent import is_located
from gengoal.networks import Losses
from gengoal.training.objects.augmentation import CropTransforms, jitter_appearance, paste_occluders
from gengoal.training.objects.pseudo_labels import MIN_STACK_HEIGHT, PseudoLabels
from gengoal.training.objects.segmentation import KEYFRAME_SIDES

_CROP_SIDE, _CENTER_JITTER, _TARGET_RADIUS = 40, 7.0, 4.0
_RANDOM_CROP_SHARE, _DISTRACTOR_SHARE, _OTHER_OBJECT_SHARE = 0.15, 0.1, 0.15
_DETECTED_POSE_WEIGHT, _INCOMPLETE_CLASS_WEIGHT = 0.15, 0.4
_MAX_OBJECT_RADIUS = 16.0


class DetectorObjective(nn.Module):
    def __init__(self, detector: ObjectDetector) -> None:
        super().__init__()
        self.detector = detector

    def compute_loss(
        self,
        crops: Tensor,
        slot_classes: Tensor,
        targets: Tensor,
        target_weights: Tensor,
        heat_targets: Tensor,
        heat_weights: Tensor,
        harmonic_mask: Tensor,
        arm_targets: Tensor,
        arm_weight: float,
    ) -> Losses:
        """`targets` (batch, slots, fields) apply at the outputs by `target_weights` (batch, slots, rows, columns)."""
        maps, batch_size = self.detector(crops), len(crops)
        indices = target_weights.nonzero(as_tuple=True)
        rows, slots, weights = indices[0], indices[1], target_weights[indices] / batch_size
        errors = maps.fields[rows, slot_classes[slots], indices[2], indices[3]] - targets[rows, slots]
        position_errors = (errors[:, :3].square() + 0.1).sqrt().sum(1)
        phase_errors = (rearrange(errors[:, 3:], "n (h p) -> n h p", p=2).square().sum(2) + 0.003).sqrt()
        heat = functional.binary_cross_entropy_with_logits(maps.logits, heat_targets, heat_weights, reduction="sum")
        return {
            "heatmap": 0.5 * heat / batch_size,
            "position": 0.4 * weights @ position_errors,
            "yaw": 1.5 * weights @ (phase_errors * harmonic_mask[slot_classes[slots]]).sum(1),
            "arm": 5 * arm_weight * functional.binary_cross_entropy_with_logits(maps.arm_logits, arm_targets),
        }


def _select_crop_centers(
    view: TableView, labels: PseudoLabels, segments: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Mostly near `points`, and otherwise near a false detection or anywhere."""
    count = len(points)
    if labels.distractors is not None:
        points = np.where(
            rng.random((count, 1)) < _DISTRACTOR_SHARE, view.project_poses(labels.distractors[segments]), points
        )
    points = points + rng.uniform(-_CENTER_JITTER, _CENTER_JITTER, (count, 2))
    return np.where(rng.random((count, 1)) < _RANDOM_CROP_SHARE, rng.uniform(10, view.size - 10, (count, 2)), points)


def generate_detector_batches(
    view: TableView,
    keyframes: np.ndarray,
    labels: PseudoLabels,
    masks: np.ndarray,
    harmonic_mask: np.ndarray,
    config: TrainConfig,
    rng: np.random.Generator,
) -> Iterator[dict[str, Tensor | float]]:
    """`masks` (segments, keyframes, height, width) are the arm's if `labels.is_complete`.

    Otherwise they mark what the move changed. Other classes than the grasped one are then supervised only there.
    """
    size, membership = config.batch_size, torch.eye(len(harmonic_mask))[labels.slot_classes]
    rows, output_grid = np.arange(size), STRIDE * create_cell_grid(*[_CROP_SIDE // STRIDE] * 2)
    class_sizes = np.bincount(labels.slots)[labels.slots]
    probabilities = class_sizes**-0.5 / (class_sizes**-0.5).sum()
    base_heights = np.nanquantile(labels.states[..., 2], 0.2, axis=(0, 1))
    while True:
        segments, columns = (
            rng.choice(len(keyframes), size, p=probabilities),
            rng.integers(len(KEYFRAME_SIDES), size=size),
        )
        states, visible, slots = (
            labels.states[segments, KEYFRAME_SIDES[columns]],
            labels.visible[segments, columns],
            labels.slots[segments],
        )
        # An object that only the other side shows may be occluded on this one, so its position is no negative.
        poses = np.where(np.isnan(states), labels.states[segments, 1 - KEYFRAME_SIDES[columns]], states)
        points = np.nan_to_num(view.project_poses(poses), nan=-1e3)
        focus = np.where(rng.random(size) < _OTHER_OBJECT_SHARE, (visible * rng.random(visible.shape)).argmax(1), slots)
        centers = _select_crop_centers(view, labels, segments, points[rows, focus], rng)
        transforms = CropTransforms(_CROP_SIDE, centers, rng.triangular(-1, 0, 1, size) * config.max_rotation)
        points = transforms.to_crop_coordinates(points)

        crops, occluders = paste_occluders(
            transforms.crop_frames(view, keyframes[segments, columns]), points[rows, focus], rng
        )
        crops = jitter_appearance(crops, rng)

        phases = (np.nan_to_num(poses[..., 3]) + transforms.angles[:, None])[..., None] * HARMONICS
        harmonics = rearrange([np.cos(phases), np.sin(phases)], "p b s h -> b s (h p)")
        targets = torch.from_numpy(np.concatenate([points, np.nan_to_num(poses[..., 2:3]), harmonics], axis=2)).float()
        distances = (output_grid - targets[:, :, None, None, :2]).norm(dim=4)
        blobs, is_visible = ((_TARGET_RADIUS - distances) / 0.6).sigmoid(), torch.from_numpy(visible)[..., None, None]
        is_grasped = torch.eye(len(membership))[slots][..., None, None]
        heat_targets, is_ignored = (
            torch.einsum("bshw,sc->bchw", each, membership).clamp(max=1)
            for each in (blobs * is_visible, ((distances < 2 * _TARGET_RADIUS) & ~is_visible).float())
        )
        grid = view.to_image_coordinates(transforms.create_view_grid(STRIDE))
        mask_crops = sample_images(torch.from_numpy(masks[segments, columns, None]).float(), grid)
        mask_crops *= 1 - occluders[..., ::STRIDE, ::STRIDE]
        if labels.is_complete:
            is_incomplete = (torch.from_numpy(~is_located(states)).float() @ membership)[..., None, None] > 0
            heat_weights = torch.where(is_incomplete, _INCOMPLETE_CLASS_WEIGHT, 1.0) * (1 - is_ignored)
        else:
            is_on_table = torch.from_numpy(states[rows, slots, 2] < base_heights[slots] + MIN_STACK_HEIGHT)
            footprints = heat_targets.amax(1, True).maximum(mask_crops * (distances.amin(1, True) < _MAX_OBJECT_RADIUS))
            heat_weights = is_grasped.maximum(footprints * is_on_table[:, None, None, None])
        yield {
            "crops": crops,
            "slot_classes": torch.from_numpy(labels.slot_classes),
            "targets": targets,
            "target_weights": blobs * (blobs > 0.1) * is_visible * is_grasped.clamp(min=_DETECTED_POSE_WEIGHT),
            "heat_targets": heat_targets,
            "heat_weights": heat_weights.maximum(heat_targets),
            "harmonic_mask": torch.from_numpy(harmonic_mask).float(),
            "arm_targets": mask_crops,
            "arm_weight": float(labels.is_complete),
        }
