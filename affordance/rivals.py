"""Other ways to propose subgoals, for comparison. The same critic judges their chains."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from gengoal.affordance.generator import NOISE_SIZE, WAYS
from gengoal.affordance.planner import find_route
from gengoal.affordance.routes import SNAP, Problem, Route, cheapest
from gengoal.affordance.state_vae import StateVae
from gengoal.states import of_object

_SAMPLES, _ELITE, _ROUNDS = 256, 24, 6
_UNEXPLAINED = 0.12
"""What reachability is multiplied by for each object that a hop changes besides the handled one and its riders."""
_NOISE_COST, _FAR_TRIES = 0.02, 3


class _Hops(NamedTuple):
    """(batch, hops, ...) each."""

    states: Tensor
    leads: Tensor
    moves: Tensor
    feasibility: Tensor
    """The critic's score for the handled object's move alone."""
    reachability: Tensor


def _judged(problem: Problem, subgoals: Tensor) -> _Hops:
    """The hops through subgoals (batch, count, ...) and on to the goal.

    An object that is generated next to where it was, or to its goal, is put exactly there.
    """
    space, states, hops = (
        problem.affordance.space,
        problem.start.expand(len(subgoals), -1, -1),
        list[tuple[Tensor, ...]](),
    )
    for after in (*subgoals.unbind(1), problem.goal.expand_as(states)):
        if len(hops) < subgoals.shape[1]:
            after = torch.where((space.gaps(states, after) < SNAP)[..., None], states, after)
            after = torch.where((problem.gaps(after) < SNAP)[..., None], problem.goal, after)
        lead, moves = space.lead(states, after), (space.gaps(states, after) >= 1).any(1)
        expected = problem.affordance.complete(states, lead, of_object(after, lead))
        others = (space.gaps(expected, after) >= SNAP).sum(1)
        feasibility = problem.critic(states, lead, of_object(after, lead)).where(moves, 1.0)
        hops.append((after, lead, moves, feasibility, feasibility * _UNEXPLAINED ** (others * moves)))
        states = after
    return _Hops(*(torch.stack(column, 1) for column in zip(*hops, strict=True)))


def _cost(problem: Problem, subgoals: Tensor) -> Tensor:
    hops = _judged(problem, subgoals)
    return (problem.stage_cost(hops.reachability) * hops.moves).sum(1)


def _route(problem: Problem, subgoals: Tensor) -> Route | None:
    hops = _judged(problem, subgoals[None])
    if not hops.moves.any() or hops.feasibility.min() < problem.floor:
        return None
    states, leads, _, _, reachability = (each[hops.moves] for each in hops)
    noise = states.new_zeros(len(leads), NOISE_SIZE)
    return Route(leads * WAYS, noise, states, reachability, float(problem.stage_cost(reachability).sum()))


class Rival(ABC):
    given: int
    """How many states its VAE is given."""

    def __init__(self, vae: StateVae) -> None:
        self.vae = vae

    @abstractmethod
    def __call__(self, problem: Problem, chance: torch.Generator) -> Route | None: ...

    @abstractmethod
    def _chain(self, problem: Problem, noise: Tensor) -> Tensor:
        """The subgoals (batch, count, ...) for noise (batch, count, size)."""

    def _draw(self, problem: Problem, noise: Tensor, *given: Tensor) -> Tensor:
        states = [each.expand(len(noise), -1, -1) for each in (problem.start, *given)]
        traits = torch.where(problem.start[:, 2:3] > 0, problem.start, problem.goal)[:, 3:]
        return self.vae(torch.stack(states, 1)[:, 1:], noise, traits)

    def _search(
        self, problem: Problem, count: int, cost: Callable[[Tensor], Tensor], chance: torch.Generator
    ) -> Tensor:
        """The best chain of `count` subgoals that the cross-entropy method finds."""
        if not count:
            return problem.start[None][:0]
        mean, spread = problem.start.new_zeros(count, self.vae.size), problem.start.new_ones(count, self.vae.size)
        best = mean
        for _ in range(_ROUNDS):
            noise = mean + spread * torch.randn(_SAMPLES, *mean.shape, generator=chance).to(mean)
            noise[0] = best
            costs = cost(self._chain(problem, noise)) + _NOISE_COST * noise.square().sum((1, 2))
            elite = noise[costs.argsort(stable=True)[:_ELITE]]
            best, mean, spread = elite[0], elite.mean(0), elite.std(0) + 0.05
        return self._chain(problem, best[None])[0]


class Interpolation(Rival):
    """After GCP: generate the state midway between two others, and recurse."""

    given = 2

    def _chain(self, problem: Problem, noise: Tensor) -> Tensor:
        chain, noises = (
            [each.expand(len(noise), -1, -1) for each in (problem.start, problem.goal)],
            list(noise.unbind(1)),
        )
        while noises:
            halved = [(self._draw(problem, noises.pop(), a, b), b) for a, b in pairwise(chain)]
            chain = [chain[0], *(state for pair in halved for state in pair)]
        return torch.stack(chain[1:-1], 1)

    def __call__(self, problem: Problem, chance: torch.Generator) -> Route | None:
        chains = (self._search(problem, count, lambda each: _cost(problem, each), chance) for count in (0, 1, 3, 7))
        return cheapest([_route(problem, chain) for chain in chains])


class Unconditional(Rival):
    """After LEAP: draw each subgoal from a model of all states, and score a chain by its worst hop."""

    given = 0

    def _chain(self, problem: Problem, noise: Tensor) -> Tensor:
        return self._draw(problem, noise.flatten(0, 1)).unflatten(0, noise.shape[:2])

    def __call__(self, problem: Problem, chance: torch.Generator) -> Route | None:
        def worst(subgoals: Tensor) -> Tensor:
            return -_judged(problem, subgoals).reachability.amin(1).log()

        return cheapest([_route(problem, self._search(problem, count, worst, chance)) for count in range(6)])


class Levels(Rival):
    """After PTP: plan subgoals that are two stages apart, then plan again between them with the fine generator."""

    given = 1

    def _chain(self, problem: Problem, noise: Tensor) -> Tensor:
        chain = [problem.start]
        for each in noise.unbind(1):
            chain.append(self._draw(problem, each, chain[-1]))
        return torch.stack(chain[1:], 1)

    def _between(self, problem: Problem, far: Tensor, chance: torch.Generator) -> Route | None:
        legs, here = [], problem.start
        for there in _judged(problem, far[None]).states[0]:
            if (problem.affordance.space.gaps(here, there) >= 1).any():
                if not (leg := find_route(replace(problem, start=here, goal=there, rival=None), chance, stages=2)):
                    return None
                legs.append(leg)
                here = leg.states[-1]
        return Route.join(legs) if legs else None

    def __call__(self, problem: Problem, chance: torch.Generator) -> Route | None:
        def astray(subgoals: Tensor) -> Tensor:
            return problem.distance_cost(subgoals[:, -1])

        for count in range(1, 6):
            tries = range(_FAR_TRIES if count > 1 else 1)
            chains = (self._search(problem, count * (count > 1), astray, chance)[:-1] for _ in tries)
            if route := cheapest([self._between(problem, far, chance) for far in chains]):
                return route
        return None


RIVALS: dict[str, type[Rival]] = {"interpolation": Interpolation, "unconditional": Unconditional, "levels": Levels}
