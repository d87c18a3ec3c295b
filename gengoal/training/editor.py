"""`train_editor`: a LoRA that makes an image editor draw how episodes ended, from their instructions."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.data import Data, Location, load_episodes, require_outside
from gengoal.data.episode import Dataset
from gengoal.editor import FORMAT_VERSION, LORA, MAX_SIDE, NOTES, Editor
from gengoal.encoders.keypoints import as_input
from gengoal.errors import InputError, require_extra, require_range, require_seed
from gengoal.files import contents, exclusive, replacing
from gengoal.hub import quiet_loading
from gengoal.images import Camera
from gengoal.language.text import tidy
from gengoal.learned import seeded
from gengoal.networks import Losses
from gengoal.training import phases
from gengoal.training.draws import Batches, normal
from gengoal.training.loop import fit

_RANK, _BATCH, _MAX_EPISODES = 16, 4, 5000
_READING = 0.3
"""Of the time, at most."""
_DROPPED = 0.05
"""How often the text is withheld, and the picture, and both, which guidance needs."""
_WORK = "training"


@dataclass(frozen=True)
class _Pair:
    text: str
    start: Tensor
    end: Tensor


class _Adapter(nn.Module):
    """Only the LoRA is its own, so checkpoints are small and the frozen weights stay where accelerate put them."""

    def __init__(self, pipeline: Any) -> None:
        from diffusers import DDPMScheduler

        super().__init__()
        self.pipeline, self.noising = pipeline, DDPMScheduler.from_config(pipeline.scheduler.config)
        self.lora = nn.ParameterList(each for each in pipeline.unet.parameters() if each.requires_grad)

    def compute_loss(self, start: Tensor, end: Tensor, text: Tensor, noise: Tensor, share: Tensor) -> Losses:
        when = (share * self.noising.config.num_train_timesteps).long()
        noisy = torch.cat([self.noising.add_noise(end, noise, when), start], dim=1)
        wanted = (
            noise if self.noising.config.prediction_type == "epsilon" else self.noising.get_velocity(end, noise, when)
        )
        return {"noise": F.mse_loss(self.pipeline.unet(noisy, when, text).sample.float(), wanted)}


@torch.no_grad()
def _pairs(editor: Editor, dataset: Dataset, deadline: float, rng: np.random.Generator) -> list[_Pair]:
    """Each instruction with the latents of its episode's first and last pictures, as the pipeline scales them."""
    vae, pairs, camera = editor.pipeline.vae, list[_Pair](), None
    for name in (dataset.names[index] for index in rng.permutation(len(dataset))):
        if (take := dataset.open(name)).fault or not (text := tidy(take.instruction or "")):
            continue
        frames = take.frames(next(iter(take.cameras)), editor.side)
        first = last = next(frames)
        for frame in frames:
            last = frame
        camera = camera or Camera(first.shape[1], first.shape[0])
        ends = np.stack([camera.fit(Image.fromarray(each), editor.size(camera)) for each in (first, last)])
        images = 2 * as_input(torch.from_numpy(ends)).to(vae.device, vae.dtype) - 1
        start, end = vae.encode(images).latent_dist.mode().float().cpu()
        pairs.append(_Pair(text, start, end * vae.config.scaling_factor))
        if len(pairs) == _MAX_EPISODES or (len(pairs) >= _BATCH and time.monotonic() > deadline):
            break
    if not pairs:
        raise InputError("no episode has an instruction; --instructions gives them from a table")
    return pairs


def _batches(pipeline: Any, pairs: Sequence[_Pair], rng: np.random.Generator) -> Batches:
    @lru_cache(1024)
    @torch.no_grad()
    def embedded(text: str) -> Tensor:
        tokens = pipeline.tokenizer([text], padding="max_length", truncation=True, return_tensors="pt").input_ids
        return pipeline.text_encoder(tokens.to(pipeline.text_encoder.device))[0][0].cpu()

    while True:
        some, luck = [pairs[index] for index in rng.integers(len(pairs), size=_BATCH)], rng.random(_BATCH) / _DROPPED
        start, end = torch.stack([each.start for each in some]), torch.stack([each.end for each in some])
        yield {
            "start": start * torch.from_numpy((luck < 1) | (luck > 3))[:, None, None, None],
            "end": end,
            "text": torch.stack([embedded(each.text * bool(u > 2)) for each, u in zip(some, luck, strict=True)]),
            "noise": normal(rng, *end.shape),
            "share": torch.from_numpy(rng.random(_BATCH)),
        }


def _adapted(editor: Editor, seed: int) -> _Adapter:
    from accelerate import Accelerator
    from diffusers import StableDiffusionInstructPix2PixPipeline
    from diffusers.training_utils import cast_training_params
    from peft import LoraConfig

    if not isinstance(pipeline := editor.pipeline, StableDiffusionInstructPix2PixPipeline):
        raise InputError(
            f"only a StableDiffusionInstructPix2PixPipeline is fine-tuned, not a {type(pipeline).__name__}"
        )
    unet: Any = editor.pipeline.unet
    if not hasattr(unet, "peft_config"):
        with seeded(seed):
            unet.add_adapter(LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
    for name, weight in unet.named_parameters():
        weight.requires_grad_("lora_" in name)
    cast_training_params(unet)
    editor.pipeline.to(Accelerator().device)
    return _Adapter(pipeline)


def _save(editor: Editor, folder: Path) -> None:
    """The notes are written last, so a folder that has them is whole."""
    from peft import get_peft_model_state_dict

    with replacing(folder / LORA) as unfinished, quiet_loading("diffusers"):
        layers = get_peft_model_state_dict(editor.pipeline.unet)
        editor.pipeline.save_lora_weights(folder, unet_lora_layers=layers, weight_name=unfinished.name)
    with replacing(folder / NOTES) as unfinished:
        unfinished.write_text(json.dumps({"format_version": FORMAT_VERSION, "base": editor.base, "side": editor.side}))


def _require_free(folder: Path) -> None:
    names = contents(folder) if folder.is_dir() else set()
    if names - ({_WORK, LORA} if _WORK in names else set()):
        raise InputError(f"{folder} holds other files; choose a new or empty folder")


def train_editor(
    data: Data,
    out: Location,
    *,
    editor: Location,
    minutes: float = 20.0,
    side: int | None = None,
    seed: int = 0,
    cameras: str | Sequence[str] = (),
    instructions: Location | None = None,
    progress: bool = False,
) -> Path:
    """Fine-tune `editor` for about `minutes`, on pictures of up to `side` pixels. The same call resumes."""
    require_range("minutes", minutes, 0.01, 10_000)
    require_range("the side", MAX_SIDE if side is None else side, 16, MAX_SIDE)
    require_seed(seed)
    began, folder, rng = time.monotonic(), Path(out).absolute(), np.random.default_rng(seed)
    require_extra("editor", "fine-tuning an editor", "peft")
    require_outside(folder, data)
    _require_free(folder)
    dataset, opened = load_episodes(data, cameras=cameras, instructions=instructions), Editor.open(editor)
    opened = replace(opened, side=side or opened.side)
    adapter, (phase,) = _adapted(opened, seed), phases.EDITOR
    pairs = _pairs(opened, dataset, began + _READING * 60 * minutes, rng)
    with exclusive(folder):
        _require_free(folder)
        steps, seconds = min(phase.max_steps, phase.max_epochs * len(pairs)), began + 60 * minutes - time.monotonic()
        (folder / _WORK).mkdir(exist_ok=True)
        fit(adapter, _batches(opened.pipeline, pairs, rng), phase, steps, seconds, folder / _WORK, progress)
        _save(opened, folder)
        shutil.rmtree(folder / _WORK)
    return folder
