"""What is measured on the trained detector: its systematic error, its noise, and the thresholds that follow."""

from dataclasses import replace

import numpy as np
import torch

from gengoal.encoders.background import Registration, to_float_images
from gengoal.encoders.comparison import compute_unexplained_difference
from gengoal.encoders.object_encoder import (
    MIN_SCORE,
    EncoderCalibration,
    EncoderOutput,
    ObjectEncoder,
    compute_correction_features,
)
from gengoal.encoders.table_view import TableView
from gengoal.latent import LatentSpace
from gengoal.training.objects.pseudo_labels import Detections
from gengoal.training.objects.segmentation import KEYFRAME_SIDES

DEFAULT_TOLERANCES = np.array([2.8, 0.2])
_OOD_MARGIN, _MIN_OOD_THRESHOLD, _WORKSPACE_MARGIN = 2.0, 0.05, 7.0
_RIDGE, _PAIR_COUNT, _DIFFERENCE_RANGE = 0.004, 60, (0.06, 0.2)


def create_calibration(
    view: TableView, contact_poses: np.ndarray, classes: np.ndarray, residuals: np.ndarray
) -> EncoderCalibration:
    """With no correction yet. `residuals` are those of the keyframes' registration."""
    features = compute_correction_features(contact_poses[0, 0], classes[0], view, classes.max() + 1)
    ood_threshold = np.maximum(_OOD_MARGIN * np.quantile(residuals, 0.99), _MIN_OOD_THRESHOLD)
    low, high = np.quantile(contact_poses[..., :2], [0, 1], axis=(0, 1))
    workspace = np.stack([low - _WORKSPACE_MARGIN, high + _WORKSPACE_MARGIN])
    return EncoderCalibration(np.zeros((len(features), 3)), ood_threshold, workspace)


def fit_correction(
    encoder: ObjectEncoder, detections: Detections, contact_poses: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """A robust regression of the hand's position on the detected one."""
    scores, poses = detections.find_nearest(contact_poses, classes)
    mask = scores > MIN_SCORE
    frame_classes = np.broadcast_to(classes[:, None], mask.shape)[mask]
    features = compute_correction_features(poses[mask], frame_classes, encoder.view, classes.max() + 1)
    errors, weights = (contact_poses[:, KEYFRAME_SIDES] - poses)[mask][:, :3], np.ones(mask.sum())
    for _ in range(4):
        penalty = (_RIDGE * len(errors) + 10) * np.eye(features.shape[1])
        correction = np.linalg.solve((features.T * weights) @ features + penalty, (features.T * weights) @ errors)
        weights = 1 / (1 + np.square(errors - features @ correction).sum(1) / 2)
    return correction


def fit_tolerances(
    space: LatentSpace, detections: Detections, contact_poses: np.ndarray, classes: np.ndarray
) -> LatentSpace:
    """Widen the default tolerances if two detections of one pose often differ by over half of them."""
    scores, poses = detections.find_nearest(contact_poses, classes)
    mask = (scores[:, :2] > MIN_SCORE).all(1)
    first, second, factors = poses[mask, 0], poses[mask, 1], []
    for tolerances in np.where(np.eye(2), DEFAULT_TOLERANCES, np.inf):
        distances = replace(space, tolerances=tolerances).compute_distance(first, second, classes[mask])
        factors.append(np.clip(2 * np.quantile(distances, 0.9), 1, 2) if mask.any() else 1)
    return replace(space, tolerances=DEFAULT_TOLERANCES * factors)


def wrap_keyframe(encoder: ObjectEncoder, frame: np.ndarray) -> EncoderOutput:
    """For a frame that is registered already."""
    identity = torch.eye(2, 3)[None], torch.ones(1, 3, 1, 1), torch.zeros(1)
    return EncoderOutput(encoder, Registration(to_float_images(frame[None]), *identity))


def fit_difference_threshold(encoder: ObjectEncoder, keyframes: np.ndarray, rng: np.random.Generator) -> float:
    """A margin above the unexplained difference between keyframes of different segments.

    Clutter may change between those, so a multiple of the difference within a segment is the upper limit.
    """

    def measure_difference(first_segments: np.ndarray, second_segments: np.ndarray) -> float:
        sides = keyframes[first_segments, 0], keyframes[second_segments, -1]
        pairs = ([wrap_keyframe(encoder, frame) for frame in pair] for pair in zip(*sides, strict=True))
        return float(np.quantile([compute_unexplained_difference(*pair).max() for pair in pairs], 0.9))

    segments = rng.permutation(len(keyframes))[:_PAIR_COUNT]
    across, within = measure_difference(segments, np.roll(segments, 1)), measure_difference(segments, segments)
    return float(np.clip(min(1.5 * across, 3 * within), *_DIFFERENCE_RANGE))
