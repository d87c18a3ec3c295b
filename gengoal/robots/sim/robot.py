"""A simulated arm among objects. Learners get `observe` and `step`; the rest is for scripts and scoring."""

from collections.abc import Mapping
from math import acos, atan2, cos, sin
from typing import cast

import mujoco
import numpy as np

from gengoal.robots.sim.arms import Arm
from gengoal.robots.sim.body import SimArm
from gengoal.robots.sim.layouts import Layout
from gengoal.robots.sim.scenes import BENCH, RANDOM, Scene, find_scene
from gengoal.robots.sim.tables import draw_table


class SimRobot(SimArm):
    def __init__(self, arm: Arm, scene: str = BENCH) -> None:
        setting = find_scene(scene)
        spec = arm.rotating_action_spec if setting.has_rotation else arm.action_spec
        super().__init__(arm, spec, arm.base_x, arm.max_force, setting)
        self.scene_name = scene

    @property
    def scene(self) -> Scene:
        return cast(Scene, self.setting)

    def vary_scene(self, rng: np.random.Generator, every_skill: bool = True) -> None:
        """In the scene `random`, change to a new table."""
        if self.scene_name == RANDOM:
            self._build(draw_table(rng, every_skill))

    def lay_out(self, rng: np.random.Generator) -> None:
        """Stand everything somewhere in sight, and park the hand."""
        self.vary_view(rng)
        self.reset(self.scene.scatter(rng), rng.uniform(*self.scene.parking))

    def reset(self, layout: Layout, hand: np.ndarray, closed: bool = False) -> None:
        """Set the scene up, at rest, with the hand at the given point."""
        self.place_hand(hand, closed)
        if "drawer" in self.scene.grasps:
            self.data.joint("drawer").qpos = layout.drawer
        self.put(layout.objects, layout.yaws)

    def put(self, objects: dict[str, np.ndarray], yaws: Mapping[str, float] | None = None) -> None:
        """Stand objects upright at the given positions, turned by any `yaws`."""
        for name, position in objects.items():
            half_yaw = (yaws or {}).get(name, 0) / 2
            self.data.joint(name).qpos = (*position, cos(half_yaw), 0, 0, sin(half_yaw))
            self.data.joint(name).qvel = 0
        mujoco.mj_forward(self.model, self.data)

    def layout(self) -> Layout:
        objects = {name: self.data.body(name).xpos.copy() for name in self.scene.grasps if name != "drawer"}
        drawer = float(self.data.joint("drawer").qpos[0]) if "drawer" in self.scene.grasps else 0.0
        tilts = {name: acos(np.clip(self.data.body(name).xmat[8], -1, 1)) for name in objects}
        return Layout(drawer, objects, {name: self.get_yaw(name) for name in objects}, tilts)

    def get_yaw(self, name: str) -> float:
        matrix = self.data.body(name).xmat
        return atan2(matrix[3], matrix[0])

    def touched(self) -> list[set[str]]:
        """The bodies that each finger touches."""
        pairs = self.data.contact.geom
        others = (
            pairs[:, ::-1][pairs == finger] for finger in (self.model.geom(name).id for name in ("left", "right"))
        )
        return [{self.model.body(body).name for body in self.model.geom_bodyid[geoms]} for geoms in others]

    def achieved(self, goal: Layout) -> bool:
        """Everything is within tolerance of `goal`, and the fingers touch none of it."""
        return self.scene.is_match(self.layout(), goal) and set.union(*self.touched()).isdisjoint(self.scene.grasps)
