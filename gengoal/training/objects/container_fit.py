"""Which objects hold others, where, and in which poses they hide them or shut them in."""

import numpy as np
from scipy.spatial import KDTree

from gengoal.affordance.relations import INTERIOR_RADIUS
from gengoal.latent import is_located, to_local_frame
from gengoal.training.objects.point_sets import remove_outliers, select_spread_indices
from gengoal.training.objects.pseudo_labels import PseudoLabels

_MAX_CONTENT_DISTANCE, _MAX_DROP_DISTANCE, _RAIL_HALF_WIDTH = 3.0, 4.0, 1.0
"""In spacings."""
_MIN_STOWED_SHARE, _MIN_CARRIED_SHARE = 0.04, 0.6
_INTERIOR_COUNT, _POSE_COUNT = 24, 12


def _find_carried_offsets(labels: PseudoLabels, container_class: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Where objects were, relative to a grasped one of `container_class`, when they moved, vanished or appeared.

    Returns those offsets, and the poses in which that object hid them.
    """
    segments = np.flatnonzero(labels.slot_classes[labels.slots] == container_class)
    states, slots = labels.visible_states[segments], labels.slots[segments]
    frames = states[np.arange(len(slots)), :, slots]
    offsets = to_local_frame(states, frames[:, :, None])
    is_other = labels.slot_classes != container_class
    moved = np.linalg.norm(states[:, 1, :, :2] - states[:, 0, :, :2], axis=2) > spacing / 2
    is_carried = moved & (np.linalg.norm(offsets[:, 1, :, :2] - offsets[:, 0, :, :2], axis=2) < spacing / 3)
    is_hidden = ~is_located(states) & is_located(states[:, ::-1])
    is_event = (is_carried | is_hidden.any(1)) & is_other
    # Each object is judged on the side that shows it.
    seen = np.where(np.isnan(offsets[:, 0]), offsets[:, 1], offsets[:, 0])
    is_event &= np.linalg.norm(seen[..., :2], axis=2) < _MAX_CONTENT_DISTANCE * spacing
    for segment, slot in zip(*np.nonzero(is_event), strict=True):
        is_near = np.linalg.norm(seen[..., :2] - seen[segment, slot, :2], axis=2) < INTERIOR_RADIUS * spacing
        is_near &= is_other & (moved | is_hidden.any(1) | is_located(states).all(1))
        events = (is_near & (is_carried | is_hidden.any(1))).sum()
        # An occlusion by the arm is rare among the objects that stand at the same offset.
        is_event[segment, slot] = events >= max(_MIN_CARRIED_SHARE * is_near.sum(), min(3, len(segments) // 15))
    return seen[is_event], frames[(is_hidden & is_event[:, None]).any(2)]


def _find_stowed_offsets(labels: PseudoLabels, container_class: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """As `_find_carried_offsets`, for an object on a rail that was never moved with anything inside.

    It is closed at the end of the rail at which objects go missing. Those are inside when they stand on the rail,
    behind it, while it is at the other end.
    """
    states = labels.visible_states.reshape(-1, *labels.visible_states.shape[2:])
    frames = states[:, np.argmax(labels.slot_classes == container_class)]
    states, frames = states[is_located(frames)], frames[is_located(frames)]
    centered = frames[:, :2] - frames[:, :2].mean(0)
    direction, offsets = np.linalg.svd(centered, full_matrices=False)[2][0], states[..., :2] - frames[:, None, :2]
    is_missing, is_ahead = ~is_located(states), centered @ direction > 0
    ahead_rates, behind_rates = (is_missing[mask].mean(0) for mask in (is_ahead, ~is_ahead))
    closing = direction if (ahead_rates - behind_rates).max() > (behind_rates - ahead_rates).max() else -direction
    is_closed = centered @ closing > 0
    is_stowable = is_missing[is_closed].mean(0) > _MIN_STOWED_SHARE + 3 * is_missing[~is_closed].mean(0)
    is_content_class = np.isin(labels.slot_classes, labels.slot_classes[is_stowable])
    is_on_rail = np.abs(offsets @ (closing[::-1] * (1, -1))) < _RAIL_HALF_WIDTH * spacing
    is_behind = (offsets @ closing > 0) & (offsets @ closing < _MAX_CONTENT_DISTANCE * spacing)
    is_inside = is_content_class & is_on_rail & is_behind & ~is_closed[:, None]
    is_hiding = is_closed & is_missing[:, is_content_class].any(1) & is_inside.any()
    return to_local_frame(states, frames[:, None])[is_inside], frames[is_hiding]


def _find_dropped_offsets(
    labels: PseudoLabels, container_class: int, is_lifted: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `_find_carried_offsets`, for the offsets at which most of what the hand releases or takes is out of sight."""
    rows, classes = np.arange(len(labels.slots)), labels.slot_classes[labels.slots]
    frames = labels.states[:, :, np.argmax(labels.slot_classes == container_class)]
    frames = np.where(np.isnan(frames), frames[:, ::-1], frames)
    offsets = to_local_frame(labels.states[rows, :, labels.slots], frames)
    mask = np.linalg.norm(offsets[..., :2], axis=2) < _MAX_DROP_DISTANCE * spacing
    mask &= (is_lifted[classes] & (classes != container_class))[:, None]
    offsets, frames, is_hidden = (
        offsets[mask],
        frames[mask],
        ~is_located(labels.visible_states[rows, :, labels.slots])[mask],
    )
    is_near = np.linalg.norm(offsets[is_hidden, None, :2] - offsets[:, :2], axis=2) < 1.5 * spacing
    is_event = (is_near & is_hidden).sum(1) >= np.maximum(_MIN_CARRIED_SHARE * is_near.sum(1), 2)
    return offsets[is_hidden][is_event], frames[is_hidden][is_event]


def _fit_container(
    labels: PseudoLabels, container_class: int, is_lifted: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of an interior offset and its two classes, and rows of a pose, the class, and whether it hides and shuts."""
    classes, interior_rows, pose_rows = labels.slot_classes, [np.zeros((0, 6))], [np.zeros((0, 7))]
    states, visible_states = (each.reshape(-1, *each.shape[2:]) for each in (labels.states, labels.visible_states))
    frames = states[:, classes == container_class]
    carried, shut_poses = _find_carried_offsets(labels, container_class, spacing)
    dropped, deep_poses = _find_dropped_offsets(labels, container_class, is_lifted, spacing)
    seeds = np.concatenate([carried, dropped])
    if not is_lifted[container_class]:
        stowed, stowing_poses = _find_stowed_offsets(labels, container_class, spacing)
        seeds, shut_poses = np.concatenate([seeds, stowed]), np.concatenate([shut_poses, stowing_poses])
    if len(seeds) < 1 + is_lifted[container_class]:
        return interior_rows[0], pose_rows[0]

    # The interior grows from those objects to the ones that stood at adjoining offsets.
    offsets = to_local_frame(states[:, None, classes != container_class], frames[:, :, None])
    for _ in range(3):
        distances = KDTree(seeds[:, :2]).query(np.nan_to_num(offsets[..., :2], nan=1e4))[0]
        is_inside = distances < 0.7 * INTERIOR_RADIUS * spacing
        seeds = np.concatenate([seeds, offsets[is_inside]])
    content_classes = np.broadcast_to(classes[classes != container_class], is_inside.shape)[is_inside]
    for content_class in np.unique(content_classes):
        points = offsets[is_inside][content_classes == content_class]
        points = points[select_spread_indices(points[:, :2], _INTERIOR_COUNT, 1.0)]
        interior_rows.append(np.column_stack([points, np.tile([container_class, content_class], (len(points), 1))]))

    showing_poses = frames[(is_inside & is_located(visible_states[:, None, classes != container_class])).any(2)]
    if len(deep_poses) and not is_lifted[container_class]:
        poses, open_poses = frames[is_located(frames)], np.concatenate([deep_poses, showing_poses])
        shut_poses = np.concatenate([shut_poses, poses[KDTree(open_poses[:, :2]).query(poses[:, :2])[0] > spacing]])
    kinds = (shut_poses, 1, 1), (deep_poses, 1, 0), (showing_poses, 0, 0)
    for index, (poses, hides, shuts) in enumerate(kinds):
        # The arm causes stray evidence, so a pose is kept only where its kind is the most frequent.
        votes = [
            KDTree(each[:, :2]).query_ball_point(poses[:, :2], spacing / 2, return_length=True) for each, *_ in kinds
        ]
        if len(poses := poses[votes[index] == np.max(votes, axis=0)]):
            poses = remove_outliers(poses)[0]
            poses = poses[np.linspace(0, len(poses) - 1, min(len(poses), _POSE_COUNT)).astype(int)]
            pose_rows.append(np.column_stack([poses, np.tile([container_class, hides, shuts], (len(poses), 1))]))
    return np.concatenate(interior_rows), np.concatenate(pose_rows)


def fit_containers(labels: PseudoLabels, is_lifted: np.ndarray, spacing: float) -> dict[str, np.ndarray]:
    """The fields of `SceneRelations` that describe containers."""
    rows = (_fit_container(labels, each, is_lifted, spacing) for each in range(len(is_lifted)))
    interiors, poses = map(np.concatenate, zip(*rows, strict=True))
    return {
        "interior_offsets": interiors[:, :4],
        "interior_classes": interiors[:, 4:].astype(int),
        "container_poses": poses[:, :4],
        "container_classes": poses[:, 4].astype(int),
        "container_hides": poses[:, 5] > 0,
        "container_shuts": poses[:, 6] > 0,
    }
