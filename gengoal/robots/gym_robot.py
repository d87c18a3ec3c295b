"""Any Gymnasium environment that shows a picture and gives a goal picture, as a robot."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageOps

from gengoal.actions import ActionSpec
from gengoal.errors import InputError, choose
from gengoal.protocols import Challenge, Observation

MAX_STEPS = 10_000
"""For an environment with no limit of its own."""
_IMAGE_KEYS, _PROPRIO_KEYS = ("image", "pixels", "observation"), ("proprio", "agent_pos")
_GOAL_KEYS, _SUCCESS_KEYS = ("goal", "goal_image", "desired_goal"), ("success", "is_success")
_PROVIDERS = ("gengoal.envs", "ogbench")
"""Modules whose environments need not be named as MODULE:ID."""


def _make(name: str, limited: bool) -> gymnasium.Env:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    for module in _PROVIDERS:
        if ":" not in name and name not in gymnasium.registry and find_spec(module):
            import_module(module)
    try:
        return gymnasium.make(name, max_episode_steps=None if limited else -1, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        advice = "for one that a module registers, write gym:MODULE:ENV_ID"
        raise InputError(f"cannot make the environment {name!r}: {error} ({advice})") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """OGBench makes its action space anew at each use, and Gymnasium warns of its type each time."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        yield


def _is_picture(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] == 3


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_describe(each)}" for key, each in value.items()) + "}"
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def _picture_in(value: Any) -> np.ndarray | None:
    if not isinstance(value, Mapping):
        return value.copy() if _is_picture(value) else None
    keys = [*(key for key in _IMAGE_KEYS if key in value), *(key for key in value if key not in _GOAL_KEYS)]
    return next((picture for key in keys if (picture := _picture_in(value[key])) is not None), None)


class GymRobot:
    """Without `limited`, Gymnasium's time limit is lifted."""

    def __init__(self, name: str, limited: bool = True) -> None:
        self.name = f"gym:{name}"
        with _quiet():
            self._env = _make(name, limited)
            inner, space = self._env.unwrapped, self._env.action_space
        if not isinstance(space, gymnasium.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"the actions of {self.name} are {space}, and gengoal sends a vector of real numbers")
        self._space, spec = space, getattr(inner, "action_spec", None)
        limits = {"low": tuple(space.low.tolist()), "high": tuple(space.high.tolist())} if space.is_bounded() else {}
        self.action_spec = spec if isinstance(spec, ActionSpec) else ActionSpec(space.shape[0], **limits)  # type: ignore[arg-type]
        self.safety_limits = getattr(inner, "safety_limits", None)
        self.default_model: str | Path | None = getattr(inner, "default_model", None)

        listed = getattr(inner, "task_infos", None) or []
        self.tasks = {task.get("task_name", f"task{k}"): task.get("stages", 0) for k, task in enumerate(listed, 1)}
        self._numbered, self.tasks = bool(listed), self.tasks or {name: 0}
        self.default_task = next(iter(self.tasks))
        self.begin(self.default_task, 0)

    def begin(self, task: str, seed: int, index: int = 0, side: int | None = None) -> Challenge:
        choose("task", task, self.tasks)
        number = list(self.tasks).index(task)
        rng, options = (
            np.random.default_rng([1, seed, number, index]),
            {"task_id": number + 1} if self._numbered else None,
        )
        with _quiet():
            seen, info = self._env.reset(seed=int(rng.integers(2**31)), options=options)
        goals = {
            key: each[key] for each in (info, seen) if isinstance(each, Mapping) for key in _GOAL_KEYS if key in each
        }
        if (goal := next((each for each in map(_picture_in, goals.values()) if each is not None), None)) is None:
            raise InputError(
                f"{self.name} gives no goal image: gengoal needs uint8 (height, width, 3) as info['goal'] or as the"
                f" observation's 'desired_goal', and found {_describe(goals) if goals else 'neither'}"
            )
        self._note(seen, info, over=False)
        return Challenge(goal, (self._env.spec and self._env.spec.max_episode_steps) or MAX_STEPS, rng)

    def lay_out(self, rng: np.random.Generator) -> None:
        self.begin(str(rng.choice(list(self.tasks))), int(rng.integers(2**32)))

    def _note(self, seen: Any, info: dict[str, Any], over: bool) -> None:
        if (image := _picture_in(seen)) is None:
            raise InputError(f"{self.name} shows {_describe(seen)}, and gengoal needs a uint8 (height, width, 3) image")
        proprio = next((seen[key] for key in _PROPRIO_KEYS if isinstance(seen, Mapping) and key in seen), None)
        self._seen, self.over = Observation(image, None if proprio is None else np.array(proprio, np.float32)), over
        self._success = next((bool(info[key]) for key in _SUCCESS_KEYS if key in info), None)

    def observe(self) -> Observation:
        return self._seen

    def render(self, side: int) -> np.ndarray:
        return np.array(ImageOps.pad(Image.fromarray(self._seen.image), (side, side)))

    def step(self, action: np.ndarray) -> None:
        if self.over:
            raise InputError(f"the episode of {self.name} is over")
        if not np.isfinite(action).all():
            raise InputError(f"an action is finite numbers, not {action}")
        sent = np.clip(action, self._space.low, self._space.high).astype(self._space.dtype)
        seen, _, terminated, truncated, info = self._env.step(sent)
        self._note(seen, info, bool(terminated or truncated))

    def succeeded(self) -> bool | None:
        return self._success
