"""The conditional VAE, which turns noise into a place in one pass."""

from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.generator import NOISE_SIZE, WAYS, GoalGenerator, misfit
from gengoal.networks import Losses, Perceptron
from gengoal.states import StateSpace


class CvaeGenerator(GoalGenerator):
    def __init__(self, space: StateSpace, width: int = 128) -> None:
        super().__init__(space, width)
        self.recogniser = Perceptron(self.choices + 7 * space.objects, width, 2, 2 * NOISE_SIZE)
        self.placer = Perceptron(space.features_size + self.choices + NOISE_SIZE, width, 3, 5 + space.objects)

    def _position(self, states: Tensor, features: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        out = self.placer(features, F.one_hot(choice, self.choices).to(noise), noise)
        return self._anchored(states, choice // WAYS, out, noise)

    def _noise(self, states: Tensor, choice: Tensor, target: Tensor) -> Tensor:
        return self._posterior(states, choice, target)[0]

    def _place_loss(self, states: Tensor, features: Tensor, choice: Tensor, target: Tensor, noise: Tensor) -> Losses:
        """The negative evidence lower bound."""
        mean, log_scale = self._posterior(states, choice, target)
        position, present = self._position(states, features, choice, mean + log_scale.exp() * noise)
        return {
            "place": misfit(position, present, target).mean(),
            "divergence": (0.5 * (mean.square() + (2 * log_scale).exp() - 1) - log_scale).sum(1).mean(),
        }

    def _posterior(self, states: Tensor, choice: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log scale of the noise."""
        move = self.space.move_features(states, choice // WAYS, target)
        out = self.recogniser(F.one_hot(choice, self.choices).to(states), move)
        return out[:, :NOISE_SIZE], out[:, NOISE_SIZE:] - 1
