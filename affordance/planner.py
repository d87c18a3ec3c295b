"""The planner: the shortest chain of generated subgoals that the critic believes in."""

import torch

from gengoal.affordance.beam import Beam
from gengoal.affordance.mppi import refine
from gengoal.affordance.routes import Problem, Route, cheapest

MAX_STAGES = 6
"""With up to four objects. A scene of more is allowed two stages for each."""
MIN_REACHABILITY = 0.05
_SEEDS = 3
_NEARLY = 2.5
"""A route that ends within this many tolerances of the goal is worth refining."""
_STAGE_COST = 1.25
"""What a sure stage costs, with its likelihood."""


def find_route(
    problem: Problem, generator: torch.Generator, previous: Route | None = None, stages: int | None = None
) -> Route | None:
    """Try one stage, then two, and so on, until no longer route could be cheaper than the best so far.

    `previous` is a warm start: what is left of it is refined first, and then only has to be beaten.
    """
    if problem.rival:
        return problem.rival(problem, generator)
    routes, objects = [], len(problem.start)
    if previous:
        for done in range(min(2, len(previous))):
            routes.append(refine(problem, previous.choices[None, done:], previous.noise[None, done:], generator))
    best = cheapest(routes)

    beam = Beam.at(problem.start)
    for length in range(1, 1 + (stages or (MAX_STAGES if objects <= 4 else 2 * objects))):
        if best and length * _STAGE_COST + 0.5 > best.cost:
            break
        beam = beam.pruned(problem)
        if not (beam := beam[beam.cost + _STAGE_COST < best.cost] if best else beam):
            break
        beam = beam.grown(problem, generator)
        if near := beam[(problem.gaps(beam.states) < _NEARLY).all(1)]:
            seeds = near[(near.cost + problem.distance_cost(near.states)).argsort(stable=True)[:_SEEDS]]
            seed = seeds.first(problem)
            found = seed if problem.is_settled(seed) else refine(problem, seeds.choices, seeds.noise, generator)
            best = cheapest([best, found])
    return best
