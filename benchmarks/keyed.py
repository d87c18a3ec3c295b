"""Whether demonstrations like a keyboard's can be learned from, as on a real arm's first run.

    python benchmarks/keyed.py ROBOT [EPISODES]

The script is turned into key presses: each axis full, slow or not at all, through the teleoperation's own mapping.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.robots import make_robot
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.rollout import recorded, rollout
from gengoal.teleop.controls import GRIP, Wish
from gengoal.teleop.session import Operator

SCENE, SEED = "kitchen", 6000


class Typist(Demonstrator):
    def __init__(self, robot, moves, rng) -> None:
        super().__init__(robot, moves, 0.001, rng)
        self.operator = Operator(robot)

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray:
        wanted = super().select_action(image)
        way = np.linalg.solve(self.operator._to_base, wanted[:3])
        keys = np.sign(way) * (np.abs(way) > max(0.4 * np.abs(way).max(), 0.12))
        keys *= 1 if np.abs(way).max() > 0.7 else 0.25
        pressed = [GRIP] * (bool(wanted[3]) != self.operator.open)
        return self.operator.action(Wish(keys / max(np.linalg.norm(keys), 1), pressed))


def main(name: str, episodes: int = 50) -> None:
    robot, rng, steps = make_robot(name, SCENE), np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        store = EpisodeStore.create(Path(folder, "data"), robot.action_spec, {"kind": "scripted"})
        while len(steps) < episodes:
            trial, hand, _ = robot.scene.lesson(rng)
            robot.vary_view(rng)
            robot.reset(trial.start, hand)
            typist = Typist(robot, trial.moves, rng)
            taken = list(rollout(robot, typist, 200 * len(trial.moves)))
            if typist.status == "reached" and robot.achieved(trial.goal):
                store.write(len(steps), recorded(taken, robot.action_spec))
                steps.append(len(taken) / len(trial.moves))
        agent = gengoal.train(store.folder, Path(folder, "model"), init=name.replace("sim", "prior"))
        print(gengoal.read_report(Path(folder, "model")))
    print(f"{np.mean(steps):.0f} steps a move;", gengoal.evaluate(name, agent, scene=SCENE, episodes=25, seed=SEED))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
