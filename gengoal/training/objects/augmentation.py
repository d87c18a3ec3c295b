"""Random crops of the table view, with changes of lighting and sharpness."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gengoal.encoders.background import sample_images
from gengoal.encoders.table_view import TableView, create_cell_grid
from gengoal.latent import rotate_points

_OCCLUDER_SHARE = 0.45


@dataclass(frozen=True)
class CropTransforms:
    """One row for each crop. Its content is turned counterclockwise by `angles`."""

    side: int
    centers: np.ndarray
    angles: np.ndarray

    def to_crop_coordinates(self, points: np.ndarray) -> np.ndarray:
        """From view coordinates of shape (batch, count, 2)."""
        return rotate_points(points - self.centers[:, None], self.angles[:, None]) + (self.side - 1) / 2

    def create_view_grid(self, stride: int = 1) -> Tensor:
        """The view coordinates (batch, rows, columns, 2) of every `stride`-th pixel."""
        offsets = create_cell_grid(self.side, self.side)[::stride, ::stride] - (self.side - 1) / 2
        cosine, sine = np.cos(self.angles), np.sin(self.angles)
        rotations = torch.from_numpy(np.stack([cosine, -sine, sine, cosine], axis=1)).float().view(-1, 1, 2, 2)
        return offsets @ rotations + torch.from_numpy(self.centers).float()[:, None, None]

    def crop_frames(self, view: TableView, frames: np.ndarray) -> Tensor:
        images = torch.from_numpy(frames).permute(0, 3, 1, 2).float()
        return sample_images(images, view.to_image_coordinates(self.create_view_grid())) / 255


def sample_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.from_numpy(rng.uniform(low, high, shape)).float()


def jitter_appearance(crops: Tensor, rng: np.random.Generator) -> Tensor:
    """A smooth shading field, a colour cast, and blur or sharpening."""
    count = len(crops)
    shading = functional.interpolate(sample_uniform(rng, 0.82, 1.18, count, 1, 3, 3), crops.shape[2:], mode="bilinear")
    cast = sample_uniform(rng, 0.94, 1.06, count, 3, 1, 1) * sample_uniform(rng, 0.88, 1.12, count, 1, 1, 1)
    blurred = functional.avg_pool2d(crops, 3, 1, 1, count_include_pad=False)
    return (torch.lerp(crops, blurred, sample_uniform(rng, -0.3, 0.5, count, 1, 1, 1)) * shading * cast).clamp(0, 1)


def paste_occluders(crops: Tensor, points: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Into some crops, paste a small disc over the object at `points` or a large one beside it.

    A disc has one colour, or another crop's pixels in other colours. Returns the crops and the discs' masks.
    """
    count, side = len(crops), crops.shape[2]
    is_large, directions = rng.random(count) < 0.5, rng.uniform(0, 2 * np.pi, count)
    distances = np.where(is_large, rng.uniform(11, 18, count), rng.uniform(1, 7, count))
    centers = points + distances[:, None] * np.column_stack([np.cos(directions), np.sin(directions)])
    radii = rng.uniform(2.5, 5, count) * (1 + 0.8 * is_large)
    used_radii = torch.from_numpy(radii * (rng.random(count) < _OCCLUDER_SHARE)).float()[:, None, None]
    offsets = create_cell_grid(side, side) - torch.from_numpy(centers).float()[:, None, None]
    masks = (used_radii - offsets.norm(dim=3)).clamp(0, 1)[:, None]
    is_plain = sample_uniform(rng, 0, 1, count, 1, 1, 1) < 0.5
    fills = torch.where(is_plain, sample_uniform(rng, 0, 1, count, 3, 1, 1), crops.roll((1, 1), (0, 1)))
    return torch.lerp(crops, fills, masks), masks
