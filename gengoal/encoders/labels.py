"""Targets for the encoder, made from the discovered colours: where each object is, and whether it shows."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from gengoal.encoders.discovery import Discovery, Video, widen

_SAME_COLOUR = 30


@lru_cache
@torch.inference_mode(False)
def pixel_centres(height: int, width: int) -> torch.Tensor:
    """(height, width, 2) of x and y, from the middle of the picture, in halves of its long side. Callers share it."""
    ys, xs = ((torch.arange(n) * 2 + 1 - n) / max(height, width) for n in (height, width))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)


def _object_masks(discovery: Discovery, parts: np.ndarray) -> torch.Tensor:
    """(objects, time, height, width)."""
    ids = np.arange(len(discovery.movable), dtype=np.uint8)[:, None, None, None] + 2
    return torch.from_numpy((parts == ids) & discovery.movable[:, None]).float()


def main_blobs(masks: torch.Tensor, areas: torch.Tensor) -> torch.Tensor:
    """Drop stray pixels that lie far from each mask's densest spot."""
    height, width = masks.shape[-2:]
    radius = (areas.sqrt() + 1.5)[:, None, None, None]
    rows, columns = ((torch.arange(n)[:, None] - torch.arange(n)).abs() / radius for n in (height, width))
    density = (1 - rows).relu() @ masks @ (1 - columns).relu()
    peak = density.flatten(2).argmax(2)
    objects = torch.arange(len(masks))[:, None]
    near_rows, near_columns = rows[objects, 0, peak // width] < 1.2, columns[objects, 0, peak % width] < 1.2
    return masks * near_rows[..., None] * near_columns[..., None, :]


def _filled(masks: torch.Tensor, occluders: torch.Tensor) -> torch.Tensor:
    """Add the occluders' pixels that lie between a mask's own in a row, so contents do not move its centre."""
    count = masks.cumsum(-1)
    return torch.maximum(masks, (count > 0) & (count < count[..., -1:]) & occluders)


def _colour_distances(masks: torch.Tensor, video: np.ndarray) -> torch.Tensor:
    """(objects, time, time): squared colour differences, summed over the pixels that two frames' masks share."""
    sums = []
    for mask in masks:
        used = mask.any(0)
        mask, colours = (mask[:, used], torch.from_numpy(video.reshape(len(video), -1, 3)[:, used.numpy()]).float())
        squares, values = (mask * colours.square().sum(2)) @ mask.T, (mask[..., None] * colours).flatten(1)
        sums.append(squares + squares.T - 2 * values @ values.T)
    return torch.stack(sums)


def _label(discovery: Discovery, video: np.ndarray, small: torch.Tensor, large: torch.Tensor) -> torch.Tensor:
    """`small` and `large` are each object's range of areas: a drawer shows far more when open."""
    parts = discovery.segment(video)
    masks = main_blobs(_object_masks(discovery, parts), large)
    masks = _filled(masks, torch.from_numpy(widen(parts > 1))).flatten(2)
    area = masks.sum(2)
    centres = masks @ pixel_centres(*parts.shape[1:]).flatten(0, 1) / area.clamp(min=1)[..., None]

    # A half-hidden object takes its centre from a frame that shows the same pixels alike and, besides them,
    # only what the arm now covers. Index order: object, this frame, that frame.
    shared = masks @ masks.mT
    arm = torch.from_numpy(widen(parts == 1)).flatten(1).float()
    under_arm = arm @ masks.mT
    same_place = (shared >= 0.85 * area[..., None]) & (under_arm >= 0.7 * (area[:, None] - shared))
    same_place &= _colour_distances(masks * (1 - arm), video) <= _SAME_COLOUR**2 * shared
    fullest = (same_place * area[:, None]).argmax(2)
    centres = centres.gather(1, fullest[..., None].expand(-1, -1, 2))

    enough = (0.22 * small).clamp(min=2)[:, None]
    visible = torch.where(area >= enough, 1.0, torch.where(area < 0.6 * enough, 0.0, torch.nan))
    return torch.cat([centres, visible[..., None]], dim=2).transpose(0, 1)


def label_objects(discovery: Discovery, videos: Sequence[Video]) -> torch.Tensor:
    """(frames, objects, 3) for the videos end to end: x, y and visibility, which is NaN where unclear."""
    sample = np.concatenate([video[:: len(video) // 8 + 1] for video in videos[:: len(videos) // 100 + 1]])
    sizes = _object_masks(discovery, discovery.segment(sample)).sum((2, 3))
    areas = torch.where(sizes >= 3, sizes, torch.nan).nanquantile(torch.tensor([0.35, 0.9]), dim=1).nan_to_num(3.0)
    clips = (video[start : start + 200] for video in videos for start in range(0, len(video), 200))
    # Filled in place: small results kept among large temporaries would fragment the heap by gigabytes.
    labels, row = torch.empty(sum(map(len, videos)), len(sizes), 3), 0
    for clip in clips:
        labels[row : (row := row + len(clip))] = _label(discovery, clip, *areas)
    return labels
