"""The goal generator for patch states: a CVAE of the state a share of the way from a start to a goal.

Without a goal it proposes one. Each patch is a blend of the start's, the goal's and something new, so that a scene
which it has never seen is carried over and only the arm and what it holds have to be generated.
"""

import torch
from torch import Tensor, nn

from gengoal.encoders.patches import CHANNELS, difference
from gengoal.networks import GridNet, Losses

NOISE = 4
_DIVERGENCE_COST = 0.0004


class InfillGenerator(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.net = GridNet(2 * CHANNELS + 5 + NOISE, width, 3 + CHANNELS)
        self.recogniser = GridNet(2, 16, 2 * NOISE)

    def forward(self, start: Tensor, goal: Tensor | None, share: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and the weights (batch, 3, rows, columns) of their blends."""
        known = torch.full_like(share, goal is not None)
        return self._blend(start, start if goal is None else goal, known, share, noise)

    def _blend(
        self, start: Tensor, goal: Tensor, known: Tensor, share: Tensor, noise: Tensor, keep: Tensor | float = 1.0
    ) -> tuple[Tensor, Tensor]:
        told = torch.stack([known, 2 * share - 1, 4 * share * (1 - share), (2 * share - 1) ** 3], dim=1)
        out = self.net(start * keep, goal * keep, 2 * difference(start, goal), told, noise).float()
        # With no output, this is nearly interpolation.
        usual = torch.stack([1 - share, share, 0.5 * share * (1 - share)], dim=1).clamp(min=1e-3).log()
        weights = (out[:, :3] + (usual * known[:, None])[..., None, None]).softmax(1)
        return weights[:, :1] * start + weights[:, 1:2] * goal + weights[:, 2:] * out[:, 3:], weights

    def compute_loss(
        self, start: Tensor, middle: Tensor, goal: Tensor, known: Tensor, share: Tensor, noise: Tensor, keep: Tensor
    ) -> Losses:
        """`keep` masks channels of the input, which stops a few episodes from being learned by heart."""
        goal = torch.where(known[:, None, None, None] > 0, goal, start)
        posterior = self.recogniser(difference(middle, start), difference(middle, goal)).float().mean((2, 3))
        mean, log_scale = posterior.chunk(2, dim=1)
        # Half of the batch is given no hint, so that no noise gives the expected state and not just a typical one.
        hinted = (torch.arange(len(start), device=start.device) % 2)[:, None]
        states, _ = self._blend(start, goal, known, share, (mean + log_scale.exp() * noise) * hinted, keep)
        divergence = 0.5 * (mean.square() + (2 * log_scale).exp() - 1) - log_scale
        return {"state": (states - middle).square().mean(), "divergence": _DIVERGENCE_COST * divergence.sum(1).mean()}
