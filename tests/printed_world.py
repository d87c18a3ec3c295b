"""A kinematic world that is quick to draw: a turning hand, and two bars printed in the same colours on a grain.

Lengths are in pixels. Proprioception is in other units, with the yaw in degrees and clockwise.
"""

import numpy as np
from PIL import Image, ImageDraw

from gengoal.latent import wrap_angle

SIZE, MAX_STEP, MAX_TURN, CARRY_HEIGHT = 128, 8.0, 0.3, 20.0
UNITS_PER_PIXEL, OPEN_GAP, HELD_GAP = 4.0, 80.0, 40.0
_PALETTE = np.array([(220, 60, 60), (50, 90, 210), (240, 220, 90)], np.uint8)
_PRINTS = [[[0, 1, 2, 1, 0], [0, 1, 2, 1, 0]], [[0, 1, 2, 0, 1], [1, 0, 2, 1, 0]]]
_SPRITES = [Image.fromarray(_PALETTE[np.array(cells)]).resize((20, 10), 0).convert("RGBA") for cells in _PRINTS]
_GRAIN = Image.fromarray(np.random.default_rng(0).integers(110, 170, (24, 10), np.uint8)).resize((SIZE, SIZE), 3)
_TABLE = Image.fromarray((np.array(_GRAIN)[..., None] * (1.1, 0.85, 0.6)).astype(np.uint8))


def sample_poses(rng, count):
    """Rows of x, y, z and yaw, well apart."""
    while True:
        poses = rng.uniform((30, 25, 0, -np.pi / 2), (98, 90, 0, np.pi / 2), (count, 4))
        if (np.linalg.norm(poses[:, None, :2] - poses[:, :2], axis=2) + 99 * np.eye(count)).min() > 28:
            return poses


class PrintedWorld:
    def __init__(self, bars, hand=(12, 100, CARRY_HEIGHT, 0)):
        self.bars, self.hand, self.held_index, self.is_closed = np.array(bars), np.array(hand, float), None, False
        self.drop_heights = []

    def render(self):
        image = _TABLE.copy()
        for sprite, (x, y, z, yaw) in zip(_SPRITES, self.bars, strict=True):
            offset = x - SIZE / 2, SIZE / 2 - y - z / 2
            layer = Image.new("RGBA", image.size)
            layer.paste(sprite, (SIZE // 2 - 10, SIZE // 2 - 5))
            layer = layer.rotate(np.degrees(yaw), Image.Resampling.BILINEAR, translate=offset)
            image.paste(layer, mask=layer)
        x, y = self.hand[0], SIZE - self.hand[1] - self.hand[2] / 2
        ImageDraw.Draw(image).rectangle((x - 5, y - 18, x + 5, y - 4), fill=(25, 25, 25))
        return np.array(image)

    def observe(self):
        gap = OPEN_GAP if not self.is_closed else 0 if self.held_index is None else HELD_GAP
        return self.render(), np.array([*UNITS_PER_PIXEL * self.hand[:3], 180, 0, -np.degrees(self.hand[3]), gap], "f4")

    def step(self, action):
        """Three displacements and three turns in [-1, 1], and +1 to close."""
        change = np.clip(action[[0, 1, 2, 5]], -1, 1) * (MAX_STEP, MAX_STEP, MAX_STEP, MAX_TURN)
        change[2] = max(change[2], -self.hand[2])
        self.hand += change
        if self.held_index is not None:
            self.bars[self.held_index] += change
        errors = self.bars - self.hand
        is_near = (np.linalg.norm(errors[:, :3], axis=1) < 4) & (np.abs(wrap_angle(errors[:, 3], np.pi)) < 0.4)
        if action[6] > 0 and not self.is_closed and is_near.any():
            self.held_index = is_near.argmax()
        elif action[6] <= 0 and self.held_index is not None:
            self.drop_heights.append(self.bars[self.held_index, 2])
            self.bars[self.held_index, 2], self.held_index = 0, None
        self.is_closed = action[6] > 0

    def is_at(self, bars):
        errors = self.bars - bars
        return np.abs(errors[:, :3]).max() < 4 and np.abs(wrap_angle(errors[:, 3], np.pi)).max() < np.radians(15)


def record_demonstration(rng):
    """The images, proprioception and actions of one move."""
    *bars, target = sample_poses(rng, 3)
    world, rows = PrintedWorld(bars, rng.uniform((15, 15, CARRY_HEIGHT, -1), (110, 100, CARRY_HEIGHT, 1))), []
    source, lift = bars[rng.integers(2)], np.array([0, 0, CARRY_HEIGHT, 0])
    points = source + lift, source, source, source + lift, target + lift, target, target, target + lift
    for point, grip in zip(points, (-1, -1, 1, 1, 1, 1, -1, -1), strict=True):
        for step in range(20):
            error = (point - world.hand) / (MAX_STEP, MAX_STEP, MAX_STEP, MAX_TURN)
            if step and np.abs(error).max() < 0.1:
                break
            x, y, z, turn = (error + rng.normal(0, 0.03, 4)).clip(-1, 1)
            rows.append((*world.observe(), np.array([x, y, z, 0, 0, turn, grip], "f4")))
            world.step(rows[-1][2])
    rows.append((*world.observe(), np.array([0, 0, 0, 0, 0, 0, -1], "f4")))
    return [np.stack(column) for column in zip(*rows, strict=True)]


def write_demonstrations(path, count):
    rng = np.random.default_rng(0)
    episodes = [record_demonstration(rng) for _ in range(count)]
    images, proprio, actions = (np.concatenate(column) for column in zip(*episodes, strict=True))
    terminals = np.concatenate([np.arange(len(episode[0]))[::-1] == 0 for episode in episodes])
    np.savez(path, observations=images, proprio=proprio, actions=actions, terminals=terminals)
    return path
