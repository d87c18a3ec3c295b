"""Wiping with variable stiffness, beside fixed soft and fixed stiff settings, and the Panda's policy on the WidowX.

    python benchmarks/wiping.py [EPISODES]
    python benchmarks/wiping.py learn soft|stiff

The second form trains a policy for one fixed setting, as the bundled one was trained, from a script that presses with
the same force. The first then scores it too.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.explore.random_actions import RandomActions
from gengoal.robots import testbed
from gengoal.robots.sim.wiper import Wiper
from gengoal.robots.sim.wiping import MAX_FORCE, SPOTS
from gengoal.rollout import rollout

FIXED = {"soft": 300.0, "stiff": 2000.0}
SEED, WIPES, MINUTES = 6000, 1500, 8


class Pinned:
    """An agent whose stiffness is overruled."""

    def __init__(self, agent: gengoal.Agent, stiffness: float) -> None:
        self.agent, self.stiffness = agent, stiffness

    @property
    def status(self) -> str:
        return self.agent.status

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray:
        action = self.agent.select_action(image, proprio)
        action[self.agent.action_spec.stiffness] = self.stiffness
        return action


def learn(setting: str) -> None:
    work = Path("runs", f"wiper-{setting}")
    with patch.object(Wiper, "stiffness", lambda *_: np.full(3, FIXED[setting])):
        gengoal.collect("sim-panda", WIPES, work / "data", scene="wipe", workers=1, progress=True)
    gengoal.train(work / "data", work / "model", minutes=MINUTES, progress=True)


def score(
    label: str, robot: str, model: str | Path | None, episodes: int, pin: float = 0, planner: str = "mppi"
) -> None:
    bed, agent, rows = testbed(robot, "wipe"), model and gengoal.Agent.from_pretrained(model), []
    for index in range(episodes):
        trial = bed.begin("wipe", SEED, index)
        actor = RandomActions(bed.action_spec, trial.rng)
        if agent:
            agent.reset(trial.goal_image, planner=planner)
            actor = Pinned(agent, pin) if pin else agent
        steps = sum(1 for _ in rollout(bed, actor, trial.step_limit))
        rows.append((bed.succeeded(), 1 - len(bed.robot.dirt) / SPOTS, bed.robot.peak_force, steps))
    won, gone, force, steps = np.transpose(rows)
    low, high = wilson_interval(int(won.sum()), episodes)
    print(
        f"| {label} | {won.mean():.1%} ({100 * low:.0f} to {100 * high:.0f}) | {(gone > 0.899).mean():.1%} |"
        f" {(force > MAX_FORCE).sum()} | {np.median(force):.0f}, {force.max():.0f} | {np.median(steps):.0f} |",
        flush=True,
    )


def main(episodes: int) -> None:
    print("| Policy | Success | 90% gone | Episodes over 40 N | Peak force: median, most | Steps |")
    score("Variable", "sim-panda", "wiper", episodes)
    for setting, stiffness in FIXED.items():
        if (own := Path("runs", f"wiper-{setting}", "model")).exists():
            score(f"Fixed {setting}, trained so", "sim-panda", own, episodes)
        score(f"Fixed {setting}, overruling the variable policy", "sim-panda", "wiper", episodes, stiffness)
    score("Fixed at 700 N/m, overruling", "sim-panda", "wiper", episodes, 700)
    score("Variable, the Panda's policy on the WidowX", "sim-widowx", "wiper", episodes)
    score("Variable, no planner", "sim-panda", "wiper", episodes, planner="none")
    score("Random actions", "sim-panda", None, episodes)


if __name__ == "__main__":
    learn(sys.argv[2]) if sys.argv[1:2] == ["learn"] else main(int(sys.argv[1]) if sys.argv[1:] else 200)
