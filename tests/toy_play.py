"""Long play in the flat world. The gripper is driven by its speed, and a lamp has the colour of one of the squares."""

import numpy as np
from toy import COLOURS, REST, SPEED, Toy

LAMP = np.array([32.0, 60.0])


class PlayToy(Toy):
    def __init__(self, rng):
        super().__init__(rng)
        self.closed, self.lit, self.pressing = 0.0, bool(rng.integers(2)), False

    def image(self):
        canvas = super().image()
        canvas[58:62, 29:35] = COLOURS[0] if self.lit else (250, 250, 250)
        return canvas

    def step(self, action):
        self.closed = np.clip(self.closed + 0.4 * action[2], 0, 1 if self.held is None else 0.55)
        super().step(REST + np.append(action[:2], self.closed > 0.3))
        pressing = self.closed > 0.3 and np.linalg.norm(self.hand - LAMP) < 3.5
        self.lit, self.pressing = self.lit != (pressing and not self.pressing), pressing


def play(rng, moves=10):
    """Frames, actions, and the truth: whether the hand is shut, whether the lamp is lit, and where the squares are."""
    toy, rows = PlayToy(rng), []

    def go(point, grip, least=1):
        for step in range(30):
            if step >= least and np.abs(point - toy.hand).max() < 1:
                return
            action = np.append((point - toy.hand) / SPEED, grip - toy.closed).clip(-0.7, 0.7) + rng.normal(0, 0.05, 3)
            rows.append((toy.image(), action, np.r_[toy.closed > 0.3, toy.lit, toy.squares.ravel()]))
            toy.step(action)

    for index in rng.integers(3, size=moves):
        source, target = (LAMP, LAMP) if index == 2 else (toy.squares[index].copy(), Toy(rng).squares[index])
        go(rng.uniform((8, 6), (56, 20)), 0)
        for point, grip, least in ((source, 0, 1), (source, 1, 5), (target, 1, 1), (target, 0, 4)):
            go(point, grip, least)
        go(target - (0, 10), 0)
    return [np.stack(column) for column in zip(*rows, strict=True)]


def write(path, count):
    rng = np.random.default_rng(0)
    episodes = [play(rng) for _ in range(count)]
    images, actions, truth = (np.concatenate(column) for column in zip(*episodes, strict=True))
    terminals = np.concatenate([np.arange(len(episode[0]))[::-1] == 0 for episode in episodes])
    np.savez(path, observations=images, actions=actions, terminals=terminals)
    return truth
