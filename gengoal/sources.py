"""Where models come from: a folder, the Hugging Face hub, or the package itself.

A folder holds one model, or several in subfolders, of which an agent uses the one that knows the scene.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from gengoal.data.store import MANIFEST
from gengoal.encoders.naming import KEYPOINTS, OBJECTS
from gengoal.errors import InputError
from gengoal.hub import download, is_hub_id
from gengoal.learned import CONFIG, LANGUAGE, WEIGHTS, reading_model, split_off
from gengoal.model import Model
from gengoal.object_model import ObjectModel
from gengoal.patch_model import PatchModel
from gengoal.robots.sim.arms import ARMS

AnyModel: TypeAlias = Model | PatchModel | ObjectModel
_MODEL_TYPES: dict[str, type[AnyModel]] = {KEYPOINTS: Model, OBJECTS: ObjectModel}

BUNDLE = Path(__file__).parent / "weights"
PRIORS = {name: BUNDLE / "priors" / name for name in ARMS}
"""They would make a guess at any picture, so they are not among the models that `BUNDLE` itself loads."""
WIPER = BUNDLE / "tools" / "wiper"
BUNDLED = {name: BUNDLE / name for name in ARMS} | {name.replace("sim", "prior"): at for name, at in PRIORS.items()}
BUNDLED["wiper"] = WIPER
BEST = "model"
"""Where an exploration folder keeps its best model."""


def _model_folders(folder: Path) -> list[Path]:
    if (folder / CONFIG).exists():
        return [folder]
    if (folder / MANIFEST).exists() and (folder / BEST).is_dir():
        return _model_folders(folder / BEST)
    return sorted(config.parent for config in folder.glob(f"*/{CONFIG}"))


def load_model(folder: Path) -> AnyModel:
    with reading_model(folder) as (config, tensors):
        model = _MODEL_TYPES.get(config.encoder, PatchModel)(config)
        model.language = split_off(tensors, LANGUAGE)
        model.restore(tensors)
    return model


def load_models(source: str | os.PathLike[str]) -> list[AnyModel]:
    """`source` is a model's or an exploration's folder, a bundled model's name, or a hub id such as `owner/name`."""
    folder = Path(source)
    if not folder.exists():
        folder = BUNDLED.get(str(source)) or _download(source)
    return [load_model(each) for each in _model_folders(folder) or [folder]]


def save_models(models: Sequence[AnyModel], folder: Path) -> None:
    if _model_folders(folder):
        raise InputError(f"{folder} already holds a model; choose a new folder")
    for index, model in enumerate(models):
        model.save(folder if len(models) == 1 else folder / str(index))


def _download(source: str | os.PathLike[str]) -> Path:
    if not is_hub_id(source):
        raise InputError(f"there is no model at {source}; give a folder, a hub id, or one of {', '.join(BUNDLED)}")
    return download(str(source), "model", [f"*{CONFIG}", f"*{WEIGHTS}"])
