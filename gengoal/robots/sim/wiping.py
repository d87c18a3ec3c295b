"""The wiping scene: a smear of dirt on a board of unknown height and tilt, and a sponge in the hand."""

from collections.abc import Sequence
from math import hypot, pi, radians
from typing import ClassVar

import mujoco
import numpy as np

from gengoal.actions import displacements
from gengoal.robots.sim.arms import Arm
from gengoal.robots.sim.body import TICK, SimArm
from gengoal.robots.sim.world import box, world_xml

SPEC = displacements(10.0, 0.02, (100.0, 2000.0))
"""The same on both arms, as is the frame of proprioception, so that a policy may be moved between them."""
SPOTS, SPONGE = 30, 0.022
"""The sponge's radius is also how near its middle a spot is wiped."""
MIN_PRESS, MIN_RUB = 5.0, 0.01
"""In N and m/s. A lighter or a resting sponge wipes nothing."""
MAX_FORCE = 40.0
HEIGHTS, MAX_TILT = (0.04, 0.07), radians(8)
PARKING = np.array([[0.12, -0.04, 0.15], [0.14, 0.04, 0.17]])
_MIDDLE, _DIRTY = np.array([0.28, 0.0]), np.array([0.07, 0.11])
"""The board's middle, and the half sizes of the region that gets dirty."""


class Board:
    camera, aim, brightness = np.array([0.68, 0.0, 0.62]), np.array([0.25, 0.0, 0.07]), 1.0
    textures: ClassVar[dict[str, np.ndarray]] = {}

    @staticmethod
    def xml(arm: Arm) -> str:
        spot = '<geom name="spot{}" class="visual" type="cylinder" size="0.009 0.0006" group="1"/>'
        top = box((0, 0, -0.05), (0.13, 0.16, 0.05), "1 1 1", 'name="board" class="fixed"')
        sponge = f"""<geom name="sponge" class="hand" size="{SPONGE}" pos="0 0 {arm.reach}" mass="0.01"
            friction="0.6" solref="0.04 1" solimp="0.05 0.9 0.012" priority="2" rgba="0.2 0.7 0.9 1"/>"""
        board = f'<body name="board" mocap="true">{top}{"".join(map(spot.format, range(SPOTS)))}</body>'
        return world_xml(arm, "0.5 0.48 0.45", "0.55 0.55 0.53", board, tool=sponge)


def _smear(rng: np.random.Generator) -> np.ndarray:
    """A winding line 12 to 22 cm long, in the board's frame."""
    while True:
        headings = rng.uniform(0, 2 * pi) + np.cumsum(rng.normal(rng.normal(0, 0.05), 0.15, SPOTS))
        strides = rng.uniform(0.12, 0.22) / SPOTS * np.stack([np.cos(headings), np.sin(headings)], 1)
        spots = rng.uniform(-_DIRTY, _DIRTY) + strides.cumsum(0) + rng.normal(0, 0.002, (SPOTS, 2))
        if (np.abs(spots) <= _DIRTY).all():
            return spots


class WipingRobot(SimArm):
    def __init__(self, arm: Arm) -> None:
        super().__init__(arm, SPEC, 0.0, MAX_FORCE, Board())
        self._spots = np.array([self.model.geom(f"spot{index}").id for index in range(SPOTS)])
        self._links = np.flatnonzero(np.isclose(self.model.geom_rgba, np.array(arm.colour.split(), float)).all(1))
        self.lay_out(np.random.default_rng(0))

    @property
    def dirt(self) -> np.ndarray:
        """Where the spots are that are left."""
        return self.data.geom_xpos[self._spots[self.model.geom_rgba[self._spots, 3] > 0]]

    def lay_out(self, rng: np.random.Generator, altered: Sequence[str] = ()) -> None:
        """Draw the board's pose, the smear, the view, and the colours of board, dirt and arm."""
        model, heading, tilt = self.model, rng.uniform(0, 2 * pi), MAX_TILT * rng.random() ** 0.5
        self._board = (*_MIDDLE, rng.uniform(*HEIGHTS)), np.array([1.0, 0, 0, 0])
        mujoco.mju_axisAngle2Quat(self._board[1], np.array([np.cos(heading), np.sin(heading), 0]), tilt)
        model.geom_pos[self._spots, :2] = _smear(rng)
        model.geom_sameframe[self._spots] = 0  # They were compiled at the board's origin.
        model.geom("board").rgba[:3] = rng.uniform(0.72, 0.92) + rng.uniform(-0.06, 0.06, 3)
        model.geom_rgba[self._spots, :3] = rng.uniform((0.45, 0.2, 0.02), (0.7, 0.35, 0.12))
        model.geom_rgba[self._links, :3] = rng.uniform(0.1, 0.95)
        self.vary_view(rng, altered)
        self.reset(rng.uniform(*PARKING), dirty=True)

    def reset(self, hand: np.ndarray, dirty: bool) -> None:
        self.place_hand(hand, closed=True)
        self.data.mocap_pos[0], self.data.mocap_quat[0] = self._board
        self.model.geom_rgba[self._spots, 3] = dirty
        mujoco.mj_forward(self.model, self.data)
        self.peak_force, self._last = 0.0, self.position
        """The most that the hand has borne from the board, friction included."""

    def _feel(self) -> None:
        force, total, pressing = np.empty(6), 0.0, 0.0
        for index in range(self.data.ncon):
            mujoco.mj_contactForce(self.model, self.data, index, force)
            total, pressing = total + hypot(*force[:3]), pressing + force[0]
        hand, self.peak_force = self.position, max(self.peak_force, total)
        if pressing >= MIN_PRESS and hypot(*(hand - self._last)[:2]) >= MIN_RUB * TICK:
            under = np.hypot(*(self.data.geom_xpos[self._spots] - self.data.contact.pos[0])[:, :2].T) <= SPONGE
            self.model.geom_rgba[self._spots[under], 3] = 0
        self._last = hand
