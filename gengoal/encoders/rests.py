"""The scene between the grips of long play, with the arm taken out, and what each grip changed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gengoal.encoders.discovery import replaced, unalike

FRAMES_A_REST = 9
_APART = 20
"""Out of 255: the least gap between the values that a pixel takes in one rest and in the next."""


@dataclass(frozen=True)
class Rests:
    pictures: np.ndarray
    """uint8 (rests, height, width, 3)."""
    grips: np.ndarray
    """Grip i leads from the rest `grips[i]` to the one after it."""
    changed: np.ndarray
    """(grips, height, width)."""

    @classmethod
    def of(cls, samples: Iterable[np.ndarray], grips: np.ndarray) -> "Rests":
        """From some frames of each. The arm and its shadow pass, so a change must hold for nearly all of them."""
        low, usual, high = np.stack([np.sort(each, axis=0)[[1, len(each) // 2, -2]] for each in samples], axis=1)
        changed = np.empty((len(grips), *usual.shape[1:3]), bool)
        for index, k in enumerate(grips):
            gap = np.maximum(low[k + 1].astype(int) - high[k], low[k].astype(int) - high[k + 1]).max(2)
            changed[index] = (gap > _APART) & replaced(usual[k], usual[k + 1])
        return cls(usual, grips, changed)

    def arm_mask(self, frames: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """What shows in neither of the rests around each frame: the arm, its shadow and what it carries."""
        return unalike(frames, self.pictures[before]) & unalike(frames, self.pictures[after])
