"""Cameras on the arm. They show no scene to plan in, so only the policy sees them, as a short code."""

from einops import rearrange
from torch import Tensor, nn

from gengoal.networks import ConvBlock, Losses, Perceptron, attended

WRIST_SIDE = 64
CODE = 12
_POINTS = 12


class WristEncoder(nn.Module):
    """It learns to keep what the coming actions depend on and the arm's pose does not tell."""

    def __init__(self, cameras: int, arm_size: int, outputs: int) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            ConvBlock(3, 24, 4, 2), ConvBlock(24, 32, 4, 2), ConvBlock(32, 32, 3), nn.Conv2d(32, 4 * _POINTS, 1)
        )
        self.code = Perceptron(3 * _POINTS * cameras, 96, 2, CODE)
        self.head = Perceptron(CODE + arm_size, 128, 2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        """(batch, CODE), each from -1 to 1, for pictures (batch, cameras, 3, height, width)."""
        points = attended(self.maps(images.flatten(0, 1) * 4 - 2))
        return self.code(rearrange(points, "(b n) c -> b (n c)", b=len(images))).tanh()

    def compute_loss(self, images: Tensor, arm: Tensor, noise: Tensor, actions: Tensor) -> Losses:
        return {"actions": (self.head(self(images) + noise, arm) - actions.flatten(1)).abs().mean()}
