"""Teaching a model to tell when its camera has been nudged."""

from collections.abc import Iterable
from itertools import count, islice

import numpy as np
import torch
from torch.nn import functional as F

from gengoal.encoders.keypoints import as_input
from gengoal.encoders.registration import MAX_SHIFT, Registrar
from gengoal.learned import seeded
from gengoal.model import Model
from gengoal.training.draws import Batches, chance, normal
from gengoal.training.lighting import Lighting
from gengoal.training.loop import fit
from gengoal.training.phases import REGISTRAR
from gengoal.training.run import Run

BATCH = 48
_PRACTICE_STEPS = 2000
_TURN, _ZOOM = np.radians(0.7), 0.008
_GOOD_ENOUGH = 0.5
"""In pixels: the most median error, on nudged frames that it did not learn from, of a registrar that is kept."""


def _batches(size: tuple[int, int], frames: Iterable[np.ndarray], rng: np.random.Generator) -> Batches:
    lighting = Lighting(size, BATCH, rng)
    for some in frames:
        images, sharp = as_input(torch.from_numpy(some)), chance(rng, 0.4, BATCH, 1)
        shift = (2 * normal(rng, BATCH, 2)).clamp(-MAX_SHIFT, MAX_SHIFT)
        shift = torch.where(sharp, shift.round(), shift)
        turn, zoom = (spread * normal(rng, BATCH, 1) * ~sharp for spread in (_TURN, _ZOOM))
        linear = torch.cat([1 + zoom, turn, -turn, 1 + zoom], dim=1).view(-1, 2, 2)
        grid = F.affine_grid(
            torch.cat([linear, (-2 * shift / torch.tensor(size))[..., None]], dim=2), list(images.shape), False
        )
        moved = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        yield {"images": lighting(moved.contiguous(memory_format=torch.channels_last)), "shift": shift}


@torch.no_grad()
def _is_good(registrar: Registrar, unseen: Batches) -> bool:
    """It is not if the scene has too few fixed landmarks, or there was too little time."""
    errors = torch.cat([registrar(batch["images"]) - batch["shift"] for batch in islice(unseen, 10)])
    # What they have in common is the camera's own shift in those episodes.
    return bool((errors - errors.median(0).values).norm(dim=1).median() < _GOOD_ENOUGH)


def _untrained(model: Model) -> Registrar:
    with seeded(0):
        return Registrar(model.config.camera.encoder_size)


def learn_registrar(model: Model, run: Run) -> None:
    registrar, rng, size = _untrained(model), run.rng(3), model.config.camera.encoder_size
    seen, unseen = (
        _batches(size, map(each.frames, each.draws(rng, BATCH)), rng) for each in (run.data, run.held or run.data)
    )
    run.schedule.run("registrar", registrar, seen, len(run.data.actions) / BATCH)
    model.take_registrar(registrar if run.schedule.team.agreed(_is_good(registrar, unseen)) else None)


def register_practice(model: Model, videos: list[np.ndarray], rng: np.random.Generator) -> None:
    """`videos` are of the encoder's size, oldest first. The last tenth are kept to judge by."""
    registrar, size, cut = _untrained(model), model.config.camera.encoder_size, -(len(videos) // 10 + 1)

    def batches(frames: np.ndarray) -> Batches:
        return _batches(size, (frames[rng.integers(len(frames), size=BATCH)] for _ in count()), rng)

    fit(registrar, batches(np.concatenate(videos[:cut])), REGISTRAR, _PRACTICE_STEPS)
    model.take_registrar(registrar if _is_good(registrar, batches(np.concatenate(videos[cut:]))) else None)
