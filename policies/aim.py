"""Where the hand goes for a move: from keypoints in the picture to three waypoints in the arm's own coordinates.

They are the pose at which the hand closes, the pose at which it opens, and the arc: how far it strays, in between,
outside the box that those two span. A carry has a high arc and a sweep has none.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.networks import Perceptron
from gengoal.states import PIXEL, TRAITS, of_object

_TERM_SCALES = (0.7, 1.0, 1.0, 0.12, 0.12, 0.12, 0.1)
"""Of 1, x, y, x^2, xy, y^2, and whether the object stands on another."""
_TERMS = len(_TERM_SCALES)
_LEEWAY, _OBJECT_LEEWAY, _SWEPT_LEEWAY = (1.5, *_TERM_SCALES[1:-1], 0.3), 0.15, 0.4
"""How far practice is expected to move each coefficient, in standard deviations of the arm's pose. A swept object can
be pressed anywhere, so where it is pressed says less about where the others are."""
_PLACE_NOISE, _TRAVEL_NOISE = 0.2, 0.1
_STARTS, _TAIL = 24, 12.0


def waypoints_of(arm: Tensor, engaged: Tensor) -> Tensor:
    """(3, arm_size) for one stage. `engaged` says in which frames the action keeps the hand closed."""
    held = engaged.nonzero()[:, 0].tolist() or [0]
    span = arm[held[0] : held[-1] + 2]
    ends = span[[0, -1]]
    return torch.cat([ends, (span.amax(0) - ends.amax(0) + span.amin(0) - ends.amin(0))[None]])


def is_sweep(waypoints: Tensor) -> Tensor:
    return waypoints[..., 2, :].norm(dim=-1) < 0.7


class Aim(nn.Module):
    """A quadratic map from picture to arm. Traits give its coefficients, and practice corrects them for a scene."""

    correction: Tensor
    arc_correction: Tensor

    def __init__(self, objects: int, arm_size: int) -> None:
        super().__init__()
        self.net = Perceptron(TRAITS, 96, 3, (_TERMS + 2) * arm_size)
        self.register_buffer("correction", torch.zeros(_TERMS + 2 * objects, arm_size))
        self.register_buffer("arc_correction", torch.zeros(objects, arm_size))

    @torch.no_grad()
    def forget(self) -> None:
        """For another robot, whose coordinates the traits say nothing about. Only the correction is left."""
        for tensor in (*self.net.last.parameters(), *self.buffers()):
            tensor.zero_()

    def forward(self, before: Tensor, lead: Tensor, target: Tensor) -> Tensor:
        """(batch, 3, arm_size)."""
        terms, waypoints = self._usual(before, lead, target)
        return waypoints + torch.cat([terms @ self.correction, self.arc_correction[lead][:, None]], dim=1)

    def _usual(self, before: Tensor, lead: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The terms (batch, 2, ...) of the move's two ends, and the waypoints before any correction."""
        origin, chosen = of_object(before, lead), F.one_hot(lead, before.shape[1]).to(before)
        ends = torch.stack([origin[:, :2], target[:, :2]], dim=1)
        distance = (ends[:, :, None] - before[:, None, :, :2]).norm(dim=3) / (4.5 * PIXEL)
        raised = (((1 - chosen) * before[..., 2])[:, None] / (1 + distance**6)).amax(2)
        x, y = (3 * ends).unbind(2)
        terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y, raised], dim=2)
        out = self.net(origin[:, 3:]).unflatten(1, (_TERMS + 2, -1))
        contact, release = ((terms * terms.new_tensor(_TERM_SCALES)) @ out[:, :_TERMS]).unbind(1)
        waypoints = torch.stack([contact, release + out[:, -2], out[:, -1]], dim=1)
        # Each object has an offset of its own, and another for letting go.
        own = torch.stack([torch.cat([chosen, 0 * chosen], 1), torch.cat([chosen, chosen], 1)], dim=1)
        return torch.cat([terms, own], dim=2), waypoints

    @torch.no_grad()
    def correct(self, before: Tensor, lead: Tensor, target: Tensor, waypoints: Tensor, weights: Tensor) -> None:
        """Weighted hindsight regression on moves that happened, by least squares.

        Where the hand takes hold varies more than how far it then travels, so a move gives one row for each.
        Reweighting discounts the moves that fit worst: those in which the object was knocked and not carried.
        """
        terms, usual = self._usual(before, lead, target)
        misses = waypoints - usual

        def rows(ends: Tensor) -> Tensor:
            return torch.stack([ends[:, :2].mean(1) / _PLACE_NOISE, (ends[:, 1] - ends[:, 0]) / _TRAVEL_NOISE], 1)

        causes, effects = rows(terms), rows(misses)
        chosen = F.one_hot(lead, len(self.arc_correction)).T.float()
        swept = chosen @ is_sweep(usual).float() > chosen.sum(1) / 2
        own = torch.where(swept, _SWEPT_LEEWAY, _OBJECT_LEEWAY)
        leeway = torch.cat([terms.new_tensor(_LEEWAY), own, torch.full_like(own, _OBJECT_LEEWAY)])
        # The first fits are to a few moves each, since one knock among a handful of moves spoils a fit to them all.
        ends = torch.linspace(0, len(weights) - 1, _STARTS)[:, None].round() - torch.arange(len(weights))
        trust = torch.cat([weights[None], ((ends >= 0) & (ends < 3)).float()])
        products, sums = causes.mT @ causes, causes.mT @ effects
        for _ in range(8):
            fits = torch.linalg.solve(
                torch.tensordot(trust, products, 1) + leeway.pow(-2).diag(), torch.tensordot(trust, sums, 1)
            )
            surprise = 1 + (effects - causes @ fits[:, None]).square().sum((2, 3)) / _TAIL
            trust = weights / surprise**2
        best = (_TAIL * (1 - 1 / surprise) @ weights + 0.3 * (fits / leeway[:, None]).square().sum((1, 2))).argmin()
        self.correction, trust = fits[best], trust[best]
        shares = chosen * trust
        self.arc_correction = shares @ misses[:, 2] / (shares.sum(1, keepdim=True) + 3)
