"""From a new camera's picture to the coordinates of the scene that a model was first trained in."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.keypoints import Percept
from gengoal.encoders.labels import pixel_centres
from gengoal.states import make_state


class Alignment(nn.Module):
    """One linear map for the table, and an offset for each object, whose middle may show elsewhere than before."""

    def __init__(self, objects: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.eye(2))
        self.offsets = nn.Parameter(torch.zeros(objects, 2))

    def states(self, states: Tensor) -> Tensor:
        return make_state(states[..., :2] @ self.matrix + self.offsets, states[..., 2])

    def in_picture(self, states: Tensor) -> Tensor:
        return make_state((states[..., :2] - self.offsets) @ self.matrix.inverse(), states[..., 2])

    def forward(self, seen: Percept) -> Percept:
        rows, columns = seen.arm_cover.shape[1:]
        places = (pixel_centres(rows, columns).to(self.matrix) - self.offsets.mean(0)) @ self.matrix.inverse()
        grid = (places * max(rows, columns) / places.new_tensor([columns, rows])).expand(len(seen.arm), -1, -1, -1)
        cover = F.grid_sample(seen.arm_cover[:, None], grid, padding_mode="border", align_corners=False)[:, 0]
        return replace(seen, positions=seen.positions @ self.matrix + self.offsets, arm_cover=cover)
