"""Generators of where, and at what yaw, an object may go next: a CVAE and a diffusion model."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gengoal.configs import ObjectModelConfig
from gengoal.latent import LatentSpace
from gengoal.networks import Losses, Perceptron

_CODE_SIZE, _LATENT_SIZE = 5, 4
_MIN_VARIANCE = 0.25
_CODE_NOISE = 0.2
"""The standard deviation of the CVAE's likelihood."""
_TRAIN_TIMESTEPS, _SAMPLING_STEPS = 100, 10


class PoseGenerator(nn.Module, ABC):
    """A pose's code is its position, whitened for its class, and the cosine and sine of symmetry order times yaw."""

    centers: Tensor
    scales: Tensor
    """(classes, 3, 3): the square root of the covariance of each class's positions."""

    def __init__(self, config: ObjectModelConfig) -> None:
        super().__init__()
        self.condition_size = config.class_count * (1 + _CODE_SIZE) + _CODE_SIZE
        self.register_buffer("centers", torch.zeros(config.class_count, 3))
        self.register_buffer("scales", torch.eye(3).repeat(config.class_count, 1, 1))

    def fit_scales(self, poses: np.ndarray, classes: np.ndarray) -> None:
        """The codes of an object on a rail then span the rail, and little else."""
        for index, positions in enumerate(poses[classes == each, :3] for each in range(len(self.centers))):
            variances, axes = np.linalg.eigh(np.cov(positions.T) + _MIN_VARIANCE * np.eye(3))
            self.centers[index] = torch.from_numpy(positions.mean(0))
            self.scales[index] = torch.from_numpy(axes * np.sqrt(variances) @ axes.T)

    def encode_poses(self, space: LatentSpace, poses: np.ndarray, classes: np.ndarray) -> Tensor:
        """Zero for unlocated objects."""
        offsets = self.centers.new_tensor(poses[..., :3]) - self.centers[classes]
        positions = (self.scales.inverse()[classes] @ offsets[..., None])[..., 0]
        phases = torch.from_numpy(poses[..., 3] * space.symmetry_orders[classes]).to(offsets)[..., None]
        return torch.cat([positions, 0.5 * phases.cos(), 0.5 * phases.sin()], dim=-1).nan_to_num()

    def encode_conditions(self, space: LatentSpace, states: np.ndarray, slots: np.ndarray) -> Tensor:
        """The moved object's class and code, and the sum of the codes of each class. Slot order does not matter."""
        codes, class_count = self.encode_poses(space, states, space.slot_classes), len(space.symmetry_orders)
        membership = torch.eye(class_count)[space.slot_classes].to(codes)
        own_codes = codes[np.arange(len(states)), slots]
        return torch.cat([membership[slots], own_codes, 0.5 * (membership.T @ codes).flatten(1)], dim=1)

    @abstractmethod
    def sample_codes(self, conditions: Tensor, rng: torch.Generator) -> Tensor: ...

    @torch.inference_mode()
    def sample_destinations(
        self, space: LatentSpace, states: np.ndarray, slots: np.ndarray, rng: torch.Generator
    ) -> np.ndarray:
        """One pose (batch, 4) for the object `slots` of each of `states`."""
        codes, classes = self.sample_codes(self.encode_conditions(space, states, slots), rng), space.slot_classes[slots]
        positions = ((self.scales[classes] @ codes[:, :3, None])[..., 0] + self.centers[classes]).cpu().numpy()
        yaws = torch.atan2(codes[:, 4], codes[:, 3]).cpu().numpy() / space.symmetry_orders[classes].clip(1)
        return np.column_stack([positions, space.canonicalize_yaws(yaws, classes)])


class CvaePoseGenerator(PoseGenerator):
    def __init__(self, config: ObjectModelConfig) -> None:
        super().__init__(config)
        self.posterior = Perceptron(self.condition_size + _CODE_SIZE, config.generator_width, 2, 2 * _LATENT_SIZE)
        self.decoder = Perceptron(self.condition_size + _LATENT_SIZE, config.generator_width, 3, _CODE_SIZE)

    def sample_codes(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        return self.decoder(conditions, torch.randn(len(conditions), _LATENT_SIZE, generator=rng).to(conditions))

    def compute_loss(self, conditions: Tensor, codes: Tensor, noise: Tensor, **_: Tensor) -> Losses:
        mean, log_variance = self.posterior(conditions, codes).chunk(2, dim=1)
        decoded = self.decoder(conditions, mean + (log_variance / 2).exp() * noise[:, :_LATENT_SIZE])
        return {
            "reconstruction": ((decoded - codes) / _CODE_NOISE).square().sum(1).mean() / 2,
            "kl": (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2,
        }


@cache
def _get_scheduler(device: torch.device) -> Any:
    """One for each `device`, since `add_noise` moves its tables. The import is slow, and the CVAE does not need it."""
    from diffusers.schedulers.scheduling_ddim import DDIMScheduler

    scheduler: Any = DDIMScheduler(
        _TRAIN_TIMESTEPS,
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        clip_sample=False,
        timestep_spacing="trailing",
    )
    scheduler.set_timesteps(_SAMPLING_STEPS)
    return scheduler


class DiffusionPoseGenerator(PoseGenerator):
    def __init__(self, config: ObjectModelConfig) -> None:
        super().__init__(config)
        self.denoiser = Perceptron(self.condition_size + _CODE_SIZE + 2, config.generator_width, 3, _CODE_SIZE)

    def _predict_velocity(self, conditions: Tensor, noisy_codes: Tensor, timesteps: Tensor) -> Tensor:
        times = (timesteps[:, None] / _TRAIN_TIMESTEPS).to(conditions)
        return self.denoiser(conditions, noisy_codes, 2 * times - 1, (times + 0.01).log() / 2)

    def sample_codes(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        scheduler, codes = (
            _get_scheduler(conditions.device),
            torch.randn(len(conditions), _CODE_SIZE, generator=rng).to(conditions),
        )
        for timestep in scheduler.timesteps:
            velocity = self._predict_velocity(conditions, codes, timestep.expand(len(codes)))
            codes = scheduler.step(velocity, timestep, codes).prev_sample
        return codes

    def compute_loss(self, conditions: Tensor, codes: Tensor, noise: Tensor, times: Tensor) -> Losses:
        """`times` are uniform in [0, 1)."""
        scheduler, timesteps = _get_scheduler(conditions.device), (times * _TRAIN_TIMESTEPS).long()
        predicted = self._predict_velocity(conditions, scheduler.add_noise(codes, noise, timesteps), timesteps)
        return {"velocity": functional.mse_loss(predicted, scheduler.get_velocity(codes, noise, timesteps))}
