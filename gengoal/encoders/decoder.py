"""Drawing a state, so that people can look at subgoals. Nothing that plans or acts depends on it."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.labels import pixel_centres
from gengoal.networks import Losses
from gengoal.states import PIXEL


class StateDecoder(nn.Module):
    """Blobs at the keypoints, through a small convolutional net, over a learned background. It draws no arm."""

    def __init__(self, objects: int, size: tuple[int, int], width: int = 48) -> None:
        super().__init__()
        columns, rows = size[0] // 4, size[1] // 4
        self.background = nn.Parameter(torch.full((3, size[1], size[0]), 0.5))
        self.places = nn.Parameter(torch.randn(1, 8, rows, columns) * 0.1)
        self.net = nn.Sequential(
            nn.Conv2d(4 * objects + 8, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 1),
            nn.ReLU(),
            nn.Conv2d(2 * width, 2 * width, 1),
            nn.ReLU(),
            nn.Conv2d(2 * width, 4 * 16, 1),
        )

    def forward(self, states: Tensor) -> Tensor:
        """(batch, 3, height, width) in 0..1."""
        cells = pixel_centres(*self.places.shape[2:]).to(states)
        offsets = (cells - states[:, :, None, None, :2]) / (3 * PIXEL)
        square = offsets.square().sum(-1, keepdim=True)
        small, large = (-square.clamp(max=40) / 2).exp(), (-square / 18).exp()
        blobs = torch.cat([2 * small, large, large * offsets], dim=-1) * states[:, :, None, None, 2:]
        places = self.places.expand(len(states), -1, -1, -1)
        inputs = torch.cat([rearrange(blobs, "b k h w c -> b (k c) h w"), places], dim=1)
        layer = F.pixel_shuffle(self.net(inputs.contiguous(memory_format=torch.channels_last)), 4).float()
        return torch.lerp(self.background, layer[:, :3] + 0.5, layer[:, 3:].sigmoid())

    def compute_loss(self, states: Tensor, images: Tensor, keep: Tensor) -> Losses:
        """`keep` masks out the arm."""
        error = self(states) - images
        return {"pixels": ((error.abs() + 4 * error.square()) * keep).mean()}
