"""Fine-tuning a general model, such as the broad prior, to keep to one scene."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.general import LOOK, SLOTS, GeneralEncoder
from gengoal.encoders.keypoints import keypoint_losses
from gengoal.model import Model
from gengoal.networks import Losses
from gengoal.policies.chunks import WaypointPolicy
from gengoal.training.moves import Hindsight
from gengoal.training.recordings import Recordings
from gengoal.training.watching import Watched

_PICTURES = 40
_MAX_MISS = 0.2
"""How far the corrected aim may usually be from where the hand went, in standard deviations of the arm's pose."""
_EXPLAINED = (0.8, 1.5)
"""Bounds on the stages seen for each grasp."""
FEWEST_GRASPS = 20
"""Fewer moves than this fit any aim, so the fit would not show whether the encoder finds the right things."""


def grasps(model: Model, data: Recordings) -> int:
    """How often the hand closes for long enough to move something. A missed grasp is brief."""
    edges = np.flatnonzero(np.diff(model.actions.engaged(data.acted.actions).numpy(), prepend=False, append=False))
    held = edges[1::2] - edges[::2]
    return int((held >= 0.6 * np.median(held)).sum()) if len(held) else 0


def _firsts(model: Model, data: Recordings) -> Tensor:
    """Episodes' first pictures, in which the arm hides least."""
    return model.pixels(data.frames(data.starts[:: len(data) // _PICTURES + 1]))


@torch.no_grad()
def adopt(model: Model, data: Recordings) -> None:
    """Keep to the objects of the picture whose objects are found most often in the others."""
    assert isinstance(model.encoder, GeneralEncoder)
    images, encoder = _firsts(model, data), model.encoder
    encoder.looks.zero_()
    candidates = [encoder(image[None]).looks for image in images]
    encoder.looks = max(
        candidates, key=lambda looks: float((encoder(images, looks).visibility.sigmoid().mean(0) - 0.5).relu().sum())
    )
    measure_traits(model, data)


@torch.no_grad()
def measure_traits(model: Model, data: Recordings) -> None:
    assert isinstance(model.encoder, GeneralEncoder)
    looks, model.encoder.looks = model.encoder.looks, torch.zeros(SLOTS, 1 + LOOK)
    seen = model.encoder(_firsts(model, data), looks)
    weights = seen.visibility.softmax(0)[..., None]
    model.encoder.looks, model.encoder.traits = looks, (weights * seen.traits).sum(0)


@torch.no_grad()
def correct_aim(model: Model, seen: Watched) -> bool:
    """Fit the aim to the demonstrations. False if the objects that the encoder finds do not account for them."""
    assert isinstance(model.policy, WaypointPolicy)
    if not seen.acted.any():
        return False
    data = seen.experience(model)[seen.acted]
    moves, aim = Hindsight(model, data), model.policy.aim
    aim.correct(data.before, moves.lead, moves.target, moves.waypoints, torch.ones(len(data)))
    miss = (aim(data.before, moves.lead, moves.target) - moves.waypoints)[:, :2].abs().mean((1, 2)).median()
    return bool(miss < _MAX_MISS and _EXPLAINED[0] <= len(data) / grasps(model, seen.data) <= _EXPLAINED[1])


class Refit(nn.Module):
    """A general encoder that learns to find the discovered objects, each by a code of its own."""

    def __init__(self, encoder: GeneralEncoder, objects: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.encoder = encoder
        encoder.looks.zero_()
        self.codes = nn.Parameter(1.5 * F.normalize(torch.from_numpy(rng.standard_normal((objects, LOOK), np.float32))))

    @property
    def looks(self) -> Tensor:
        return F.pad(F.pad(self.codes, (1, 0), value=1.0), (0, 0, 0, SLOTS - len(self.codes)))

    def compute_loss(self, images: Tensor, shift: Tensor, **targets: Tensor) -> Losses:
        seen, count = self.encoder(images, self.looks), len(self.codes)
        heat = seen.heat[:, :count].unflatten(2, (-1, seen.arm_cover[0].numel())).logsumexp(2)
        used = replace(
            seen, positions=seen.positions[:, :count] - shift, visibility=seen.visibility[:, :count], heat=heat
        )
        return keypoint_losses(used, shift, **targets)
