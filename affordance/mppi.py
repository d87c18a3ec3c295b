"""MPPI over the noises of recursively generated subgoals, after PTP and FLAP."""

import torch
from torch import Tensor

from gengoal.affordance.routes import Problem, Route

_SAMPLES = 48
_SCALES = (0.7, 0.35, 0.15)
_TEMPERATURE = 0.05


def refine(problem: Problem, choices: Tensor, noise: Tensor, generator: torch.Generator) -> Route | None:
    """Improve several seeds (seeds, stages) at once. Return the cheapest route that works, if any does."""
    seeds = torch.arange(len(choices), device=choices.device)
    repeated, mean, best = choices.repeat_interleave(_SAMPLES, 0), noise, noise
    route = None
    for scale in _SCALES:
        steps = torch.randn(len(choices), _SAMPLES, *noise.shape[1:], generator=generator)
        # Most stages already sit on their goal, so a sample moves only some of them.
        steps *= torch.rand(*steps.shape[:3], 1, generator=generator) < 0.6
        samples = mean[:, None] + scale * steps.to(noise)
        samples[:, 0], samples[:, 1] = best, mean
        states, reachability, costs = problem.unroll(repeated, samples.flatten(0, 1))
        ranked = costs.view(-1, _SAMPLES)
        mean = torch.einsum("ns,nslu->nlu", (-ranked / _TEMPERATURE).softmax(1), samples)
        best = samples[seeds, ranked.argmin(1)]
        works = (problem.gaps(states[:, -1]) < 1).all(1) & (reachability >= problem.floor).all(1)
        if works.any():
            i = int(costs.where(works, torch.inf).argmin())
            route = Route(repeated[i], samples.flatten(0, 1)[i], states[i], reachability[i], float(costs[i]))
            if problem.is_settled(route):
                break
    return route
