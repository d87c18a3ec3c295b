"""What every scene's MJCF has: physics, a light, a camera, a table and an arm. Metres, z up, x away from the arm."""

from gengoal.robots.sim.arms import Arm, arm_body, arm_drives

TIMESTEP = 0.005


def box(centre: tuple[float, ...], size: tuple[float, ...], colour: str, extra: str = "") -> str:
    position, half = " ".join(map(str, centre)), " ".join(map(str, size))
    return f'<geom type="box" pos="{position}" size="{half}" rgba="{colour} 1" {extra}/>'


def world_xml(arm: Arm, table: str, floor: str, bodies: str, extra: str = "", tool: str = "") -> str:
    """`table` and `floor` are colours. Collision bits: 1 is what never moves, 2 the hand, 8 what the hand can move."""
    return f"""<mujoco>
  <compiler angle="radian"/>
  <option timestep="{TIMESTEP}" integrator="implicitfast" cone="elliptic" impratio="10" tolerance="1e-6"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.2 0.2 0.2" specular="0 0 0"/>
  </visual>
  <default>
    <geom contype="8" conaffinity="11" friction="0.7" solref="0.01 1"/>
    <default class="visual"><geom contype="0" conaffinity="0"/></default>
    <default class="fixed"><geom contype="1" conaffinity="0"/></default>
    <default class="hand"><geom contype="2" conaffinity="9"/></default>
  </default>
  <worldbody>
    <light name="sun" directional="true" dir="-0.3 0.1 -1" castshadow="false" specular="0 0 0"/>
    <camera name="scene" fovy="30"/>
    <geom class="fixed" type="plane" size="3 3 1" pos="0 0 0" group="3"/>
    {box((0.08, 0.03, -0.02), (0.39, 0.25, 0.02), table, 'class="visual"')}
    {box((0, 0, -0.3), (2, 2, 0.01), floor, 'class="visual"')}
    {arm_body(arm, tool)}{bodies}
  </worldbody>
  {extra}{arm_drives(arm)}
</mujoco>"""
