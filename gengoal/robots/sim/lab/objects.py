"""The lab's loose objects: their shapes, their symmetries and their MJCF. Lengths are in metres."""

from dataclasses import dataclass
from math import pi

import numpy as np

from gengoal.robots.sim.arms import numbers

PACKETS, CUBE, BOTTLE, PAN = ("packet-1", "packet-2"), "cube", "bottle", "pan"
_HANDLE_SIZE = (0.022, 0.018, 0.012)
"""Half sizes."""


@dataclass(frozen=True)
class ObjectSpec:
    """An object's frame has its origin in the middle of its underside. The fingers close along its y axis."""

    material: str
    half_length: float
    half_width: float
    height: float
    symmetry_order: int
    """How many turns about the vertical look the same, or 0 if all do. It is then a cylinder."""
    has_handle: bool = False
    """If so, it is a cylinder that is grasped off centre, by a handle along its x axis."""

    @property
    def grasp_point(self) -> tuple[float, float, float]:
        if self.has_handle:
            return self.half_length + _HANDLE_SIZE[0], 0.0, self.height - 0.008
        return 0.0, 0.0, self.height - 0.013

    @property
    def footprint(self) -> tuple[float, float, float]:
        """The least x, the greatest x and the greatest y of its outline."""
        return -self.half_length, self.half_length + 2 * _HANDLE_SIZE[0] * self.has_handle, self.half_width

    def wrap_yaw(self, yaw: float) -> float:
        """The smallest turn, in radians, that looks the same as `yaw`."""
        if not self.symmetry_order:
            return 0.0
        period = 2 * pi / self.symmetry_order
        return (yaw + period / 2) % period - period / 2

    def build_xml(self, name: str) -> str:
        half_height, is_cylinder = self.height / 2, self.has_handle or not self.symmetry_order
        size = (self.half_length, half_height) if is_cylinder else (self.half_length, self.half_width, half_height)
        geoms: list[tuple[str, tuple[float, ...], tuple[float, ...], float]]
        geoms = [("cylinder" if is_cylinder else "box", size, (0, 0, half_height), 0.04)]
        if self.has_handle:
            geoms.append(("box", _HANDLE_SIZE, (self.grasp_point[0] - 0.002, 0, _HANDLE_SIZE[2]), 0.02))
        parts = "".join(
            f'<geom type="{kind}" size="{numbers(*size)}" pos="{numbers(*centre)}" mass="{mass}"'
            f' material="{self.material}"/>'
            for kind, size, centre, mass in geoms
        )
        return f'<body name="{name}"><freejoint name="{name}"/>{parts}</body>'


def sample_objects(rng: np.random.Generator) -> dict[str, ObjectSpec]:
    """Two identical long packets, a cube to stack on them, a tall bottle and a pan."""
    packet = ObjectSpec("packet", rng.uniform(0.034, 0.042), rng.uniform(0.018, 0.021), rng.uniform(0.026, 0.03), 2)
    cube, bottle, pan = rng.uniform((0.0175, 0.018, 0.027), (0.019, 0.02, 0.032)).tolist()
    return dict.fromkeys(PACKETS, packet) | {
        CUBE: ObjectSpec("cube", cube, cube, 2 * cube, 4),
        BOTTLE: ObjectSpec("bottle", bottle, bottle, rng.uniform(0.075, 0.085), 0),
        PAN: ObjectSpec("pan", pan, pan, 0.026, 1, has_handle=True),
    }
