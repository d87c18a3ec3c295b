"""What a step does to a grid of patches, for models that have no object slots. The words pick the patches to change."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gengoal.encoders.patches import CHANNELS
from gengoal.language.reader import CODE, Step
from gengoal.networks import GridNet, Losses
from gengoal.patch_model import PatchModel

_KEY_FRAMES = 4


class PatchHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = GridNet(CHANNELS + CODE + 1, 48, 1 + CHANNELS)

    def forward(self, start: Tensor, codes: Tensor, share: Tensor, keep: Tensor | float = 1.0) -> Tensor:
        out = self.net(start * keep, codes, 2 * share[:, None] - 1).float()
        return torch.lerp(start, out[:, 1:], (out[:, :1] - 2).sigmoid())

    def compute_loss(self, codes: Tensor, start: Tensor, later: Tensor, share: Tensor, keep: Tensor) -> Losses:
        """Of the first few steps only, since a grid costs far more than a sentence. `keep` masks channels."""
        return {"state": 10 * (self(start, codes[: len(start)], share, keep) - later).square().mean()}

    def predict(self, model: PatchModel, state: Tensor, steps: Sequence[Step], chance: torch.Generator) -> Tensor:
        keys, shares = state[None], torch.arange(1, _KEY_FRAMES + 1).to(state) / _KEY_FRAMES
        for step in steps:
            later = self(keys[-1].expand(_KEY_FRAMES, -1, -1, -1), step.code.expand(_KEY_FRAMES, -1), shares)
            keys = torch.cat([keys, later])
        return keys
