"""What a goal image asks for, and which of that a state satisfies."""

from dataclasses import dataclass

import numpy as np
import torch

from gengoal.affordance.relations import NO_SLOT, SceneRelations
from gengoal.encoders.comparison import find_unmoved_objects
from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.errors import NoPlan
from gengoal.latent import LatentSpace, is_located


@dataclass(frozen=True)
class GoalState:
    space: LatentSpace
    relations: SceneRelations
    poses: np.ndarray
    """(slots, 4), NaN for an object that neither image shows."""
    hidden_mask: np.ndarray
    """The objects that need only be somewhere inside their container."""
    obstacles: np.ndarray
    """(count, 2): positions on unknown objects."""

    def match_objects(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two masks (batch, slots): the objects that are at some goal pose, and the goal poses that are satisfied.

        Any object satisfies the goal pose of one that is identical to it.
        """
        classes = self.space.slot_classes
        same_class = classes[:, None] == classes
        distances = self.space.compute_distance(states[:, :, None], self.poses, classes)
        matches = (distances < 1) & same_class & ~self.hidden_mask
        containers = self.relations.find_containers(states)
        goal_containers = self.relations.find_containers(self.poses[None])[0]
        inside = (
            same_class & self.hidden_mask & (containers[..., None] == goal_containers) & (goal_containers != NO_SLOT)
        )
        ranks = (np.tril(same_class, -1) & self.hidden_mask).sum(1)
        satisfied = matches.any(1) | (inside.sum(1) > ranks) | ~is_located(self.poses)
        return (matches | inside).any(2), satisfied

    def is_reached(self, state: np.ndarray) -> bool:
        return bool(self.match_objects(state[None])[1].all())


def infer_states(
    relations: SceneRelations, start: EncoderOutput, goal: EncoderOutput, obstacles: np.ndarray
) -> tuple[np.ndarray, GoalState]:
    """The start state and the goal. The arm or a container must explain each object that one image lacks.

    Raises `NoPlan` if neither does.
    """
    space, state = goal.encoder.space, start.state
    order = space.find_assignment(goal.state, state)
    poses, alphas = goal.state[order], torch.cat([start.decoded[1], goal.decoded[1][:, order]])
    is_unmoved = find_unmoved_objects(start, goal, np.stack([state, poses]), alphas)[:, None]
    state = np.where(is_unmoved & np.isnan(state), poses, state)
    poses, state = np.where(is_unmoved, state, poses), relations.locate_hidden_objects(state)
    is_unchanged = ~is_located(poses) & goal.is_occluded(state) & ~relations.is_hidden(state[None])[0]
    visible_poses = np.where(is_unchanged[:, None], state, poses)
    poses = relations.locate_hidden_objects(visible_poses)
    hidden_mask = is_located(poses) & ~is_located(visible_poses)
    if count := int((is_located(state) & ~is_located(poses) & ~relations.is_hidden(state[None])[0]).sum()):
        raise NoPlan("unreachable", f"the goal image lacks {count} of the objects, or shows them toppled")
    poses[hidden_mask & ~is_located(state)] = np.nan
    if count := int((is_located(poses) & ~is_located(state)).sum()):
        raise NoPlan("unreachable", f"{count} of the goal's objects are absent, toppled or behind the arm")
    return state, GoalState(space, relations, poses, hidden_mask & is_located(poses), obstacles)
