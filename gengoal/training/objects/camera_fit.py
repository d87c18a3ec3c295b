"""Calibrate a pinhole camera from where the image changes when the hand moves an object."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from gengoal.encoders.background import create_pixel_grid, sample_images
from gengoal.encoders.table_view import TableView
from gengoal.training.objects.fingertips import Fingertips

_MAX_NEIGHBORS, _SEGMENTS_PER_NEIGHBOR, _MAX_ANCHORS = 6, 8, 300
_SEARCH_RADII = (8.0, 6.0, 4.5, 4.5)
"""In cells: the width of the window in which each iteration looks for the change."""
_FOCAL_PRIOR, _CELLS_PER_UNIT = 2.4, 64
"""In units of half the image's longer side. That focal length is a field of view of 45 degrees."""
_MIN_CHANGE_SHARE = 0.45
_FINGERTIP_WEIGHT = 8.0
"""All fingertips together count as this many contacts."""
_VIEW_MARGIN, _MAX_VIEW_SIDE = 30, 224


@dataclass(frozen=True)
class CameraFit:
    view: TableView
    origin: np.ndarray
    cell_size: float
    """The origin of the view and the size of its cells, in the units of proprioception."""


def _compute_projection(parameters: np.ndarray) -> np.ndarray:
    """A 3 x 4 matrix, from a rotation vector, a translation and the logarithm of the focal length."""
    rotation, focal_length = Rotation.from_rotvec(parameters[:3]).as_matrix(), np.exp(parameters[6])
    return np.diag([focal_length, focal_length, 1]) @ np.column_stack([rotation, parameters[3:6]])


def _project_points(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    projection = _compute_projection(parameters)
    homogeneous = points @ projection[:, :3].T + projection[:, 3]
    return homogeneous[:, :2] / homogeneous[:, 2:]


def _fit_parameters(
    initial: np.ndarray, points: np.ndarray, pixels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Robustly, with priors for an upright camera of a usual focal length. Returns the parameters and the cost."""

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        errors = _CELLS_PER_UNIT * (_project_points(parameters, points) - pixels)
        robust_errors = errors * np.sqrt(weights / (1 + np.linalg.norm(errors, axis=1) / 1.5))[:, None]
        roll = Rotation.from_rotvec(parameters[:3]).as_matrix()[0, 2]
        return np.append(robust_errors, [12 * (parameters[6] - np.log(_FOCAL_PRIOR)), 30 * roll])

    result = least_squares(compute_residuals, initial, max_nfev=60)
    return result.x, result.cost


def _initialize_parameters(points: np.ndarray, pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The best fit among starts from all round the table."""
    distance, fits = _FOCAL_PRIOR * points[:, :2].std(0).mean() / pixels.std(0).mean().clip(1e-3), []
    for azimuth in np.arange(8) * np.pi / 4:
        rotation = Rotation.from_euler("zx", [azimuth, 0.8 * np.pi])
        translation = np.append(np.median(pixels, axis=0) / _FOCAL_PRIOR, 1) * distance
        initial = np.array([*rotation.as_rotvec(), *translation, np.log(_FOCAL_PRIOR)])
        fits.append(_fit_parameters(initial, points, pixels, weights))

    def is_upright(parameters: np.ndarray) -> bool:
        """Points on a plane fit a camera that looks from the opposite side almost as well."""
        return Rotation.from_rotvec(parameters[:3]).as_matrix()[1, 2] < 0.2

    return min(fits, key=lambda fit: (not is_upright(fit[0]), fit[1]))[0]


def is_contact_changed(view: TableView, contact_poses: np.ndarray, change_maps: Tensor) -> np.ndarray:
    """(segments, 2): whether the image changes at the grasp, and at the release."""
    points = torch.from_numpy(view.project_to_image(contact_poses)).float()
    changes = sample_images(functional.max_pool2d(change_maps[:, None], 7, 1, 3), points[:, None]).flatten(1)
    return (changes > _MIN_CHANGE_SHARE * changes.median()).numpy()


def fit_camera(contact_positions: np.ndarray, change_maps: Tensor, fingertips: Fingertips) -> CameraFit:
    """`contact_positions` (segments, 2, 3) are the hand's at each grasp and release."""
    center = np.append(contact_positions[..., :2].mean((0, 1)), np.median(contact_positions[..., 2]))
    spread = contact_positions[..., :2].reshape(-1, 2).std(0).max()
    points, (height, width) = (contact_positions - center) / spread, change_maps.shape[1:]
    aspect = np.array([width, height]) / max(width, height)
    grid = create_pixel_grid(height, width).flatten(0, 1) * torch.from_numpy(aspect).float()

    def add_fingertips(points: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(fingertips.positions)
        return (
            np.concatenate([points, (fingertips.positions - center) / spread]),
            np.concatenate([pixels, fingertips.image_points * aspect]),
            np.repeat([1, _FINGERTIP_WEIGHT / max(count, 1)], [len(points), count]),
        )

    # The changes of neighbouring contacts overlap only at the contact itself.
    anchors = points[:: len(points) // _MAX_ANCHORS + 1, 0]
    neighbor_count = min(len(points) // _SEGMENTS_PER_NEIGHBOR + 1, _MAX_NEIGHBORS)
    neighbors = KDTree(points.reshape(-1, 3)).query(anchors, range(1, neighbor_count + 1))[1] // 2
    baseline = change_maps.mean(0) / 2
    peaks = [gaussian_filter((change_maps[each].mean(0) - baseline).numpy(), 2).argmax() for each in neighbors]
    parameters = _initialize_parameters(*add_fingertips(anchors, grid[np.array(peaks)].numpy()))

    # The arm is above the release in every keyframe after it, so only grasps refine the fit.
    for radius in _SEARCH_RADII:
        centroids = []
        for pixel, change_map in zip(
            torch.from_numpy(_project_points(parameters, points[:, 0])), change_maps, strict=True
        ):
            window = (-(_CELLS_PER_UNIT * (grid - pixel.float()) / radius).square().sum(1) / 2).exp()
            weights = window * (change_map.flatten().square() + 1e-6) + 1e-20
            centroids.append((weights @ grid / weights.sum()).numpy())
        parameters = _fit_parameters(parameters, *add_fingertips(points[:, 0], np.array(centroids)))[0]

    cell_size = parameters[5] / np.exp(parameters[6]) / _CELLS_PER_UNIT
    low, high = np.quantile(points[..., :2].reshape(-1, 2), [0.002, 0.998], axis=0)
    size = np.minimum((high - low) / cell_size + 2 * _VIEW_MARGIN, _MAX_VIEW_SIDE).round().astype(int)
    origin = np.append((low + high - size * cell_size) / 2, 0)
    from_cells = np.vstack([np.column_stack([cell_size * np.eye(3), origin]), [0, 0, 0, 1]])
    projection = np.diag([*1 / aspect, 1]) @ _compute_projection(parameters) @ from_cells
    camera_position = -np.linalg.solve(projection[:, :3], projection[:, 3])
    view = TableView(projection[:, [0, 1, 3]], camera_position, size)
    return CameraFit(view, center + spread * origin, float(spread * cell_size))
