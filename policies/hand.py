"""What proprioception says about the hand, and how actions move it. A hand pose is (x, y, z, yaw), as an object's."""

from dataclasses import dataclass

import numpy as np

from gengoal.latent import wrap_angle


@dataclass(frozen=True)
class HandModel:
    columns: np.ndarray
    """The columns of proprioception that give x, y, z, the yaw and the fingers' gap."""
    offsets: np.ndarray
    scales: np.ndarray
    """From those columns to cells, radians and the closure. The yaw's is 0 for a hand that does not turn."""
    action_indices: np.ndarray
    """The entries of an action that move the hand."""
    responses: np.ndarray
    """(lags, len(action_indices), 4): the change of pose in each step after a unit action."""

    @property
    def has_rotation(self) -> bool:
        return bool(self.scales[3])

    def read_pose(self, proprio: np.ndarray) -> np.ndarray:
        values = (proprio[..., self.columns[:4]] - self.offsets[:4]) * self.scales[:4]
        return np.concatenate([values[..., :3], wrap_angle(values[..., 3:])], axis=-1)

    def read_closure(self, proprio: np.ndarray) -> np.ndarray:
        """0 for open fingers, and 1 for fingers on an object of the usual width."""
        return (proprio[..., self.columns[4]] - self.offsets[4]) * self.scales[4]

    def compute_actions(self, displacement: np.ndarray) -> np.ndarray:
        """The entries `action_indices` of an action that, once it has taken full effect, changes the pose so."""
        return displacement @ np.linalg.pinv(self.responses.sum(0))

    def predict_pending_displacement(self, recent_actions: np.ndarray) -> np.ndarray:
        """What `recent_actions` (lags - 1, len(action_indices)), the newest first, have yet to move the hand by."""
        remaining_responses = self.responses[::-1].cumsum(0)[::-1][1:]
        return np.einsum("la,lap->p", recent_actions, remaining_responses)
