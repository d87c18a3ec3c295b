"""The diffusion generator, which denoises a place step by step, seeing at each what it would land near.

DDIM makes the place a fixed function of the first noise, so the planner can search over it as over the CVAE's.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.generator import NOISE_SIZE, WAYS, GoalGenerator
from gengoal.networks import Losses, Perceptron
from gengoal.states import StateSpace, make_state

_LEVELS, _STEPS = 100, 10
_MAX_WEIGHT = 40
"""On the squared error of the clean place, which would count without bound as the noise goes to nothing."""


@cache
def _scheduler(device: torch.device) -> Any:
    """One a device, since `add_noise` moves its tables. diffusers takes seconds to import, so that waits too."""
    from diffusers.schedulers.scheduling_ddim import DDIMScheduler

    scheduler: Any = DDIMScheduler(
        _LEVELS,
        beta_schedule="squaredcos_cap_v2",
        prediction_type="sample",
        timestep_spacing="trailing",
        clip_sample=False,
    )
    scheduler.set_timesteps(_STEPS)
    return scheduler


class DiffusionGenerator(GoalGenerator):
    """It diffuses the place in units of the object's spread about its usual position."""

    def __init__(self, space: StateSpace, width: int = 128) -> None:
        super().__init__(space, width)
        inputs = space.features_size + self.choices + 7 * space.objects + NOISE_SIZE + 3
        self.denoiser = Perceptron(inputs, width, 3, 5 + space.objects)

    def _position(self, states: Tensor, features: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        scheduler, sample = _scheduler(states.device), noise
        for level in scheduler.timesteps:
            clean, present = self._denoise(states, features, choice, sample, level.expand(len(states)))
            sample = scheduler.step(clean, level, sample).prev_sample
        return self._restore(sample, choice), present

    def _noise(self, states: Tensor, choice: Tensor, target: Tensor) -> Tensor:
        """The sampler's steps undone one by one, each by fixed-point iteration."""
        scheduler, features = _scheduler(states.device), self.space.features(states)
        sample = self._standardise(target, choice)
        for level in scheduler.timesteps.flip(0):
            noisier = sample
            for _ in range(3):
                clean = self._denoise(states, features, choice, noisier, level.expand(len(states)))[0]
                noisier = noisier + sample - scheduler.step(clean, level, noisier).prev_sample
            sample = noisier
        return sample.clamp(-4, 4) * target[:, 2:3]

    def _place_loss(self, states: Tensor, features: Tensor, choice: Tensor, target: Tensor, noise: Tensor) -> Losses:
        scheduler, truth = _scheduler(states.device), self._standardise(target, choice)
        # The batch is in random order, so levels in turn are as good as random ones, and steadier.
        levels = scheduler.timesteps[torch.arange(len(states)) % _STEPS]
        clean, present = self._denoise(states, features, choice, scheduler.add_noise(truth, noise, levels), levels)
        weights = (1 / (1 - scheduler.alphas_cumprod.to(truth)[levels])).clamp(max=_MAX_WEIGHT)
        return {
            "place": 4 * (weights * (clean - truth).square().sum(1)).mean(),
            "shows": 10 * F.binary_cross_entropy_with_logits(present, target[:, 2]),
        }

    def _denoise(
        self, states: Tensor, features: Tensor, choice: Tensor, sample: Tensor, levels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The clean place that `sample` is a noisy view of, and the logit that the object shows there."""
        kept = _scheduler(states.device).alphas_cumprod.to(sample)[levels.to(sample.device)][:, None]
        time = torch.cat([kept, kept.sqrt(), (1 - kept).sqrt()], dim=1) * 2 - 1
        guess = make_state(self._restore(sample, choice), torch.ones_like(choice))
        move = self.space.move_features(states, choice // WAYS, guess)
        out = self.denoiser(features, F.one_hot(choice, self.choices).to(sample), move, sample, time)
        position, present = self._anchored(states, choice // WAYS, out, 2 * sample)
        return (position - self.space.centre[choice // WAYS]) / self.space.spread[choice // WAYS], present

    def _standardise(self, target: Tensor, choice: Tensor) -> Tensor:
        lead = choice // WAYS
        return (target[:, :2] - self.space.centre[lead]) / self.space.spread[lead] * target[:, 2:3]

    def _restore(self, sample: Tensor, choice: Tensor) -> Tensor:
        return sample * self.space.spread[choice // WAYS] + self.space.centre[choice // WAYS]
