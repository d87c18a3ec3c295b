"""Seeds for MPPI: a beam of partial routes, grown one stage at a time.

Sampling whole chains at random rarely finds a detour, such as opening a drawer that both pictures show
shut. So the beam keeps the cheapest routes of each kind, by which objects have gone what way.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gengoal.affordance.generator import NOISE_SIZE, WAYS
from gengoal.affordance.routes import LIKELIHOOD_WEIGHT, Problem, Route
from gengoal.states import of_object

_WIDTH = 192
_PER_KIND = 2
_RANDOM_DRAWS = 600
_UNTOUCHED, _AT_GOAL = WAYS, WAYS + 1


@dataclass(frozen=True)
class Beam:
    """One row a route."""

    choices: Tensor
    noise: Tensor
    chain: Tensor
    """(routes, 1 + stages, objects, ...): the start, and the state after each stage."""
    reachability: Tensor
    cost: Tensor
    ways: Tensor
    """(routes, objects): how each object was last moved."""

    @classmethod
    def at(cls, start: Tensor) -> "Beam":
        ways = torch.full((1, len(start)), _UNTOUCHED, device=start.device)
        none, noise = start.new_zeros(1, 0), start.new_zeros(1, 0, NOISE_SIZE)
        return cls(ways[:, :0], noise, start[None, None], none, start.new_zeros(1), ways)

    @property
    def states(self) -> Tensor:
        return self.chain[:, -1]

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: Tensor) -> "Beam":
        rows = rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows
        return Beam(*(column.index_select(0, rows) for column in vars(self).values()))

    def first(self, problem: Problem) -> Route:
        cost = self.cost[0] + problem.distance_cost(self.states[:1])
        return Route(self.choices[0], self.noise[0], self.chain[0, 1:], self.reachability[0], float(cost))

    def grown(self, problem: Problem, generator: torch.Generator) -> "Beam":
        """Every route, extended by each likely move and by the move that takes each object to its goal."""
        affordance, features = problem.affordance, problem.affordance.space.features(self.states)
        log_prior = affordance.prior(self.states, features)
        prior = log_prior.exp().unflatten(1, (-1, WAYS))
        if self.choices.shape[1]:  # Moving one object twice running is never shortest.
            prior[torch.arange(len(self)), self.choices[:, -1] // WAYS] = 0

        direct, lead = ((prior.sum(2) > problem.floor / 3) & (problem.gaps(self.states) >= 1)).nonzero().T
        direct_choice, direct_noise = affordance.infer(self.states[direct], lead, problem.goal[lead])
        rows, choice = (prior.flatten(1) > 0.01).nonzero().T
        copies = 1 + min(_RANDOM_DRAWS // max(len(rows), 1), 8)
        noise = torch.randn(copies * len(rows), NOISE_SIZE, generator=generator).to(direct_noise)
        noise[: len(rows)] = 0

        rows, choice = (torch.cat([direct, rows.repeat(copies)]), torch.cat([direct_choice, choice.repeat(copies)]))
        noise, states = torch.cat([direct_noise, noise]), self.states.index_select(0, rows)
        target, reachability, cost = problem.move(states, features.index_select(0, rows), choice, noise)
        moved = of_object(affordance.space.gaps(states, target[:, None]), choice // WAYS) >= 1
        kept = (moved & (reachability >= problem.floor)).nonzero()[:, 0]
        rows, choice, noise, target, reachability, cost = (
            each.index_select(0, kept) for each in (rows, choice, noise, target, reachability, cost)
        )
        parents = self[rows]
        states = affordance.complete(parents.states, choice // WAYS, target, features.index_select(0, rows))
        return Beam(
            torch.cat([parents.choices, choice[:, None]], 1),
            torch.cat([parents.noise, noise[:, None]], 1),
            torch.cat([parents.chain, states[:, None]], 1),
            torch.cat([parents.reachability, reachability[:, None]], 1),
            parents.cost + cost - LIKELIHOOD_WEIGHT * log_prior[rows, choice],
            parents.ways.scatter(1, choice[:, None] // WAYS, choice[:, None] % WAYS),
        )

    def pruned(self, problem: Problem) -> "Beam":
        astray = problem.gaps(self.states) >= 1
        ranked = (self.cost + astray.sum(1)).argsort(stable=True)
        digits = torch.where(astray, self.ways, _AT_GOAL) * 2 + self.states[..., 2].long()
        kind = (digits * 16 ** torch.arange(digits.shape[1], device=digits.device)).sum(1)[ranked]
        kinds, grouped = kind.sort(stable=True)
        place = torch.empty_like(grouped)
        place[grouped] = torch.arange(len(kind), device=kind.device) - torch.searchsorted(kinds, kinds)
        return self[ranked[place < _PER_KIND][:_WIDTH]]
