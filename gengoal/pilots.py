"""How an agent uses a model. There is one pilot for each kind of state: keypoints, patches and objects."""

from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gengoal.affordance.chains import find_chain
from gengoal.affordance.course import Course
from gengoal.affordance.infill import NOISE
from gengoal.affordance.key_states import in_between
from gengoal.affordance.planner import MIN_REACHABILITY, find_route
from gengoal.affordance.rivals import RIVALS
from gengoal.affordance.routes import Proposer
from gengoal.affordance.sampling import sample_goals
from gengoal.encoders.keypoints import Percept
from gengoal.encoders.patches import difference, picture_size
from gengoal.encoders.tracking import reconcile
from gengoal.errors import InputError, choose
from gengoal.model import Model
from gengoal.object_model import ObjectModel
from gengoal.object_pilot import ObjectPilot
from gengoal.patch_model import PatchModel
from gengoal.plans import Drawings, PlanStatus, State, Subgoal
from gengoal.policies.course_executor import CourseExecutor
from gengoal.policies.executor import Executor, Status
from gengoal.policies.patch_executor import PatchExecutor, verdict
from gengoal.states import of_object

_SAME_TABLE, _MISSING_COST = 0.7, 0.27
"""The strangeness up to which a practised model is taken over its prior, and what each missing object adds."""


class Pursuit(Protocol):
    """One attempt at one goal."""

    status: Status

    def act(self, seen: Any, proprio: Tensor | None, wrist: Tensor) -> Tensor: ...

    def hold(self) -> Tensor: ...


class Pilot(Protocol):
    """What `perceive` returns first is the pilot's own, and is only handed back to it."""

    def perceive(self, pictures: list[Image.Image], goal: Any = None, last: Any = None) -> tuple[Any, float]:
        """What the pictures show, and their strangeness, which is over 1 for a scene that the model does not know.

        `goal` and `last` are what it returned for the goal, and for the frame before if that was not strange.
        """

    def misfit(self, seen: Any, strangeness: float) -> float:
        """The lowest among an agent's models is chosen."""

    def lost(self, *seen: Any) -> bool:
        """Whether the scene is known but what the model acts on is not in it."""

    def require_generator(self, name: str | None) -> str:
        """The name, or for None that of the generator for goals which nobody asked for."""

    def plan(
        self, start: Image.Image, goal: Image.Image, seen: Any, generator: str, chance: torch.Generator
    ) -> tuple[PlanStatus, list[Subgoal]]: ...

    def imagine(
        self, start: Image.Image, seen: Any, count: int, generator: str, chance: torch.Generator
    ) -> list[Subgoal]: ...

    def pursue(self, seen: Any, goal: Any, generator: str | None, chance: torch.Generator) -> Pursuit:
        """With no generator, the policy is handed the goal."""

    def state(self, seen: Any) -> Tensor:
        """Of the first picture."""

    def carry_over(self, keys: Tensor, state: Tensor, chance: torch.Generator) -> Tensor:
        """`state`, and the states by which to do from there what a goal source's `keys` show."""

    def subgoals(self, start: Image.Image, states: Tensor) -> list[Subgoal]:
        """Here and in the next, `start` shows the first of `states`."""

    def frames(self, start: Image.Image, states: Tensor) -> list[Image.Image]: ...

    def pursue_keys(self, seen: Any, keys: Tensor, generator: str | None, chance: torch.Generator) -> Pursuit: ...


def perceive(
    model: Model, pictures: list[Image.Image], like: Percept | None = None, last: Percept | None = None
) -> tuple[Percept, float]:
    camera = model.config.camera
    frames = np.stack([camera.fit(picture, camera.encoder_size) for picture in pictures])
    seen, strangeness = model.perceive(frames, like, last)
    return seen, float(strangeness.max())


class KeypointPilot:
    def __init__(self, model: Model) -> None:
        self.model = model

    def perceive(
        self, pictures: list[Image.Image], goal: Percept | None = None, last: Percept | None = None
    ) -> tuple[Percept, float]:
        return perceive(self.model, pictures, goal, last)

    def misfit(self, seen: Percept, strangeness: float) -> float:
        """A broad prior fits any table passably. To beat it, a model practised from one must also find its objects."""
        if not self.model.config.general:
            return strangeness
        missing = int((seen.tracked & (seen.visibility <= 0).all(0)).sum())
        return 1.0 if self.model.broad else (strangeness + _MISSING_COST * missing) / _SAME_TABLE

    def lost(self, *seen: Percept) -> bool:
        shown = (torch.cat([each.visibility for each in seen]) > 0).any(0)
        return bool(2 * shown.sum() < seen[0].tracked.sum().clamp(min=1))

    def proposer(self, name: str) -> Proposer:
        """A rival is learned when it is first asked for."""
        model = self.model
        if name not in RIVALS:
            choose("generator", name, dict.fromkeys(["cvae", "diffusion", *RIVALS]))
            return Proposer(model.generator(name))
        if name not in model.rivals:
            from gengoal.training.rivals import learn_rival  # It needs Lightning, which is slow to import.

            model.rivals[name] = learn_rival(model, RIVALS[name])
        return Proposer(model.affordance, model.rivals[name])

    def require_generator(self, name: str | None) -> str:
        self.proposer(name := name or ("diffusion" if self.model.diffusion else "cvae"))
        return name

    def plan(
        self, start: Image.Image, goal: Image.Image, seen: Percept, generator: str, chance: torch.Generator
    ) -> tuple[PlanStatus, list[Subgoal]]:
        model = self.model
        now, wanted = reconcile(model.space, seen.state, seen.arm_cover)
        if (model.space.gaps(now, wanted) < 1).all():
            return "already_at_goal", []
        route = find_route(self.proposer(generator).problem(model.critic, now, wanted, MIN_REACHABILITY), chance)
        return ("ok", self._drawn(start, now, route.states, route.reachability)) if route else ("unreachable", [])

    def imagine(
        self, start: Image.Image, seen: Percept, count: int, generator: str, chance: torch.Generator
    ) -> list[Subgoal]:
        model, now = self.model, seen.state[0]
        goals = sample_goals(model.generator(generator), model.critic, now, 64 + 4 * count, chance).varied(count)
        return self._drawn(start, now, goals.states, goals.reachability) if goals else []

    def pursue(self, seen: Percept, goal: Percept, generator: str | None, chance: torch.Generator) -> Executor:
        states, cover = torch.cat([seen.state, goal.state]), torch.cat([seen.arm_cover, goal.arm_cover])
        now, wanted = reconcile(self.model.space, states, cover)
        return Executor(self.model, now, wanted, chance, self.proposer(generator) if generator else None)

    def state(self, seen: Percept) -> Tensor:
        return seen.state[0]

    def carry_over(self, keys: Tensor, state: Tensor, chance: torch.Generator) -> Tensor:
        return Course(self.model, keys, chance).rehearse(state)

    def subgoals(self, start: Image.Image, states: Tensor) -> list[Subgoal]:
        lead = self.model.space.lead(states[:-1], states[1:])
        return self._drawn(
            start, states[0], states[1:], self.model.critic(states[:-1], lead, of_object(states[1:], lead))
        )

    def frames(self, start: Image.Image, states: Tensor) -> list[Image.Image]:
        return self.model.paint(start, states[0], in_between(self.model.space, states))

    def pursue_keys(self, seen: Percept, keys: Tensor, generator: str | None, chance: torch.Generator) -> Executor:
        model, now = self.model, seen.state[0]
        if not generator:
            return Executor(model, now, self.carry_over(keys, now, chance)[-1], chance, None)
        return CourseExecutor(Course(model, keys, chance), now, self.proposer(generator))

    def _drawn(self, picture: Image.Image, start: Tensor, states: Tensor, reachability: Tensor) -> list[Subgoal]:
        return Drawings(partial(self._draw, picture, start, states)).subgoals(reachability.tolist())

    @torch.inference_mode()
    def _draw(self, picture: Image.Image, start: Tensor, states: Tensor) -> tuple[list[Image.Image], list[State]]:
        return self.model.paint(picture, start, states), self.model.placed(picture, states)[..., :3].tolist()


class PatchPilot:
    def __init__(self, model: PatchModel) -> None:
        self.model = model

    def perceive(self, pictures: list[Image.Image], goal: object = None, last: object = None) -> tuple[Tensor, float]:
        camera = self.model.config.camera
        frames = np.stack([camera.fit(picture, picture_size(camera)) for picture in pictures])
        states, strangeness = self.model.encoder(self.model.pixels(frames))
        return states, float(strangeness.max())

    def misfit(self, seen: Tensor, strangeness: float) -> float:
        return strangeness

    def lost(self, *seen: Tensor) -> bool:
        return False

    def require_generator(self, name: str | None) -> str:
        if name not in (None, "cvae"):
            raise InputError(f"a model on pretrained features has only the generator cvae, not {name!r}")
        return "cvae"

    def plan(
        self, start: Image.Image, goal: Image.Image, seen: Tensor, generator: str, chance: torch.Generator
    ) -> tuple[PlanStatus, list[Subgoal]]:
        if (status := verdict(self.model, seen[:1], seen[1:])) != "running":
            return "already_at_goal" if status == "reached" else "unreachable", []
        chain = find_chain(self.model.affordance, self.model.critic, seen[:1], seen[1:], chance)
        return "ok", self._drawn(start, goal, chain.states, chain.weights, chain.reachability)

    def imagine(
        self, start: Image.Image, seen: Tensor, count: int, generator: str, chance: torch.Generator
    ) -> list[Subgoal]:
        starts, noise = seen.expand(count, -1, -1, -1), torch.randn(count, NOISE, generator=chance).to(seen)
        states, weights = self.model.affordance(starts, None, seen.new_full((count,), 0.5), noise)
        return self._drawn(start, start, states, weights, self.model.critic(starts, states))

    def pursue(self, seen: Tensor, goal: Tensor, generator: str | None, chance: torch.Generator) -> PatchExecutor:
        return PatchExecutor(self.model, seen, goal, chance, planning=generator is not None)

    def state(self, seen: Tensor) -> Tensor:
        return seen[0]

    def carry_over(self, keys: Tensor, state: Tensor, chance: torch.Generator) -> Tensor:
        return torch.cat([state[None], keys[1:]])

    def subgoals(self, start: Image.Image, states: Tensor) -> list[Subgoal]:
        return self._drawn(start, start, states[1:], self._newness(states), self.model.critic(states[:-1], states[1:]))

    def frames(self, start: Image.Image, states: Tensor) -> list[Image.Image]:
        shares = states.new_tensor([0.5, 1])[:, None, None, None]
        between = torch.lerp(states[:-1, None], states[1:, None], shares).flatten(0, 1)
        return self.model.paint(start, start, between, self._newness(torch.cat([states[:1], between])))

    def pursue_keys(self, seen: Tensor, keys: Tensor, generator: str | None, chance: torch.Generator) -> PatchExecutor:
        return self.pursue(seen, keys[-1:], generator, chance)

    def _newness(self, states: Tensor) -> Tensor:
        """The weights that draw anew what differs from the first state."""
        new = (difference(states[1:], states[:1]) / self.model.critic.tolerance / 3).clamp(max=1)
        return torch.cat([1 - new, torch.zeros_like(new), new], dim=1)

    def _drawn(
        self, start: Image.Image, goal: Image.Image, states: Tensor, weights: Tensor, reachability: Tensor
    ) -> list[Subgoal]:
        return Drawings(partial(self._draw, start, goal, states, weights)).subgoals(reachability.tolist())

    @torch.inference_mode()
    def _draw(
        self, start: Image.Image, goal: Image.Image, states: Tensor, weights: Tensor
    ) -> tuple[list[Image.Image], list[State]]:
        return self.model.paint(start, goal, states, weights), states.flatten(2).mT.tolist()


def pilot_of(model: Model | PatchModel | ObjectModel) -> Pilot:
    if isinstance(model, ObjectModel):
        return ObjectPilot(model)
    return KeypointPilot(model) if isinstance(model, Model) else PatchPilot(model)
