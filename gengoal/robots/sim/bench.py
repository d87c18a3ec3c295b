"""The bench as MJCF: a table, a drawer, a can, a pot and a mushroom."""

import re
from math import cos, pi, sin

from gengoal.robots.sim.arms import Arm
from gengoal.robots.sim.world import box, world_xml

DRAWER_FRONT = (0.24, 0.16)
"""The middle of the shut drawer's face. It opens along +x."""
DRAWER_TRAVEL = 0.085
DRAWER_SLOT = -0.04
"""From the face to where an object stands inside."""
FLOOR = 0.005
"""The height of the drawer's floor and the pot's."""
GRASPS = {
    "can": (0.0, 0.0, 0.042),
    "pot": (0.056, 0.0, 0.03),
    "mushroom": (0.0, 0.0, 0.038),
    "drawer": (0.022, 0.0, 0.036),
}
"""Where the fingers take each body, in its own frame."""


DRAWER_CONTACTS = '<contact><exclude body1="world" body2="drawer"/></contact>'


def build_cabinet_xml(material: str = "") -> str:
    """In flat colours, or all of `material`."""
    xml = _build_coloured_cabinet_xml()
    return re.sub(r'rgba="[^"]*"', f'material="{material}"', xml) if material else xml


def _build_coloured_cabinet_xml() -> str:
    case, wood, fixed = "0.55 0.33 0.2", "0.95 0.75 0.2", 'class="fixed"'
    place = f'pos="{DRAWER_FRONT[0]} {DRAWER_FRONT[1]} 0"'
    sides = "".join(box((-0.057, y, 0.03), (0.052, 0.003, 0.03), case, fixed) for y in (-0.066, 0.066))
    walls = "".join(box((-0.05, y, 0.02), (0.046, 0.003, 0.018), wood, 'mass="0.02"') for y in (-0.06, 0.06))
    return f"""<body {place}>{sides}{box((-0.057, 0, 0.062), (0.052, 0.069, 0.003), case, fixed)}</body>
    <body name="drawer" {place}>
      <joint name="drawer" type="slide" axis="1 0 0" range="0 {DRAWER_TRAVEL}" damping="3" frictionloss="0.8"
             solreflimit="0.01 1"/>
      <geom class="visual" type="box" pos="-0.002 0 0.03" size="0.003 0.066 0.029" rgba="{wood} 1" mass="0"/>
      {box((-0.002, 0, 0.03), (0.0025, 0.06, 0.027), wood, 'mass="0.03" group="3"')}
      {box((-0.05, 0, FLOOR - 0.002), (0.046, 0.06, 0.002), wood, 'mass="0.05"')}
      {box((-0.085, 0, 0.025), (0.003, 0.06, 0.023), wood, 'mass="0.02"')}{walls}
      {box((0.019, 0, 0.033), (0.019, 0.018, 0.01), "0.9 0.45 0.1", 'mass="0.02"')}
    </body>"""


def _pot() -> str:
    blue, count, radius = "0.15 0.35 0.9", 10, 0.036
    wall = "".join(
        box((radius * cos(a), radius * sin(a), 0.016), (0.002, 0.0123, 0.012), blue, f'euler="0 0 {a}" mass="0.002"')
        for a in (2 * pi * i / count for i in range(count))
    )
    return f"""<body name="pot"><freejoint name="pot"/>{wall}
      <geom class="visual" type="cylinder" size="{radius} 0.003" pos="0 0 0.003" rgba="0.3 0.55 1 1" mass="0"/>
      {box((0, 0, FLOOR / 2), (0.027, 0.027, FLOOR / 2), blue, 'mass="0.02" group="3"')}
      {box((0.055, 0, 0.019), (0.017, 0.018, 0.019), blue, 'mass="0.015"')}
    </body>"""


_CAN = """<body name="can"><freejoint name="can"/>
  <geom type="cylinder" size="0.02 0.028" pos="0 0 0.028" mass="0.08" rgba="0.15 0.7 0.3 1"/>
</body>"""

_MUSHROOM = """<body name="mushroom"><freejoint name="mushroom"/>
  <geom type="box" size="0.012 0.012 0.004" pos="0 0 0.004" mass="0.02" group="3"/>
  <geom type="cylinder" size="0.019 0.009" pos="0 0 0.036" mass="0.005" group="3"/>
  <geom class="visual" type="cylinder" size="0.013 0.015" pos="0 0 0.015" mass="0" rgba="0.95 0.65 0.7 1"/>
  <geom class="visual" type="ellipsoid" size="0.021 0.021 0.013" pos="0 0 0.035" mass="0"
        rgba="0.88 0.1 0.15 1"/>
</body>"""


def bench_xml(arm: Arm) -> str:
    bodies = build_cabinet_xml() + _CAN + _pot() + _MUSHROOM
    return world_xml(arm, arm.table_colour[:-2], "0.55 0.55 0.53", bodies, DRAWER_CONTACTS)
