"""One scripted video of a random task of three or four steps, followed from another layout.

python benchmarks/demonstrations.py [--robot R] [--episodes N] [--seed N] [--undo] [--planner mppi|none|random]
"""

import argparse
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from errand_trials import (
    ARRANGEMENTS,
    STEPS_A_MOVE,
    agent_named,
    differ,
    distance,
    is_clear,
    needed,
    place,
    rate,
    robot_named,
    stage,
)
from PIL import Image

import gengoal
from gengoal.explore.random_actions import RandomActions
from gengoal.parallel import map_jobs
from gengoal.pictures import save_video
from gengoal.robots.sim import tasks
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.layouts import DRAWER_TOLERANCE, OBJECT_TOLERANCE, NoRoom, target_for
from gengoal.rollout import rollout

MOVES = [
    tasks.OPEN,
    tasks.SHUT,
    tasks.CAN_AWAY,
    tasks.BLOCK,
    tasks.MOVE_POT,
    tasks.TO_TABLE,
    tasks.TO_DRAWER,
    tasks.TO_POT,
]
CLEAR = {True: 0.115, False: 0.08}
"""Between the middles of two objects, with the pot and without."""


def draw_task(rng):
    """No object moves twice running, and each move is possible and changes something."""
    start, moves, count = ARRANGEMENTS[rng.integers(len(ARRANGEMENTS))], [], rng.integers(3, 5)
    while len(moves) < count:
        layout = tasks.Task(*start, tuple(moves)).draw(rng).goal
        name, where = MOVES[rng.integers(len(MOVES))]
        fresh = (where == "table" or place(layout, name) != where) and name not in [each for each, _ in moves[-1:]]
        if fresh and not needed(layout, name, where):
            moves.append((name, where))
    return tasks.Task(*start, tuple(moves))


def film(robot, task, rng, path):
    while True:
        trial = task.draw(rng)
        stage(robot, trial.start, rng)
        script = Demonstrator(robot, trial.moves, 0.002, rng)
        frames = [Image.fromarray(robot.render(256)) for _ in rollout(robot, script, 60 * task.stages)]
        if script.status == "reached" and robot.achieved(trial.goal):
            save_video(frames, robot.action_spec.rate_hz, path)
            return trial


def is_followed(task, shown, start, end):
    """All is in the kind of place that the video left it in, and what the video did not handle has stayed.

    What only moved about the table is at the video's spot or, if something else has stood there, nearer to it.
    """
    if abs(end.drawer - shown.goal.drawer) > DRAWER_TOLERANCE:
        return False
    for name in end.objects:
        if place(end, name) != place(shown.goal, name):
            return False
        course = [place(shown.start, name), *(where for each, where in task.moves if each == name)]
        if len(course) == 1 and course[0] in ("table", "front") and distance(start, end, name) > OBJECT_TOLERANCE:
            return False
        if course[-2:] == ["table", "table"] and distance(shown.goal, end, name) > OBJECT_TOLERANCE:
            others = [(other, at.objects[other]) for at in (start, end) for other in at.objects if other != name]
            taken = any(
                np.linalg.norm((at - shown.goal.objects[name])[:2]) < CLEAR["pot" in (name, other)]
                for other, at in others
            )
            if not taken or distance(shown.goal, end, name) > distance(shown.goal, start, name) + 0.01:
                return False
    return True


def undo(robot, task, rests, rng):
    """Put one of the things that have been moved back in the kind of place that it came from."""
    now = rests[-1]
    for name in rng.permutation(sorted({name for name, _ in task.moves})).tolist():
        before = next(
            (
                at
                for at in rests[::-1]
                if place(at, name) != place(now, name)
                or (place(now, name) == "table" and distance(at, now, name) > 0.04)
            ),
            None,
        )
        if before and (place(before, name) == "drawer" or not needed(now, name, place(before, name))):
            with suppress(NoRoom):
                undone = now.moved(name, target_for(name, place(before, name), [now], rng, 0.05))
                robot.data.joint("drawer").qpos = undone.drawer
                robot.put({each: at for each, at in undone.objects.items() if (at != now.objects[each]).any()})
                return True
    return False


def attempt(options, index):
    rng, robot = np.random.default_rng([9, options.seed, index]), robot_named(options.robot)
    task, agent = draw_task(rng), agent_named(options.model or options.robot)
    with tempfile.TemporaryDirectory() as folder:
        shown = film(robot, task, rng, Path(folder, "demo.mp4"))
        start = stage(robot, task.draw(rng).start, rng)
        if options.planner == "random":
            agent = RandomActions(robot.action_spec, rng)
        else:
            try:
                agent.reset(gengoal.Demonstration(Path(folder, "demo.mp4")), planner=options.planner, start=start)
            except gengoal.InputError as error:
                return False, False, f"{task}: {error}"
    rests, due, undone = [robot.layout()], rng.integers(1, task.stages), False
    for _ in rollout(robot, agent, STEPS_A_MOVE * (task.stages + 2 * options.undo)):
        if is_clear(robot) and differ(rests[-1], robot.layout()):
            rests.append(robot.layout())
            if options.undo and not undone and len(rests) > due and (undone := undo(robot, task, rests, rng)):
                rests.append(robot.layout())
    let_go = set.union(*robot.touched()).isdisjoint(robot.scene.grasps)
    followed = let_go and len(rests) > 1 and is_followed(task, shown, rests[0], robot.layout())
    return followed, undone, f"{index} {task}: {agent.status} after {len(rests) - 1} moves"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="sim-panda")
    parser.add_argument("--model")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--planner", default="mppi")
    parser.add_argument("--undo", action="store_true", help="undo a finished step partway through")
    parser.add_argument("--misses", action="store_true", help="list them")
    options = parser.parse_args()
    results = map_jobs(partial(attempt, options), range(options.episodes), None, False)
    # A run that ended well before anything could be undone says nothing of recovery.
    counted = [won for won, undone, _ in results if not options.undo or undone or not won]
    print(f"followed: {rate(counted)}")
    if options.misses:
        print(*(text for won, _, text in results if not won), sep="\n")


if __name__ == "__main__":
    main()
