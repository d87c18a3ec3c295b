"""Ways back to the demonstrated path, which play does not show.

Its hand strays by less than a camera can tell, so a policy that only copied it would hardly correct itself.
"""

import numpy as np
import torch
from torch import Tensor

from gengoal.model import Model
from gengoal.policies.chunks import CHUNK
from gengoal.training.draws import chance, normal

_SHARE, _SPREAD = 0.5, 1.6
"""Of a batch, and in steps of a standardised action."""
_RETURN = 0.3
"""The share of what is left of a nudge that each step undoes."""


def nudged(
    model: Model, arm: Tensor, switches: Tensor, chunks: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Poses moved as a stray action would move them, and chunks that undo it. A hand that is far off does not grip."""
    effect = model.odometry.effect[:-1].unflatten(0, (2, -1)).sum(0) * (model.odometry.slack > 0)
    reach = effect.norm(dim=1) * ~model.actions.is_switch
    stray = _SPREAD * normal(rng, *switches.shape) * (reach > 0.3 * reach.max()) * chance(rng, _SHARE, len(arm), 1)
    undone = chunks - stray[:, None] * (_RETURN * (1 - _RETURN) ** torch.arange(CHUNK))[:, None]
    waits = model.actions.is_switch & (stray.norm(dim=1) > 2 * _SPREAD)[:, None, None]
    return arm + stray @ effect, torch.where(waits, switches[:, None], undone)
