"""Loose objects as MJCF. Tall ones are lifted. Flat ones are too wide for the fingers, and are swept along."""

import colorsys
from dataclasses import dataclass

from gengoal.robots.sim.arms import numbers

FLAT_HEIGHT = 0.008
TALL_SHAPES = ("can", "block", "dome", "jar")
FLAT_SHAPES = ("plate", "mat")
"""These and the tall ones make the random tables. `mushroom`, `spool`, `cross` and `cloth` are kept for targets."""

Colour = tuple[float, float, float]
"""Hue, saturation and value, each from 0 to 1."""


def rgb(colour: Colour) -> str:
    return numbers(*colorsys.hsv_to_rgb(*colour))


@dataclass(frozen=True)
class Thing:
    shape: str
    colour: Colour
    radius: float
    height: float = FLAT_HEIGHT

    @property
    def flat(self) -> bool:
        return self.height <= FLAT_HEIGHT

    @property
    def grasp(self) -> tuple[float, float, float]:
        """Where the fingers close, in the thing's frame: around it, or just above a flat one."""
        return 0.0, 0.0, self.height + (0.018 if self.flat else -0.014)

    def xml(self, name: str) -> str:
        hue, saturation, value = self.colour
        colours = rgb(self.colour), rgb((hue, 0.65 * saturation, min(1.0, value + 0.12)))
        seen = "".join(
            f'<geom class="visual" type="{kind}" size="{numbers(*size)}" pos="{numbers(*centre)}" mass="0" '
            f'rgba="{colours[pale]} 1"/>'
            for kind, size, centre, pale in self._parts()
        )
        # One convex hull collides, with its weight low down.
        r, h = self.radius, self.height / 2
        square = self.shape in ("block", "cross", "mat", "cloth")
        hull = f'type="box" size="{r} {r} {h}"' if square else f'type="cylinder" size="{r} {h}"'
        hull += ' friction="0.3" priority="1"' * self.flat  # Slippery on the table; the fingers' friction still holds.
        return f"""<body name="{name}"><freejoint name="{name}"/>{seen}
          <inertial pos="0 0 {0.5 * h}" mass="0.05" diaginertia="{numbers(*[0.02 * r * r + 1e-5] * 3)}"/>
          <geom {hull} pos="0 0 {h}" group="3"/></body>"""

    def _parts(self) -> list[tuple[str, tuple[float, ...], tuple[float, float, float], bool]]:
        """Each visible primitive: its kind, half sizes and centre, and whether it is of the paler shade."""
        r, h = self.radius, self.height / 2
        parts: dict[str, list[tuple[str, tuple[float, ...], tuple[float, float, float], bool]]] = {
            "can": [("cylinder", (r, h), (0, 0, h), False)],
            "block": [("box", (r, r, h), (0, 0, h), False)],
            "dome": [
                ("cylinder", (r, h / 2), (0, 0, h / 2), False),
                ("ellipsoid", (r, r, h), (0, 0, h), False),
            ],
            "jar": [
                ("cylinder", (r, 0.7 * h), (0, 0, 0.7 * h), False),
                ("cylinder", (0.75 * r, 0.3 * h), (0, 0, 1.7 * h), True),
            ],
            "plate": [("cylinder", (r, h), (0, 0, h), False), ("cylinder", (0.7 * r, h), (0, 0, h + 5e-4), True)],
            "mat": [("box", (r, r, h), (0, 0, h), False)],
            "mushroom": [
                ("cylinder", (0.65 * r, 0.7 * h), (0, 0, 0.7 * h), True),
                ("ellipsoid", (1.1 * r, 1.1 * r, 0.6 * h), (0, 0, 1.4 * h), False),
            ],
            "spool": [
                ("cylinder", (r, 0.2 * h), (0, 0, 0.2 * h), False),
                ("cylinder", (0.7 * r, h), (0, 0, h), True),
                ("cylinder", (r, 0.2 * h), (0, 0, 1.81 * h), False),
            ],
            "cross": [("box", (r, 0.5 * r, h), (0, 0, h), False), ("box", (0.5 * r, r, h), (0, 0, h), False)],
            "cloth": [
                ("box", (r, r, h), (0, 0, h), False),
                *(("box", (r, r / 8, h), (0, y * r, h + 5e-4), True) for y in (-0.55, 0, 0.55)),
            ],
        }
        return parts[self.shape]
