"""Are generated goals physically possible, and does every skill appear among them?

    python benchmarks/goals.py ROBOT [--scene S ...] [--model M] [--generator G] [--layouts N] [--seed N]

A probe, fitted on simulator state, reads a position off each goal's keypoint. The script then tries the move. The goal
is possible if the object ends within 1.5 cm of that position and nothing else is more than 3 cm out of place.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from gengoal.affordance.sampling import sample_goals
from gengoal.evaluation import wilson_interval
from gengoal.matching import agent_for
from gengoal.model import Model
from gengoal.pilots import perceive
from gengoal.robots import make_robot
from gengoal.robots.sim.bench import DRAWER_FRONT, DRAWER_TRAVEL, FLOOR
from gengoal.robots.sim.demonstrator import Demonstrator
from gengoal.robots.sim.layouts import Layout
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.tables import Table
from gengoal.robots.sim.things import FLAT_HEIGHT
from gengoal.rollout import rollout

GOALS_A_LAYOUT = 5


def places(layout: Layout, robot: SimRobot) -> dict[str, np.ndarray]:
    drawer = {"drawer": np.array([DRAWER_FRONT[0] + layout.drawer, DRAWER_FRONT[1], 0])}
    return layout.objects | (drawer if "drawer" in robot.scene.grasps else {})


def stage(robot: SimRobot, model: Model, rng: np.random.Generator) -> tuple[Layout, torch.Tensor]:
    """The start or the end of a demonstration, and the state that the model sees."""
    trial = robot.scene.lesson(rng)[0]
    layout = trial.start if rng.random() < 0.5 else trial.goal
    robot.reset(layout, rng.uniform(*robot.scene.parking))
    return layout, perceive(model, [Image.fromarray(robot.render())])[0].state[0]


def terms(point: torch.Tensor) -> np.ndarray:
    x, y = point[:2].tolist()
    return np.array([1, x, y, 0.1 * x * y, 0.1 * y * y])


def fit_probe(robot: SimRobot, model: Model, rng: np.random.Generator) -> dict[int, tuple[str, np.ndarray]]:
    """For each slot, the body whose position its keypoint predicts best, and the regression."""
    samples, probe = [stage(robot, model, rng) for _ in range(150)], {}
    for slot in range(model.config.objects):
        shown = [(places(layout, robot), terms(state[slot])) for layout, state in samples if state[slot, 2]]
        if len(shown) > 20:
            causes, fits = np.stack([row for _, row in shown]), []
            for name in robot.scene.grasps:
                effects = np.stack([bodies[name][:2] for bodies, _ in shown])
                weights = np.linalg.solve(causes.T @ causes + 1e-4 * np.eye(5), causes.T @ effects)
                fits.append(((causes @ weights - effects).var(0).sum() / effects.var(0).sum(), name, weights))
            probe[slot] = min(fits, key=lambda fit: fit[0])[1:]
    return probe


def moved(robot: SimRobot, layout: Layout, name: str, point: np.ndarray) -> tuple[Layout, str]:
    """The layout with `name` standing at `point`, and the skill that takes it there."""
    target, scene = np.append(point, 0.0), robot.scene
    if isinstance(scene, Table):
        flats = (flat for flat in scene.swept - {name})
        onto = any(np.linalg.norm(point - layout.objects[f][:2]) < scene.things[f].radius for f in flats)
        target[2] = FLAT_HEIGHT * onto
        skill = (
            "sweep" if name in scene.swept else "put-on" if onto else "take-off" if layout.objects[name][2] else "move"
        )
        return replace(layout, objects=layout.objects | {name: target}), skill
    if name == "drawer":
        pulled = target[0] - DRAWER_FRONT[0]
        target[0] += np.clip(np.clip(pulled, 0, DRAWER_TRAVEL) - pulled, -0.015, 0.015)
        return layout.moved(name, target), "open" if pulled > layout.drawer else "shut"
    place = layout.moved(name, target).place_of(name)
    target[2] = FLOOR * (place in ("drawer", "pot"))
    return layout.moved(name, target), f"{name}: {layout.place_of(name)} to {place}"


@torch.inference_mode()
def measure(arm: str, scene: str, options: argparse.Namespace) -> list[str | None]:
    """Each goal's skill, or None if it is not possible."""
    robot, rng = make_robot(arm, scene), np.random.default_rng([9, options.seed])
    robot.lay_out(rng)
    picture = Image.fromarray(robot.render())
    model = agent_for(arm, options.model, scene).recognise([picture])[0].adopting(picture)
    probe, chance, skills = fit_probe(robot, model, rng), torch.Generator().manual_seed(options.seed), []
    for _ in range(options.layouts):
        layout, state = stage(robot, model, rng)
        goals = sample_goals(model.generator(options.generator), model.critic, state, 32, chance)
        for lead, after in list(zip(goals.leads.tolist(), goals.states, strict=True))[:GOALS_A_LAYOUT]:
            if lead not in probe or not after[lead, 2]:
                skills.append(None)
                continue
            name, weights = probe[lead]
            goal, skill = moved(robot, layout, name, terms(after[lead]) @ weights)
            target = places(goal, robot)[name]
            robot.reset(layout, rng.uniform(*robot.scene.parking))
            script = Demonstrator(robot, [(name, target)], 0.0, rng)
            for _ in rollout(robot, script, 60):
                pass
            there = np.linalg.norm(places(robot.layout(), robot)[name] - target) < 0.015
            skills.append(skill if there and robot.achieved(goal) else None)
    return skills


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("robot")
    parser.add_argument("--scene", nargs="+", default=["bench"])
    parser.add_argument("--model")
    parser.add_argument("--generator", default="diffusion")
    parser.add_argument("--layouts", type=int, default=40)
    parser.add_argument("--seed", type=int, default=2000)
    options = parser.parse_args()
    found = [skill for scene in options.scene for skill in measure(options.robot, scene, options)]
    possible = sum(map(bool, found))
    interval = np.round(wilson_interval(possible, len(found)), 3).tolist()
    print(
        json.dumps(
            {"possible": possible, "goals": len(found), "interval": interval, "skills": Counter(filter(None, found))}
        )
    )
