"""One lab instance as a `Scene`. Its number sets the wood, the prints, the sizes, the clutter and the camera."""

from math import cos, radians, sin

import numpy as np

from gengoal.robots.sim.arms import Arm, numbers
from gengoal.robots.sim.bench import DRAWER_CONTACTS, GRASPS, build_cabinet_xml
from gengoal.robots.sim.lab.objects import PACKETS, sample_objects
from gengoal.robots.sim.lab.tasks import TASK_SPECS, LabTask, sample_skill
from gengoal.robots.sim.lab.textures import generate_print, generate_wood, sample_palette, tile_cube
from gengoal.robots.sim.layouts import Layout
from gengoal.robots.sim.tasks import Trial
from gengoal.robots.sim.world import world_xml

POSITION_TOLERANCE, ANGLE_TOLERANCE = 0.02, radians(15)
_CLUTTER_SITES = ((0.05, -0.15), (0.05, 0.2), (0.13, -0.19), (0.25, 0.26), (0.35, 0.265), (0.45, 0.24), (0.46, -0.2))
"""Positions in view, and clear of every path."""


class Lab:
    aim, parking, parks = np.array([0.28, 0.04, 0.04]), np.array([[0.14, -0.14, 0.15], [0.2, 0.22, 0.18]]), False
    swept, carry_height, has_rotation = set[str](), 0.165, True

    def __init__(self, instance: int) -> None:
        rng = np.random.default_rng([8, instance])
        self.objects, palette = sample_objects(rng), sample_palette(rng)
        self.grasps = {name: spec.grasp_point for name, spec in self.objects.items()} | {"drawer": GRASPS["drawer"]}
        self.tasks = {name: LabTask(self.objects, spec) for name, spec in TASK_SPECS.items()}

        bearing, elevation = np.radians(rng.uniform((-20, 46), (20, 58)))
        direction = np.array([cos(elevation) * cos(bearing), cos(elevation) * sin(bearing), sin(elevation)])
        self.camera, self.brightness = self.aim + rng.uniform(0.92, 1.0) * direction, rng.uniform(0.9, 1.3)

        wood, orders = generate_wood(rng), {spec.material: spec.symmetry_order for spec in self.objects.values()}
        self.textures = {"wood": tile_cube(wood, wood)}
        for material, order in (orders | {"clutter": 1}).items():
            top, side = generate_print(rng, palette, order or 4), generate_print(rng, palette, 4)
            self.textures[material] = tile_cube(top, side) if order else _wrap_bands(generate_print(rng, palette, 0))
        sites = rng.permutation(np.array(_CLUTTER_SITES))[: rng.integers(3, 6)]
        self._clutter = [
            (site, rng.uniform((0.012, 0.012, 0.008), (0.03, 0.018, 0.02)), rng.uniform(0, 3)) for site in sites
        ]

    def xml(self, arm: Arm) -> str:
        assets = "".join(
            f'<texture name="{name}" type="cube" builtin="flat" width="{pixels.shape[1]}"/>'
            f'<material name="{name}" texture="{name}" specular="0"/>'
            for name, pixels in self.textures.items()
        )
        clutter = "".join(
            f'<geom class="visual" type="box" material="clutter" pos="{numbers(*site, size[2])}"'
            f' size="{numbers(*size)}" euler="0 0 {yaw}"/>'
            for site, size, yaw in self._clutter
        )
        table = '<geom class="visual" type="box" material="wood" pos="0.13 0.04 -0.0198" size="0.45 0.33 0.02"/>'
        objects = "".join(spec.build_xml(name) for name, spec in self.objects.items())
        bodies = table + clutter + build_cabinet_xml(material="wood") + objects
        return world_xml(arm, "0.5 0.4 0.3", "0.55 0.55 0.53", bodies, f"<asset>{assets}</asset>{DRAWER_CONTACTS}")

    def wrap_yaw(self, name: str, yaw: float) -> float:
        return self.objects[name].wrap_yaw(yaw) if name in self.objects else 0.0

    def is_match(self, layout: Layout, goal: Layout) -> bool:
        """Every object is upright and within the tolerances, with the identical packets taken in either order."""

        def is_at(name: str, goal_name: str) -> bool:
            distance = np.linalg.norm(layout.objects[name] - goal.objects[goal_name])
            turn = abs(self.wrap_yaw(name, layout.yaws[name] - goal.yaws[goal_name]))
            return bool(distance <= POSITION_TOLERANCE and max(turn, layout.tilts.get(name, 0)) <= ANGLE_TOLERANCE)

        packets_match = any(all(map(is_at, PACKETS, order)) for order in (PACKETS, PACKETS[::-1]))
        others_match = all(is_at(name, name) for name in self.objects if name not in PACKETS)
        return packets_match and others_match and abs(layout.drawer - goal.drawer) <= POSITION_TOLERANCE

    def scatter(self, rng: np.random.Generator) -> Layout:
        return self.tasks["move-packet"].draw(rng).start

    def lesson(self, rng: np.random.Generator) -> tuple[Trial, np.ndarray, bool]:
        trial = LabTask(self.objects, sample_skill(rng)).draw(rng)
        return trial, rng.uniform((0.15, -0.15, 0.14, -1.5), (0.4, 0.22, 0.18, 1.5)), False


def _wrap_bands(bands: np.ndarray) -> np.ndarray:
    """A cube texture whose bands are level on all four sides, under a plain top."""
    return np.concatenate(
        [bands.swapaxes(0, 1)[:, ::-1], bands.swapaxes(0, 1), bands, bands[::-1], *[bands[:1, :1] + 0 * bands] * 2]
    )
