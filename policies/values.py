"""Implicit Q-learning over chunks of actions: how many steps a stage still takes, and which actions save some."""

import torch
from torch import Tensor, nn

from gengoal.networks import Losses, Perceptron

_DISCOUNT = 0.98
_EXPECTILE = 0.7
_UNIT = 10.0
"""Steps to one unit of value."""
_TEMPERATURE, _MAX_WEIGHT = 0.2, 4.0


class Values(nn.Module):
    """Every step costs 1 until the hindsight goal is reached. Inputs are the policy's own features."""

    def __init__(self, features: int, actions: int, width: int = 96) -> None:
        super().__init__()
        self.q = Perceptron(features + actions, width, 2, 1)
        self.v = Perceptron(features, width, 2, 1)

    def compute_loss(self, features: Tensor, chunks: Tensor, later: Tensor, steps: Tensor, over: Tensor) -> Losses:
        """The chunk's `steps` actions led to the features `later`, where the stage may be `over`."""
        with torch.no_grad():
            kept = _DISCOUNT**steps
            target = (kept - 1) / (1 - _DISCOUNT) / _UNIT + kept * ~over * self.v(later)[:, 0]
        q, v = self.q(features, chunks.flatten(1))[:, 0], self.v(features)[:, 0]
        gain = q.detach() - v
        return {"q": (q - target).square().mean(), "v": ((_EXPECTILE - (gain < 0).float()).abs() * gain**2).mean()}

    @torch.no_grad()
    def weights(self, features: Tensor, chunks: Tensor) -> Tensor:
        """For advantage-weighted regression."""
        advantage = (self.q(features, chunks.flatten(1)) - self.v(features))[:, 0]
        return (advantage / _TEMPERATURE).exp().clamp(max=_MAX_WEIGHT)
