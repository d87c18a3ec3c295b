"""Layouts of the bench by name, and scripted videos of it."""

import numpy as np
from PIL import Image

from gengoal.pictures import save_video
from gengoal.robots import shared_robot
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.tasks import Task
from gengoal.rollout import rollout

HAND = np.array([0.2, 0.0, 0.16])


def laid_out(drawer, can, mushroom, moves=(), seed=0, arm="sim-panda"):
    robot, rng = shared_robot(arm), np.random.default_rng(seed)
    trial = Task(drawer, can, mushroom, moves).draw(rng)
    robot.vary_view(rng)
    robot.reset(trial.start, HAND)
    return robot, trial


def picture(*places, **settings):
    return laid_out(*places, **settings)[0].observe().image


def film(path, *places, moves, repeat=1, seed=100):
    robot, trial = laid_out(*places, moves, seed)
    script = Demonstrator(robot, trial.moves, 0.001, np.random.default_rng(0))
    frames = [Image.fromarray(robot.render(128)) for _ in rollout(robot, script, 200) for _ in range(repeat)]
    save_video(frames, 10 * repeat, path)
    return trial


def places(robot):
    layout = robot.layout()
    return "open" if layout.drawer > 0.06 else "shut", layout.place_of("can"), layout.place_of("mushroom")
