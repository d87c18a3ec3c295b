"""Containment and support between objects, from their poses. States have the shape (batch, slots, 4)."""

from dataclasses import dataclass

import numpy as np

from gengoal.latent import is_located, rotate_points, to_local_frame, to_world_frame

NO_SLOT = -1
INTERIOR_RADIUS, _SUPPORT_RADIUS, _OVERLAP_RADIUS, _MIN_ELEVATION = 0.5, 0.8, 0.65, 0.3
"""As shares of `SceneRelations.spacing`."""


@dataclass(frozen=True)
class SceneRelations:
    slot_classes: np.ndarray
    spacing: np.ndarray
    """The least usual distance between two objects that stand side by side."""
    base_heights: np.ndarray
    """For each class, its z when it stands on the table."""
    stack_heights: np.ndarray
    """For each class, its least usual z on top of another object, or NaN if it was never stacked."""
    needs_support: np.ndarray
    """For each class, whether it is only ever above the table on or in another object, as opposed to on a shelf."""
    interior_offsets: np.ndarray
    """(count, 4): poses of contents in their container's frame, the most central first."""
    interior_classes: np.ndarray
    """(count, 2): the container's class and the content's, for each of those."""
    container_poses: np.ndarray
    """(count, 4): poses of containers that held something."""
    container_classes: np.ndarray
    container_hides: np.ndarray
    """Whether the contents were hidden at each of those poses."""
    container_shuts: np.ndarray
    """Whether they were also out of the hand's reach. A deep container hides its contents while it is open."""

    def list_container_slots(self) -> list[int]:
        return np.flatnonzero(np.isin(self.slot_classes, self.interior_classes[:, 0])).tolist()

    def get_interior_offsets(self, container: int, content: int | None = None) -> np.ndarray:
        """For the slot `container`. With `content`, only the offsets at which that slot's class was seen."""
        mask = self.interior_classes[:, 0] == self.slot_classes[container]
        if content is not None:
            mask &= self.interior_classes[:, 1] == self.slot_classes[content]
        return self.interior_offsets[mask]

    def find_containers(self, states: np.ndarray) -> np.ndarray:
        """(batch, slots): the slot that each object is in, or `NO_SLOT`."""
        containers = np.full(states.shape[:2], NO_SLOT)
        for slot in self.list_container_slots():
            interior, radius = self.get_interior_offsets(slot)[:, :2], INTERIOR_RADIUS * self.spacing
            offsets = rotate_points(states[..., :2] - states[:, slot, None, :2], -states[:, slot, None, 3])
            inside = ((offsets > interior.min(0) - radius) & (offsets < interior.max(0) + radius)).all(-1)
            inside[inside] = (np.linalg.norm(offsets[inside][:, None] - interior, axis=2) < radius).any(1)
            containers[inside & (self.slot_classes != self.slot_classes[slot])] = slot
        return containers

    def _look_up_containers(self, states: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """(batch, slots): for each container, that of `flags` whose pose is nearest. False for other objects."""
        result = np.zeros(states.shape[:2], bool)
        for slot in self.list_container_slots():
            if (mask := self.container_classes == self.slot_classes[slot]).any():
                distances = np.square(states[:, slot, None, :3] - self.container_poses[mask, :3]).sum(-1)
                result[:, slot] = flags[mask][distances.argmin(1)] & is_located(states[:, slot])
        return result

    def hides_contents(self, states: np.ndarray) -> np.ndarray:
        return self._look_up_containers(states, self.container_hides)

    def is_shut(self, states: np.ndarray) -> np.ndarray:
        return self._look_up_containers(states, self.container_shuts)

    def is_hidden(self, states: np.ndarray) -> np.ndarray:
        containers = self.find_containers(states)
        return (containers != NO_SLOT) & np.take_along_axis(self.hides_contents(states), containers, axis=1)

    def find_supports(self, states: np.ndarray) -> np.ndarray:
        """(batch, slots): the slot that each object stands on, or `NO_SLOT`."""
        elevations = states[..., 2] - self.base_heights[self.slot_classes]
        distances = np.linalg.norm(states[:, :, None, :2] - states[:, None, :, :2], axis=-1)
        is_below = elevations[:, :, None] - elevations[:, None] > _MIN_ELEVATION * self.spacing
        is_support = is_below & (distances < _SUPPORT_RADIUS * self.spacing)
        highest = np.where(is_support, elevations[:, None], -np.inf).argmax(2)
        return np.where(is_support.any(2), highest, NO_SLOT)

    def compute_rest_heights(self, states: np.ndarray) -> np.ndarray:
        """(batch, slots): each object's z, or its base height if it has nothing but the table to stand on."""
        is_held_up = (self.find_supports(states) != NO_SLOT) | (self.find_containers(states) != NO_SLOT)
        is_on_table = ~is_held_up & self.needs_support[self.slot_classes] & is_located(states)
        return np.where(is_on_table, self.base_heights[self.slot_classes], states[..., 2])

    def find_overlaps(self, state: np.ndarray) -> np.ndarray:
        """For `state` (slots, 4): the objects that are too near to a lower one to stand beside it."""
        elevations = state[:, 2] - self.base_heights[self.slot_classes]
        is_near = np.linalg.norm(state[:, None, :2] - state[:, :2], axis=2) < _OVERLAP_RADIUS * self.spacing
        is_stackable = ~np.isnan(self.stack_heights[self.slot_classes])
        is_above = is_stackable[:, None] & ((elevations[:, None] > elevations) | ~is_stackable)
        return (is_near & is_above).any(1) & (self.find_containers(state[None])[0] == NO_SLOT)

    def predict_next_states(self, states: np.ndarray, slots: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Move one object of each state to its destination (batch, 4), with its contents."""
        rows = np.arange(len(states))
        carried = to_world_frame(to_local_frame(states, states[rows, slots, None]), destinations[:, None])
        next_states = np.where((self.find_containers(states) == slots[:, None])[..., None], carried, states)
        next_states[rows, slots] = destinations
        return next_states

    def locate_hidden_objects(self, state: np.ndarray) -> np.ndarray:
        """`state` (slots, 4), with each unlocated object inside a closed container that has held its class."""
        state = state.copy()
        for container in np.flatnonzero(self.hides_contents(state[None])[0]).tolist():
            for slot in np.flatnonzero(~is_located(state)).tolist():
                if len(offsets := self.get_interior_offsets(container, slot)):
                    state[slot] = to_world_frame(offsets[0], state[container])
        return state
