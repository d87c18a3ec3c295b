"""What every kind of model has, and the folder that stores one: `model.json` and `model.safetensors`."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from gengoal.actions import ActionSpec
from gengoal.configs import ObjectModelConfig
from gengoal.encoders.discovery import MAX_OBJECTS
from gengoal.encoders.keypoints import as_input
from gengoal.encoders.naming import KEYPOINTS, require_encoder
from gengoal.encoders.wrist import CODE, WristEncoder
from gengoal.errors import InputError, require_range
from gengoal.files import replacing
from gengoal.images import Camera
from gengoal.policies.action_scale import ActionScale
from gengoal.policies.chunks import CHUNK
from gengoal.policies.targets import Targets
from gengoal.records import parse_record

FORMAT_VERSION = 7
"""Each version adds fields and tensors to the one before, and what is absent has its default."""
CONFIG, WEIGHTS = "model.json", "model.safetensors"
LANGUAGE = "language."
MAX_VECTOR = 256
"""The most values in an action, or in proprioception."""
MAX_WRIST_CAMERAS, MAX_STRIDE = 4, 100
TURN = 2
"""The values that play adds to the code for an arm: the cosine and sine of the hand's turn."""


@dataclass(frozen=True)
class ModelConfig:
    camera: Camera
    action_spec: ActionSpec
    """Of size 0 if the data had no actions."""
    objects: int
    proprio_size: int | None
    general: bool = False
    """Whether it is a broad prior, or was practised or fine-tuned from one, as opposed to trained on one scene."""
    encoder: str = KEYPOINTS
    absolute: bool = False
    aligned: bool = False
    wrist_cameras: tuple[Camera, ...] = ()
    stride: int = 1
    """For how many steps each of the policy's actions is sent."""
    play: bool = False
    """Whether it was learned from long play, which gives it another policy and a longer code for the arm."""
    registered: bool = False
    """Whether it makes up for a nudged camera."""
    object_model: ObjectModelConfig | None = None
    """For the objects encoder."""

    def __post_init__(self) -> None:
        require_encoder(self.encoder)
        require_range("the number of objects", self.objects, int(self.encoder == KEYPOINTS), MAX_OBJECTS)
        require_range("the size of an action", self.action_spec.size, 0, MAX_VECTOR)
        require_range("the size of proprioception", self.arm_size, 1, MAX_VECTOR)
        require_range("the number of wrist cameras", len(self.wrist_cameras), 0, MAX_WRIST_CAMERAS)
        require_range("the stride", self.stride, 1, MAX_STRIDE)
        for camera in (self.camera, *self.wrist_cameras):
            require_range("the camera's shorter side", min(camera.width, camera.height), 1, 2**16)

    @property
    def arm_size(self) -> int:
        return self.proprio_size or (self.action_spec.size or 1) + TURN * self.play

    @property
    def wrist_size(self) -> int:
        return CODE * bool(self.wrist_cameras)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For making modules, without disturbing the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class Learned(nn.Module):
    arm_centre: Tensor
    arm_scale: Tensor

    def __init__(self, config: ModelConfig, seed: int = 0) -> None:
        super().__init__()
        self.config, size, cameras = config, config.action_spec.size, len(config.wrist_cameras)
        self.actions = ActionScale(size)
        self.targets = Targets(size) if config.absolute else None
        with seeded(seed):
            self.wrist = WristEncoder(cameras, config.arm_size, CHUNK * size) if cameras else None
        self.register_buffer("arm_centre", torch.zeros(config.arm_size))
        self.register_buffer("arm_scale", torch.ones(config.arm_size))
        self.language: dict[str, Tensor] = {}
        """The video predictor, as it is stored. Only an instruction makes a network of it."""

    @property
    def device(self) -> torch.device:
        return self.arm_centre.device

    @property
    def holds_tool(self) -> bool:
        """Whether its gripper never opens."""
        return not self.actions.is_switch[-1]

    def copy(self, action_spec: ActionSpec | None = None) -> Self:
        twin = deepcopy(self)
        twin.config = replace(self.config, action_spec=action_spec or self.config.action_spec)
        return twin

    def pixels(self, frames: np.ndarray) -> Tensor:
        return as_input(torch.from_numpy(frames).to(self.device))

    def standardise_arm(self, proprio: Tensor) -> Tensor:
        return (proprio - self.arm_centre) / self.arm_scale

    def tensors(self) -> dict[str, Tensor]:
        """All that is stored."""
        return self.state_dict()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict(tensors)

    def halved(self) -> dict[str, Tensor]:
        """The parameters, in half precision."""
        return {name: value.detach().half() for name, value in self.named_parameters()}

    def weights(self, half: bool = False) -> bytes:
        """The contents of `model.safetensors`."""
        tensors = self.tensors() | {LANGUAGE + name: value for name, value in self.language.items()}
        tensors |= self.halved() if half else {}
        # Cloned, because the models share one state space and safetensors refuses shared storage.
        return safetensors.torch.save({k: value.cpu().contiguous().clone() for k, value in tensors.items()})

    def save(self, folder: Path, half: bool = False) -> None:
        """The config is written last, so a folder that has one is whole."""
        if (folder / CONFIG).exists():
            raise InputError(f"{folder} already holds a model; choose a new folder")
        weights = self.weights(half)
        header = {"format_version": FORMAT_VERSION, "weights_sha256": hashlib.sha256(weights).hexdigest()}
        with replacing(folder / WEIGHTS) as partial:
            partial.write_bytes(weights)
        with replacing(folder / CONFIG) as partial:
            partial.write_text(json.dumps(header | asdict(self.config), indent=2) + "\n")


@contextmanager
def reading_model(folder: Path) -> Iterator[tuple[ModelConfig, dict[str, Tensor]]]:
    """What the folder holds. A failure to make a model of that is reported as damage too."""
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            hint = "; repeat the train command to finish it" if (folder / "training").is_dir() else ""
            raise InputError(f"{folder} is not a whole model: it lacks {name}{hint}")
    try:
        fields = json.loads((folder / CONFIG).read_bytes())
        if type(version := fields["format_version"]) is not int or not 1 <= version <= FORMAT_VERSION:
            raise ValueError(f"its format is version {version!r}, and this gengoal reads 1 to {FORMAT_VERSION}")
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != fields["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is damaged: it does not match its checksum")
        settings = {key: value for key, value in fields.items() if key not in ("format_version", "weights_sha256")}
        yield parse_record(ModelConfig, settings, CONFIG), safetensors.torch.load(weights)
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / CONFIG} is damaged: {error!r}") from error
    except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot load the model in {folder}: {error}") from error


def split_off(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Remove and return the tensors under `prefix`."""
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}
