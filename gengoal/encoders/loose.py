"""Loose objects in long play: what grips take from one place and leave at another, told apart by hue."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from gengoal.encoders.discovery import colour_bins
from gengoal.encoders.fixtures import Fixture
from gengoal.encoders.labels import main_blobs, pixel_centres
from gengoal.encoders.rests import Rests
from gengoal.states import PIXEL

_NEIGHBOURS, _BITS = 9, 4
_SAME_HUE, _SHARE_OF_MOVES, _FEWEST_PIXELS = 0.07, 0.06, 5
_SHADES, _CONTRAST = (0.3, 1.3), 14
_MAX_MOVES = 2000
_BUMPED = 1.8 * PIXEL


def backdrops(rests: Rests, fixtures: list[Fixture], rng: np.random.Generator) -> np.ndarray:
    """Each rest without its loose objects: the median of others, far off in time, whose fixtures stand alike."""
    count = len(rests.pictures)
    if not fixtures:
        return np.broadcast_to(np.median(rests.pictures[:: count // 200 + 1], 0).astype(np.uint8), rests.pictures.shape)
    travel, drawn = np.stack([fixture.travel for fixture in fixtures], axis=1), np.empty_like(rests.pictures)
    for k in range(count):
        unlike = np.abs(travel - travel[k]).sum(1) + 0.06 * rng.random(count) + (np.abs(np.arange(count) - k) < 12)
        alike = np.sort(rests.pictures[unlike.argsort()[:_NEIGHBOURS]], axis=0, kind="stable")
        drawn[k] = alike[len(alike) // 2]
    return drawn


def _stands_out(colours: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """Whether each colour is other than what is behind it, in light or in shadow."""
    colours, behind = colours.astype(np.float32), behind.astype(np.float32)
    shade = (colours.sum(-1, keepdims=True) / (behind.sum(-1, keepdims=True) + 1)).clip(*_SHADES)
    return np.abs(colours - shade * behind).max(-1) > _CONTRAST


@dataclass(frozen=True)
class LooseObjects:
    owners: np.ndarray
    """For each colour bin, its object, or -1."""
    areas: torch.Tensor

    def __len__(self) -> int:
        return len(self.areas)

    def locate(self, frames: np.ndarray, behind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each object's centre (frames, objects, 2), and the share of its usual area that shows."""
        owners, behind = self.owners[colour_bins(frames, _BITS)], np.broadcast_to(behind, frames.shape)
        owned = np.nonzero(owners >= 0)
        owners[owned] = np.where(_stands_out(frames[owned], behind[owned]), owners[owned], -1)
        masks = torch.from_numpy(owners == np.arange(len(self))[:, None, None, None]).float()
        masks = main_blobs(masks, 0.6 * self.areas).flatten(2).transpose(0, 1)
        area = masks.sum(2)
        centres = masks @ pixel_centres(*frames.shape[1:3]).flatten(0, 1) / area.clamp(min=1)[..., None]
        return centres.numpy(), (area / self.areas).numpy()

    def usually_shown(self, rests: Rests, behind: np.ndarray) -> "LooseObjects":
        """Without the hues of an arm that lingered."""
        some = slice(None, None, len(behind) // 300 + 1)
        real = (self.locate(rests.pictures[some], behind[some])[1] > 0.4).mean(0) > 0.3
        numbers = np.append(np.where(real, real.cumsum() - 1, -1), -1).astype(np.int8)
        return LooseObjects(numbers[self.owners], self.areas[real])

    def follow(self, rests: Rests, samples: Iterable[np.ndarray], behind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keypoints (rests, objects, 3), and whether each grip moved each object (grips, objects).

        `samples` are some frames of each rest. An object keeps the place of its fullest views until it is moved.
        """
        views, shares = map(np.stack, zip(*map(self.locate, samples, behind), strict=True))
        fuller = shares.argsort(1)[:, shares.shape[1] // 2 :]
        centres = np.median(np.take_along_axis(views, fuller[..., None], 1), axis=1)
        shown = np.median(np.take_along_axis(shares, fuller, 1), axis=1)
        moved = np.linalg.norm(np.diff(centres, axis=0), axis=2)[rests.grips] > _BUMPED
        for k in range(len(self)):
            kept = np.zeros(len(centres), bool)
            kept[rests.grips + 1] = ~moved[:, k]
            spell, weights = (~kept).cumsum() - 1, shown[:, k].astype(float).clip(1e-3, 1.2) ** 6
            for axis in (0, 1):
                means = np.bincount(spell, weights * centres[:, k, axis]) / np.bincount(spell, weights)
                centres[:, k, axis] = means[spell]
        return np.dstack([centres, np.where(shown > 0.4, 1, np.where(shown < 0.2, 0, np.nan))]), moved


def _hue(colours: np.ndarray, behind: np.ndarray) -> np.ndarray:
    total = np.square(colours.astype(float) - behind).sum(1) @ colours
    return total / max(total.sum(), 1)


def find_loose(rests: Rests, behind: np.ndarray, free: np.ndarray, passing: np.ndarray) -> LooseObjects:
    """`free` says which grips changed no fixture. `passing` are the arm's pixels in one frame of each rest."""
    hues, shown, hidden = [], [], []
    for grip in np.flatnonzero(free)[:: free.sum() // _MAX_MOVES + 1]:
        pair, backs = (each[rests.grips[grip] :][:2] for each in (rests.pictures, behind))
        marks = _stands_out(pair, backs) & rests.changed[grip]
        ends = [_hue(picture[mark], back[mark]) for picture, back, mark in zip(pair, backs, marks, strict=True)]
        if marks.sum((1, 2)).min() >= _FEWEST_PIXELS and np.linalg.norm(ends[0] - ends[1]) < 2 * _SAME_HUE:
            hues.append((ends[0] + ends[1]) / 2)
            shown.append(colour_bins(pair[marks], _BITS))
            hidden.append(colour_bins(backs[marks], _BITS))

    def tally(pixels: list[np.ndarray]) -> np.ndarray:
        return np.bincount(np.concatenate([np.zeros(0, int), *pixels]), minlength=8**_BITS)

    points = np.reshape(hues, (-1, 3))
    apart, left = np.linalg.norm(points[:, None] - points, axis=2), np.ones(len(hues), bool)
    counts, areas = [3 * tally(hidden) + tally([colour_bins(passing, _BITS)]) + 2], list[float]()
    while (near := (apart < _SAME_HUE) & left & left[:, None]).sum(1).max(initial=0) > _SHARE_OF_MOVES * len(left) + 3:
        middle = near.sum(1).argmax()
        members = np.flatnonzero(near[middle])
        counts.append(tally([shown[k] for k in members]))
        areas.append(float(np.median([len(shown[k]) / 2 for k in members])))
        left &= apart[middle] > 2 * _SAME_HUE
    found = LooseObjects((np.argmax(counts, axis=0) - 1).astype(np.int8), torch.tensor(areas).float())
    return found.usually_shown(rests, behind) if found else found
