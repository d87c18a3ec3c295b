"""Labels for the broad prior, from tours: episodes in which the hand moves each object once and parks in between.

Nothing but pictures, proprioception and actions is read. An object is the colours that left one place and arrived at
another while the hand was closed. The arm is the colours that move in scene after scene.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.data.episode import Dataset, Episode
from gengoal.encoders.discovery import colour_bins, widen
from gengoal.encoders.general import SLOTS
from gengoal.encoders.labels import pixel_centres
from gengoal.images import Camera
from gengoal.policies.action_scale import ActionScale

_BITS = 4
_BINS = 8**_BITS
_SAMPLE = 300
_BACKGROUND_SHARE = 0.06
_MIN_AREA = 0.002
_FRAMES_A_MOVE = 4


@dataclass(frozen=True)
class Habits:
    """What one arm's tours have in common."""

    camera: Camera
    actions: ActionScale
    arm_colours: np.ndarray
    away: np.ndarray
    """The direction, in proprioception, from where the hand takes hold to where it parks."""


@dataclass(frozen=True)
class Tour:
    """Object k is the one that move k moves."""

    proprio: np.ndarray
    actions: np.ndarray
    stops: np.ndarray
    """The steps at which the hand is parked: one more than there are moves."""
    rests: np.ndarray
    """(stops, SLOTS, 3): the state at each."""
    steps: np.ndarray
    """Those of `frames`, `labels` and `arm_cover`: the stops, then some others."""
    frames: np.ndarray
    labels: np.ndarray
    arm_cover: np.ndarray


def _count(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins.ravel(), minlength=_BINS)


def _background(bins: np.ndarray) -> np.ndarray:
    """Colours that fill much of the picture in every frame."""
    return _count(bins[0][(bins == bins[0]).all(0)]) > _BACKGROUND_SHARE * bins[0].size


def _tables(episode: Episode, scale: ActionScale) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Proprioception, actions, and (moves, 2): the steps at which the hand closes and opens."""
    if episode.proprio is None or episode.actions is None:
        raise ValueError("a tour needs proprioception and actions")
    engaged = scale.engaged(torch.from_numpy(episode.actions)).numpy()
    return (
        episode.proprio,
        episode.actions,
        np.flatnonzero(np.diff(engaged, prepend=False, append=False)).reshape(-1, 2),
    )


def find_habits(dataset: Dataset, scale: ActionScale) -> Habits:
    moving, ways = np.zeros(_BINS), []
    for episode in dataset[:_SAMPLE]:
        proprio, _, holds = _tables(episode, scale)
        bins = colour_bins(episode.images[: holds[0, 0] : 2], _BITS)
        moving += (_count(bins[1:][bins[1:] != bins[:-1]]) > 0) & ~_background(bins)
        ways.append(proprio[0] - proprio[holds[0, 0]])
    camera = Camera(episode.images.shape[2], episode.images.shape[1], next(iter(episode.cameras)))
    return Habits(camera, scale, moving > 0.04 * len(ways), np.mean(ways, 0))


def _centres(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the area of masks (frames, height, width), less stray pixels far from the densest spot."""
    grid = pixel_centres(*masks.shape[1:]).flatten(0, 1)
    coarse = F.avg_pool2d(F.avg_pool2d(masks, 8), 3, 1, 1)
    peak = pixel_centres(*coarse.shape[1:]).flatten(0, 1)[coarse.flatten(1).argmax(1)]
    kept = masks.flatten(1) * (torch.cdist(peak, grid) < 0.42)
    return kept @ grid / kept.sum(1, keepdim=True).clamp(min=1), kept.mean(1)


def label_tour(habits: Habits, episode: Episode, rng: np.random.Generator) -> Tour | None:
    """None if a closing of the hand moved nothing that can be told from the rest, as after a missed grasp."""
    proprio, actions, holds = _tables(episode, habits.actions)
    if not 1 <= len(holds) <= SLOTS:
        return None
    parked = (
        opens + (proprio[opens:closes] @ habits.away).argmax() for opens, closes in holds.ravel()[1:-1].reshape(-1, 2)
    )
    stops = np.array([0, *parked, len(actions) - 1])
    steps = np.concatenate([stops, rng.integers(len(actions), size=_FRAMES_A_MOVE * len(holds))])
    bins = colour_bins(episode.images[steps], _BITS)
    background = _background(bins)
    arm = (habits.arm_colours & ~background)[bins]

    labels, rests = np.zeros((len(steps), SLOTS, 3), np.float32), np.zeros((len(stops), SLOTS, 3), np.float32)
    labels[..., 2], taken = -1, background.copy()
    for k, (closes, opens) in enumerate(holds):
        changed = (bins[k] != bins[k + 1]) & ~widen(arm[k] | arm[k + 1])
        left, arrived = _count(bins[k][changed]), _count(bins[k + 1][changed])
        colours = (np.minimum(left, arrived) > 0.1 * np.maximum(left, arrived)) & ~taken
        taken |= colours
        centres, areas = (each.numpy() for each in _centres(torch.from_numpy(colours[bins]).float()))
        if areas[k : k + 2].min() < max(_MIN_AREA, 0.45 * areas[k : k + 2].max()):
            return None
        # At rest, an object is where the unobstructed pictures before and after its own move show it.
        end = np.where(steps > closes, k + 1, k)
        carried, share = (steps > closes) & (steps <= opens), areas / areas[end]
        labels[:, k, :2] = np.where(carried[:, None], centres, centres[end])
        astray = (np.linalg.norm(centres - labels[:, k, :2], axis=1) > 0.07) & (share > 0.8)
        labels[:, k, 2] = np.where((share > 0.4) & ~astray, 1, np.where(share < 0.2, 0, np.nan))
        rests[:, k, :2], rests[:, k, 2] = labels[: len(stops), k, :2], 1
    frames = habits.camera.fit_frames(episode.images[steps], habits.camera.encoder_size)
    cover = F.adaptive_avg_pool2d(torch.from_numpy(arm).float(), (frames.shape[1] // 4, frames.shape[2] // 4))
    return Tour(proprio, actions, stops, rests, steps, frames, labels, cover.half().numpy())
