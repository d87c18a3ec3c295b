"""Proprioception for a robot that reports none: the hand's position from images, filtered with the actions sent."""

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from gengoal.encoders.background import create_pixel_grid
from gengoal.networks import ConvBlock, Perceptron, full_precision

LAG_COUNT = 3
_KEYPOINT_COUNT, _WIDTH = 16, 40
_MIN_GAIN, _CLOSING_RATE = 0.1, 0.35
"""For each step: the share of the image's estimate in the position, and of the command in the fingers' closure."""


class HandEstimator(nn.Module):
    """Positions are in units of `action_scale`, from an arbitrary origin."""

    action_scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(ConvBlock(3, _WIDTH // 2, 3, stride=2), ConvBlock(_WIDTH // 2, _WIDTH, 3, stride=2))
        self.blocks = nn.ModuleList(ConvBlock(_WIDTH, _WIDTH, 3, dilation=dilation) for dilation in (1, 2))
        self.keypoints = nn.Conv2d(_WIDTH, 2 * _KEYPOINT_COUNT, 1)
        self.head = Perceptron(3 * _KEYPOINT_COUNT, 64, 2, 3)
        self.lag_logits = nn.Parameter(torch.zeros(LAG_COUNT))
        self.register_buffer("action_scale", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        """(batch, 3), from `images` in [0, 1] of the camera's `encoder_size`."""
        features = self.stem((4 * images - 2).contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            features = features + block(features)
        with full_precision(features):
            logits, values = rearrange(self.keypoints(features.float()), "b (p k) h w -> p b k (h w)", p=2)
            attention, grid = logits.softmax(2), create_pixel_grid(*features.shape[2:]).flatten(0, 1).to(logits)
            return self.head(4 * (attention @ grid).flatten(1), (attention * values).sum(2))

    @torch.inference_mode()
    def estimate_position(self, image: Tensor) -> np.ndarray:
        """From a registered `image` (1, 3, height, width), which has twice the side."""
        return self(functional.avg_pool2d(image, 2).to(self.action_scale.device))[0].cpu().numpy()

    def compute_lag_weights(self) -> Tensor:
        """The share of an action that takes effect in its own step and in each later one."""
        return (4 * self.lag_logits).softmax(0)


class HandTracker:
    """A complementary filter. An image says little about depth, and actions nothing about where the hand began."""

    def __init__(self, estimator: HandEstimator, closure: float = 0.0) -> None:
        self._responses = (estimator.compute_lag_weights() / estimator.action_scale).detach().cpu().numpy()
        self._recent_actions, self._position = np.zeros((LAG_COUNT, 3)), np.zeros(3)
        self._closure, self._step_count = closure, 0

    def record_action(self, displacement: np.ndarray, is_closed: bool) -> None:
        """`displacement` is the first three entries of the action, less those that hold still."""
        self._recent_actions = np.vstack([displacement, self._recent_actions[:-1]])
        self._position = self._position + self._responses @ self._recent_actions
        self._closure += _CLOSING_RATE * (is_closed - self._closure)

    def update_proprio(self, estimate: np.ndarray) -> np.ndarray:
        """x, y, z and the closure, given the estimator's output for the newest image."""
        self._step_count += 1
        self._position = self._position + max(1 / self._step_count, _MIN_GAIN) * (estimate - self._position)
        return np.append(self._position, self._closure)
