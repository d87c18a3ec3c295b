"""What a goal generator is: a model m(z' | z, u), after PTP, of the states that one skill can reach from z.

The noise u has a discrete part, the `choice` of an object and one of a few ways to move it, and a Gaussian part for
where it ends up. The ways are clusters of demonstrated destinations. A Gaussian alone would have to bridge them, and
would propose half-open drawers and objects on rims. Generators differ only in how Gaussian noise becomes a place.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.clustering import k_means
from gengoal.networks import Losses, Perceptron
from gengoal.states import PIXEL, StateSpace, make_state, of_object

WAYS = 5
NOISE_SIZE = 2
_PRECISION = 0.5 * PIXEL
"""The scale of the Laplace likelihood of a position."""


class GoalGenerator(nn.Module, ABC):
    """Choice c moves object c // WAYS. Subclasses supply `_position`, `_noise` and `_place_loss`."""

    ways: Tensor
    carries: Tensor
    """(objects, objects): whether moving the first was seen to move the second, beyond the odd nudge."""
    hides: Tensor
    """Likewise, to hide or reveal it. The planner would exploit any other side effect that a network imagines."""

    def __init__(self, space: StateSpace, width: int) -> None:
        super().__init__()
        self.space, n = space, space.objects
        self.choices = n * WAYS
        self.chooser = Perceptron(space.features_size, width // 2, 2, self.choices)
        self.carrier = Perceptron(space.features_size + 7 * n, width, 2, 4 * n)
        self.register_buffer("ways", torch.zeros(n, WAYS, 3 + n))
        for name in ("carries", "hides"):
            self.register_buffer(name, torch.zeros(n, n, dtype=torch.bool))

    @abstractmethod
    def _position(self, states: Tensor, features: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Where the chosen object goes, and the logit that it shows there."""

    @abstractmethod
    def _noise(self, states: Tensor, choice: Tensor, target: Tensor) -> Tensor:
        """The noise that `_position` turns into `target`."""

    @abstractmethod
    def _place_loss(
        self, states: Tensor, features: Tensor, choice: Tensor, target: Tensor, noise: Tensor
    ) -> Losses: ...

    def calibrate(self, before: Tensor, after: Tensor, rng: np.random.Generator) -> None:
        """Cluster each object's destinations into ways, and note what rides with it."""
        lead = self.space.lead(before, after)
        places = self._destinations(before, lead, of_object(after, lead))
        changed, flipped = self.space.gaps(before, after) >= 1, before[..., 2] != after[..., 2]
        for k in lead.unique():
            self.carries[k] = (changed & ~flipped)[lead == k].float().mean(0) > 0.02
            self.hides[k] = flipped[lead == k].float().mean(0) > 0.02
            points = places[lead == k].numpy()
            # However few the moves, ending in sight and ending hidden are different ways.
            count = min(WAYS, len(points) // 10 + len(np.unique(points[:, 2])))
            centres = k_means(points, np.ones(len(points)), count, rng)
            self.ways[k] = torch.from_numpy(centres[np.arange(WAYS) % len(centres)])

    def prior(self, states: Tensor, features: Tensor | None = None) -> Tensor:
        """(batch, choices): log probabilities."""
        return self.chooser(self.space.features(states, features)).log_softmax(1)

    def forward(self, states: Tensor, choice: Tensor, noise: Tensor) -> Tensor:
        features = self.space.features(states)
        return self.complete(states, choice // WAYS, self.place(states, choice, noise, features), features)

    def place(self, states: Tensor, choice: Tensor, noise: Tensor, features: Tensor | None = None) -> Tensor:
        """The chosen object's part of the next state."""
        position, present = self._position(states, self.space.features(states, features), choice, noise)
        usually = self.ways.flatten(0, 1)[choice, 2]
        shows = torch.where((usually - 0.5).abs() > 0.45, usually > 0.5, present > 0)
        return make_state(position, shows, of_object(states, choice // WAYS)[:, 3:])

    def complete(self, states: Tensor, lead: Tensor, target: Tensor, features: Tensor | None = None) -> Tensor:
        """The whole state once `lead` is at `target`: things in it ride along, appear or vanish."""
        positions, present, changed = self._carry(states, self.space.features(states, features), lead, target)
        riding = (changed > 0) & torch.where(
            (present > 0) == (states[..., 2] > 0), self.carries[lead], self.hides[lead]
        )
        after = torch.where(riding[..., None], make_state(positions, present > 0, states[..., 3:]), states)
        return torch.where(F.one_hot(lead, self.space.objects).bool()[..., None], target[:, None], after)

    def infer(self, states: Tensor, lead: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The choice and noise most likely to take `lead` to `target`."""
        choice = self.choice_of(states, lead, target)
        return choice, self._noise(states, choice, target)

    def choice_of(self, states: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        way = (self.ways[lead] - self._destinations(states, lead, target)[:, None]).norm(dim=2).argmin(1)
        return lead * WAYS + way

    def compute_loss(self, before: Tensor, after: Tensor, lead: Tensor, noise: Tensor) -> Losses:
        """`noise` is standard normal, (batch, NOISE_SIZE)."""
        features, target = self.space.features(before), of_object(after, lead)
        choice = self.choice_of(before, lead, target)
        positions, shown, changed = self._carry(before, features, lead, target)
        others = 1 - F.one_hot(lead, self.space.objects)
        moved = (self.space.gaps(before, after) > 0.7).float()
        riders = F.binary_cross_entropy_with_logits(changed, moved, reduction="none")
        return {
            "choice": F.cross_entropy(self.chooser(features), choice),
            "riders": ((10 * riders + moved * misfit(positions, shown, after)) * others).sum(1).mean(),
        } | self._place_loss(before, features, choice, target, noise)

    def _destinations(self, states: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        """Where the target is, whether it shows, and which other objects it is in or on."""
        distance = (target[:, None, :3] - states[..., :3]).norm(dim=2) / (4 * PIXEL)
        others = (1 - F.one_hot(lead, self.space.objects)) * states[..., 2] * target[:, 2:3]
        return torch.cat([target[:, :3], 0.6 * others / (1 + distance**6)], dim=1)

    def _anchored(self, states: Tensor, lead: Tensor, out: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A place and its logit of showing, from a network's 5 + objects outputs.

        A place is either fixed on the table or set by another object, such as a pot to drop into.
        """
        anchors = torch.cat([self.space.centre[lead][:, None], states[..., :2]], dim=1)
        anchor = (out[:, 4:].softmax(1)[..., None] * anchors).sum(1)
        return anchor + (out[:, :2] + out[:, 3:4] * noise) * self.space.spread[lead] / 2, out[:, 2]

    def _carry(self, states: Tensor, features: Tensor, lead: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        out = self.carrier(features, self.space.move_features(states, lead, target)).unflatten(1, (-1, 4))
        carried = states[..., :2] + (target - of_object(states, lead))[:, None, :2]
        base = torch.where(states[..., 2:3] > 0, carried, target[:, None, :2])
        return base + out[..., :2] * 2 * PIXEL, out[..., 2], out[..., 3]


def misfit(position: Tensor, present: Tensor, truth: Tensor) -> Tensor:
    distance = (position - truth[..., :2]).abs().sum(-1) * truth[..., 2]
    return distance / _PRECISION + 10 * F.binary_cross_entropy_with_logits(present, truth[..., 2], reduction="none")
