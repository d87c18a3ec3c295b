"""Fit the via-point policy to the hand's paths."""

import numpy as np

from gengoal.latent import to_local_frame
from gengoal.policies.via_points import ViaPointPolicy
from gengoal.training.objects.segmentation import Segments

_MIN_LIFT, _APPROACH_DISTANCE, _MIN_LOOKOUT_SEPARATION = 2.5, 6.0, 20.0
_EMPTY_CLOSURE_MARGIN, _BOUND_MARGINS = 0.25, np.array([4.0, 4.0, 1.0, 0.15])


def _find_approach_offset(path: np.ndarray) -> np.ndarray:
    """Where the hand last was `_APPROACH_DISTANCE` from the grasp that ends `path`, in the frame of that grasp."""
    offsets = to_local_frame(path, path[-1])[:, :3]
    distances = np.linalg.norm(offsets, axis=1)
    index = np.flatnonzero(distances >= min(_APPROACH_DISTANCE, distances.max()))[-1]
    return offsets[index] * _APPROACH_DISTANCE / max(distances[index], 1e-6)


def select_lookout_poses(poses: np.ndarray, arm_masks: np.ndarray, contact_points: np.ndarray) -> np.ndarray:
    """Two distant ones of the hand's `poses`, high up, whose `arm_masks` cover the fewest `contact_points`.

    Those are normalised image coordinates, of shape (count, 2).
    """
    x, y = ((contact_points.clip(-1, 0.999) + 1) / 2 * arm_masks.shape[:0:-1]).astype(int).T
    occlusions = arm_masks[:, y, x].mean(1)
    candidates = poses[np.lexsort((occlusions, poses[:, 2] < np.median(poses[:, 2])))]
    is_distant = np.linalg.norm(candidates[:, :2] - candidates[0, :2], axis=1) > _MIN_LOOKOUT_SEPARATION
    return candidates[[0, is_distant.argmax()]]


def fit_policy(
    poses: np.ndarray,
    closures: np.ndarray,
    steps: np.ndarray,
    segments: Segments,
    classes: np.ndarray,
    lookout_poses: np.ndarray,
) -> ViaPointPolicy:
    starts, grasps, releases, ends = vars(segments).values()
    peaks = np.array([poses[grasp : release + 1, 2].max() for grasp, release in zip(grasps, releases, strict=True)])
    lifts = peaks - segments.get_contact_poses(poses)[..., 2].max(1)
    offsets = np.array(
        [_find_approach_offset(poses[start : grasp + 1]) for start, grasp in zip(starts, grasps, strict=True)]
    )
    carry_heights, approach_offsets, max_closures = [], [], []
    for mask in classes == np.arange(classes.max() + 1)[:, None]:
        carry_heights.append(np.quantile(peaks[mask], 0.7) if np.median(lifts[mask]) > _MIN_LIFT else np.nan)
        offset = np.median(offsets[mask], axis=0)
        approach_offsets.append(1.5 * offset[:2] * (np.linalg.norm(offset[:2]) > 2 * abs(offset[2])))
        max_closures.append(np.quantile(closures[releases[mask]], 0.9) + _EMPTY_CLOSURE_MARGIN)
    retreat_height = np.median([poses[release : end + 1, 2].max() for release, end in zip(releases, ends, strict=True)])
    changes = np.diff(poses, axis=0)[steps[1:] > 0]
    max_steps = np.quantile(np.linalg.norm(changes[:, :3], axis=1), 0.95), np.quantile(np.abs(changes[:, 3]), 0.98)
    low, high = np.quantile(poses, [0.0005, 0.9995], axis=0)
    return ViaPointPolicy(
        np.nanmax([retreat_height, *carry_heights]),
        np.array(carry_heights),
        np.array(approach_offsets),
        np.array(max_closures),
        np.array(max_steps),
        np.stack([low - _BOUND_MARGINS, high + _BOUND_MARGINS]),
        lookout_poses,
    )
