"""What a step does to object slots. Its code is judged apart from which slot moves, so the two combine freely."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.affordance.places import Places
from gengoal.affordance.supply import Chains, Wish, supply
from gengoal.errors import NoPlan
from gengoal.language.reader import CODE, Step
from gengoal.model import Model
from gengoal.networks import Losses, Perceptron
from gengoal.states import PIXEL, of_object, relations

_SPAN = 8 * PIXEL
_LEEWAY, _WARY_LEEWAY = 2.0, 1.2
"""How far a move's log odds may fall short of those usual for the words: by itself, and after other moves."""
_TRIED = 0.03
"""How often training refers to an object that the words do not name."""
_OWN, _RELATED = 9, 18


def _towards(place: Tensor, others: Tensor) -> Tensor:
    """(..., 7): whether they coincide, are near, on which side, and how far apart: across, in depth and in all."""
    offset = (place - others)[..., :2] * place[..., 2:] * others[..., 2:] / _SPAN
    return torch.cat([relations(place, others), 2 * offset.abs(), offset.norm(dim=-1, keepdim=True)], dim=-1)


class SlotHead(nn.Module):
    """The log odds that a move was made under these words, and not under any. A code's first value is their mean.

    The odds have a term for the move itself, and one for each object that the code refers to. No term knows a slot's
    number, so "beside" is learned once for every pair of objects.
    """

    def __init__(self, objects: int) -> None:
        super().__init__()
        self.own, self.related = Perceptron(_OWN, 64, 3, CODE), Perceptron(_RELATED, 64, 3, CODE - 1)
        self.refers = nn.Linear(CODE, objects)
        self.guess = nn.Linear(CODE, _OWN)
        """Of the move, from the code. Without it opposites such as left and right can stay as one."""

    def _traits(self, states: Tensor, lead: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The move's own features and traits, and its traits towards each object."""
        states, target = states[..., :3], target[:, :3]
        origin, rest = of_object(states, lead), 1 - F.one_hot(lead, states.shape[1])[..., None]
        others = states * rest
        shift = (target - origin)[:, :2] * target[:, 2:] * origin[:, 2:] / _SPAN
        length = shift.norm(dim=1, keepdim=True)
        was, now = (_towards(end[:, None], others) for end in (origin, target))
        held = (each[..., :1].amax(1) for each in (was, now))
        own = torch.cat([2 * shift / length.clamp(min=0.3), 2 * length.tanh(), 2 * target, origin[:, 2:], *held], dim=1)
        shown = torch.stack([origin[:, 2], target[:, 2]], dim=1)[:, None].expand(-1, others.shape[1], -1)
        related = self.related(was, now, 2 * (now - was)[..., -1:], shown, others[..., 2:])
        return own, self.own(own), related * rest

    def _odds(self, codes: Tensor, referred: Tensor, *move: Tensor) -> Tensor:
        _, own, related = self._traits(*move)
        return ((own[:, 1:] + (referred[..., None] * related).sum(1)) * codes[..., 1:]).sum(1) + own[:, 0]

    def compute_loss(
        self, codes: Tensor, named: Tensor, before: Tensor, lead: Tensor, target: Tensor, origin: Tensor, end: Tensor
    ) -> Losses:
        """The moves that were not made are the rest of the batch, and a near miss of each, from `origin` to `end`.

        `named` marks the other slots that the words name. A code refers to more only where that explains much.
        """
        features, own, related = self._traits(before, lead, target)
        chance = (refers := self.refers(codes)).sigmoid()
        referred = chance.detach().bernoulli() + chance - chance.detach()
        queries = (referred[..., None] * codes[:, None, 1:]).flatten(1)
        table = codes[:, 1:] @ own[:, 1:].T + queries @ related.flatten(1).T + own[:, 0]
        astray = self._odds(codes, referred, origin, lead, end)
        wrong = 0.6 * F.softplus(table).mean() + 0.4 * F.softplus(astray).mean()
        return {
            "moves": 3 * (F.softplus(-table.diagonal()).mean() + wrong),
            "refers": F.binary_cross_entropy_with_logits(refers, named.clamp(min=_TRIED), reduction="sum") / len(codes),
            "guess": 0.25 * (self.guess(codes) - features).square().sum(1).mean(),
            "usual": 0.2 * F.smooth_l1_loss(codes[:, 0], table.diagonal().detach()),
        }

    def predict(self, model: Model, state: Tensor, steps: Sequence[Step], chance: torch.Generator) -> Tensor:
        """`state`, and the state after each move, those that a step needs first included."""
        chains, places = Chains.at(state), Places(model)
        for step in steps:
            usual, wary = (partial(self._cost, step.code, leeway) for leeway in (_LEEWAY, _WARY_LEEWAY))
            if not (longer := supply(places, chains, Wish(step.slot, usual, wary=wary), chance)):
                absent = not chains.states[0, -1, step.slot, 2] and not model.affordance.hides[:, step.slot].any()
                cause = "no demonstrated moves do that from here, or an object that it needs is not in sight"
                raise NoPlan(
                    "unreachable", f'"{step.words}": {"its object is not in the picture" if absent else cause}'
                )
            chains = longer
        return chains.states[0]

    def _cost(self, code: Tensor, leeway: float, states: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        short = code[0] - self._odds(code, (self.refers(code) > 0).to(code), states, lead, target)
        slight = (1 - (target - of_object(states, lead))[:, :3].norm(dim=1) / _SPAN).relu()
        return (4 * F.softplus(short + 0.5, beta=2) + 6 * slight).masked_fill(short > leeway, torch.inf)
