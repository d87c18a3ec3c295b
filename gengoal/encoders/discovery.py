"""Finding the arm and the movable objects in unlabelled video, by common fate.

Colours are grouped into a palette. The arm's colours are those that hardly ever rest. An object's are
those that move in the same pairs of frames. Nothing is assumed of their number, hue or size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gengoal.clustering import k_means, nearest
from gengoal.errors import InputError

MAX_OBJECTS = 8
_COLOURS = 256
_PAIRS = 8000
_CHANGE = 24
"""The least difference in a channel, out of 255, that is not noise."""
_SHADOW = 1.35


class Video(Protocol):
    """uint8 (time, height, width, 3), as an array or on disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, steps: slice | list[int], /) -> np.ndarray: ...


@dataclass(frozen=True)
class Discovery:
    parts: np.ndarray
    """For each colour bin: 0 for background, 1 for the arm, 2 + k for object k."""
    movable: np.ndarray
    """(objects, height, width): false where an object's colours belong to something fixed."""

    def segment(self, frames: np.ndarray) -> np.ndarray:
        return self.parts[colour_bins(frames)]

    def arm_mask(self, frames: np.ndarray) -> np.ndarray:
        return self.segment(frames) == 1


def colour_bins(frames: np.ndarray, bits: int = 5) -> np.ndarray:
    """One number a pixel, from the top `bits` of each channel."""
    coarse = (frames >> (8 - bits)).astype(np.uint16)
    return coarse[..., 0] << 2 * bits | coarse[..., 1] << bits | coarse[..., 2]


def unalike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    far = np.maximum(a, b) - np.minimum(a, b) > _CHANGE
    return far[..., 0] | far[..., 1] | far[..., 2]


def replaced(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where `b` is not just `a` in a soft shadow or at another exposure."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    ones = np.ones(3, np.float32)
    gain = np.sqrt(((b @ ones + 1) / (a @ ones + 1)).clip(1 / _SHADOW, _SHADOW))[..., None]
    return unalike(a * gain, b / gain)


def widen(mask: np.ndarray) -> np.ndarray:
    """Grow masks (..., height, width) by one pixel."""
    tall = mask.copy()
    tall[..., 1:, :] |= mask[..., :-1, :]
    tall[..., :-1, :] |= mask[..., 1:, :]
    wide = tall.copy()
    wide[..., 1:] |= tall[..., :-1]
    wide[..., :-1] |= tall[..., 1:]
    return wide


def _palette(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """k-means over colour bins, in a space where hue counts for more than brightness."""
    rgb = np.indices((32, 32, 32)).reshape(3, -1).T.astype(np.float32) + 0.5
    total = rgb.sum(1, keepdims=True)
    space = np.hstack([rgb / (total + 8), total / 150])
    counts = np.bincount(colour_bins(frames).ravel(), minlength=len(space))
    centres = k_means(space[counts > 0], np.sqrt(counts[counts > 0]), _COLOURS, rng)
    return nearest(space, centres).astype(np.uint8)


def _pairs(videos: Sequence[Video], near: bool, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2, height, width, 3): frames a moment apart if `near`, else up to about one skill apart."""
    pairs = []
    for index in rng.integers(len(videos), size=count):
        video = videos[index]
        span = min(len(video) - 1, 40)
        gap = max(span // 8, 1) if near else rng.integers(max(span // 3, 1), span + 1)
        first = rng.integers(len(video) - gap)
        pairs.append(video[[first, first + gap]])
    return np.stack(pairs)


def _tally(colours: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(items, colours): how many of the pixels in `where` have each colour."""
    where = np.broadcast_to(where, colours.shape)
    return np.stack([np.bincount(c[w], minlength=_COLOURS) for c, w in zip(colours, where, strict=True)])


def _arm_colours(
    videos: Sequence[Video],
    palette: np.ndarray,
    colours: np.ndarray,
    differs: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """`colours` and `differs` are of pairs of frames a moment apart."""
    seen, changed = _tally(colours, np.array(True)), _tally(colours, differs)
    restless = ((changed > 0.06 * seen) & (seen >= 3)).sum(0) > 0.68 * (seen >= 3).sum(0)

    # The table also changes all the time, where the arm passes, but it is what a pixel usually shows.
    total, unusual = np.zeros(_COLOURS), np.zeros(_COLOURS)
    for index in rng.permutation(len(videos))[:300]:
        video = videos[index][:: len(videos[index]) // 40 + 1]
        colours = palette[colour_bins(video)]
        total += _tally(colours, np.array(True)).sum(0)
        unusual += _tally(colours, unalike(video, np.sort(video, axis=0)[len(video) // 2])).sum(0)
    return restless & (unusual > 0.2 * total)


def _is_limb(group: list[int], arm: np.ndarray, colours: np.ndarray, differs: np.ndarray) -> bool:
    """Whether a supposed object is more of the arm, in a colour that something fixed, such as its base, shares."""
    stirring = np.isin(colours, group) & differs
    return bool(((stirring & widen(arm[colours])).sum((1, 2, 3)) >= 3).mean() > 0.8)


def _moves(changed: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """In which pairs a group of colours moves, and the share of its pixels that a move changes."""
    present = seen >= 3
    share = changed / np.maximum(seen, 1)
    typical = float(np.quantile(share[present], 0.93)) if present.any() else 0.0
    return present & (share > 0.4 * typical), typical


def _mobile(changed: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The colours of which a good part moves at times."""
    return np.array([_moves(changed[:, c], seen[:, c])[1] > 0.25 for c in range(_COLOURS)])


def _group_colours(changed: np.ndarray, seen: np.ndarray) -> list[list[int]]:
    """Merge the two groups that most often move together, until no two do so half of the time."""
    groups = [[int(c)] for c in np.flatnonzero(_mobile(changed, seen))]
    moved = np.array([_moves(changed[:, g[0]], seen[:, g[0]])[0] for g in groups], np.float32)
    present = np.array([seen[:, g[0]] >= 3 for g in groups], np.float32)
    while len(groups) > 1:
        both, one = moved @ moved.T, moved @ present.T
        overlap = np.triu(both / (one + one.T - both + 5), 1)
        if overlap.max() < 0.5:
            break
        keep, drop = np.unravel_index(overlap.argmax(), overlap.shape)
        groups[keep] += groups.pop(drop)
        pooled = seen[:, groups[keep]].sum(1)
        moved[keep], present[keep] = _moves(changed[:, groups[keep]].sum(1), pooled)[0], pooled >= 3
        moved, present = np.delete(moved, drop, 0), np.delete(present, drop, 0)
    return groups


def _objects(groups: list[list[int]], changed: np.ndarray, seen: np.ndarray) -> list[list[int]]:
    """The groups that move on their own, largest first. Edges and shadows only move with something else."""
    objects: list[list[int]] = []
    explained = np.zeros(len(seen), bool)
    for group in sorted(groups, key=lambda g: -changed[:, g].sum()):
        pixels = changed[:, group].sum(1)
        moved, typical = _moves(pixels, seen[:, group].sum(1))
        alone = moved & ~explained & (pixels >= 8)
        if typical > 0.25 and alone.mean() > 0.02 and alone.sum() > 0.25 * moved.sum():
            # A colour that mostly stays behind belongs to whatever the object stood on.
            shares = changed[moved][:, group].sum(0) / (seen[moved][:, group].sum(0) + 1e-6)
            objects.append([c for c, share in zip(group, shares, strict=True) if share > 0.5 * typical] or group)
            explained |= moved
    return objects


def discover(videos: Sequence[Video], rng: np.random.Generator) -> Discovery:
    """Each of `videos` is from a camera that stands still."""
    pairs = _pairs(videos, False, min(_PAIRS, 4 * sum(map(len, videos))), rng)
    palette = _palette(pairs[:1000], rng)
    moments = _pairs(videos, True, len(pairs) // 4, rng)
    near = palette[colour_bins(moments)], unalike(moments[:, 0], moments[:, 1])[:, None]
    arm = _arm_colours(videos, palette, *near, rng)

    colours = np.stack([palette[colour_bins(pair)] for pair in pairs])
    swapped = np.stack([replaced(*pair) for pair in pairs])[:, None]
    while True:
        clear = ~widen(arm[colours].any(axis=1, keepdims=True))
        differs = swapped & clear
        seen, changed = _tally(colours, clear), _tally(colours, differs)
        # A cabinet may share its drawer's colours. Places where such colours never change are left out.
        coloured = _mobile(changed, seen)[colours] & clear
        often = coloured.sum((0, 1))
        loose = ((coloured & differs).sum((0, 1)) > 0.03 * often) | (often < 0.3 * len(pairs))
        seen = seen - _tally(colours, coloured & ~loose & ~differs)
        objects = _objects(_group_colours(changed, seen), changed, seen)
        busy = (g for g in objects if _moves(changed[:, g].sum(1), seen[:, g].sum(1))[0].mean() > 0.55)
        limbs = [colour for group in busy if _is_limb(group, arm, *near) for colour in group]
        if not limbs:
            break
        arm[limbs] = True
    if not objects:
        raise InputError("no object moves in these episodes; record the arm moving things, from a fixed camera")
    if len(objects) > MAX_OBJECTS:
        raise InputError(f"{len(objects)} separately moving objects were found; the limit is {MAX_OBJECTS}")

    parts, movable = arm.astype(np.uint8), []
    for index, group in enumerate(objects):
        parts[group] = 2 + index
        moved = _moves(changed[:, group].sum(1), seen[:, group].sum(1))[0]
        mask = (parts[colours[moved]] == 2 + index) & clear[moved]
        movable.append(loose & ((mask & differs[moved]).sum((0, 1)) + 1 > 0.15 * mask.sum((0, 1))))
    return Discovery(parts[palette], np.stack(movable))
