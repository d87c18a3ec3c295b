"""Scripted play on the bench, ten moves an episode, with pictures and actions only.

python benchmarks/bench_play.py OUT [--episodes 200]
gengoal train OUT --out MODEL
gengoal eval --robot sim-widowx --model MODEL
"""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from gengoal.data.episode import Episode
from gengoal.data.store import EpisodeStore
from gengoal.images import SCENE_CAMERA
from gengoal.parallel import map_jobs
from gengoal.robots import shared_robot
from gengoal.robots.sim import tasks
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.layouts import Layout, NoRoom, target_for
from gengoal.rollout import rollout

ROBOT, MOVES = "sim-widowx", 10


def possible(layout: Layout) -> list[tasks.Move]:
    is_open, mushroom, moves = layout.drawer > 0.04, layout.place_of("mushroom"), [tasks.CAN_AWAY, tasks.MOVE_POT]
    if layout.place_of("can") != "front":
        moves += [tasks.SHUT, tasks.SHUT] if is_open else [tasks.OPEN, tasks.OPEN, tasks.BLOCK]
    if is_open or mushroom != "drawer":
        moves += [move for move in (tasks.TO_POT, *[tasks.TO_DRAWER] * 2 * is_open) if move[1] != mushroom]
        moves += [tasks.TO_TABLE]
    return moves


def record(store: EpisodeStore, index: int) -> None:
    robot, rng, steps = shared_robot(ROBOT), np.random.default_rng([6, index]), []
    robot.lay_out(rng)
    for _ in range(MOVES):
        name, place = rng.choice(possible(robot.layout()))
        with suppress(NoRoom):
            script = Demonstrator(robot, [(name, target_for(name, place, [robot.layout()], rng, 0.04))], 0.002, rng)
            steps += rollout(robot, script, 60)
            if script.status != "reached":
                break
    frames, actions = np.stack([seen.image for seen, _ in steps]), np.stack([action for _, action in steps])
    store.write(index, Episode({SCENE_CAMERA: frames}, actions=actions))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=200)
    options = parser.parse_args()
    store = EpisodeStore.create(options.out, shared_robot(ROBOT).action_spec, {"kind": "scripted play"})
    missing = [index for index in range(options.episodes) if not store.path(index).exists()]
    map_jobs(partial(record, store), missing, None, progress=True)
