"""Patch encoders by name: gengoal's, those that the program has defined, and those of installed packages."""

from gengoal.encoders.dino import DinoEncoder
from gengoal.encoders.patches import PatchEncoder
from gengoal.encoders.pixels import PixelEncoder
from gengoal.errors import InputError

KEYPOINTS, PRETRAINED, PIXELS = "keypoints", DinoEncoder.name, PixelEncoder.name
OBJECTS = "objects"
_GROUP = "gengoal.encoders"


def patch_encoder(name: str) -> type[PatchEncoder]:
    """A model's folder gives the name, so only a package that has offered an encoder by it is imported."""
    if name in PatchEncoder.defined:
        return PatchEncoder.defined[name]
    from importlib.metadata import entry_points

    if name in (offered := entry_points(group=_GROUP)).names:
        return offered[name].load()
    known = ", ".join([KEYPOINTS, OBJECTS, *sorted({*PatchEncoder.defined, *offered.names})])
    raise InputError(f"unknown encoder {name!r}; choose from {known}, or define or install it first")


def require_encoder(name: str) -> None:
    if name not in (KEYPOINTS, OBJECTS):
        patch_encoder(name)
