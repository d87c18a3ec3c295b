"""Whether colour keypoints can describe some recordings, or they need the encoder on pretrained features."""

import numpy as np

from gengoal.encoders.discovery import Discovery, discover, replaced, widen
from gengoal.encoders.labels import label_objects
from gengoal.errors import InputError
from gengoal.states import PIXEL
from gengoal.training.calibration import spread_rows
from gengoal.training.recordings import Recordings

_TRIES, _FEW_FRAMES = 3, 30_000
_MAX_CLUTTER, _SOME_CLUTTER = 0.06, 0.012
"""The share of the picture that is unlike its usual self, and is neither arm nor object."""
_MIN_ACCOUNTED = 0.85
"""Where there is some clutter, the share of what episodes change that the objects must account for."""
_MAX_DRIFT = 0.1 * PIXEL
"""How far an object may move in three frames, in the stillest quarter of them."""


def find_objects(data: Recordings, rng: np.random.Generator, expected: int | None) -> Discovery:
    """Discovery is partly chance in a small dataset, so there a few tries vote on the number of objects."""
    found, errors = [], []
    for _ in range(_TRIES):
        try:
            found.append(discover(data.videos, rng))
        except InputError as error:
            errors.append(error)
        if found and (len(data.actions) > _FEW_FRAMES or len(found[-1].movable) == expected):
            return found[-1]
    if not found:
        raise errors[0]
    counts = [len(each.movable) for each in found]
    return max(found, key=lambda each: (counts.count(len(each.movable)), len(each.movable)))


def _solid(mask: np.ndarray) -> np.ndarray:
    """Less the thin edges that a trembling camera moves."""
    return ~widen(~mask)


def objection(data: Recordings, discovery: Discovery) -> str | None:
    """Why the discovered objects are not the whole story, if they are not."""
    frames = data.frames(spread_rows(data, 400))
    odd = _solid(replaced(frames, np.sort(frames, axis=0)[len(frames) // 2]))
    clutter = (odd & ~widen(discovery.segment(frames) > 0)).mean()
    if clutter > _MAX_CLUTTER:
        return "the background varies"
    ends = [data.frames(rows[:: len(data) // 200 + 1]) for rows in (data.starts, data.starts + data.lengths - 1)]
    parts = [discovery.segment(each) for each in ends]
    changed = _solid(replaced(*ends)) & ~widen((parts[0] == 1) | (parts[1] == 1))
    if clutter > _SOME_CLUTTER and (changed & widen(np.maximum(*parts) > 1)).sum() < _MIN_ACCOUNTED * changed.sum():
        return "the objects differ from one episode to another"
    places = label_objects(discovery, data.sample(3000).videos)[..., :2]
    if (places[3:] - places[:-3]).norm(dim=2).quantile(0.25, dim=0).max() > _MAX_DRIFT:
        return "colours do not tell the objects from the arm and the clutter"
    return None
