"""Choosing among an episode's cameras."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gengoal.data.episode import Take
from gengoal.errors import InputError
from gengoal.images import find_camera

_ON_THE_ARM = re.compile("wrist|hand|grip|finger|depth", re.IGNORECASE)


def scene_first(take: Take) -> Take:
    order = sorted(take.cameras, key=lambda name: bool(_ON_THE_ARM.search(name)))
    return replace(take, cameras={name: take.cameras[name] for name in order})


def only(take: Take, names: Sequence[str]) -> Take:
    """With those of the named cameras that it has, in that order."""
    found = [camera for name in names if (camera := find_camera(name, take.cameras))]
    if not found:
        raise InputError(f"it has no camera {' or '.join(names)}; choose from {', '.join(take.cameras)}")
    return replace(take, cameras={name: take.cameras[name] for name in found})
