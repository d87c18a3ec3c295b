"""Whether a picture shows the scene that a model was trained on."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.keypoints import STRIDE, Percept
from gengoal.encoders.labels import pixel_centres
from gengoal.states import PIXEL

_COLOUR_LIMIT = 0.09
_MARGIN = 0.1
_ADOPTED_LIMIT = 0.25
_MIN_PLAIN = 0.3
_DEEPEST_SHADOW, _SHADOW_TINT, _SHADOW_WEIGHT = 0.45, 0.04, 0.15
_LANDMARK_HUE = 0.08
_LANDMARK_LIMIT = 0.6


def exposure(images: Tensor, reference: Tensor) -> Tensor:
    """(batch, 3, 1, 1): the gain, within what a change of lighting explains, from `reference` to `images`."""
    gain = ((images + 0.02) / (reference + 0.02)).flatten(2).median(2).values
    brightness = gain.mean(1, keepdim=True)
    return ((gain / brightness).clamp(0.88, 1.14) * brightness.clamp(0.55, 1.6))[..., None, None]


class Familiarity(nn.Module):
    """Compares the parts of the picture that never changed in training with how they looked then."""

    usual: Tensor
    steady: Tensor
    limit: Tensor
    landmarks: Tensor
    """Weights for steady cells of an unusual hue, such as a cabinet's, which a large plain table would outvote."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        cells = (size[1] // STRIDE, size[0] // STRIDE)
        self.register_buffer("usual", torch.zeros(3, *cells))
        self.register_buffer("steady", torch.ones(cells))
        self.register_buffer("limit", torch.tensor(1.0))
        self.register_buffer("landmarks", torch.zeros(cells), persistent=False)
        self.register_load_state_dict_post_hook(Familiarity._find_landmarks)

    def _find_landmarks(self, _: object = None) -> None:
        hue = self.usual / self.usual.sum(0).clamp(min=0.3)
        unusual = (hue - hue.flatten(1).median(1).values[:, None, None]).abs().amax(0) > _LANDMARK_HUE
        landmarks = self.steady * unusual
        self.landmarks = landmarks / (landmarks.sum() + 2) / _LANDMARK_LIMIT

    def _odd_cells(self, images: Tensor) -> Tensor:
        cells = F.avg_pool2d(images, STRIDE)
        return (cells / exposure(cells, self.usual) - self.usual).abs().amax(1) > _COLOUR_LIMIT

    def _oddness(self, images: Tensor) -> Tensor:
        """The same from 0 to 1. A cell that is only darker, as in a shadow, counts for little."""
        cells = F.avg_pool2d(images, STRIDE)
        cells = cells / exposure(cells, self.usual)
        shade = (cells.sum(1, keepdim=True) / self.usual.sum(0).clamp(min=0.01)).clamp(_DEEPEST_SHADOW, 1)
        shadowed = (cells - shade * self.usual).abs().amax(1) < _SHADOW_TINT
        return ((cells - self.usual).abs().amax(1) > _COLOUR_LIMIT) * torch.where(shadowed, _SHADOW_WEIGHT, 1)

    def _odd_share(self, odd: Tensor, clear: Tensor) -> Tensor:
        counted = self.steady * clear
        return (odd * counted).sum((1, 2)) / counted.sum((1, 2)).clamp(min=1)

    def calibrate(self, images: Tensor, seen: Percept) -> None:
        clear, cells = seen.arm_cover < -2, F.avg_pool2d(images, STRIDE)
        self.usual = torch.where(clear[:, None], cells, torch.nan).nanmedian(0).values.nan_to_num(0.5)
        odd = self._odd_cells(images)
        self.steady = ((odd & clear).sum(0) < 0.15 * clear.sum(0)).float()
        self.limit = self._odd_share(odd, clear).quantile(0.995) + _MARGIN
        self._find_landmarks()

    def adopt(self, image: Tensor, seen: Percept) -> None:
        """Calibrate on one picture. Its edges may shift a little, and objects may come and go anywhere."""
        cells = F.avg_pool2d(image, STRIDE)
        objects = seen.positions[0, seen.visibility[0] > 0]
        distance = (pixel_centres(*cells.shape[2:]).to(cells)[:, :, None] - objects).norm(dim=3).amin(2)
        contrast = (F.max_pool2d(image, 2 * STRIDE, STRIDE, 2) + F.max_pool2d(-image, 2 * STRIDE, STRIDE, 2)).amax(1)
        self.usual = cells[0]
        self.steady = ((contrast[0] < _COLOUR_LIMIT) & (distance > 9 * PIXEL) & (seen.arm_cover[0] < -2)).float()
        self.limit = torch.tensor(_ADOPTED_LIMIT).to(cells)
        self._find_landmarks()

    def forward(self, images: Tensor, seen: Percept) -> Tensor:
        """(batch,): strangeness, which is over 1 for a scene that the model does not know."""
        arm = seen.arm_cover.sigmoid().mean((1, 2))
        blind = ((seen.visibility < 0).all(1) & (arm < 0.02)) | (arm > 0.6)
        if not self.steady.any():  # A broad prior asks only that much of the picture be one plain table.
            plain = (images - images.flatten(2).median(2).values[..., None, None]).abs().amax(1) < _COLOUR_LIMIT
            return 2.0 * (blind | (plain.float().mean((1, 2)) < _MIN_PLAIN))
        odd, clear = self._oddness(images), seen.arm_cover < -2
        landmarks = (odd * self.landmarks * clear).sum((1, 2))
        return (self._odd_share(odd, clear) / self.limit).maximum(landmarks) + 2 * blind
