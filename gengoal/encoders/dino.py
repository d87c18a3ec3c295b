"""The patch encoder for clutter and varied backgrounds: DINOv2's features."""

from functools import cached_property
from typing import Any

import safetensors.torch
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.patches import PATCH, PatchEncoder
from gengoal.errors import InputError
from gengoal.hub import asking_for, quiet_loading
from gengoal.networks import has_bf16

SOURCE = "facebook/dinov2-small"
LAYERS = 6
"""Of its twelve. They are stored with the model, which then needs no download."""
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class DinoEncoder(PatchEncoder):
    name, width = "pretrained", 384
    min_limit = 2.0

    def download(self) -> dict[str, Tensor]:
        """Under their published names, which transformers goes on reading whatever it calls them itself."""
        from huggingface_hub import hf_hub_download

        with asking_for(SOURCE):
            weights = safetensors.torch.load_file(hf_hub_download(SOURCE, "model.safetensors"))
        kept = (name for name in weights if not name.startswith("encoder.") or int(name.split(".")[2]) < LAYERS)
        return {name: weights[name].half() for name in kept}

    @cached_property
    def _backbone(self) -> Any:
        """transformers takes seconds to import, so it waits for the first use."""
        from transformers import Dinov2Config, Dinov2Model

        layers = len({name.split(".")[2] for name in self.pretrained if name.startswith("encoder.")})
        config = Dinov2Config(hidden_size=self.width, num_hidden_layers=layers, num_attention_heads=6, image_size=518)
        with quiet_loading():
            weights = {name: value.float() for name, value in self.pretrained.items()}
            backbone, report = Dinov2Model.from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True
            )
        if any(report.values()):
            raise InputError(f"the model's pretrained weights are not those of {SOURCE}: {report}")
        return backbone.requires_grad_(False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_backbone"}

    def features(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values)[:, None, None] for values in (_MEAN, _STD))
        with torch.autocast(images.device.type, torch.bfloat16, has_bf16(images.device.type)):
            layers = self._backbone.to(images.device)((images - mean) / std, output_hidden_states=True).hidden_states
        patches = F.layer_norm(layers[-1][:, 1:].float(), (self.width,))
        return rearrange(patches, "b (h w) c -> b h w c", h=images.shape[2] // PATCH)
