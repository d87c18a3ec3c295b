"""A fully convolutional detector: for each class a heatmap with dense pose regression, and a mask of the arm."""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from gengoal.encoders.table_view import create_cell_grid
from gengoal.networks import ConvBlock, full_precision

STRIDE = 4
"""Output (i, j) is centred on the input pixel (STRIDE * i, STRIDE * j)."""
HARMONICS = (1, 2, 4)
"""The multiples of the yaw whose cosine and sine are regressed: the symmetry orders that can be represented."""
_FIELD_COUNT = 4 + 2 * len(HARMONICS)
_INITIAL_LOGIT, _MIN_PEAK_DISTANCE = -4.0, 5.0


@dataclass(frozen=True)
class DetectorMaps:
    logits: Tensor
    """(batch, classes, rows, columns)"""
    fields: Tensor
    """(batch, classes, rows, columns, fields): view x and y, height, then the cosine and sine of each harmonic."""
    arm_logits: Tensor
    """(batch, 1, rows, columns)"""

    def find_peaks(self, peak_count: int) -> tuple[Tensor, Tensor]:
        """The scores (batch, classes, peak_count) and fields of the highest peaks, which are mutually distant.

        Each output votes for a position. A peak's fields are the mean of the votes near it.
        """
        probabilities, fields = self.logits.sigmoid().flatten(2), self.fields.flatten(2, 3)
        scores, peak_fields = [], []
        for _ in range(peak_count):
            score, index = probabilities.max(2, keepdim=True)
            distances = (fields[..., :2] - fields[..., :2].take_along_dim(index[..., None], 2)).norm(dim=3)
            weights = probabilities.square() * (distances < _MIN_PEAK_DISTANCE / 2) + 1e-12
            scores.append(score[..., 0])
            peak_fields.append((weights[:, :, None] @ fields)[:, :, 0] / weights.sum(2, keepdim=True))
            probabilities = probabilities * (distances > _MIN_PEAK_DISTANCE)
        return torch.stack(scores, dim=2), torch.stack(peak_fields, dim=2)


class ObjectDetector(nn.Module):
    def __init__(self, class_count: int, width: int) -> None:
        super().__init__()
        self.class_count = class_count
        self.stem = nn.Sequential(
            ConvBlock(3, width // 4, 3, stride=2),
            ConvBlock(width // 4, width // 2, 3),
            ConvBlock(width // 2, width, 3, stride=2),
        )
        self.blocks = nn.ModuleList(ConvBlock(width, width, 3, dilation=dilation) for dilation in (1, 2, 1))
        self.hidden = nn.Conv2d(width, 2 * width, 1)
        self.head = nn.Conv2d(2 * width, class_count * _FIELD_COUNT + 1, 1)

    def forward(self, views: Tensor) -> DetectorMaps:
        """`views` are rectified images, or crops of them, in [0, 1]."""
        features = self.stem((4 * views - 2).contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            features = features + block(features)
        features = functional.relu(self.hidden(features))
        with full_precision(features):
            outputs = self.head(features.float())
        maps = rearrange(outputs[:, 1:], "b (c f) h w -> b c h w f", f=_FIELD_COUNT)
        positions = STRIDE * (create_cell_grid(maps.shape[3], maps.shape[2]).to(maps) + maps[..., 1:3])
        fields = torch.cat([positions, STRIDE * maps[..., 3:4], maps[..., 4:]], dim=4)
        return DetectorMaps(maps[..., 0] + _INITIAL_LOGIT, fields, outputs[:, :1])
