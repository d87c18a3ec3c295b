"""The drivers against their stand-ins, on the wall clock.

python benchmarks/drivers.py success bridge|trossen|franka [EPISODES [LATENCY]]
python benchmarks/drivers.py periods [COUNT]
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, cycle, product
from pathlib import Path

import numpy as np

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.explore.learner import Learner
from gengoal.robots.sim.tasks import TASKS
from gengoal.rollout import rollout
from gengoal.threads import one_thread

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from rigs import Rig

SEED = 6000
LANES = 8
"""Bridge servers at once, since each is mostly idle. The other simulators have fixed ports."""


def _lane(kind: str, latency: tuple[float, ...], jobs: list[tuple[str, int]]) -> list[tuple[str, bool]]:
    results = []
    with Rig(kind) as rig, tempfile.TemporaryDirectory() as folder, one_thread():
        file, agent = rig.write(Path(folder, "arm.toml")), gengoal.Agent.from_pretrained()
        for task, index in jobs:
            agent.reset(goal := rig.stage(task, SEED, index, *latency))
            try:
                with gengoal.open_robot(file) as robot:
                    agent.plan(robot.observe().image, goal)  # As `gengoal run` does, before there is a period to keep.
                    robot.start()
                    for _ in rollout(robot, agent, rig.step_limit()):
                        pass
                results.append((task, rig.succeeded()))
            except gengoal.RobotFault as fault:
                print(f"{task} {index}: {fault}", flush=True)
                results.append((task, False))
    return results


def success(kind: str, episodes: int = 20, *latency: float) -> None:
    """The same trials and step limits as `gengoal eval`, with the robot file's defaults."""
    jobs, lanes = list(product(TASKS, range(episodes))), LANES if kind == "bridge" else 1
    with ProcessPoolExecutor(lanes, multiprocessing.get_context("spawn")) as pool:
        results = [
            r for lane in pool.map(partial(_lane, kind, latency), [jobs[k::lanes] for k in range(lanes)]) for r in lane
        ]
    won = sum(success for _, success in results)
    print({task: sum(success for name, success in results if name == task) for task in TASKS})
    print(f"{kind}: {won} of {len(jobs)}, {np.round(wilson_interval(won, len(jobs)), 3)}")
    twin = gengoal.evaluate("sim-panda" if kind == "franka" else "sim-widowx", episodes=episodes, seed=SEED)
    print(f"in simulation: {twin.success:.1%}, {np.round(twin.interval, 3)}")


def periods(wanted: int = 3000) -> None:
    """Long tasks on the FR3 at 10 Hz, while the learner trains round after round."""
    agent, trials, rounds = gengoal.Agent.from_pretrained("sim-panda"), zip(cycle(TASKS), count()), count()
    model, rng, total, late, gaps = agent.model, np.random.default_rng(0), 0, 0, []
    decide, thinking = agent.select_action, []

    def timed(*seen: np.ndarray) -> np.ndarray:
        began, action = time.monotonic(), decide(*seen)
        thinking.append(time.monotonic() - began)
        return action

    agent.select_action = timed
    with Rig("franka") as rig, tempfile.TemporaryDirectory() as folder, one_thread(), Learner() as learner:
        while total < wanted:
            while sum(not each.done() for each in learner.rounds.values()) < 8:
                learner.begin(next(rounds), model, model.rehearsal, rng)
            task, index = next(trials)
            agent.reset(rig.stage(task, SEED, index))
            with gengoal.open_robot(rig.write(Path(folder, "arm.toml"))) as robot:
                robot.start()
                robot.periods = robot.late_periods = 0
                gaps += np.diff([time.monotonic() for _ in rollout(robot, agent, rig.step_limit())]).tolist()
            total, late = total + robot.periods, late + robot.late_periods
        learned = sum(each.done() and not each.exception() for each in learner.rounds.values())
    print(f"{total - late} of {total} periods on time ({1 - late / total:.2%}), beside {learned} rounds of learning")
    for name, seconds in (("a period", gaps), ("select_action", thinking)):
        print(
            f"{name} in ms: median, 99th percentile, longest", np.round(1000 * np.quantile(seconds, [0.5, 0.99, 1]), 1)
        )


if __name__ == "__main__":
    what, *rest = sys.argv[1:]
    if what == "success":
        success(rest[0], *map(int, rest[1:2]), *map(float, rest[2:]))
    else:
        periods(*map(int, rest))
