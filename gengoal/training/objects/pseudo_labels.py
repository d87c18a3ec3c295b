"""The state before and after each segment: the hand labels the grasped object, and the detector the others."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from gengoal.encoders.object_encoder import ObjectEncoder
from gengoal.latent import LatentSpace, is_located
from gengoal.training.objects.keyframes import iterate_batches
from gengoal.training.objects.segmentation import BEFORE_COUNT, KEYFRAME_SIDES, Contacts

_PEAK_COUNT, _MATCH_RADIUS, _MERGE_RADIUS = 5, 3.0, 5.0
_MIN_TOTAL_SCORE, _WEAK_SCORE = 0.6, 0.06
"""The second confirms an object where the other keyframes of the segment show it."""
MIN_STACK_HEIGHT = 3.0
_COUNT_QUANTILE, _MIN_INSTANCE_SHARE = 0.7, 0.5


@dataclass(frozen=True)
class PseudoLabels:
    slot_classes: np.ndarray
    states: np.ndarray
    """(segments, 2, slots, 4): before and after."""
    slots: np.ndarray
    """(segments,): the grasped object."""
    visible: np.ndarray
    """(segments, keyframes, slots)"""
    distractors: np.ndarray | None = None
    """(segments, 4): the pose of the strongest detection that is no object. None if only grasped ones are labelled."""

    @property
    def is_complete(self) -> bool:
        return self.distractors is not None

    @cached_property
    def visible_states(self) -> np.ndarray:
        """`states`, without the objects that only the hand has located."""
        is_visible = np.stack([self.visible[:, side == KEYFRAME_SIDES].any(1) for side in (0, 1)], axis=1)
        return np.where(is_visible[..., None], self.states, np.nan)


@dataclass(frozen=True)
class Detections:
    scores: np.ndarray
    """(segments, keyframes, classes, peaks)"""
    poses: np.ndarray

    def find_nearest(self, poses: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In each keyframe, the score and pose of the best peak near `poses` (segments, 2, 4), of `classes`."""
        scores, peaks = (each[np.arange(len(poses)), :, classes] for each in (self.scores, self.poses))
        distances = np.linalg.norm(peaks[..., :2] - poses[:, KEYFRAME_SIDES, None, :2], axis=3)
        scores = scores * (distances < _MERGE_RADIUS)
        return scores.max(2), np.take_along_axis(peaks, scores.argmax(2)[..., None, None], 2)[:, :, 0]


def label_grasped_objects(contacts: Contacts, classes: np.ndarray) -> PseudoLabels:
    """With one slot for each class."""
    states = np.full((len(classes), 2, classes.max() + 1, 4), np.nan)
    states[np.arange(len(classes)), :, classes] = contacts.poses
    visible = is_located(states) & contacts.is_visible[..., None]
    return PseudoLabels(np.arange(classes.max() + 1), states, classes, visible[:, KEYFRAME_SIDES])


@torch.inference_mode()
def detect_keyframes(encoder: ObjectEncoder, keyframes: np.ndarray) -> Detections:
    batches = iterate_batches(keyframes.reshape(-1, *keyframes.shape[2:]))
    peaks = [encoder.decode_peaks(encoder.detect_objects(images), _PEAK_COUNT) for _, images in batches]
    scores, poses = (np.concatenate(each) for each in zip(*peaks, strict=True))
    return Detections(
        scores.reshape(*keyframes.shape[:2], -1, _PEAK_COUNT), poses.reshape(*keyframes.shape[:2], -1, _PEAK_COUNT, 4)
    )


def _find_instances(
    scores: np.ndarray, poses: np.ndarray, side: int, contact: Contacts | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pose of each instance of one class on one side, and the keyframes that show it, the surest first.

    `scores` (keyframes, peaks) are those of the class, and `contact` is the segment's if it grasps an instance.
    """
    is_own_side = np.equal(KEYFRAME_SIDES, side)
    candidates = poses[is_own_side].reshape(-1, 4)
    is_near = np.linalg.norm(candidates[:, None, None, :2] - poses[..., :2], axis=3) < _MATCH_RADIUS
    frame_scores = (is_near * scores).max(2)
    own_scores, other_scores = frame_scores[:, is_own_side].mean(1), frame_scores[:, ~is_own_side].mean(1)
    totals = (own_scores + other_scores / 2) * (own_scores > _WEAK_SCORE)
    instances = [(contact.poses[side], is_own_side & contact.is_visible[side])] if contact else []
    for index in np.argsort(-totals)[: (totals > _MIN_TOTAL_SCORE).sum()]:
        weights = (is_near[index] * scores * is_own_side[:, None]).ravel() ** 2
        pose = poses.reshape(-1, 4)[weights.argmax()].copy()
        pose[:3] = weights @ poses.reshape(-1, 4)[:, :3] / weights.sum()
        if all(np.linalg.norm(pose[:2] - other[:2]) > _MERGE_RADIUS for other, _ in instances):
            instances.append((pose, is_own_side & (frame_scores[index] > _WEAK_SCORE)))
    return instances


def _count_instances(detections: Detections, classes: np.ndarray) -> np.ndarray:
    """The class of each slot. A class has one, and one more for each peak that often stays while another is moved."""
    counts = []
    for each in range(classes.max() + 1):
        scores, poses = detections.scores[classes == each, :, each], detections.poses[classes == each, :, each]
        before, after = poses[:, :BEFORE_COUNT, :, None, None, :2], poses[:, None, None, BEFORE_COUNT:, :, :2]
        is_near = np.linalg.norm(before - after, axis=-1) < _MATCH_RADIUS
        lasting = np.minimum(scores[:, :BEFORE_COUNT], (is_near * scores[:, None, None, BEFORE_COUNT:]).max((3, 4)))
        usual_scores = np.quantile(np.sort(lasting), _COUNT_QUANTILE, axis=(0, 1))
        counts.append(1 + (usual_scores >= _MIN_INSTANCE_SHARE * np.median(scores[..., 0])).sum())
    return np.repeat(np.arange(len(counts)), counts)


def label_all_objects(
    detections: Detections,
    space: LatentSpace,
    contacts: Contacts,
    classes: np.ndarray,
    slot_classes: np.ndarray | None = None,
) -> PseudoLabels:
    """Without `slot_classes`, a class gets as many slots as it usually has instances."""
    segment_count, keyframe_count, class_count, _ = detections.scores.shape
    instances = {
        (index, side, label): _find_instances(
            detections.scores[index, :, label],
            detections.poses[index, :, label],
            side,
            contacts.select_rows(index) if classes[index] == label else None,
        )
        for index, side, label in np.ndindex(segment_count, 2, class_count)
    }
    slot_classes = _count_instances(detections, classes) if slot_classes is None else slot_classes
    first_slots = np.searchsorted(slot_classes, np.arange(class_count))
    states = np.full((segment_count, 2, len(slot_classes), 4), np.nan)
    visible = np.zeros((segment_count, keyframe_count, len(slot_classes)), bool)
    for (index, side, label), found in instances.items():
        slots = np.flatnonzero(slot_classes == label)
        for slot, (pose, frame_mask) in zip(slots, found, strict=False):
            states[index, side, slot] = pose
            visible[index, :, slot] |= frame_mask
    # Identical objects that were not grasped keep their slots.
    space = LatentSpace(slot_classes, space.symmetry_orders, space.center_yaws, space.tolerances)
    for index, slot in enumerate(first_slots[classes]):
        reference = states[index, 0].copy()
        reference[slot] = states[index, 1, slot]
        order = space.find_assignment(states[index, 1], reference)
        states[index, 1], visible[index, KEYFRAME_SIDES == 1] = (
            states[index, 1, order],
            visible[index, KEYFRAME_SIDES == 1][:, order],
        )
    _label_supporting_objects(states, visible, contacts.poses, classes)
    return PseudoLabels(
        slot_classes, states, first_slots[classes], visible, _find_distractors(detections, states, slot_classes)
    )


def _label_supporting_objects(
    states: np.ndarray, visible: np.ndarray, contact_poses: np.ndarray, classes: np.ndarray
) -> None:
    """In place. An object that one side shows below a raised contact is there on that side too, however well hidden."""
    base_heights = np.array(
        [np.quantile(contact_poses[classes == each, :, 2], 0.2) for each in range(classes.max() + 1)]
    )
    is_raised = contact_poses[..., 2] > base_heights[classes, None] + MIN_STACK_HEIGHT
    is_below = np.linalg.norm(states[:, ::-1, :, :2] - contact_poses[:, :, None, :2], axis=3) < 1.5 * _MERGE_RADIUS
    is_support = (
        is_raised[..., None] & is_below & (states[:, ::-1, :, 2] < contact_poses[:, :, None, 2] - MIN_STACK_HEIGHT)
    )
    states[is_support] = states[:, ::-1][is_support]
    visible |= is_support[:, KEYFRAME_SIDES]


def _find_distractors(detections: Detections, states: np.ndarray, slot_classes: np.ndarray) -> np.ndarray:
    """In each segment's first keyframe."""
    scores, poses = detections.scores[:, 0], detections.poses[:, 0]
    is_near = np.linalg.norm(poses[..., None, :2] - states[:, 0, None, None, :, :2], axis=-1) < _MERGE_RADIUS
    is_object = (is_near & (slot_classes == np.arange(scores.shape[1])[:, None, None])).any(-1)
    return poses.reshape(len(poses), -1, 4)[
        np.arange(len(poses)), (scores * ~is_object).reshape(len(poses), -1).argmax(1)
    ]
