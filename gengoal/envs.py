"""gengoal's scenes as Gymnasium environments. Importing this module registers them."""

from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from gengoal.errors import choose
from gengoal.robots.sim.arms import ARMS

_ARMS = {"Panda": "sim-panda", "WidowX": "sim-widowx"}
_SCENES = ("bench", "kitchen", "workshop", "sweep", "random")
_REACH = 2.0
"""In metres, more than any proprioception."""


class GoalEnv(gymnasium.Env[dict[str, np.ndarray], np.ndarray]):
    """`reset` takes the option `task_id`, counted from 1, and gives the goal picture as `info["goal"]`.

    An episode ends with a reward of 1 once the goal is met and let go, or is cut off at the trial's step limit.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012  Gymnasium reads it from the class.

    def __init__(self, robot: str, scene: str, render_mode: str | None = None) -> None:
        from gengoal.robots.sim.body import IMAGE_SIZE
        from gengoal.robots.sim.robot import SimRobot
        from gengoal.robots.sim.testbed import SimTestbed

        self._bed, self.render_mode, self._steps_left = SimTestbed(SimRobot(ARMS[robot], scene)), render_mode, 0
        self.action_spec, self.default_model = self._bed.action_spec, self._bed.default_model
        self.metadata = self.metadata | {"render_fps": self.action_spec.rate_hz}
        self.task_infos = [{"task_name": name, "stages": stages} for name, stages in self._bed.tasks.items()]
        self.action_space = spaces.Box(*np.array([self.action_spec.low, self.action_spec.high], np.float32))
        image, proprio = spaces.Box(0, 255, (IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8), spaces.Box(-_REACH, _REACH, (4,))
        self.observation_space: spaces.Space[Any] = spaces.Dict({"image": image, "proprio": proprio})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        tasks = {str(number): name for number, name in enumerate(self._bed.tasks, 1)}
        task = choose("task_id", str((options or {}).get("task_id", self.np_random.choice(list(tasks)))), tasks)
        challenge = self._bed.begin(task, int(self.np_random.integers(2**32)))
        self._steps_left = challenge.step_limit
        return vars(self._bed.observe()), {"goal": challenge.goal_image, "task": task, "success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        self._bed.step(action)
        self._steps_left -= 1
        success = bool(self._bed.succeeded())
        return vars(self._bed.observe()), float(success), success, self._steps_left <= 0, {"success": success}

    def render(self) -> Any:
        return self._bed.robot.render() if self.render_mode else None


for _arm, _scene in product(_ARMS, _SCENES):
    gymnasium.register(
        f"gengoal/{_arm}{_scene.title()}-v0", "gengoal.envs:GoalEnv", kwargs={"robot": _ARMS[_arm], "scene": _scene}
    )
