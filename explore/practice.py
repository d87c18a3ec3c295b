"""The learner: one round of goal-conditioned RL with hindsight goals, on a mix of old and new experience."""

import numpy as np
import torch
from torch import Tensor

from gengoal.errors import InputError
from gengoal.experience import Experience
from gengoal.model import Model
from gengoal.policies.chunks import CHUNK, WaypointPolicy
from gengoal.policies.values import Values
from gengoal.sources import AnyModel
from gengoal.training.draws import Batches, picks
from gengoal.training.loop import fit
from gengoal.training.moves import MOVE_BATCH, Hindsight, critic_batches, generator_batches
from gengoal.training.phases import Phase

_VALUES = Phase("values", 0, 1, 250, 0, 3e-3, 0.0, False)
_POLICY = Phase("policy", 0, 1, 150, 0, 1e-4, 0.0, True)
_GENERATOR = Phase("affordance", 0, 1, 120, 0, 3e-4, 0.0, False)
_CRITIC = Phase("critic", 0, 1, 150, 0, 6e-4, 0.0, False)
_NEW_SHARE = 0.6
"""Of each batch, as in PTP, once there are half as many new stages as old ones."""
_HALF_LIFE = 200
"""In stages. Later ones were made by a better policy."""


def _value_batches(hindsight: Hindsight, features: Tensor, weights: Tensor, rng: np.random.Generator) -> Batches:
    for rows in picks(rng, weights * ~hindsight.finished, MOVE_BATCH):
        later = torch.minimum(rows + CHUNK, hindsight.last[rows])
        yield {
            "features": features[rows],
            "chunks": hindsight.chunks(rows),
            "later": features[later],
            "steps": later - rows,
            "over": hindsight.finished[later],
        }


def _train(module: torch.nn.Module, batches: Batches, phase: Phase) -> None:
    fit(module, batches, phase, phase.max_steps)


def _tidy(model: Model, data: Experience, lead: Tensor) -> Tensor:
    """The stages that moved nothing but their object and its riders. The others are no goals to propose again."""
    riders = (model.affordance.carries | model.affordance.hides)[lead].scatter(1, lead[:, None], True)
    return ((model.space.gaps(data.before, data.after) < 1) | riders).all(1)


def _mix(old: int, recency: Tensor) -> Tensor:
    """Each stage's chance of being drawn, the `old` ones first."""
    share = _NEW_SHARE * min(1.0, 2 * len(recency) / old) if old else 1.0
    return torch.cat([torch.full((old,), 1 - share) / old, share * recency / recency.sum()])


def practisable(model: AnyModel) -> Model:
    if not isinstance(model, Model) or model.targets or model.wrist or model.config.stride > 1:
        raise InputError("exploration takes a keypoint model with displacement actions under 20 Hz and no wrist camera")
    return model


def practise(model: Model, new: Experience, rng: np.random.Generator) -> Model:
    """A copy of `model` that has learned from `new`, whose stages are oldest first. The encoder stays as it is."""
    model, old = model.copy(), model.rehearsal
    recency = 0.5 ** (torch.arange(len(new)).flip(0) / _HALF_LIFE)
    data = Experience.join([old, new]) if old else new
    weights = _mix(len(data) - len(new), recency)
    hindsight = Hindsight(model, data)
    if isinstance(model.policy, WaypointPolicy):
        latest = slice(-len(new), None)
        model.policy.aim.correct(
            new.before, hindsight.lead[latest], hindsight.target[latest], hindsight.waypoints[latest], recency
        )

    frames = weights[hindsight.stage]
    with torch.no_grad():
        features = model.policy.features(hindsight.situation(hindsight.rows), hindsight.waypoints[hindsight.stage])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**31)))
        values = Values(features.shape[1], CHUNK * data.actions.shape[1])
    _train(values, _value_batches(hindsight, features, frames, rng), _VALUES)
    advantages = torch.where(hindsight.finished, 1.0, values.weights(features, hindsight.chunks(hindsight.rows)))
    _train(model.policy, hindsight.batches(rng, frames * advantages), _POLICY)

    weights = weights * _tidy(model, data, hindsight.lead)
    if not weights.any():
        return model
    for generator in model.generators.values():
        _train(generator, generator_batches(model, data, rng, weights), _GENERATOR)
    _train(model.critic, critic_batches(model, data, rng, weights), _CRITIC)
    return model
