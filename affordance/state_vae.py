"""A VAE of whole states, given none, one or two others. The rival planners draw their subgoals from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.affordance.generator import misfit
from gengoal.networks import Losses, Perceptron
from gengoal.states import StateSpace, make_state

_SOURCE_WEIGHT = 4.0


class StateVae(nn.Module):
    """Each object is copied from one of the given states, or placed anew."""

    def __init__(self, space: StateSpace, given: int, width: int = 128) -> None:
        super().__init__()
        self.space, self.given, self.size = space, given, 2 * space.objects
        context = given * space.features_size
        self.recogniser = Perceptron(context + space.features_size + given * space.objects, width, 2, 2 * self.size)
        self.decoder = Perceptron(context + self.size, width, 3, (4 + given) * space.objects)

    def _decode(self, given: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """New places, the logits that objects show there, and those of where each object is taken from."""
        out = self.decoder(*map(self.space.features, given.unbind(1)), noise).unflatten(1, (self.space.objects, -1))
        return self.space.centre + out[..., :2] * self.space.spread, out[..., 2], out[..., 3:]

    def forward(self, given: Tensor, noise: Tensor, traits: Tensor) -> Tensor:
        """`given` is (batch, given, objects, values), and `traits` are the objects' own."""
        positions, shown, sources = self._decode(given, noise)
        new = make_state(positions, shown > 0, traits.expand(len(noise), -1, -1))
        options = torch.cat([given, new[:, None]], dim=1)
        return options.take_along_dim(sources.argmax(2)[:, None, :, None], 1)[:, 0]

    def compute_loss(self, given: Tensor, state: Tensor, noise: Tensor) -> Losses:
        same = (self.space.gaps(given, state[:, None]) < 1).to(state)
        features = map(self.space.features, [*given.unbind(1), state])
        mean, log_scale = self.recogniser(*features, same.flatten(1)).chunk(2, dim=1)
        positions, shown, sources = self._decode(given, mean + (log_scale - 1).exp() * noise)
        source = torch.cat([same, torch.ones_like(state[:, None, :, 0])], dim=1).argmax(1)
        return {
            "source": _SOURCE_WEIGHT * F.cross_entropy(sources.mT, source, reduction="none").sum(1).mean(),
            "place": (misfit(positions, shown, state) * (source == self.given)).sum(1).mean(),
            "divergence": (0.5 * (mean.square() + (2 * log_scale - 2).exp() + 1) - log_scale).sum(1).mean(),
        }
