"""Training the encoder of the wrist cameras."""

import numpy as np
import torch
from torch import Tensor

from gengoal.encoders.keypoints import as_input
from gengoal.learned import Learned
from gengoal.training import cache
from gengoal.training.body import chunks_at, poses
from gengoal.training.draws import Batches, normal
from gengoal.training.lighting import relit
from gengoal.training.loop import Schedule
from gengoal.training.recordings import Recordings

_BATCH = 64


def _batches(model: Learned, data: Recordings, rng: np.random.Generator) -> Batches:
    arm, cameras, scale = poses(model, data), len(data.wrist_cameras), model.actions
    grain = normal(rng, 2 * _BATCH * cameras, *data.tables[cache.WRIST].shape[1:]).permute(0, 3, 1, 2)
    for rows in data.draws(rng, _BATCH):
        images = as_input(torch.from_numpy(data.frames(rows, cache.WRIST)).flatten(0, 1))
        yield {
            "images": relit(images, grain, rng).unflatten(0, (-1, cameras)),
            "arm": arm[rows],
            "noise": 0.05 * normal(rng, _BATCH, model.config.wrist_size),
            "actions": chunks_at(scale, data, rows),
        }


def learn_wrist(model: Learned, data: Recordings, schedule: Schedule, rng: np.random.Generator) -> None:
    if model.wrist:
        schedule.run("wrist", model.wrist, _batches(model, data.acted, rng), len(data.acted.actions) / _BATCH)


@torch.no_grad()
def wrist_codes(model: Learned, data: Recordings) -> Tensor:
    codes = torch.zeros(len(data.actions), model.config.wrist_size)
    if model.wrist:
        for rows in torch.arange(len(codes)).split(128):
            frames = data.frames(rows.numpy(), cache.WRIST)
            codes[rows] = model.wrist(model.pixels(np.concatenate(frames)).unflatten(0, frames.shape[:2]))
    return codes
