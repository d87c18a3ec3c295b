"""Chains of generated subgoals, and what they cost."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gengoal.affordance.generator import WAYS, GoalGenerator
from gengoal.policies.critic import ReachabilityCritic
from gengoal.states import of_object

SNAP = 1.5
"""An object that lands within this many tolerances of its goal is put exactly there."""
LIKELIHOOD_WEIGHT = 0.08
_DISTANCE_WEIGHT = 0.6
_INVITED_WEIGHT = 0.2
"""One picture cannot tell "on" from "just behind". This makes a tower be built from the bottom."""
_BARRIER = 10.0
_ON_GOAL, _SURE = 0.15, 0.5


@dataclass(frozen=True)
class Route:
    """One row a stage."""

    choices: Tensor
    noise: Tensor
    states: Tensor
    reachability: Tensor
    cost: float

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def leads(self) -> Tensor:
        return self.choices // WAYS

    @classmethod
    def join(cls, legs: list["Route"]) -> "Route":
        names = "choices", "noise", "states", "reachability"
        tables = {name: torch.cat([getattr(leg, name) for leg in legs]) for name in names}
        return cls(**tables, cost=sum(leg.cost for leg in legs))


def cheapest(routes: list[Route | None]) -> Route | None:
    return min(filter(None, routes), key=lambda route: route.cost, default=None)


@dataclass(frozen=True)
class Proposer:
    """Where a plan's subgoals come from: `affordance`, applied recursively, unless there is a rival."""

    affordance: GoalGenerator
    rival: Callable[["Problem", torch.Generator], Route | None] | None = None

    def problem(self, critic: ReachabilityCritic, start: Tensor, goal: Tensor, floor: float) -> "Problem":
        return Problem(self.affordance, critic, start, goal, floor, self.rival)


@dataclass(frozen=True)
class Problem:
    """Getting from `start` to `goal` in stages that the critic scores `floor` or more."""

    affordance: GoalGenerator
    critic: ReachabilityCritic
    start: Tensor
    goal: Tensor
    floor: float
    rival: Callable[["Problem", torch.Generator], Route | None] | None = None

    def stage_cost(self, reachability: Tensor) -> Tensor:
        doubt = -reachability.log()
        return 1 + 0.15 * doubt + 2.5 * (doubt - 1.2).relu() + _BARRIER * (reachability < self.floor)

    def gaps(self, states: Tensor) -> Tensor:
        return self.affordance.space.gaps(states, self.goal)

    def move(self, states: Tensor, features: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        """One stage for a batch: where the chosen object goes, its reachability, and the cost but for the choice's."""
        lead = choice // WAYS
        target = self.affordance.place(states, choice, noise, features)
        near = of_object(self.gaps(target[:, None]), lead) < SNAP
        target = torch.where(near[:, None], self.goal[lead], target)
        reachability, invited = self.critic.judge(states, lead, target, features)
        cost = self.stage_cost(reachability) + LIKELIHOOD_WEIGHT / 2 * noise.square().sum(1) - _INVITED_WEIGHT * invited
        return target, reachability, cost

    def distance_cost(self, states: Tensor) -> Tensor:
        gaps = self.gaps(states)
        return _DISTANCE_WEIGHT * ((gaps - 0.3).relu() + 2 * (gaps - 1).relu()).sum(1)

    def is_settled(self, route: Route) -> bool:
        """Whether it ends on the goal by stages that the critic is sure of, so that refining would gain nothing."""
        return bool(self.distance_cost(route.states[-1:]) < _ON_GOAL and route.reachability.min() > _SURE)

    def unroll(self, choices: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Generate subgoals recursively for (batch, stages) choices: states, reachability and total cost."""
        states, total = self.start.expand(len(choices), -1, -1), noise.new_zeros(len(choices))
        chain, scores = [], []
        for choice, u in zip(choices.unbind(1), noise.unbind(1), strict=True):
            features = self.affordance.space.features(states)
            target, reachability, cost = self.move(states, features, choice, u)
            total += cost - LIKELIHOOD_WEIGHT * of_object(self.affordance.prior(states, features), choice)
            states = self.affordance.complete(states, choice // WAYS, target, features)
            chain.append(states)
            scores.append(reachability)
        return torch.stack(chain, 1), torch.stack(scores, 1), total + self.distance_cost(states)
