"""Granting wishes for one object after another: where each goes, and what has to be moved first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.beam import Beam
from gengoal.affordance.generator import NOISE_SIZE, WAYS
from gengoal.affordance.places import HIDDEN, Places
from gengoal.affordance.routes import Problem
from gengoal.affordance.sampling import MIN_GOAL_REACHABILITY, MIN_MOVE
from gengoal.states import of_object

_MAX_SUPPLIED = 3
_DRAWS, _WIDTH = 2000, 48


@dataclass(frozen=True)
class Wish:
    lead: int
    cost: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Of moves, given as states, leads and targets. It is infinite for one that will not do."""
    ideal: Callable[[Tensor], Tensor] | None = None
    """For each state, a target to try besides the generator's."""
    wary: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    """In place of `cost` after other moves, since among so many some would pass by luck."""


@dataclass(frozen=True)
class Chains:
    """Several ways to have granted the wishes so far, so that one leaves room for the next. The cheapest is first."""

    states: Tensor
    """(chains, 1 + moves, objects, ...)."""
    cost: Tensor

    @classmethod
    def at(cls, state: Tensor) -> "Chains":
        return cls(state[None, None], state.new_zeros(1))


def _problem(places: Places, chains: Chains) -> Problem:
    end = chains.states[0, -1]
    return Problem(places.model.affordance, places.model.critic, end, end, MIN_GOAL_REACHABILITY)


def _detours(
    places: Places, chains: Chains, spared: int | None, chance: torch.Generator
) -> Iterator[tuple[Chains, Tensor]]:
    """The first chain with one more move, with two, and so on, and those moves' leads.

    `spared` is not handled, and stays in its kind of place unless it comes into sight.
    """
    beam = Beam.at((problem := _problem(places, chains)).start)
    for _ in range(_MAX_SUPPLIED):
        beam = beam.grown(problem, chance)
        leads, cost = beam.choices[:, -1] // WAYS, beam.cost.clone()
        for lead in leads.unique().tolist():
            cost[leads == lead] += torch.inf if lead == spared else places.crowding(beam.states[leads == lead], lead)
        if spared is not None:  # Shutting an empty drawer and opening it again would seem to reveal what is absent.
            cost[(beam.choices[:, :-1] // WAYS == leads[:, None]).any(1)] = torch.inf
        if spared is not None and (kind := places.kind(problem.start, spared)) != HIDDEN:
            cost[places.kinds(beam.states, spared) != kind] = torch.inf
        if not (beam := replace(beam, cost=cost)[cost.isfinite()]):
            return
        beam = beam.pruned(problem)
        states = chains.states[:1].expand(len(beam), -1, -1, -1), beam.chain[:, 1:]
        yield Chains(torch.cat(states, 1), beam.cost), beam.choices // WAYS


def granted(places: Places, chains: Chains, wish: Wish, chance: torch.Generator) -> Chains | None:
    """With one more move, which does as wished."""
    problem, generator, ends = _problem(places, chains), places.model.affordance, chains.states[:, -1]
    rows, ways = (generator.prior(ends).exp().unflatten(1, (-1, WAYS))[:, wish.lead] > 0.005).nonzero().T
    copies = min(max(_DRAWS // max(len(rows), 1), 4), 120)
    rows, choices = rows.repeat(copies), (wish.lead * WAYS + ways).repeat(copies)
    noise = torch.randn(len(rows), NOISE_SIZE, generator=chance).to(ends)
    targets, odd = generator.place(ends[rows], choices, noise), 0.04 * noise.square().sum(1)
    far = generator.space.gaps(ends[rows], targets[:, None])[:, wish.lead] >= MIN_MOVE
    rows, targets, odd = rows[far], targets[far], odd[far]
    if wish.ideal:
        rows, odd = torch.cat([rows, torch.arange(len(ends)).to(rows)]), F.pad(odd, (0, len(ends)))
        targets = torch.cat([targets, wish.ideal(ends)])
    states, leads = ends[rows], torch.full_like(rows, wish.lead)
    reachability, cost = problem.critic(states, leads, targets), wish.cost(states, leads, targets)
    if not (good := (reachability >= problem.floor) & cost.isfinite()).any():
        return None
    rows, after = rows[good], generator.complete(states[good], leads[good], targets[good])
    cost = chains.cost[rows] + (problem.stage_cost(reachability) + cost + odd)[good] + places.crowding(after, wish.lead)
    was, now = places.kinds(states[good], wish.lead), places.kinds(after, wish.lead)
    cost[(was == now) & (now >= 0) & (now < ends.shape[1])] = torch.inf  # It would stay in its holder.
    if not cost.isfinite().any():
        return None
    luck = torch.rand(len(cost), generator=chance).to(cost).log()
    kept = torch.cat([cost.argmin()[None], (cost + luck).argsort()[: min(_WIDTH, int(cost.isfinite().sum()))]])
    return Chains(torch.cat([chains.states[rows[kept]], after[kept, None]], 1), cost[kept])


def _is_so_already(places: Places, detours: Chains, leads: Tensor, wish: Wish) -> bool:
    """Whether, once a detour has taken the object to another kind of place, putting it back would do as wished."""
    handled, states = leads == wish.lead, detours.states[:, -1 - leads.shape[1] :]
    homes, ends = of_object(states, handled.byte().argmax(1)), states[:, -1]
    move = ends, torch.full_like(leads[:, 0], wish.lead), homes[:, wish.lead]
    away = handled.any(1) & (places.kinds(ends, wish.lead) != places.kinds(homes, wish.lead))
    return bool((away & (places.model.critic(*move) >= MIN_GOAL_REACHABILITY) & wish.cost(*move).isfinite()).any())


def supply(places: Places, chains: Chains, wish: Wish, chance: torch.Generator) -> Chains | None:
    """With the fewest more moves that grant it, which are none if it is so already."""
    if found := granted(places, chains, wish, chance):
        return found
    wish = replace(wish, cost=wish.wary or wish.cost)
    for detours, _ in _detours(places, chains, wish.lead, chance):
        if found := granted(places, detours, wish, chance):
            return found
    return (
        chains if any(_is_so_already(places, *each, wish) for each in _detours(places, chains, None, chance)) else None
    )
