"""Check that the objects found account for what the hand moves in episodes that training did not use."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from gengoal.affordance.relations import SceneRelations
from gengoal.latent import is_located
from gengoal.object_model import ObjectModel
from gengoal.pictures import DISPLAY_SIDE, sheet
from gengoal.training.objects.demonstrations import Demonstrations
from gengoal.training.objects.segmentation import BEFORE_COUNT

_MAX_ERROR = 2.0
"""In position tolerances."""
_MAX_SHOWN = 6


@dataclass(frozen=True)
class Validation:
    """One row for each segment."""

    errors: np.ndarray
    """(segments, 2, 2): before and after, the position and yaw errors of the object nearest to the hand's contact."""
    is_explained: np.ndarray
    """Whether an object is found at both contacts, and the objects and the arm explain the whole change."""
    missed_panels: list[tuple[str, Image.Image]]

    def describe(self, cells_per_unit: float) -> str:
        text = f"the objects account for {self.is_explained.sum()} of {len(self.is_explained)} moves"
        if not self.is_explained.any():
            return text
        position, yaw = np.nanquantile(self.errors[self.is_explained], 0.9, axis=(0, 1))
        errors = f"{position / cells_per_unit:.2g} units of proprioception and {np.degrees(yaw):.1f} degrees"
        return f"{text}, within {errors} of the hand at the 90th percentile"

    def draw_misses(self) -> Image.Image:
        return sheet(self.missed_panels, columns=4)


def _mark_contact(frame: np.ndarray, point: np.ndarray) -> Image.Image:
    """`point` is in normalised image coordinates."""
    image = Image.fromarray(frame).resize((DISPLAY_SIDE, DISPLAY_SIDE * frame.shape[0] // frame.shape[1]))
    x, y = (point + 1) / 2 * image.size
    ImageDraw.Draw(image).ellipse((x - 16, y - 16, x + 16, y + 16), outline="red", width=2)
    return image


def _is_inside_container(relations: SceneRelations, states: np.ndarray, contacts: np.ndarray) -> np.ndarray:
    """For each side, whether a missing object would be hidden if it were at the hand's contact."""
    is_missing = ~is_located(states)
    return (relations.is_hidden(np.where(is_missing[..., None], contacts[:, None], states)) & is_missing).any(1)


def validate_model(model: ObjectModel, data: Demonstrations) -> Validation:
    space, view, encoder = model.parts.space, model.parts.view, model.encoder
    errors, is_explained, panels = [], [], list[tuple[str, Image.Image]]()
    for frames, contacts in zip(
        data.keyframes[:, [0, BEFORE_COUNT]], data.get_contact_poses(model.parts.hand), strict=True
    ):
        observations = encoder.encode_images(frames)
        states = np.stack([observation.state for observation in observations])
        distances = np.nan_to_num(np.linalg.norm(states[..., :3] - contacts[:, None, :3], axis=2), nan=np.inf)
        slots = distances.argmin(1)
        errors.append(
            np.column_stack(
                [distances.min(1), space.compute_yaw_errors(states[[0, 1], slots], contacts, space.slot_classes[slots])]
            )
        )
        is_hidden = _is_inside_container(model.parts.relations, states, contacts)
        errors[-1][is_hidden] = np.nan
        is_found = ((distances.min(1) < _MAX_ERROR * space.tolerances[0]) | is_hidden).all() and not is_hidden.all()
        is_explained.append(is_found and model.explains_difference(*observations))
        if not is_explained[-1] and len(panels) < 2 * _MAX_SHOWN:
            panels += zip(("before", "after"), map(_mark_contact, frames, view.project_to_image(contacts)), strict=True)
    return Validation(np.array(errors), np.array(is_explained), panels)
