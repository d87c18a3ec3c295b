"""`Agent`: plan from a picture to a goal, imagine goals, or act towards one."""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from gengoal.actions import ActionSpec
from gengoal.affordance.rivals import RIVALS
from gengoal.encoders.keypoints import Percept
from gengoal.encoders.wrist import WRIST_SIDE
from gengoal.errors import InputError, choose, require_range, require_seed
from gengoal.files import select_paths
from gengoal.goals.source import GoalSource
from gengoal.images import PLANNING_SIDE, Picture, read_camera_image, read_picture, read_scene_image
from gengoal.model import Model
from gengoal.pilots import Pursuit, pilot_of
from gengoal.planning import consult, for_display, plan_between
from gengoal.plans import Imagined, Plan, PlanStatus, Prediction
from gengoal.policies.carry import Carry
from gengoal.policies.executor import Executor, Status
from gengoal.policies.object_executor import ObjectExecutor
from gengoal.sources import BUNDLE, AnyModel, load_models, save_models
from gengoal.threads import one_thread

PLANNERS = {"mppi": True, "none": False}
MAX_IMAGINED = 256
_MAX_STRANGE_FRAMES = 5
_VERDICTS: dict[PlanStatus, Status | None] = {
    "ok": None,
    "already_at_goal": "reached",
    "unreachable": "unreachable",
    "unfamiliar_scene": "unfamiliar_scene",
}


class Agent:
    """Given several models, it uses the one that knows the scene in the pictures best."""

    def __init__(self, *models: AnyModel) -> None:
        self.models = models
        self.model = models[0]
        """The model that acts: the one that the last `reset` chose, or before any, the last `plan`."""
        self._goal: Any = None
        self._last: Any = None
        self._executor: Pursuit | None = None
        self._sent: Tensor | None = None
        self._repeats: list[Tensor] = []
        self._verdict: Status | None = None
        self._source: GoalSource | None = None
        """Until the first picture, which it needs."""
        self._keys: Tensor | None = None
        self._carry: Carry | None = None
        """The last executor's, so that a `reset` during a carry does not open the gripper."""
        self._hold_action: Tensor | None = None
        """Likewise, for the executors that keep no `Carry`."""

    @classmethod
    def from_pretrained(cls, source: str | os.PathLike[str] | None = None, device: str = "cpu") -> "Agent":
        """Load a folder or a Hugging Face id. With neither, the pictures choose among the bundled models."""
        return cls(*(model.to(device) for model in load_models(BUNDLE if source is None else source)))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the agent's models. A folder that already holds one is refused."""
        save_models(self.models, Path(folder))

    @property
    def action_spec(self) -> ActionSpec:
        return self.model.config.action_spec

    @property
    def status(self) -> Status:
        """Unless this is `running`, `select_action` holds still until the next `reset`."""
        return self._verdict or (self._executor.status if self._executor else "running")

    @torch.inference_mode()
    def plan(self, start: Picture, goal: Picture | GoalSource, seed: int = 0, generator: str = "cvae") -> Plan:
        """The subgoals from a picture to a goal. It does not disturb a run that is under way."""
        began, chance = time.perf_counter(), _generator(seed)
        if isinstance(goal, GoalSource):
            found = consult(self.recognise, read_picture(start), goal, generator, chance)
        else:
            first, last = (read_picture(each, PLANNING_SIDE) for each in (start, goal))
            found = plan_between(self.recognise, first, last, generator, chance)
        if self._goal is None:
            self.model = found.model
        return replace(found.plan, seconds=time.perf_counter() - began, input_paths=select_paths(start, goal))

    def plan_many(
        self, pairs: Sequence[tuple[Picture, Picture | GoalSource]], seed: int = 0, generator: str = "cvae"
    ) -> list[Plan]:
        """What `plan` gives for each start and goal."""
        for number, pair in enumerate(pairs):
            if not isinstance(pair, Sequence) or isinstance(pair, str) or len(pair) != 2:
                raise InputError(f"pairs[{number}] is not a start and a goal")

        def plan(pair: tuple[Picture, Picture | GoalSource]) -> Plan:
            return self.plan(*pair, seed, generator)

        # Only these searches are too small for torch's threads. Two at once are quicker, and more wait for the GIL.
        small = generator == "cvae" and all(isinstance(model, Model) for model in self.models)
        if not small or any(isinstance(goal, GoalSource) for _, goal in pairs):
            return list(map(plan, pairs))
        with one_thread(), ThreadPoolExecutor(2) as pool:
            plans = list(pool.map(plan, pairs[:-1]))
        return [*plans, *map(plan, pairs[-1:])]  # The last chooses the model.

    @torch.inference_mode()
    def predict(self, start: Picture, source: GoalSource, seed: int = 0) -> Prediction:
        """A plan with a video of it."""
        found = consult(self.recognise, read_picture(start), source, "cvae", _generator(seed))
        plan = replace(found.plan, input_paths=select_paths(start, source))
        if found.states is None:
            return Prediction(plan, [plan.start, *(subgoal.image for subgoal in plan.subgoals)])
        return Prediction(plan, [plan.start, *pilot_of(found.model).frames(plan.start, found.states)])

    @torch.inference_mode()
    def imagine(self, start: Picture, count: int = 14, seed: int = 0, generator: str | None = None) -> Imagined:
        """Up to `count` varied goals that one move could reach, by diffusion if the model has it."""
        require_range("the number of goals", count, 1, MAX_IMAGINED)
        chance, picture = _generator(seed), read_picture(start)
        model, seen, familiar = self.recognise([picture])
        pilot, first = pilot_of(model), for_display(model, picture)
        if generator in RIVALS:
            raise InputError(f"the generator {generator} only plans; imagine takes cvae or diffusion")
        generator = pilot.require_generator(generator)
        if not familiar or pilot.lost(seen):
            return Imagined("unfamiliar_scene", [], first, select_paths(start))
        goals = pilot.imagine(first, seen, count, generator, chance)
        return Imagined("ok" if goals else "unreachable", goals, first, select_paths(start))

    @torch.inference_mode()
    def reset(
        self,
        goal: Picture | Mapping[str, Picture] | GoalSource,
        *,
        planner: str = "mppi",
        seed: int = 0,
        generator: str = "cvae",
        start: Picture | Mapping[str, Picture] | None = None,
    ) -> Plan | None:
        """Start on a new goal. With `planner="none"` the policy is given the goal with no subgoals.

        A goal source needs a picture of how things are: `start`, or else the first that `select_action` gets, which
        then takes long. Given `start`, its plan is returned.
        """
        planning = generator if choose("planner", planner, PLANNERS) else None, _generator(seed)
        if not isinstance(goal, GoalSource):
            model, seen, familiar = self.recognise([self._picture(goal)])
            self._begin(model, seen, None if familiar else "unfamiliar_scene", planning)
            return None
        self._source, self._planning, self._executor, self._verdict = goal, planning, None, None
        if start is None:
            return None
        return replace(self._consult(goal, self._picture(start)), input_paths=select_paths(start, goal))

    def _consult(self, source: GoalSource, picture: Image.Image) -> Plan:
        generator, chance = self._planning
        found = consult(self.recognise, picture, source, generator or "cvae", chance)
        self._begin(found.model, found.seen, _VERDICTS[found.plan.status], self._planning, found.keys)
        return found.plan

    def _begin(
        self,
        model: AnyModel,
        goal: Any,
        verdict: Status | None,
        planning: tuple[str | None, torch.Generator],
        keys: Tensor | None = None,
    ) -> None:
        """With `keys`, the `goal` is only something of the same scene."""
        if not model.config.action_spec.size:
            raise InputError("this model was trained on data without actions, so it plans but cannot act")
        if planning[0]:
            pilot_of(model).require_generator(planning[0])
        if self._executor and not isinstance(self._executor, Executor):
            self._hold_action = self._executor.hold()
        if model is not self.model:
            self._carry = self._hold_action = None
        self.model, self._goal, self._keys, self._planning, self._source = model, goal, keys, planning, None
        self._executor, self._verdict, self._strange_frames, self._sent, self._repeats = None, verdict, 0, None, []
        self._last = None

    def follow(self, executor: Executor, seen: Percept) -> None:
        """In place of `reset`, for a goal that is a state and not a picture. `seen` is the scene at the start."""
        self._begin(executor.model, seen, None, (None, executor.generator))
        self._executor = executor

    @torch.inference_mode()
    def select_action(self, image: Picture | Mapping[str, Picture], proprio: ArrayLike | None = None) -> np.ndarray:
        """One action, in the units and within the range of the training data.

        Without `proprio`, the arm's pose is estimated from the pictures and the actions so far.
        """
        if self._source:
            self._consult(self._source, self._picture(image))
        if self._goal is None:
            raise InputError("call reset(goal) before select_action")
        model, pose, picture = self.model, self._pose(proprio), self._picture(image)
        if not self._repeats:
            self._repeats = [self._decide(picture, self._wrist(image), pose)] * model.config.stride
        if model.targets:
            self._sent = model.targets(self._sent, self._repeats.pop(), pose)
        else:
            self._sent = self._repeats.pop()
        return self._sent.cpu().numpy().copy()

    def _decide(self, picture: Image.Image, wrist: Tensor, pose: Tensor | None) -> Tensor:
        model, pilot = self.model, pilot_of(self.model)
        seen, strangeness = pilot.perceive([picture], self._goal, self._last)
        self._last = seen if strangeness <= 1 else None
        if self.status == "running" and not self._executor and pilot.lost(seen, self._goal):
            self._verdict = "unfamiliar_scene"
        # A covered or knocked camera stops the arm at once, and ends the run if it lasts.
        self._strange_frames = self._strange_frames + 1 if strangeness > 1 else 0
        if self.status == "running" and self._strange_frames >= (_MAX_STRANGE_FRAMES if self._executor else 1):
            self._verdict = "unfamiliar_scene"
        if self._strange_frames or self._verdict:
            if self._executor:
                return self._executor.hold()
            if self._carry:
                return self._carry.hold_action
            return model.actions.rest if self._hold_action is None else self._hold_action
        if not self._executor:
            if self._keys is None:
                self._executor = pilot.pursue(seen, self._goal, *self._planning)
            else:
                self._executor = pilot.pursue_keys(seen, self._keys, *self._planning)
            if isinstance(self._executor, Executor):
                self._executor.carry = self._carry
            elif isinstance(self._executor, ObjectExecutor) and self._hold_action is not None:
                self._executor.resume_grip(self._hold_action, seen[0])
        action = self._executor.act(seen, None if pose is None else model.standardise_arm(pose), wrist)
        self._carry = self._executor.carry if isinstance(self._executor, Executor) else None
        return action

    def _picture(self, image: Picture | Mapping[str, Picture]) -> Image.Image:
        return read_scene_image(image, self.model.config.camera.name)

    def _wrist(self, image: Picture | Mapping[str, Picture]) -> Tensor:
        model = self.model
        if not model.wrist:
            return model.arm_centre.new_zeros(1, 0)
        if not isinstance(image, Mapping) or len(image) == 1:
            names = [camera.name for camera in (model.config.camera, *model.config.wrist_cameras)]
            raise InputError(f"this model acts on a dict of the cameras {names}")
        frames = [
            camera.fit(read_camera_image(image, camera.name), (WRIST_SIDE,) * 2)
            for camera in model.config.wrist_cameras
        ]
        return model.wrist(model.pixels(np.stack(frames))[None])

    def _pose(self, proprio: ArrayLike | None) -> Tensor | None:
        size = self.model.config.proprio_size
        if proprio is None or size is None:
            return None
        values = np.array(proprio, np.float32)
        if values.shape != (size,) or not np.isfinite(values).all():
            raise InputError(f"this model's proprio is {size} finite numbers, not {values.tolist()}")
        return torch.from_numpy(values).to(self.model.device)

    def recognise(self, pictures: list[Image.Image]) -> tuple[AnyModel, Any, bool]:
        """The model that knows the pictures best, what it sees, and whether it knows them at all."""
        views = [(model, *pilot_of(model).perceive(pictures)) for model in self.models]
        model, seen, strangeness = min(views, key=lambda view: (view[2] > 1, pilot_of(view[0]).misfit(*view[1:])))
        return model, seen, strangeness <= 1


def _generator(seed: int) -> torch.Generator:
    require_seed(seed)
    return torch.Generator().manual_seed(seed)
