"""Predicted videos, judged by encoding their key frames again and mapping the keypoints to the table.

python benchmarks/predictions.py [--data DIR] [--minutes N] [--seed N]

It trains two predictors for the bundled sim-panda without some pairs of verb and object: one with slots, and one
that regresses the whole state from the words' code.
"""

import argparse
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from errand_trials import ARRANGEMENTS, ERRANDS, THINGS, distance, draw_trial, rate, robot_named, stage
from instructions import unseen_tasks
from PIL import Image
from torch import nn

import gengoal
from gengoal.language import predictor
from gengoal.language.names import pieces_of
from gengoal.language.reader import CODE
from gengoal.networks import Perceptron
from gengoal.pilots import perceive
from gengoal.robots.sim.errands import Errand
from gengoal.robots.sim.layouts import Layout, draw_layout
from gengoal.robots.sim.tasks import until_there_is_room
from gengoal.robots.sim.wordings import could_word, word
from gengoal.states import PIXEL, make_state
from gengoal.training import language

ROBOT, WORK = "sim-panda", Path("runs", "predictions")
HELD_OUT = [Errand("left", "can"), Errand("right", "pot"), Errand("nearer", "mushroom")]
HELD_OUT += [Errand("beside", "can", other) for other in ("pot", "mushroom")]


class WholeStateHead(nn.Module):
    """No word selects a slot: the code and the state give the next state."""

    def __init__(self, objects):
        super().__init__()
        self.net = Perceptron(3 * objects + CODE, 256, 3, 3 * objects)
        self.riders = [gengoal.Agent.from_pretrained(ROBOT).model.affordance]

    def forward(self, states, codes):
        out = self.net(3 * states.flatten(1), codes).view_as(states)
        return states[..., :2] + 8 * PIXEL * out[..., :2], out[..., 2]

    def compute_loss(self, codes, before, lead, target, **misses):
        with torch.no_grad():
            after = self.riders[0].complete(before, lead, target)
        positions, shown = self(before, codes)
        return {
            "places": ((positions - after[..., :2]).abs().sum(2) * after[..., 2]).mean() / PIXEL,
            "shown": nn.functional.binary_cross_entropy_with_logits(shown, after[..., 2]),
        }

    def predict(self, model, state, steps, chance):
        keys = state[None]
        for step in steps:
            positions, shown = self(keys[-1:], step.code[None])
            keys = torch.cat([keys, make_state(positions, shown > 0)])
        return keys


def without_slots():
    stack = ExitStack()
    stack.enter_context(patch.object(predictor, "SlotHead", WholeStateHead))
    stack.enter_context(patch.object(language, "bind", lambda texts, _: list(map(pieces_of, texts))))
    return stack


class Ruler:
    """Keypoints to layouts, by a quadratic fit to simulator state."""

    def __init__(self, model, robot, rng):
        self.model, draws = model, range(300)
        layouts = [until_there_is_room(lambda i=i: draw_layout(*ARRANGEMENTS[i % 12], rng)) for i in draws]
        states = self.states([Image.fromarray(stage(robot, layout, rng)) for layout in layouts])
        self.fits = {}
        for name in (*THINGS, "drawer"):
            true = np.array([(at.drawer, 0, 0) if name == "drawer" else at.objects[name] for at in layouts])
            fits = [
                (k, shown, *np.linalg.lstsq(self.terms(states[shown, k]), true[shown])[:2])
                for k in range(4)
                if (shown := states[:, k, 2] > 0).any()
            ]
            k, _, weights, _ = min(fits, key=lambda fit: fit[3].sum() / fit[1].sum())
            self.fits[name] = k, weights

    @staticmethod
    def terms(points):
        x, y = points[..., 0], points[..., 1]
        return np.stack([x**0, x, y, x * x, x * y, y * y], -1)

    def states(self, pictures):
        return perceive(self.model, pictures)[0].state.numpy()

    def layouts(self, pictures):
        for state in self.states(pictures):
            places = {name: self.terms(state[k]) @ weights for name, (k, weights) in self.fits.items()}
            layout = Layout(float(places.pop("drawer")[0]), {})
            hidden = {"mushroom": layout.slot(), "can": np.ones(3), "pot": np.ones(3)}
            yield replace(
                layout, objects={n: at if state[self.fits[n][0], 2] else hidden[n] for n, at in places.items()}
            )


@torch.no_grad()
def judge(agent, ruler, tasks, seed, supplied=False):
    """For each prediction whether it is right, and for each that was made whether the bystanders stayed."""
    right, still, seconds, robot = [], [], [], robot_named(ROBOT)
    for index, (text, errands) in enumerate(tasks):
        rng = np.random.default_rng([10, seed, index])
        if not (trial := draw_trial(errands, rng, supplied)):
            continue
        start, began = stage(robot, trial.solution[0], rng), time.perf_counter()
        try:
            video = agent.predict(start, gengoal.Instruction(text))
        except gengoal.InputError:
            video = None
        if not video or video.status != "ok":
            right.append(False)
            continue
        seconds.append(time.perf_counter() - began)
        rests = list(ruler.layouts([video.frames[0], *(subgoal.image for subgoal in video.plan.subgoals)]))
        right.append(trial.is_done(rests))
        still.append(all(distance(rests[0], rests[-1], name) <= 0.01 for name in trial.bystanders))
    return right, still, seconds[1:]


def unheard(data, name):
    """The episode, with no instruction at all if one of its wordings is of a held-out pair."""
    take = data.open(name)
    held = any(could_word(each, text) for each in HELD_OUT for text in (take.instruction or "", *take.rewordings))
    return replace(take, instruction=None, rewordings=()) if held else take


def trained(name, data, minutes):
    if not (WORK / name / "model.json").exists():
        start = gengoal.Agent.from_pretrained(ROBOT)
        start.model.language = {}
        if not (WORK / "start").exists():
            start.save_pretrained(WORK / "start")
        data = replace(data, open=partial(unheard, data))
        gengoal.train(data, WORK / name, init=WORK / "start", language_only=True, minutes=minutes)
    return gengoal.Agent.from_pretrained(WORK / name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("runs", ROBOT, "data"), help="as rebuild_models.py leaves it")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--only", choices=("bundled", "slots", "no slots"))
    options, bundled = parser.parse_args(), gengoal.Agent.from_pretrained(ROBOT)
    rng, data = np.random.default_rng(options.seed), gengoal.load_episodes(options.data)
    with torch.no_grad():
        ruler = Ruler(bundled.model, robot_named(ROBOT), rng)
    if options.only in (None, "bundled"):
        right, still, seconds = judge(bundled, ruler, unseen_tasks(), options.seed, supplied=True)
        print(f"bundled, unseen wordings: right {rate(right)}; unnamed within 1 cm {rate(still)}")
        print(f"a video takes {np.median(seconds):.2f} s at the median and {max(seconds):.2f} s at most", flush=True)

    twos = [pair for pair in permutations(ERRANDS, 2) if pair[0].thing != pair[1].thing]
    joint = (" and ", " and at the same time ")
    sets = {
        "held-out pairs": [(word(errand, rng), [errand]) for errand in HELD_OUT * 34],
        "pairs in training": [(word(errand, rng), [errand]) for errand in ERRANDS * 9 if errand not in HELD_OUT],
        "two at once": [
            (joint[i % 2].join(word(each, rng) for each in twos[i]), twos[i]) for i in rng.permutation(len(twos))[:220]
        ],
    }
    for name, context in (("slots", ExitStack), ("no slots", without_slots)):
        if options.only not in (None, name):
            continue
        with context():
            agent = trained(name.replace(" ", "-"), data, options.minutes)
            for title, tasks in sets.items():
                right, still, _ = judge(agent, ruler, tasks, options.seed)
                print(f"{name}, {title}: right {rate(right)}; unnamed within 1 cm {rate(still)}", flush=True)


if __name__ == "__main__":
    main()
