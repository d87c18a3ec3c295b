"""A pretrained image editor: an InstructPix2Pix-style diffusers pipeline, perhaps with a LoRA from `train_editor`."""

import inspect
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from gengoal.errors import InputError, require_extra, require_range
from gengoal.hub import asking_for, is_hub_id, quiet_loading
from gengoal.images import Camera
from gengoal.networks import has_bf16

NOTES, LORA = "editor.json", "pytorch_lora_weights.safetensors"
FORMAT_VERSION = 1
MAX_SIDE = 1024
_LIBRARIES = (None, "diffusers", "transformers", "stable_diffusion")
"""diffusers imports whatever module a pipeline's index names."""
_HEADROOM = 2
"""The GPU memory that sampling takes, in sizes of the weights."""


def _pipeline(source: str) -> Any:
    from diffusers import DiffusionPipeline

    if not Path(source).is_dir() and not is_hub_id(source):
        raise InputError(f"there is no image editor at {source}; give a folder or a hub id")
    with asking_for(source), quiet_loading("diffusers"):
        index = DiffusionPipeline.load_config(source)
    parts = [part for part in index.values() if isinstance(part, list)]
    if not isinstance(index.get("_class_name"), str) or any(len(p) != 2 or p[0] not in _LIBRARIES for p in parts):
        raise InputError(f"{source} needs code from outside diffusers and transformers, which is not run")
    dtype = torch.bfloat16 if torch.cuda.is_available() and has_bf16("cuda") else torch.float32
    with asking_for(source), quiet_loading("diffusers"):
        pipeline = DiffusionPipeline.from_pretrained(source, use_safetensors=True).to(dtype)
    if not {"image", "prompt"} <= inspect.signature(pipeline.__call__).parameters.keys():
        raise InputError(f"{source} is a {type(pipeline).__name__}, which does not edit a picture by an instruction")
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


@dataclass(frozen=True)
class Editor:
    pipeline: Any
    base: str
    """The hub id or absolute folder of the pipeline."""
    side: int
    """The longer side of the pictures that it works on."""

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> "Editor":
        """On the CPU."""
        folder = Path(source)
        if not (folder / NOTES).exists():
            pipeline = _pipeline(base := str(folder.absolute()) if folder.exists() else os.fspath(source))
            cells = pipeline.unet.config.sample_size if hasattr(pipeline, "unet") else None
            return cls(pipeline, base, min(cells * pipeline.vae_scale_factor, MAX_SIDE) if cells else MAX_SIDE)
        require_extra("editor", "a fine-tuned editor", "peft")
        try:
            notes = json.loads((folder / NOTES).read_bytes())
            require_range("its format version", notes["format_version"], 1, FORMAT_VERSION)
            require_range("its side", notes["side"], 16, MAX_SIDE)
            editor = cls(_pipeline(notes["base"]), notes["base"], notes["side"])
            with quiet_loading("diffusers"):
                editor.pipeline.load_lora_weights(str(folder), weight_name=LORA, adapter_name="default")
        except (KeyError, TypeError, ValueError, OSError, RuntimeError) as error:
            raise InputError(f"cannot load the editor in {folder}: {error}") from error
        return editor

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Editor":
        """Placed by accelerate. On a GPU that is too small, each network waits on the CPU for its turn."""
        from accelerate import Accelerator
        from accelerate.utils import compute_module_sizes

        editor, device = cls.open(source), Accelerator().device
        networks = [each for each in editor.pipeline.components.values() if isinstance(each, torch.nn.Module)]
        size = sum(compute_module_sizes(network)[""] for network in networks)
        if device.type == "cuda" and _HEADROOM * size > torch.cuda.mem_get_info(device)[0]:
            editor.pipeline.enable_model_cpu_offload(device=device)
        else:
            editor.pipeline.to(device)
        return editor

    def size(self, camera: Camera) -> tuple[int, int]:
        """In whole cells of the latent image."""
        cell, scale = self.pipeline.vae_scale_factor, self.side / max(camera.width, camera.height)
        return cell * max(round(camera.width * scale / cell), 1), cell * max(round(camera.height * scale / cell), 1)

    def edit(self, picture: Image.Image, camera: Camera, text: str, steps: int, chance: torch.Generator) -> Image.Image:
        image = Image.fromarray(camera.fit(picture, self.size(camera)))
        with quiet_loading("diffusers"):
            edited = self.pipeline(prompt=text, image=image, num_inference_steps=steps, generator=chance).images[0]
        return edited.resize(camera.size(self.side))
