"""Fine-tuning on 50 scripted demonstrations of a new scene, as LeRobot files, against training from scratch.

    python benchmarks/fine_tuning.py kitchen|workshop|sweep [--other-body] [--seed N]
    python benchmarks/fine_tuning.py LOOK --init MODEL

A LOOK, such as muted-moved, is one of second_scene.py. `--other-body` hides the arm behind seven absolute, opaque
actions in other units, with the gripper's polarity reversed, and gives it other proprioception.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import second_scene

import gengoal
from gengoal.data.episode import Take
from gengoal.evaluation import wilson_interval
from gengoal.explore.random_actions import RandomActions
from gengoal.parallel import map_jobs
from gengoal.robots import shared_robot
from gengoal.robots.sim.trials import stage_trial

ROBOTS = {"kitchen": "sim-widowx", "workshop": "sim-panda", "sweep": "sim-widowx"}
DEMONSTRATIONS, MINUTES = 50, 5
TURN = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])


def other_proprio(proprio: np.ndarray) -> np.ndarray:
    """Millimetres in a turned frame, a constant orientation, and the gap in per cent."""
    angles = np.broadcast_to([3.14, 0, 0], (*proprio.shape[:-1], 3))
    return np.concatenate([1000 * proprio[..., :3] @ TURN, angles, 1250 * proprio[..., 3:]], axis=-1)


def other_body(take: Take) -> Take:
    actions = other_proprio(take.proprio + take.actions)
    actions[:, 6] = 1 - take.actions[:, 3]
    return replace(take, proprio=other_proprio(take.proprio), actions=actions)


def table_attempt(scene: str, other: bool, seed: int, model: str | None, planner: str, job: tuple[str, int]) -> bool:
    robot = shared_robot(ROBOTS[scene], scene)
    staged = stage_trial(robot, job[0], seed, job[1])
    actor = gengoal.Agent.from_pretrained(model) if model else RandomActions(robot.action_spec, staged.rng)
    if model:
        actor.reset(staged.goal_image, planner=planner)
    other = other and bool(model) and actor.action_spec.size == 7
    for _ in range(staged.step_limit):
        seen = robot.observe()
        action = actor.select_action(seen.image, other_proprio(seen.proprio) if other else seen.proprio)
        robot.step(np.append(action[:3] @ TURN.T / 1000 - seen.proprio[:3], 1 - action[6]) if other else action)
        if actor.status != "running":
            break
    return robot.achieved(staged.trial.goal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene")
    parser.add_argument("--init", help="default: the arm's prior")
    parser.add_argument("--other-body", action="store_true")
    parser.add_argument("--seed", type=int, default=4000)
    parser.add_argument("--episodes", type=int, default=25, help="a task")
    parser.add_argument("--rows", nargs="+", default=["initial", "tuned", "no-planner", "scratch", "random"])
    args = parser.parse_args()
    init = args.init or ROBOTS[args.scene].replace("sim", "prior")
    work = Path("runs/fine-tuning") / f"{args.scene}-{Path(init).name}-{args.seed}{'-other' * args.other_body}"

    attempt: Callable[..., bool]
    if args.scene in ROBOTS:
        attempt = partial(table_attempt, args.scene, args.other_body, args.seed)
        jobs = [
            (task, i) for task in shared_robot(ROBOTS[args.scene], args.scene).scene.tasks for i in range(args.episodes)
        ]
    else:
        attempt = partial(second_scene.attempt, args.scene, True)
        jobs = second_scene.trials(args.episodes, 1000 * args.seed)
    if not (work / "lerobot").exists():
        if args.scene in ROBOTS:
            data = gengoal.collect(ROBOTS[args.scene], DEMONSTRATIONS, work / "raw", scene=args.scene, seed=args.seed)
        else:
            work.mkdir(parents=True, exist_ok=True)
            second_scene.collect(work / "raw.npz", args.scene, range(100 * args.seed, 100 * args.seed + DEMONSTRATIONS))
            data = gengoal.load_episodes(work / "raw.npz")
        if args.other_body:
            data = replace(
                data, action_spec=gengoal.ActionSpec(7), open=lambda name, own=data.open: other_body(own(name))
            )
        gengoal.data_export(data, work / "lerobot")

    for row in args.rows:
        model = {"initial": init, "random": None, "scratch": str(work / "scratch")}.get(row, str(work / "tuned"))
        if row in ("tuned", "scratch") and not (work / row / "model.json").exists():
            began = time.monotonic()
            gengoal.train(work / "lerobot", work / row, init=init if row == "tuned" else None, minutes=MINUTES)
            print(f"{row} trained in {time.monotonic() - began:.0f} s\n{gengoal.read_report(work / row)}")
        wins = map_jobs(partial(attempt, model, "none" if row == "no-planner" else "mppi"), jobs, None, False)
        low, high = wilson_interval(sum(wins), len(wins))
        print(f"{args.scene} {row}: {sum(wins)} of {len(wins)} ({low:.0%} to {high:.0%})", flush=True)


if __name__ == "__main__":
    main()
