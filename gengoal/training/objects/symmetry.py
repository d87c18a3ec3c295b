"""The choice of each class's rotational symmetry."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from einops import rearrange

from gengoal.encoders.detector import HARMONICS, ObjectDetector
from gengoal.latent import wrap_angle

_MIN_YAW_SPAN, MIN_YAW_COUNT = 0.3, 6
"""A class that is grasped at one yaw, or fewer times than that, shows nothing of its orientation."""
_MAX_PHASE_ERROR, _MAX_OUTLIER_SHARE = 0.8, 0.06
"""A harmonic is predictable if so few of the crops err by that many radians of phase."""
_MAX_EXTRA_OUTLIER_SHARE = 0.2


@torch.inference_mode()
def measure_phase_outliers(detector: ObjectDetector, batches: Iterator[dict]) -> np.ndarray:
    """(classes, harmonics): the share of augmented crops in which each harmonic of the yaw is mispredicted."""
    class_count = detector.class_count
    outliers, totals = torch.zeros(class_count, len(HARMONICS)), torch.zeros(class_count, 1)
    for batch in islice(batches, 40):
        rows, slots, *position = (batch["target_weights"] > 0.9).nonzero(as_tuple=True)
        classes = batch["slot_classes"][slots]
        errors = detector(batch["crops"]).fields[rows, classes, *position] - batch["targets"][rows, slots]
        is_outlier = rearrange(errors[:, 3:], "n (h p) -> n h p", p=2).norm(dim=2) > _MAX_PHASE_ERROR
        outliers.index_add_(0, classes, is_outlier.float())
        totals.index_add_(0, classes, torch.ones(len(classes), 1))
    return (outliers / totals.clamp(min=1)).numpy()


def select_symmetry(outlier_shares: np.ndarray, grasp_yaws: np.ndarray) -> tuple[int, float]:
    """One class's symmetry order, and the middle of its yaws.

    Demonstrators grasp a symmetric object at the equivalent yaw that is nearest to some neutral one. Its yaws then
    fill one period exactly. Otherwise, or if another harmonic is far more predictable,
    the order is the lowest harmonic that the detector can predict.
    """
    mean_yaw = np.angle(np.exp(1j * grasp_yaws).mean())
    offsets = np.sort(wrap_angle(grasp_yaws - mean_yaw))
    low, high = np.quantile(offsets, [0.01, 0.99])
    span = (high - low) * (len(offsets) + 1) / max(len(offsets) - 1, 1)
    filled = [
        order
        for order, share in zip(HARMONICS[1:], outlier_shares[1:], strict=True)
        if 0.85 < span * order / (2 * np.pi) < 1.25 and share < outlier_shares.min() + _MAX_EXTRA_OUTLIER_SHARE
    ]
    predictable = [order for order, share in zip(HARMONICS, outlier_shares, strict=True) if share < _MAX_OUTLIER_SHARE]
    is_round = not predictable and outlier_shares.min() > 0.4
    if is_round or span < _MIN_YAW_SPAN or len(grasp_yaws) < MIN_YAW_COUNT:
        return 0, float(mean_yaw)
    order = filled[0] if filled else next(iter(predictable), HARMONICS[outlier_shares.argmin()])
    return order, float(mean_yaw + (low + high) / 2)
