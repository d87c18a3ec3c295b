"""A flat world that is quick to draw: a cursor drags coloured squares. Its state is known exactly."""

import numpy as np

import gengoal
from gengoal.data.episode import Dataset, Take

SIZE, SPEED = 64, 4.0
COLOURS = ((230, 40, 200), (30, 200, 90))
REST = np.array([5.0, -3.0, 7.0], np.float32)
"""The action that holds still with the hand open. It is far from zero on purpose."""


class Toy:
    def __init__(self, rng):
        self.hand = rng.uniform(8, 56, 2)
        self.squares = np.array([rng.uniform((8, 12), (26, 52)), rng.uniform((38, 12), (56, 52))])
        self.held = None

    def image(self):
        canvas = np.full((SIZE, SIZE, 3), (150, 130, 100), float)
        canvas[:6, :40] = (60, 80, 160)
        shapes = [(square, 3.5, colour) for square, colour in zip(self.squares, COLOURS, strict=True)]
        for centre, half, colour in [*shapes, (self.hand - (0, 5), 3, (20, 20, 20))]:
            xs, ys = (np.clip(half + 0.5 - np.abs(np.arange(SIZE) + 0.5 - c), 0, 1) for c in centre)
            canvas += np.outer(ys, xs)[..., None] * (colour - canvas)
        return canvas.astype(np.uint8)

    def step(self, action):
        distances = np.linalg.norm(self.squares - self.hand, axis=1)
        if action[2] < REST[2] + 0.5:
            self.held = None
        elif self.held is None and distances.min() < 3:
            self.held = distances.argmin()
        move = SPEED * np.clip(action[:2] - REST[:2], -1, 1)
        self.hand += move
        if self.held is not None:
            self.squares[self.held] += move


def demonstration(rng):
    """Frames, hand positions, actions and the squares' true positions, for one move of one square."""
    toy, index, rows = Toy(rng), rng.integers(2), []
    target = Toy(rng).squares[index]
    for point, grip in ((toy.squares[index].copy(), 0), (None, 1), (target, 1), (None, 0), (target - (0, 14), 0)):
        for step in range(20):
            gap = np.zeros(2) if point is None else point - toy.hand
            if step and np.abs(gap).max() < 1:
                break
            action = REST + np.append((gap / SPEED + rng.normal(0, 0.08, 2)).clip(-1, 1), grip)
            rows.append((toy.image(), toy.hand.copy(), action, toy.squares.copy()))
            toy.step(action)
    return [np.stack(column) for column in zip(*rows, strict=True)]


def demonstrations(count, seed=0):
    rng = np.random.default_rng(seed)
    return [demonstration(rng) for _ in range(count)]


def wins(agent, act=None, look=lambda image: image, trials=10):
    """How often both squares, which no demonstration moves together, are taken to new places."""
    rng, won = np.random.default_rng(99), 0
    for _ in range(trials):
        world, goal = Toy(rng), Toy(rng)
        goal.hand = np.array([60.0, 10.0])
        agent.reset(look(goal.image()))
        for _ in range(150):
            world.step(act(world) if act else agent.select_action(look(world.image()), world.hand))
        won += agent.status == "reached" and np.linalg.norm(world.squares - goal.squares, axis=1).max() < 3
    return won


def dataset(count, change, size=3, seed=0, **spec):
    """Demonstrations as `change` makes a take of each one's frames, hand positions and actions."""
    episodes = demonstrations(count, seed)
    names, actions = list(map(str, range(count))), gengoal.ActionSpec(size, **spec) if size else None
    return Dataset("toy", actions, names, lambda name: change(*episodes[int(name)][:3]))


def take(frames, proprio=None, actions=None, **cameras):
    return Take({k: lambda _, v=v: v for k, v in ({"scene": frames} | cameras).items()}, None, proprio, actions)


def write(path, count, seed=0):
    episodes = demonstrations(count, seed)
    images, hands, actions, _ = (np.concatenate(column) for column in zip(*episodes, strict=True))
    terminals = np.concatenate([np.arange(len(episode[0]))[::-1] == 0 for episode in episodes])
    np.savez(path, observations=images, actions=actions, terminals=terminals, proprio=hands)
    return path
