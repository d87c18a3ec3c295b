"""A goal shown by one video, after NTP and NTG."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from gengoal.data.video import describe, video_frames
from gengoal.errors import InputError, NoPlan
from gengoal.goals.source import Outset
from gengoal.images import ENCODER_SIDE, Camera
from gengoal.pictures import run_view

if TYPE_CHECKING:
    from torch import Tensor

MAX_MINUTES, MAX_STEPS = 10, 20
_RATE = 15
"""A faster video is thinned to between this many frames a second and twice as many."""
_BATCH = 128


class Demonstration:
    def __init__(self, video: str | os.PathLike[str]) -> None:
        self.path = Path(video)
        if not self.path.is_file():
            raise InputError(f"there is no video at {video}")
        count, rate = describe(self.path)
        self._stride, self._max_frames = max(int((rate or 0) // _RATE), 1), round(60 * MAX_MINUTES * (rate or _RATE))
        self._require_short(count)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def _require_short(self, frames: int) -> None:
        if frames > self._max_frames:
            raise InputError(f"{self.path} is too long: the limit is {MAX_MINUTES} minutes")

    def _frames(self, camera: Camera) -> Iterator[np.ndarray]:
        for number, frame in enumerate(video_frames(self.path, 8 * ENCODER_SIDE)):
            self._require_short(number)
            if number % self._stride == 0:
                yield camera.fit(Image.fromarray(run_view(frame)), camera.encoder_size)

    def propose(self, outset: Outset) -> "Tensor":
        import torch

        from gengoal.affordance.key_states import key_states
        from gengoal.affordance.places import Places
        from gengoal.encoders.tracking import track
        from gengoal.model import Model

        if not isinstance(model := outset.model, Model):
            raise InputError("only a keypoint model follows a demonstration video; give this one a goal picture")
        frames, parts = self._frames(model.config.camera), []
        while batch := list(islice(frames, _BATCH)):
            seen, strangeness = model.perceive(np.stack(batch), outset.seen)
            parts.append((seen.state, seen.arm_cover, strangeness <= 1))
        if not parts:
            raise InputError(f"{self.path} has no frames")
        states, cover, familiar = map(torch.cat, zip(*parts, strict=True))
        if 2 * familiar.sum() <= len(familiar):
            raise NoPlan("unfamiliar_scene", f"{self.path} does not show the model's scene from the model's camera")
        states = track(states[familiar], cover[familiar], np.array([int(familiar.sum())]))
        if (steps := len(keys := key_states(Places(model), states)) - 1) > MAX_STEPS:
            raise InputError(f"{self.path} shows {steps} steps, and the limit is {MAX_STEPS}")
        if not steps:
            raise InputError(f"nothing happens in {self.path}: no object goes from one place to another")
        return keys
