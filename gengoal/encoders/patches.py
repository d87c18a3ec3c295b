"""Encoders of any features for a grid of patches, which they project onto their main directions.

The state is a grid (batch, CHANNELS, rows, columns) that shows the arm as well as the objects.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from einops import rearrange
from torch import Tensor, nn

from gengoal.errors import InputError
from gengoal.images import Camera
from gengoal.networks import Losses

CHANNELS, PATCH = 32, 14
DRAWN = 8
"""The decoder's pixels along a patch."""
_PROTOTYPES = 256


def grid_size(camera: Camera) -> tuple[int, int]:
    """Columns and rows: 8 to 16 along the longer side, as the picture has the pixels for."""
    long = max(camera.width, camera.height)
    scale = min(max(long // 11 + 1, 8), 16) / long
    return max(round(camera.width * scale), 4), max(round(camera.height * scale), 4)


def picture_size(camera: Camera, pixels: int = PATCH) -> tuple[int, int]:
    columns, rows = grid_size(camera)
    return columns * pixels, rows * pixels


class PatchEncoder(nn.Module, ABC):
    """A subclass has a `name`, a `width` and `features`. It is made with no arguments, and is not trained."""

    name: ClassVar[str]
    width: ClassVar[int]
    """The features of a patch."""
    min_limit = 0.5
    compact = False
    """Whether its model has a narrow decoder and is stored in half precision."""
    defined: ClassVar[dict[str, type["PatchEncoder"]]] = {}

    mean: Tensor
    projection: Tensor
    prototypes: Tensor
    """Summaries of training pictures."""
    limit: Tensor
    """How far from all of them a familiar picture may be."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.defined[cls.name] = cls

    def __init__(self) -> None:
        super().__init__()
        self.pretrained: dict[str, Tensor] = {}
        width = max(self.width, CHANNELS)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("projection", torch.zeros(width, CHANNELS))
        self.register_buffer("prototypes", torch.zeros(_PROTOTYPES, width))
        self.register_buffer("limit", torch.tensor(1.0))

    def download(self) -> dict[str, Tensor]:
        """What a new model is to keep as `pretrained`."""
        return {}

    @abstractmethod
    def features(self, images: Tensor) -> Tensor:
        """(batch, rows, columns, width) for RGB from 0 to 1, (batch, 3, PATCH * rows, PATCH * columns)."""

    @torch.no_grad()
    def grid(self, images: Tensor) -> Tensor:
        """The features, checked, and padded if they are fewer than the channels."""
        features = self.features(images)
        shape = len(images), images.shape[2] // PATCH, images.shape[3] // PATCH, self.width
        if features.shape != shape:
            raise InputError(f"the encoder {self.name} must return features of shape {shape}, not {(*features.shape,)}")
        return nn.functional.pad(features.float(), (0, len(self.mean) - self.width))

    def project(self, features: Tensor) -> Tensor:
        return rearrange((features - self.mean) @ self.projection, "b h w c -> b c h w")

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and each picture's strangeness, which is over 1 for a scene that the model does not know."""
        features = self.grid(images)
        return self.project(features), self.strangeness(self.summarise(features))

    def summarise(self, features: Tensor) -> Tensor:
        return features.mean((1, 2))

    def strangeness(self, summaries: Tensor) -> Tensor:
        return torch.cdist(summaries, self.prototypes).amin(1) / self.limit

    def calibrate(self, features: Tensor, changes: Tensor) -> None:
        """Half of the say in the directions goes to how patches change within an episode, where the objects are."""
        patches, changes = features.flatten(0, 2), changes.flatten(0, 2)
        self.mean = patches.mean(0)
        spreads = [each.T @ each / each.square().sum().clamp(min=1e-6) for each in (patches - self.mean, changes)]
        directions = torch.linalg.eigh(spreads[0] + spreads[1]).eigenvectors[:, -CHANNELS:].flip(1)
        scale = ((patches - self.mean) @ directions).std(0).clamp(min=1e-3).sqrt()
        self.projection = directions / scale / scale.square().mean().sqrt()

    def recognise(self, summaries: Tensor, episodes: Tensor) -> None:
        """A picture may be half again as far from the training pictures as one episode's are from the others'.

        The median keeps one odd episode from making everything familiar.
        """
        rows = torch.linspace(0, len(summaries) - 1, _PROTOTYPES).round().long()
        self.prototypes, distances = summaries[rows], torch.cdist(summaries, summaries[rows])
        own = episodes[:, None] == episodes[rows]
        nearest = distances.amax(1) if own.all() else distances.masked_fill(own, torch.inf).amin(1)
        self.limit = (1.5 * nearest.quantile(0.98)).minimum(2.5 * nearest.median()).clamp(min=self.min_limit)


def difference(a: Tensor, b: Tensor) -> Tensor:
    """(batch, 1, rows, columns): the root mean square over each patch's channels."""
    return ((a - b).square().mean(1, keepdim=True) + 1e-6).sqrt()


class PatchDecoder(nn.Module):
    """Draws a state, so that people can look at subgoals. Nothing that plans or acts depends on it."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(CHANNELS, width, 3, padding=1, padding_mode="replicate"),
            nn.GELU(),
            nn.Conv2d(width, 2 * width, 1),
            nn.GELU(),
            nn.Conv2d(2 * width, 2 * width, 1),
            nn.PixelShuffle(2),
            nn.GELU(),
            nn.Conv2d(width // 2, 3 * (DRAWN // 2) ** 2, 3, padding=1, padding_mode="replicate"),
            nn.PixelShuffle(DRAWN // 2),
        )

    def forward(self, states: Tensor) -> Tensor:
        return self.net(states).float() + 0.5

    def compute_loss(self, states: Tensor, images: Tensor) -> Losses:
        return {"pixels": (self(states) - images).abs().mean()}
