"""What a goal source is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from PIL import Image

from gengoal.images import Picture

if TYPE_CHECKING:
    import torch

    from gengoal.sources import AnyModel


@dataclass(frozen=True)
class Outset:
    picture: Image.Image
    """How things are, as it was given."""
    model: "AnyModel"
    """The one that knows this scene."""
    seen: Any
    """What its pilot perceives in the picture."""
    state: "torch.Tensor"
    chance: "torch.Generator"


@runtime_checkable
class GoalSource(Protocol):
    def propose(self, outset: Outset) -> "Sequence[Picture] | torch.Tensor":
        """Goal pictures for the critic to pick from, or key states to go through, of which the first is their start.

        It raises `InputError` for a request that is no task, and `NoPlan` for one that cannot be done here.
        """
