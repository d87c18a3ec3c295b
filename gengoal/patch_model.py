"""A model on a grid of patch features, for scenes whose objects the keypoint encoders cannot tell apart."""

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.infill import InfillGenerator
from gengoal.encoders.naming import patch_encoder
from gengoal.encoders.patches import PatchDecoder
from gengoal.learned import Learned, ModelConfig, seeded, split_off
from gengoal.policies.patch_policy import DistanceCritic, PatchPolicy

_PRETRAINED = "pretrained."


class PatchModel(Learned):
    def __init__(self, config: ModelConfig, seed: int = 0) -> None:
        super().__init__(config, seed)
        with seeded(seed):
            self.encoder = patch_encoder(config.encoder)()
            self.decoder = PatchDecoder(32) if self.encoder.compact else PatchDecoder()
            self.affordance, self.critic = InfillGenerator(), DistanceCritic()
            self.policy = PatchPolicy(config.arm_size, config.action_spec.size, config.wrist_size)
        self.eval()

    def paint(self, start: Image.Image, goal: Image.Image, states: Tensor, weights: Tensor) -> list[Image.Image]:
        """The two photos, blended as the generator blended their states, under the decoder's drawing of what is new."""
        size, photos = (start.height, start.width), self.pixels(np.stack([np.array(start), np.array(goal)]))
        weights, drawn = (F.interpolate(each, size, mode="bicubic") for each in (weights, self.decoder(states)))
        weights = (weights.clamp(min=1e-3) * weights.new_tensor([1, 1, 2])[:, None, None]) ** 2
        weights = weights / weights.sum(1, keepdim=True)
        pictures = torch.einsum("nkhw,kchw->nchw", weights[:, :2], photos) + weights[:, 2:] * drawn
        return list(
            map(Image.fromarray, rearrange(pictures.clamp(0, 1) * 255, "n c h w -> n h w c").byte().cpu().numpy())
        )

    def tensors(self) -> dict[str, Tensor]:
        pretrained = {_PRETRAINED + name: value for name, value in self.encoder.pretrained.items()}
        return self.state_dict() | pretrained | (self.halved() if self.encoder.compact else {})

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.encoder.pretrained = split_off(tensors, _PRETRAINED)
        self.load_state_dict(tensors)
