"""Fine-tuning a one-scene model for a new camera or new looks: the new keypoints are mapped onto the old ones.

The arm is the common ruler. Where it stood as an object began or ceased to move says where the old camera would
have shown that object, and the old policy then settles the details by how well it predicts the new actions.
"""

from copy import deepcopy
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.alignment import Alignment
from gengoal.experience import Experience
from gengoal.model import Model
from gengoal.networks import Losses
from gengoal.policies.chunks import Policy, Situation
from gengoal.states import PIXEL, of_object
from gengoal.training import moves
from gengoal.training.loop import Schedule

_CANDIDATES = 24
_PROBED = 4000
_ALIKE = 2.2
"""The policy's error on the new episodes, over that on its own, up to which they are of the task that it knows."""


def _contacts(model: Model, data: Experience) -> tuple[Tensor, Tensor, Tensor]:
    """For each visible end of a move: the object, its keypoint, and the arm's pose."""
    lead = model.space.lead(data.before, data.after)
    rows = []
    for k, before, after, states, arm in zip(
        lead,
        data.before,
        data.after,
        *(each.split(data.lengths.tolist()) for each in (data.states, data.arm)),
        strict=True,
    ):
        for rest, order in ((before, 1), (after, -1)):
            away = ((states[:, k] - rest[k]).norm(dim=1) > PIXEL).nonzero()[:, 0].tolist()
            if away and rest[k, 2]:
                rows.append((k, rest[k, :2], arm[min(max(away[::order][0] - order, 0), len(arm) - 1)]))
    objects, places, poses = map(torch.stack, zip(*rows, strict=True))
    return objects, places, poses


def _fit(causes: Tensor, objects: Tensor, effects: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """One slope, and an offset for each object. Rows that fit badly are discounted."""
    terms, trust = torch.cat([causes, F.one_hot(objects, count)], dim=1), torch.ones(len(causes), 1)
    for _ in range(6):
        fit = torch.linalg.solve(
            terms.T @ (trust * terms) + 1e-3 * torch.eye(terms.shape[1]), terms.T @ (trust * effects)
        )
        trust = 1 / (1 + (terms @ fit - effects).square().sum(1, keepdim=True) / (1.5 * PIXEL) ** 2)
    return fit[:-count], fit[-count:]


class _Aligned(nn.Module):
    """The old policy, frozen, behind an alignment."""

    def __init__(self, alignment: Alignment, policy: Policy) -> None:
        super().__init__()
        self.alignment, self.policy = alignment, deepcopy(policy).requires_grad_(False)

    def compute_loss(self, now: Situation, **lesson: Any) -> Losses:
        target = of_object(self.alignment.states(now.target[:, None].expand_as(now.before)), now.lead)
        mapped = now._replace(states=self.alignment.states(now.states), target=target)
        return {"actions": self.policy.compute_loss(mapped, **lesson)["actions"]}


def _reordered(data: Experience, order: list[int]) -> Experience:
    return Experience(**vars(data) | {name: getattr(data, name)[:, order] for name in ("before", "after", "states")})


def align(
    old: Model, new: Experience, schedule: Schedule, rng: np.random.Generator
) -> tuple[list[int], Alignment] | None:
    """Which new object each old one is, and the map. None if the old policy makes no sense of the new episodes."""
    assert old.rehearsal
    count, new = old.config.objects, new.sample(_PROBED, np.random.default_rng(0))
    (old_objects, old_places, old_poses), (objects, places, poses) = _contacts(old, old.rehearsal), _contacts(old, new)
    slope, old_offsets = _fit(old_poses, old_objects, old_places, count)
    matrix, offsets = _fit(places, objects, poses @ slope, count)

    def habits(which: Tensor, where: Tensor) -> Tensor:
        """Where the arm meets each object, and how widely."""
        return torch.stack(
            [torch.cat([where[which == k].mean(0), where[which == k].std(0)]) for k in range(count)]
        ).nan_to_num()

    unlike = torch.cdist(habits(old_objects, old_poses), habits(objects, poses))
    every = torch.tensor(list(permutations(range(count))))
    orders = every[unlike[torch.arange(count), every].sum(1).argsort()[:_CANDIDATES]].tolist()

    @torch.no_grad()
    def error(alignment: Alignment, data: Experience) -> float:
        stream = moves.Hindsight(old, data).batches(np.random.default_rng(0))
        return float(sum(_Aligned(alignment, old.policy).compute_loss(**next(stream))["actions"] for _ in range(3)))

    def first_guess(order: list[int]) -> Alignment:
        alignment = Alignment(count)
        alignment.load_state_dict({"matrix": matrix, "offsets": offsets[order] + old_offsets})
        return alignment

    order = min(orders, key=lambda order: error(first_guess(order), _reordered(new, order)))
    order = list(map(int, schedule.team.share(order)))
    alignment, new = first_guess(order), _reordered(new, order)
    schedule.run("alignment", _Aligned(alignment, old.policy), moves.Hindsight(old, new).batches(rng), 0)
    ratio = error(alignment, new) / error(Alignment(count), old.rehearsal)
    sound = ratio < _ALIKE and alignment.matrix.det().abs() > 0.05
    return (order, alignment) if schedule.team.agreed(bool(sound)) else None
