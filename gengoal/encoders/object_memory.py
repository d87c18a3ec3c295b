"""The state of a scene over time, including the objects that the arm or a container hides."""

import numpy as np

from gengoal.affordance.relations import NO_SLOT, SceneRelations
from gengoal.encoders.comparison import find_unmoved_objects
from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.encoders.sprites import SpriteDecoder
from gengoal.latent import is_located


class ObjectMemory:
    def __init__(
        self, relations: SceneRelations, decoder: SpriteDecoder, observation: EncoderOutput, state: np.ndarray
    ) -> None:
        self._relations, self._decoder, self._space = relations, decoder, observation.encoder.space
        self._last_observation, self._last_state, self.state = observation, observation.state, state
        self._is_verified = is_located(state) & ~relations.is_hidden(state[None])[0]
        """False for an object that is only assumed to be in its container."""

    def predict_state(self, slot: int, destination: np.ndarray) -> None:
        """Record that the hand released the object `slot` at `destination`."""
        self.state = self._relations.predict_next_states(self.state[None], np.array([slot]), destination[None])[0]

    def update_state(self, observation: EncoderOutput) -> np.ndarray:
        """Take the poses of the visible objects. Returns the mask of those whose absence nothing explains."""
        relations, observed = self._relations, self._space.assign_slots(observation.state, self.state)
        states = np.stack([self._last_state, observed])
        alphas = self._decoder.decode_states(states, observation.encoder.view, observation.encoder.pixel_grid)[1]
        is_unmoved = find_unmoved_objects(self._last_observation, observation, states, alphas)
        observed = np.where((is_unmoved & is_located(self._last_state))[:, None], self._last_state, observed)
        self._last_observation, self._last_state = observation, observed
        is_visible, containers = is_located(observed), relations.find_containers(self.state[None])[0]
        state = np.where(is_visible[:, None], observed, self.state)
        for slot in np.unique(containers[(containers != NO_SLOT) & ~is_visible]):
            carried = relations.predict_next_states(self.state[None], slot[None], state[slot][None])[0]
            state = np.where(((containers == slot) & ~is_visible)[:, None], carried, state)
        is_covered = np.isin(np.arange(len(state)), relations.find_supports(state[None])[0][is_visible])
        self.state, self._is_verified = state, self._is_verified | is_visible
        return is_located(state) & ~(is_visible | is_covered | relations.is_hidden(state[None])[0])

    def forget_objects(self, mask: np.ndarray, observation: EncoderOutput) -> None:
        """Give up the poses of the missing objects `mask`, unless they may still be behind the arm."""
        self.state[mask & ~(self._is_verified & observation.is_occluded(self.state))] = np.nan

    def has_moved_object(self, observation: EncoderOutput, min_distance: float) -> bool:
        """Whether an object is visible more than `min_distance` from where it was, and is gone from there."""
        observed = self._space.assign_slots(observation.state, self.state)
        is_far = np.linalg.norm(observed[:, :2] - self.state[:, :2], axis=1) > min_distance
        return bool((is_far & ~observation.is_occluded(self.state) & ~observation.is_occluded(observed)).any())
