"""The two arms as MJCF, from their makers' link lengths, masses and limits, drawn with primitives.

The hand's z axis points out between the fingers, which slide along its y axis.
"""

from dataclasses import dataclass
from math import pi, radians

from gengoal.actions import ActionSpec, displacements
from gengoal.robots.safety import Vector


@dataclass(frozen=True)
class Link:
    offset: Vector
    """Of the joint, in the parent link's frame."""
    roll: float
    axis: Vector
    limits: tuple[float, float]
    torque: float
    mass: float
    radius: float


@dataclass(frozen=True)
class Arm:
    links: tuple[Link, ...]
    hand_pose: str
    hand_mass: float
    palm: Vector
    """Half sizes."""
    palm_end: float
    reach: float
    """From the hand's origin to the point between the finger pads."""
    finger_range: tuple[float, float]
    grip_force: float
    armature: float
    posture: tuple[float, ...]
    stiffness: tuple[float, ...]
    base_x: float
    """Where the base stands on the bench, whose frame is the WidowX's base frame."""
    rate_hz: float
    max_step: float
    max_speed: float
    max_force: float
    colour: str
    table_colour: str

    @property
    def action_spec(self) -> ActionSpec:
        return displacements(self.rate_hz, self.max_step)

    @property
    def rotating_action_spec(self) -> ActionSpec:
        """Seven values. The WidowX's are those of the Bridge datasets."""
        return displacements(self.rate_hz, self.max_step, max_turn=0.25)


X, Y, Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)

PANDA = Arm(
    links=(
        Link((0, 0, 0.333), 0, Z, (-2.8973, 2.8973), 87, 4.97, 0.06),
        Link((0, 0, 0), -pi / 2, Z, (-1.7628, 1.7628), 87, 0.65, 0.055),
        Link((0, -0.316, 0), pi / 2, Z, (-2.8973, 2.8973), 87, 3.23, 0.055),
        Link((0.0825, 0, 0), pi / 2, Z, (-3.0718, -0.0698), 87, 3.59, 0.048),
        Link((-0.0825, 0.384, 0), -pi / 2, Z, (-2.8973, 2.8973), 12, 1.23, 0.048),
        Link((0, 0, 0), pi / 2, Z, (-0.0175, 3.7525), 12, 1.67, 0.045),
        Link((0.088, 0, 0), pi / 2, Z, (-2.8973, 2.8973), 12, 0.74, 0.04),
    ),
    hand_pose=f'pos="0 0 0.107" euler="0 0 {-pi / 4}"',
    hand_mass=0.73,
    palm=(0.025, 0.1, 0.03),
    palm_end=0.062,
    reach=0.1034,
    finger_range=(0.0, 0.04),
    grip_force=20.0,
    armature=0.1,
    posture=(0, 0, 0, -2.3, 0, 2.3, pi / 4),
    stiffness=(2000, 2000, 2000, 80, 80, 40),
    base_x=-0.22,
    rate_hz=10.0,
    max_step=0.04,
    max_speed=0.6,
    max_force=60.0,
    colour="0.93 0.93 0.95 1",
    table_colour="0.36 0.40 0.45 1",
)

WIDOWX = Arm(
    links=(
        Link((0, 0, 0.072), 0, Z, (-pi, pi), 10, 0.48, 0.035),
        Link((0, 0, 0.03865), 0, Y, (radians(-108), radians(114)), 20, 0.43, 0.018),
        Link((0.04975, 0, 0.25), 0, Y, (radians(-123), radians(92)), 15, 0.23, 0.018),
        Link((0.175, 0, 0), 0, X, (-pi, pi), 2, 0.22, 0.02),
        Link((0.075, 0, 0), 0, Y, (radians(-100), radians(123)), 5, 0.085, 0.022),
        Link((0.065, 0, 0), 0, X, (-pi, pi), 1, 0.03, 0.02),
    ),
    hand_pose=f'euler="0 {pi / 2} 0"',
    hand_mass=0.08,
    palm=(0.018, 0.05, 0.016),
    palm_end=0.055,
    reach=0.093575,
    finger_range=(0.015, 0.037),
    grip_force=5.0,
    armature=0.02,
    posture=(0, 0, 0, 0, pi / 2, 0),
    stiffness=(700, 700, 700, 15, 15, 8),
    base_x=0.0,
    rate_hz=5.0,
    max_step=0.05,
    max_speed=0.4,
    max_force=40.0,
    colour="0.13 0.13 0.14 1",
    table_colour="0.72 0.62 0.50 1",
)

ARMS = {"sim-panda": PANDA, "sim-widowx": WIDOWX}


def numbers(*values: float) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _hand(arm: Arm, tool: str) -> str:
    length = (arm.reach + 0.008 - arm.palm_end) / 2
    fingers = "".join(
        f"""<body name="{name}" pos="0 0 {arm.palm_end + length}">
          <joint name="{name}" type="slide" axis="0 {side} 0" range="{numbers(*arm.finger_range)}"
                 armature="0.3" damping="{arm.grip_force * 2}" solreflimit="0.01 1"/>
          <geom name="{name}" class="hand" type="box" size="0.01 0.004 {length}" pos="0 {side * 0.004} 0"
                mass="0.016" friction="1.5 0.03" condim="4" priority="1" rgba="0.2 0.2 0.21 1"/>
        </body>"""
        for name, side in (("left", 1), ("right", -1))
    )
    return f"""<body name="hand" {arm.hand_pose}>
      <geom class="hand" type="box" size="{numbers(*arm.palm)}" pos="0 0 {arm.palm_end - arm.palm[2]}"
            mass="{arm.hand_mass}" rgba="{arm.colour}"/>
      <site name="tool" pos="0 0 {arm.reach}" group="4"/>{tool}{fingers}
    </body>"""


def arm_body(arm: Arm, tool: str) -> str:
    """Each link is a capsule that ends at the next joint. Only the hand collides, with any `tool` in it."""
    body, end = _hand(arm, tool), (0.0, 0.0, 0.107 if len(arm.links) == 7 else 0.0)
    for index, link in reversed(list(enumerate(arm.links))):
        shape = f'type="capsule" fromto="0 0 0 {numbers(*end)}"' if any(end) else 'type="sphere"'
        body = f"""<body pos="{numbers(*link.offset)}" euler="{link.roll} 0 0">
          <joint name="joint{index}" axis="{numbers(*link.axis)}" range="{numbers(*link.limits)}"
                 armature="{arm.armature}" damping="0.1"/>
          <geom class="visual" {shape} size="{link.radius}" mass="{link.mass}" rgba="{arm.colour}"/>{body}
        </body>"""
        end = link.offset
    return f"""<body name="base" pos="{arm.base_x} 0 0">
      <geom class="visual" type="cylinder" size="{arm.links[0].radius * 1.2} {end[2] / 2}"
            pos="0 0 {end[2] / 2}" rgba="{arm.colour}"/>{body}
    </body>"""


def arm_drives(arm: Arm) -> str:
    motors = "".join(
        f'<motor joint="joint{index}" ctrlrange="{-link.torque} {link.torque}"/>'
        for index, link in enumerate(arm.links)
    )
    force = arm.grip_force
    grips = "".join(f'<motor joint="{name}" ctrlrange="{-force} {force}"/>' for name in ("left", "right"))
    return f"""<actuator>{motors}{grips}</actuator>
      <equality><joint joint1="left" joint2="right" solref="0.01 1"/></equality>"""
