"""The `Pilot` protocol for an `ObjectModel`."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gengoal.affordance.object_planner import ObjectPlanner, PlannerConfig, sample_moves
from gengoal.configs import IMAGE_SIDE
from gengoal.encoders.compositing import composite_states
from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.errors import InputError, NoPlan, choose
from gengoal.latent import is_located
from gengoal.object_model import ObjectModel
from gengoal.plans import Drawings, PlanStatus, State, Subgoal
from gengoal.policies.geometric_critic import Transitions
from gengoal.policies.object_executor import ObjectExecutor

Observations = Sequence[EncoderOutput]
_SAMPLES_PER_GOAL = 16


def _find_bounding_box(mask: Tensor) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, as shares of the image."""
    rows, columns = (indices / size for indices, size in zip(mask.nonzero().T, mask.shape, strict=True))
    margin = 3 / max(mask.shape)
    return (
        float(columns.min() - margin),
        float(rows.min() - margin),
        float(columns.max() + margin),
        float(rows.max() + margin),
    )


class ObjectPilot:
    def __init__(self, model: ObjectModel) -> None:
        self.model = model

    def perceive(
        self, pictures: list[Image.Image], goal: object = None, last: object = None
    ) -> tuple[Observations, float]:
        camera = self.model.config.camera
        observations = self.model.encoder.encode_images(
            np.stack([camera.fit(each, camera.size(IMAGE_SIDE)) for each in pictures])
        )
        return observations, max(observation.ood_score for observation in observations)

    def misfit(self, seen: Observations, strangeness: float) -> float:
        return strangeness

    def lost(self, *seen: Observations) -> bool:
        return False

    def require_generator(self, name: str | None) -> str:
        choose("generator", name := name or "diffusion", self.model.get_generators())
        return name

    def plan(
        self, start: Image.Image, goal: Image.Image, seen: Observations, generator: str, chance: torch.Generator
    ) -> tuple[PlanStatus, list[Subgoal]]:
        parts = self.model.parts
        state, goal_state = self.model.infer_states(*seen)
        if (unexplained := self.model.find_unexplained_pixels(*seen)).any():
            reason = "the images differ where there is no known object or arm"
            raise NoPlan("unreachable", reason, _find_bounding_box(unexplained))
        if goal_state.is_reached(state):
            if self.model.may_hide_object(seen[0]):
                raise NoPlan("unreachable", "the arm may hide an object in the start image; move it aside")
            return "already_at_goal", []
        plan = ObjectPlanner(self.model.get_generators()[generator], parts.critic).plan_subgoals(
            state, goal_state, chance
        )
        if not plan:
            raise NoPlan("unreachable", "no sequence of demonstrated kinds of move leads to the goal")
        draw = partial(self._draw_states, plan.states, (start, seen[0]), (goal, seen[1]))
        return "ok", Drawings(draw).subgoals(plan.reachability.tolist())

    def imagine(
        self, start: Image.Image, seen: Observations, count: int, generator: str, chance: torch.Generator
    ) -> list[Subgoal]:
        parts, space = self.model.parts, self.model.parts.space
        state = parts.relations.locate_hidden_objects(seen[0].state)
        slots = np.resize(np.flatnonzero(is_located(seen[0].state)), _SAMPLES_PER_GOAL * count)
        states = np.broadcast_to(state, (len(slots), *state.shape))
        destinations = sample_moves(
            self.model.get_generators()[generator], space, parts.relations, states, slots, chance
        )
        goals, nothing = (
            parts.relations.predict_next_states(states, slots, destinations),
            np.zeros(states.shape[:2], bool),
        )
        goals[..., 2] = parts.relations.compute_rest_heights(goals)
        moves = Transitions(parts.relations, slots, np.stack([states, goals]))
        scores = parts.critic.estimate_reachability(moves, nothing[:, 0], nothing, self.model.find_obstacles(seen[0]))
        selected: list[int] = []
        for index in np.flatnonzero(scores > 10 * PlannerConfig.min_reachability).tolist():
            others = np.concatenate([state[None], goals[selected]])
            if (space.compute_distance(others, goals[index], space.slot_classes) > 2).any(1).all():
                selected.append(index)
        draw = partial(self._draw_states, goals[selected[:count]], (start, seen[0]))
        return Drawings(draw).subgoals(scores[selected[:count]].tolist())

    def _draw_states(
        self, states: np.ndarray, *references: tuple[Image.Image, EncoderOutput]
    ) -> tuple[list[Image.Image], list[State]]:
        """Each state is (x, y, visible, height, yaw) for each object, with x and y in [-1, 1] across the image."""
        parts = self.model.parts
        visible_states = np.where(parts.relations.is_hidden(states)[..., None], np.nan, states)
        points = parts.view.project_to_image(states)
        rows = np.concatenate([points, is_located(visible_states)[..., None], states[..., 2:]], axis=-1)
        return composite_states(self.model.decoder, visible_states, *references), np.nan_to_num(rows).tolist()

    def pursue(
        self, seen: Observations, goal: Observations, generator: str | None, chance: torch.Generator
    ) -> ObjectExecutor:
        planner = ObjectPlanner(self.model.get_generators()[generator], self.model.parts.critic) if generator else None
        return ObjectExecutor(self.model, goal[-1], planner, chance)

    def state(self, seen: Observations) -> Tensor:
        return torch.from_numpy(seen[0].state)

    def _reject_key_states(self, *_: object, **__: object) -> NoReturn:
        raise InputError("a model with the objects encoder takes goal images, and no key states")

    carry_over = subgoals = frames = pursue_keys = _reject_key_states
