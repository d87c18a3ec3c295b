"""The planner for patch states: of many generated chains from start to goal, the one that the critic likes best."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gengoal.affordance.infill import NOISE, InfillGenerator
from gengoal.affordance.planner import MAX_STAGES
from gengoal.policies.patch_policy import DistanceCritic

_SAMPLES = 8
_LIKELIHOOD_WEIGHT = 0.5


@dataclass(frozen=True)
class Chain:
    """One row a stage, the goal last."""

    states: Tensor
    weights: Tensor
    reachability: Tensor


def find_chain(
    affordance: InfillGenerator,
    critic: DistanceCritic,
    start: Tensor,
    goal: Tensor,
    chance: torch.Generator,
    stages: int | None = None,
) -> Chain:
    """`start` and `goal` are batches of one. The critic says how many stages there are, unless `stages` does."""
    stages = stages or int(critic.stages(start, goal).round().clamp(2, MAX_STAGES))
    noise = 0.5 * torch.randn(_SAMPLES, 1, NOISE, generator=chance).to(start)
    noise[0] = 0
    shares = (torch.arange(1, stages + 1).to(start) / stages).repeat(_SAMPLES)
    ends = (each.expand(len(shares), -1, -1, -1) for each in (start, goal))
    generated = affordance(next(ends), next(ends), shares, noise.expand(-1, stages, -1).flatten(0, 1))
    states, weights = (each.unflatten(0, (_SAMPLES, stages)) for each in generated)
    states[:, -1], weights[:, -1] = goal, torch.eye(3).to(start)[1, :, None, None]
    earlier = torch.cat([start.expand(_SAMPLES, 1, -1, -1, -1), states[:, :-1]], dim=1)
    reachability = critic(earlier.flatten(0, 1), states.flatten(0, 1)).view(_SAMPLES, stages)
    best = (_LIKELIHOOD_WEIGHT * noise.square().sum((1, 2)) - reachability.log().sum(1)).argmin()
    return Chain(states[best], weights[best], reachability[best])
