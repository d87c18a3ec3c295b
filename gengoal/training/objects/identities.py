"""Group the grasped objects by appearance. A crop before the grasp and one after the release show one object."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from torch import Tensor, nn
from torch.nn import functional

from gengoal.configs import MAX_CLASSES
from gengoal.encoders.background import create_pixel_grid
from gengoal.encoders.table_view import TableView
from gengoal.networks import ConvBlock, Losses
from gengoal.training.objects.augmentation import CropTransforms, jitter_appearance
from gengoal.training.objects.segmentation import BEFORE_COUNT, KEYFRAME_SIDES, Contacts
from gengoal.training.objects.symmetry import MIN_YAW_COUNT

_CROP_SIDE, _EMBEDDING_SIZE, _TEMPERATURE, _BATCH_SIZE = 20, 16, 0.5, 48
_POSITION_JITTER, _YAW_JITTER = 2.0, 0.25
_YAW_SCALES, _YAW_SAMPLE_COUNT, _MIN_YAW_GAIN = (1.0, -1.0, np.pi, -np.pi), 200, 0.95
_OPPOSITE_COLUMNS = np.where(KEYFRAME_SIDES == 0, BEFORE_COUNT, BEFORE_COUNT - 1)
MIN_CLASS_SIZE, _MIN_SILHOUETTE = 3, 0.4


class IdentityEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = ConvBlock(3, 24, 3), ConvBlock(24, 32, 3, stride=2), ConvBlock(32, 48, 3, stride=2)
        self.features, self.head = nn.Sequential(*blocks), nn.Linear(48, _EMBEDDING_SIZE)

    def forward(self, crops: Tensor) -> Tensor:
        features = self.features((4 * crops - 2).contiguous(memory_format=torch.channels_last))
        return functional.normalize(self.head(features[:, :, 1:-1, 1:-1].mean((2, 3))))

    def compute_loss(self, crops: Tensor) -> Losses:
        """`crops` are those before, followed by those after. A high temperature keeps classes from splitting."""
        before, after = self(crops).chunk(2)
        logits, targets = before @ after.T / _TEMPERATURE, torch.arange(len(before), device=crops.device)
        return {"contrastive": functional.cross_entropy(logits, targets) + functional.cross_entropy(logits.T, targets)}


def _crop_contacts(
    view: TableView,
    keyframes: np.ndarray,
    contacts: Contacts,
    indices: np.ndarray,
    columns: np.ndarray,
    rng: np.random.Generator,
    jitter: float,
) -> Tensor:
    """In the hand's frame, up to a half turn. A keyframe that hides the object is replaced by one that shows it."""
    columns = np.where(contacts.is_visible[indices, KEYFRAME_SIDES[columns]], columns, _OPPOSITE_COLUMNS[columns])
    poses, count = contacts.poses[indices, KEYFRAME_SIDES[columns]], len(indices)
    centers = view.project_poses(poses) + jitter * rng.uniform(-_POSITION_JITTER, _POSITION_JITTER, (count, 2))
    angles = jitter * rng.uniform(-_YAW_JITTER, _YAW_JITTER, count) + np.pi * rng.integers(2, size=count) - poses[:, 3]
    return CropTransforms(_CROP_SIDE, centers, angles).crop_frames(view, keyframes[indices, columns])


def select_yaw_scale(view: TableView, keyframes: np.ndarray, contacts: Contacts) -> float:
    """The factor on the hand's yaw that best aligns each object before its move with itself afterwards.

    Proprioception may count the yaw clockwise, or in half turns.
    """
    indices = np.flatnonzero(contacts.is_visible.all(1))[:_YAW_SAMPLE_COUNT]
    if len(indices) < MIN_YAW_COUNT:
        return 1.0
    frames, poses = keyframes[indices], contacts.poses[indices]
    window, errors = create_pixel_grid(_CROP_SIDE, _CROP_SIDE).norm(dim=2) < 1, []
    for scale in _YAW_SCALES:
        before, after = (
            CropTransforms(_CROP_SIDE, view.project_poses(poses[:, side]), -scale * poses[:, side, 3]).crop_frames(
                view, frames[:, column]
            )
            for side, column in ((0, 0), (1, BEFORE_COUNT))
        )
        errors.append(float((functional.avg_pool2d(before - after, 3, 1, 1).abs() * window).mean()))
    return _YAW_SCALES[int(np.argmin(errors))] if min(errors) < _MIN_YAW_GAIN * errors[0] else 1.0


def generate_identity_batches(
    view: TableView, keyframes: np.ndarray, contacts: Contacts, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    while True:
        indices = np.tile(rng.choice(len(keyframes), min(_BATCH_SIZE, len(keyframes)), replace=False), 2)
        columns = np.concatenate(
            [rng.choice(np.flatnonzero(side == KEYFRAME_SIDES), len(indices) // 2) for side in (0, 1)]
        )
        yield {"crops": jitter_appearance(_crop_contacts(view, keyframes, contacts, indices, columns, rng, 1.0), rng)}


@torch.inference_mode()
def embed_contacts(
    encoder: IdentityEncoder,
    view: TableView,
    keyframes: np.ndarray,
    contacts: Contacts,
    rng: np.random.Generator,
) -> np.ndarray:
    """(segments, 2, size): the mean embedding before the grasp, and after the release."""
    embeddings = np.zeros((len(keyframes), 2, _EMBEDDING_SIZE))
    for indices in np.array_split(np.arange(len(keyframes)), len(keyframes) // 128 + 1):
        for column, side in enumerate(KEYFRAME_SIDES):
            crops = _crop_contacts(view, keyframes, contacts, indices, np.full_like(indices, column), rng, 0.0)
            embeddings[indices, side] += encoder(crops).numpy()
    return embeddings / np.linalg.norm(embeddings, axis=2, keepdims=True)


def _compute_silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    membership, rows = np.eye(labels.max() + 1)[labels], np.arange(len(labels))
    sums, sizes = distances @ membership, membership.sum(0)
    within = sums[rows, labels] / (sizes[labels] - 1).clip(1)
    between = np.where(membership > 0, np.inf, sums / sizes).min(1)
    return float(((between - within) / np.maximum(between, within).clip(1e-9)).mean())


def cluster_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """A class for each segment, by Ward's linkage and the silhouette, or -1 if its two sides disagree."""
    points = embeddings.mean(1)
    tree, distances = linkage(points, "ward"), cdist(points, points)
    labels, best_score = np.zeros(len(points), int), _MIN_SILHOUETTE
    for count in range(2, MAX_CLASSES + 1):
        candidate = np.unique(fcluster(tree, count, "maxclust"), return_inverse=True)[1]
        if candidate.any() and np.bincount(candidate).min() >= MIN_CLASS_SIZE:
            score = _compute_silhouette(distances, candidate)
            labels, best_score = (candidate, score) if score > best_score else (labels, best_score)
    centers = np.stack([points[labels == label].mean(0) for label in range(labels.max() + 1)])
    nearest = np.linalg.norm(embeddings[:, :, None] - centers, axis=3).argmin(2)
    is_consistent = nearest[:, 0] == nearest[:, 1]
    labels = np.full(len(points), -1)
    labels[is_consistent] = np.unique(nearest[is_consistent, 0], return_inverse=True)[1]
    return labels
