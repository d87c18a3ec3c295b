"""The policy that is learned from long play."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.learned import TURN
from gengoal.networks import Losses, Perceptron, full_precision
from gengoal.policies.chunks import Policy, Situation, chunk_losses
from gengoal.states import PIXEL, StateSpace, of_object, relations

_SURROUNDINGS = 9
_HINDSIGHT = 0.1
"""How far a waypoint that the hand did pass is believed over the aim. For a button it may close anywhere on the way."""
_GRIP_SPANS = (2.0, 6.0)
"""In steps: the time scales on which it senses how long ago the hand closed or opened."""


class PlayPolicy(Policy):
    """It aims at the poses in which the hand will close and open, and steers by how far off they are.

    Only the aim sees the scene, so the steering cannot recall a demonstration's wandering by where things stood.
    Other objects count by where they lie from the two ends of the move, so what it learns of one serves for all.
    """

    placed: Tensor
    """Which values of the arm's pose are a position that actions move."""

    def __init__(self, space: StateSpace, arm_size: int, action_size: int, wrist_size: int) -> None:
        super().__init__(space.objects + 11 + 5 * arm_size + action_size + wrist_size, 256, 4, action_size)
        self.space, self.aim = space, Perceptron(space.objects + 6 + 2 * _SURROUNDINGS, 128, 3, 2 * arm_size)
        self.turns = nn.Parameter(torch.zeros(space.objects, 2, TURN))
        self.register_buffer("placed", torch.ones(arm_size, dtype=torch.bool))

    def _surroundings(self, place: Tensor, now: Situation, others: Tensor) -> Tensor:
        """Whether something lies close by, and whether something is just below in the picture, as a support is."""
        offset = (now.before[..., :2] - place[:, None, :2]) / PIXEL
        below = [(-(offset - offset.new_tensor([0, y])).square().sum(2) / 3).exp() for y in (1, 2.5, 4, 5.5, 7)]
        support = 2 * torch.stack(below, dim=2) * now.before[..., 2:3] * place[:, None, 2:3]
        return (torch.cat([0.5 * relations(place[:, None], now.before), support], dim=2) * others[..., None]).sum(1)

    def _move(self, now: Situation) -> Tensor:
        handled, chosen = of_object(now.states, now.lead), F.one_hot(now.lead, self.space.objects).to(now.target)
        source = torch.where((now.touched > 0) | (handled[:, 2:] == 0), of_object(now.before, now.lead), handled)
        middle, scale = self.space.centre.mean(0), self.space.spread.max()
        parts = [chosen]
        for end in (source, now.target):
            parts += [(end[:, :2] - middle) / scale * end[:, 2:], end[:, 2:], self._surroundings(end, now, 1 - chosen)]
        return torch.cat(parts, dim=1)

    def _aimed(self, now: Situation) -> Tensor:
        with full_precision(now.arm):
            return self.aim(self._move(now)).unflatten(1, (2, -1))

    def features(self, now: Situation, waypoints: Tensor | None = None) -> Tensor:
        return self._steering(now, self._aimed(now), waypoints)

    def _steering(self, now: Situation, aimed: Tensor, passed: Tensor | None) -> Tensor:
        """An object's usual turn is short where the hand may take it any way round."""
        waypoints = aimed if passed is None else aimed + (passed[:, :2] - aimed).clamp(-_HINDSIGHT, _HINDSIGHT)
        gaps = (waypoints - now.arm[:, None]) * self.placed
        ahead, wanted = (
            torch.lerp(each[:, 0], each[:, 1], now.touched) for each in (gaps, self.turns.detach()[now.lead])
        )
        turn = now.arm[:, -TURN:]
        across, along = (turn * wanted.flip(1)).diff(dim=1), (turn * wanted).sum(1, keepdim=True)
        handled = of_object(now.states, now.lead)
        remaining = (now.target - handled)[:, :2] * handled[:, 2:] * now.target[:, 2:]
        parts = [
            F.one_hot(now.lead, self.space.objects).to(gaps),
            gaps.flatten(1),
            (3 * ahead).tanh(),
            (8 * ahead).tanh(),
            now.arm * self.placed,
            2 * across,
            (6 * across).tanh(),
            wanted.norm(dim=1, keepdim=True) - along,
            (remaining.norm(dim=1, keepdim=True) / remaining.new_tensor([3 * PIXEL, 8 * PIXEL])).tanh(),
            (of_object(now.before, now.lead) - handled)[:, :2].norm(dim=1, keepdim=True).div(3 * PIXEL).tanh(),
            2 * now.touched - 1,
            2 * (-now.gripped / now.gripped.new_tensor(_GRIP_SPANS)).exp(),
            2 * (now.carried * now.carried.new_tensor([0.7, 2.0])).tanh(),
        ]
        return torch.cat([*parts, now.switches, now.wrist], dim=1)

    def compute_loss(
        self, now: Situation, waypoints: Tensor, actions: Tensor, finished: Tensor, is_switch: Tensor
    ) -> Losses:
        aimed = self._aimed(now)
        chunk, over = self.act(self._steering(now, aimed.detach(), waypoints))
        return chunk_losses(chunk, over, actions, finished, is_switch) | {
            "aim": ((aimed - waypoints[:, :2]).abs() * self.placed).mean(),
            "turn": F.mse_loss(self.turns[now.lead], waypoints[:, :2, -TURN:]),
        }
