"""Where the lab's objects may stand, so that either arm can grasp and release them. A pose is (x, y, z, yaw)."""

from dataclasses import replace
from math import pi

import numpy as np

from gengoal.robots.sim.bench import DRAWER_FRONT
from gengoal.robots.sim.lab.objects import CUBE, PACKETS, ObjectSpec
from gengoal.robots.sim.layouts import BLOCKING_REGION, Layout, NoRoom

FREE_REGION = np.array([[0.19, -0.14], [0.41, 0.03]])
"""The corners of the rectangle in which objects are grasped and released on the table."""
MAX_HANDLE_YAW = 1.4
_MARGIN = 0.006
_FINGERS, _PALM = (0.012, 0.05), (0.027, 0.102)
"""Half sizes along the hand's x and y, of the open fingers and of the wider arm's palm."""
_PALM_HEIGHT = 0.036
"""From the grasp point to the underside of the palm."""
_CABINET_HEIGHT = 0.065
_SAMPLE_COUNT = 200
Outline = tuple[np.ndarray, float]
"""A rectangle's corners (4, 2), and the height of its top."""


def _compute_corners(pose: np.ndarray, min_x: float, max_x: float, max_y: float) -> np.ndarray:
    cosine, sine = np.cos(pose[3]), np.sin(pose[3])
    corners = np.array([(min_x, -max_y), (max_x, -max_y), (max_x, max_y), (min_x, max_y)])
    return pose[:2] + corners @ np.array([[cosine, sine], [-sine, cosine]])


def _do_overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """By separating axes, with a margin."""
    axes = np.concatenate([np.diff(first[:3], axis=0), np.diff(second[:3], axis=0)])
    a, b = (corners @ (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T for corners in (first, second))
    return not ((a.min(0) > b.max(0) + _MARGIN) | (b.min(0) > a.max(0) + _MARGIN)).any()


def get_pose(layout: Layout, name: str) -> np.ndarray:
    return np.append(layout.objects[name], layout.yaws[name])


def set_pose(layout: Layout, name: str, pose: np.ndarray) -> Layout:
    return replace(layout, objects=layout.objects | {name: pose[:3]}, yaws=layout.yaws | {name: float(pose[3])})


def _list_outlines(specs: dict[str, ObjectSpec], layout: Layout, excluded: str) -> list[Outline]:
    cabinet = _compute_corners(np.array([*DRAWER_FRONT, 0, 0]), -0.11, layout.drawer + 0.04, 0.069)
    return [(cabinet, _CABINET_HEIGHT)] + [
        (_compute_corners(get_pose(layout, name), *specs[name].footprint), position[2] + specs[name].height)
        for name, position in layout.objects.items()
        if name != excluded
    ]


def is_accessible(specs: dict[str, ObjectSpec], layout: Layout, name: str, pose: np.ndarray) -> bool:
    """Whether the object `name` at `pose`, and a hand on it, would touch nothing else in `layout`."""
    spec = specs[name]
    offset, grasp_height = spec.grasp_point[0], pose[2] + spec.grasp_point[2]
    hand = np.append(pose[:3], spec.wrap_yaw(pose[3]))
    parts = [
        (_compute_corners(pose, *spec.footprint), pose[2] + 0.001),
        (_compute_corners(hand, offset - _FINGERS[0], offset + _FINGERS[0], _FINGERS[1]), grasp_height - 0.012),
        (_compute_corners(hand, offset - _PALM[0], offset + _PALM[0], _PALM[1]), grasp_height + _PALM_HEIGHT),
    ]
    outlines = _list_outlines(specs, layout, name)
    return not any(top > bottom and _do_overlap(part, outline) for part, bottom in parts for outline, top in outlines)


def sample_pose(
    specs: dict[str, ObjectSpec], layout: Layout, name: str, site: str, rng: np.random.Generator, min_move: float = 0
) -> np.ndarray:
    """A pose at `site`: `table`, `front` (in the drawer's way), `drawer`, or the name of a packet to stand on."""
    spec, jitter = specs[name], np.append(rng.uniform(-1, 1, 2), 0)
    if site == "drawer":
        return np.append(layout.slot() + jitter * (0.003, 0.008, 0), rng.uniform(-0.1, 0.1))
    if site == "front":
        return np.array([*rng.uniform(*BLOCKING_REGION), 0, 0])
    if site in PACKETS:
        pose = get_pose(layout, site) + np.append(0.003 * jitter, 0) + (0, 0, specs[site].height, 0)
        if not is_accessible(specs, layout, name, pose):
            raise NoRoom
        return pose
    for grasp in rng.uniform(FREE_REGION[0], FREE_REGION[1], (_SAMPLE_COUNT, 2)):
        yaw = rng.uniform(-MAX_HANDLE_YAW, MAX_HANDLE_YAW) if spec.has_handle else spec.wrap_yaw(rng.uniform(-pi, pi))
        pose = np.array([*grasp - spec.grasp_point[0] * np.array([np.cos(yaw), np.sin(yaw)]), 0, yaw])
        far_enough = name not in layout.objects or np.linalg.norm(pose[:3] - layout.objects[name]) >= min_move
        if far_enough and is_accessible(specs, layout, name, pose):
            return pose
    raise NoRoom


def is_cube_in_drawer(layout: Layout) -> bool:
    return layout.place_of(CUBE) == "drawer"
