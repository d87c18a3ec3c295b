"""The camera's geometry: a top-down view of the plane z = 0, with one pixel for each cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gengoal.encoders.background import sample_images


def apply_homography(matrix: np.ndarray, points: Tensor) -> Tensor:
    homogeneous = functional.pad(points, (0, 1), value=1.0) @ torch.from_numpy(matrix).to(points).T
    return homogeneous[..., :2] / homogeneous[..., 2:].clamp(min=1e-6)


def create_cell_grid(width: int, height: int) -> Tensor:
    """The (x, y) of each cell, of shape (height, width, 2)."""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=2).float()


@dataclass(frozen=True)
class TableView:
    homography: np.ndarray
    """From view coordinates to normalised image coordinates."""
    camera_position: np.ndarray
    size: np.ndarray
    """Width and height."""

    def project_poses(self, poses: np.ndarray) -> np.ndarray:
        """The view coordinates (..., 2) at which the positions of `poses` appear."""
        camera = self.camera_position
        return camera[:2] + (poses[..., :2] - camera[:2]) * camera[2] / (camera[2] - poses[..., 2:3])

    def unproject_points(self, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """The positions (..., 3) at `heights` that appear at the view coordinates `points`."""
        camera, heights = self.camera_position, heights[..., None]
        return np.concatenate([camera[:2] + (points - camera[:2]) * (1 - heights / camera[2]), heights], axis=-1)

    def project_to_image(self, poses: np.ndarray) -> np.ndarray:
        """The normalised image coordinates (..., 2) at which the positions of `poses` appear."""
        return self.to_image_coordinates(torch.from_numpy(self.project_poses(poses))).numpy()

    def to_image_coordinates(self, points: Tensor) -> Tensor:
        return apply_homography(self.homography, points)

    def to_view_coordinates(self, points: Tensor) -> Tensor:
        return apply_homography(np.linalg.inv(self.homography), points)

    @cached_property
    def _grid(self) -> Tensor:
        return self.to_image_coordinates(create_cell_grid(*self.size.tolist()))

    def rectify_images(self, images: Tensor) -> Tensor:
        """(batch, channels, height, width) of the view."""
        return sample_images(images, self._grid.expand(len(images), -1, -1, -1))

    def sample_maps(self, maps: Tensor, points: Tensor) -> Tensor:
        """The values of view-sized `maps` at the view coordinates `points`, of shape (batch, rows, columns, 2)."""
        return sample_images(maps, (2 * points + 1) / torch.from_numpy(self.size) - 1)
