"""How often `plan` gives each status, for pairs of pictures whose right answer is known.

python benchmarks/refusals.py sim-widowx
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from second_scene import LOOKS, demonstrate

import gengoal
from gengoal.robots import make_robot
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.tasks import TASKS
from gengoal.robots.sim.trials import stage_trial

Pair = tuple[str, np.ndarray, np.ndarray]
PARKED = np.array([0.16, 0.0, 0.17])
IMPOSSIBLE = {
    "pot gone": ("pot", (2, 2, 0)),
    "can gone": ("can", (2, 2, 0)),
    "can on the cabinet": ("can", (0.19, 0.16, 0.065)),
    "pot in front of the drawer": ("pot", (0.4, 0.17, 0)),
    "mushroom out of reach": ("mushroom", (0.455, 0.08, 0)),
}


def known_scene(robot: SimRobot, task: str, seed: int, index: int) -> Iterator[Pair]:
    staged, start = stage_trial(robot, task, seed, index), robot.render()
    yield "ok: a task", start, staged.goal_image
    robot.reset(staged.trial.start, PARKED)
    yield "already_at_goal: only the arm moved", start, robot.render()
    for name, (thing, place) in IMPOSSIBLE.items():
        goal = staged.trial.goal
        robot.reset(replace(goal, objects=goal.objects | {thing: np.array(place)}), PARKED)
        yield f"unreachable: {name}", start, robot.render()


def other_scenes(robot: SimRobot, task: str, seed: int, index: int) -> Iterator[Pair]:
    staged, start = stage_trial(robot, task, seed, index), robot.render()
    yield "unfamiliar_scene: colours swapped", start[..., [1, 0, 2]], staged.goal_image[..., [1, 0, 2]]
    yield "unfamiliar_scene: mirrored", start[:, ::-1], staged.goal_image[:, ::-1]
    yield "unfamiliar_scene: upside down", start[::-1, ::-1], staged.goal_image[::-1, ::-1]
    robot.model.cam_pos[0] += staged.rng.choice((-1, 1)) * np.array([0, 0.06, 0])
    robot.reset(staged.trial.start, PARKED)
    start = robot.render()
    robot.reset(staged.trial.goal, PARKED)
    yield "unfamiliar_scene: camera moved 6 cm", start, robot.render()
    frames = demonstrate(list(LOOKS)[index % len(LOOKS)], seed + index)[0]
    yield "unfamiliar_scene: the second scene", frames[0], frames[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("robot")
    parser.add_argument("--model")
    parser.add_argument("--pairs", type=int, default=90, help="of each kind")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    agent, robot = gengoal.Agent.from_pretrained(args.model), make_robot(args.robot)
    counts: dict[str, Counter[str]] = {}
    for index in range(args.pairs):
        task = list(TASKS)[index % len(TASKS)]
        for pairs in (known_scene, other_scenes):
            for kind, start, goal in pairs(robot, task, args.seed, index):
                plan = agent.plan(start, goal)
                extra = len(plan.subgoals) - len(TASKS[task].moves)
                outcome = f"ok, {extra:+} stages" if plan.status == "ok" and extra else plan.status
                counts.setdefault(kind, Counter())[outcome] += 1
    for kind, statuses in counts.items():
        print(f"{kind:42}{dict(statuses.most_common())}")


if __name__ == "__main__":
    main()
