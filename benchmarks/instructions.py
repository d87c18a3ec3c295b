"""Instructions that were not in training, carried out in simulation, and those that should be refused.

python benchmarks/instructions.py [--robot R] [--model M] [--seed N] [--planner mppi|none|random]
"""

import argparse
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from errand_trials import (
    ARRANGEMENTS,
    ERRANDS,
    STEPS_A_MOVE,
    agent_named,
    differ,
    draw_trial,
    is_clear,
    rate,
    robot_named,
    stage,
)

import gengoal
from gengoal.explore.random_actions import RandomActions
from gengoal.language.text import tidy
from gengoal.parallel import map_jobs
from gengoal.robots.sim.errands import Errand
from gengoal.robots.sim.layouts import draw_layout
from gengoal.robots.sim.tasks import until_there_is_room
from gengoal.robots.sim.wordings import could_word, word
from gengoal.rollout import rollout

WORDINGS = Path(__file__).with_name("wordings.toml")


@dataclass(frozen=True)
class Options:
    robot: str
    model: str | None
    seed: int
    planner: str = "mppi"


def templated_tasks(seed: int, count: int) -> list[tuple[str, list[Errand]]]:
    rng = np.random.default_rng(seed)
    chosen = ([ERRANDS[i] for i in rng.choice(len(ERRANDS), 1 + n % 3, replace=False)] for n in range(count))
    return [(", then ".join(word(each, rng) for each in errands), errands) for errands in chosen]


def unseen_tasks(path: Path = WORDINGS) -> list[tuple[str, list[Errand]]]:
    """Less those that are the training templates' own, alone or strung together."""
    tasks = [
        (text, [Errand(*code.split()) for code in codes])
        for text, codes in tomllib.loads(path.read_text())["tasks"].items()
    ]

    def templated(text, errands):
        clauses = [part for part in re.split(r"[,.;!?]|\b(?:and|then|please)\b", tidy(text)) if part.strip()]
        return all(any(could_word(each, clause) for each in errands) for clause in clauses) or could_word(
            errands[0], tidy(text)
        )

    return [task for task in tasks if not templated(*task)]


def attempt(options, job):
    """The verdict, or None if no layout suits the instruction."""
    index, (text, errands) = job
    rng, robot = np.random.default_rng([7, options.seed, index]), robot_named(options.robot)
    if not (trial := draw_trial(errands, rng)):
        return None
    agent, start = agent_named(options.model or options.robot), stage(robot, trial.solution[0], rng)
    if options.planner == "random":
        agent = RandomActions(robot.action_spec, rng)
    else:
        try:
            plan = agent.reset(gengoal.Instruction(text), planner=options.planner, start=start)
        except gengoal.InputError as error:
            return f"refused: {error}"
        if plan.status != "ok":
            return f"refused: {plan.reason or plan.status}"
    rests = [robot.layout()]
    for _ in rollout(robot, agent, STEPS_A_MOVE * (len(trial.solution) - 1)):
        if is_clear(robot) and differ(rests[-1], robot.layout()):
            rests.append(robot.layout())
    let_go = set.union(*robot.touched()).isdisjoint(robot.scene.grasps)
    return "done" if let_go and trial.is_done([*rests, robot.layout()]) else f"failed: {agent.status}"


def accepts(options, job):
    index, text = job
    rng = np.random.default_rng([8, options.seed, index])
    layout = until_there_is_room(lambda: draw_layout(*ARRANGEMENTS[index % len(ARRANGEMENTS)], rng))
    agent, start = agent_named(options.model or options.robot), stage(robot_named(options.robot), layout, rng)
    try:
        return agent.plan(start, gengoal.Instruction(text)).status in ("ok", "already_at_goal")
    except gengoal.InputError:
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="sim-panda")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--planner", default="mppi")
    parser.add_argument("--wordings", type=Path, default=WORDINGS)
    parser.add_argument("--misses", action="store_true", help="list them")
    given = parser.parse_args()
    options = Options(given.robot, given.model, given.seed, given.planner)
    tasks, bad = unseen_tasks(given.wordings), tomllib.loads(given.wordings.read_text())["refusals"]
    verdicts = map_jobs(partial(attempt, options), list(enumerate(tasks)), None, False)
    tried = [(text, errands, verdict) for (text, errands), verdict in zip(tasks, verdicts, strict=True) if verdict]
    for steps in (1, 2, 3):
        print(f"{steps} steps: {rate([verdict == 'done' for _, errands, verdict in tried if len(errands) == steps])}")
    print(f"all: {rate([verdict == 'done' for *_, verdict in tried])}; {len(tasks) - len(tried)} suit no layout")
    print(f"wrongly refused: {rate([verdict.startswith('refused') for *_, verdict in tried])}")
    accepted = []
    if options.planner == "mppi":
        accepted = list(zip(bad, map_jobs(partial(accepts, options), list(enumerate(bad)), None, False), strict=True))
        for kind in Counter(bad.values()):
            print(f"wrongly accepted, {kind}: {rate([taken for text, taken in accepted if bad[text] == kind])}")
    if given.misses:
        print(*(f"{text} -> {verdict}" for text, _, verdict in tried if verdict != "done"), sep="\n")
        print(*(f"{text} -> accepted" for text, taken in accepted if taken), sep="\n")


if __name__ == "__main__":
    main()
