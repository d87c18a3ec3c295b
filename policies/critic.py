"""The reachability critic, after C-Learning: the chance of reaching z' from z within h steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.networks import Losses, Perceptron
from gengoal.states import StateSpace, of_object

_TYPICAL_STEPS = 30.0


class ReachabilityCritic(nn.Module):
    """A move is `lead` going to `target`. Its score is feasibility times a distribution function over h.

    Feasibility is the odds that a move was demonstrated from this state and not grafted on from another,
    capped at 1: a move as common here as anywhere is possible, and one that this state never allows is not.
    """

    handled_unseen: Tensor
    """For each object, whether the demonstrations reach for it while it is out of sight."""

    def __init__(self, space: StateSpace, width: int = 96) -> None:
        super().__init__()
        self.space = space
        self.net = Perceptron(space.features_size + 8 * space.objects, width, 2, 3)
        self.register_buffer("handled_unseen", torch.zeros(space.objects, dtype=torch.bool))

    def calibrate(self, before: Tensor, after: Tensor) -> None:
        lead = self.space.lead(before, after)
        moves, unseen = F.one_hot(lead, self.space.objects).float(), 1 - of_object(before, lead)[:, 2]
        self.handled_unseen = unseen @ moves > 0.1 * moves.sum(0)

    def _judge(
        self, states: Tensor, lead: Tensor, target: Tensor, features: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """The log odds, and the middle and scale of a logistic distribution over log steps."""
        chosen = F.one_hot(lead, self.space.objects).to(states)
        out = self.net(self.space.features(states, features), self.space.move_features(states, lead, target), chosen)
        return out[:, 0], out[:, 1], F.softplus(out[:, 2] - 1) + 0.05

    def forward(self, states: Tensor, lead: Tensor, target: Tensor, steps: float = torch.inf) -> Tensor:
        """(batch,) in 0..1. It never falls as `steps` grows."""
        odds, middle, scale = self._judge(states, lead, target)
        in_time = ((middle.new_tensor(steps / _TYPICAL_STEPS).log() - middle) / scale).sigmoid()
        return self._feasibility(states, lead, odds).clamp(-30, 0).exp() * in_time

    def judge(self, states: Tensor, lead: Tensor, target: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The score with no limit on steps, and from -1 to 1 how much this state in particular invites the move."""
        odds = self._feasibility(states, lead, self._judge(states, lead, target, features)[0])
        return odds.clamp(-30, 0).exp(), (odds / 2).tanh()

    def _feasibility(self, states: Tensor, lead: Tensor, odds: Tensor) -> Tensor:
        return odds.masked_fill((of_object(states, lead)[:, 2] == 0) & ~self.handled_unseen[lead], -30)

    def steps_needed(self, states: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        """The horizon within which 95% of such moves were demonstrated."""
        _, middle, scale = self._judge(states, lead, target)
        return _TYPICAL_STEPS * (middle + 2.94 * scale).exp()

    def compute_loss(self, before: Tensor, after: Tensor, lead: Tensor, steps: Tensor, stray: Tensor) -> Losses:
        """`stray` (batch / 4, 3) holds places drawn from the whole picture."""
        target = of_object(after, lead)
        odds, middle, scale = self._judge(before, lead, target)
        grafted = self._judge(before, lead.roll(1), target.roll(1, 0))[0]
        astray = self._judge(before[: len(stray)], lead[: len(stray)], stray)[0]
        late = ((steps / _TYPICAL_STEPS).log() - middle) / scale
        return {
            "feasibility": F.softplus(-odds).mean()
            + 0.8 * F.softplus(grafted).mean()
            + 0.2 * F.softplus(astray).mean(),
            "duration": 0.1 * (late + 2 * F.softplus(-late) + scale.log()).mean(),
        }
