"""Times each feature through Python, the robot loop and the command line. Run it with nothing else on the machine.

python benchmarks/speed.py [PART...] [--seed N]

A row has a small input and one ten times as large, a baseline from the same run, and the peak megabytes of the largest
process. Each part has a process of its own.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from itertools import cycle, islice, pairwise, product
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from stopwatch import command, python, row, seconds, typical

import gengoal
from gengoal.pictures import save_video

ROBOT, ROBOTS = "sim-widowx", ("sim-panda", "sim-widowx")
SIDES, PHOTOS = (384, 1214), (1100, 3480)
ORDERS = [f"move the {thing} away" for thing in islice(cycle(("can", "pot", "mushroom")), 10)]
TEXTS = ORDERS[0], ", then ".join(ORDERS)


def peak():
    """Unlike `ru_maxrss`, it does not count the parent."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def pairs(side, suffix="png"):
    return [(path, path.with_stem("goal")) for path in sorted(Path().glob(f"{side}/*/start.{suffix}"))]


def inputs(seed):
    """Pictures of every task on both arms, videos of one, and episodes."""
    from gengoal.robots import testbed
    from gengoal.robots.sim.demonstrator import Demonstrator
    from gengoal.robots.sim.tasks import DEFAULT_TASK, TASKS
    from gengoal.robots.sim.trials import stage_trial
    from gengoal.rollout import rollout

    for number, (index, task, robot) in enumerate(product(range(6), TASKS, ROBOTS)):
        goal = (bed := testbed(robot)).begin(task, seed, index, SIDES[0]).goal_image
        for name, frame in (("start", bed.render(SIDES[0])), ("goal", goal)):
            for side in (*SIDES, *PHOTOS) if number < 12 else SIDES[:1]:
                path = Path(str(side), f"{number:03}", f"{name}.{'png' if side in SIDES else 'jpg'}")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(frame).resize((side, side)).save(path, compress_level=3)
    arm, rng = testbed(ROBOT).robot, np.random.default_rng(seed)
    script = Demonstrator(arm, stage_trial(arm, DEFAULT_TASK, seed + 1).trial.moves, 0.001, rng)
    frames = [Image.fromarray(arm.render(128)) for _ in rollout(arm, script, 300)]
    for times in (1, 10):
        save_video([frame for frame in frames for _ in range(times)], 10, Path(f"demo-{times}.mp4"))
    stage_trial(arm, DEFAULT_TASK, seed)
    Image.fromarray(arm.render(SIDES[0])).save("start.png")
    for count in (20, 200):
        gengoal.collect(ROBOT, count, f"data-{count}", scene="kitchen", seed=seed)


def flap_arithmetic():
    """1,024 samples through 6 rounds of 4 steps of a generator and a critic, and nothing else."""
    import torch
    from torch import nn

    def perceptron(*sizes):
        return nn.Sequential(*[layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])

    generator, critic = perceptron(72, 256, 256, 256, 64), perceptron(128, 256, 256, 1)
    states, both = torch.randn(1024, 72), torch.randn(1024, 128)

    @torch.inference_mode()
    def search():
        for _ in range(6 * 4):
            generator(states), critic(both)

    return search


def planning(seed):
    agent, search, by_length, floors = gengoal.Agent.from_pretrained(), flap_arithmetic(), defaultdict(list), []
    search(), agent.plan("start.png", "start.png")
    for pair in pairs(SIDES[0]):
        plan = agent.plan(*pair)
        by_length[len(plan.subgoals)].append(plan.seconds)
        floors.append(seconds(search))
    small = median(each for times in by_length.values() for each in times)
    large = typical(lambda pair: agent.plan(*pair), pairs(SIDES[1]))
    row("`Agent.plan`, PNG files of 384 and 1,214 px", (small, large), "FLAP's arithmetic", [median(floors)], peak())
    lengths = sorted(by_length)
    row(f"The same, plans of {lengths} stages", [median(by_length[n]) for n in lengths], "All", [small], peak())
    drawn = [typical(lambda pair: agent.plan(*pair).strip(), pairs(side)[:24]) for side in SIDES]
    row("The same, with the strip drawn", drawn, "Undrawn", (small, large), peak())

    photos = [pairs(side, "jpg") for side in PHOTOS]
    times = [typical(lambda pair: agent.plan(*pair), each) for each in photos]
    decoding = [typical(lambda pair: [Image.open(path).load() for path in pair], each) for each in photos]
    row("`Agent.plan`, JPEG files of 1.2 and 12 megapixels", times, "Decoding them", decoding, peak())

    lists = [pairs(SIDES[0])[:count] for count in (10, 100)]
    agent.plan_many(lists[0][:2])
    together = [seconds(agent.plan_many, each) / len(each) for each in lists]
    apart = [sum(seconds(agent.plan, *pair) for pair in each) / len(each) for each in lists]
    row("`Agent.plan_many`, each of 10 and 100 pairs", together, "One by one", apart, peak())
    times = [typical(lambda pair: agent.plan(*pair, seed, "diffusion"), pairs(side)[:12]) for side in SIDES]
    row("`Agent.plan` by diffusion", times, "The CVAE", (small, large), peak())


def imagining(seed):
    agent, starts, counts = gengoal.Agent.from_pretrained(), [start for start, _ in pairs(SIDES[0])[:6]], (6, 64)

    def goals(generator, count, drawn, start):
        return [drawn and goal.image for goal in agent.imagine(start, count, seed, generator).goals]

    for name, drawn in (("`Agent.imagine`, 6 and 64 diffusion goals", False), ("The same, all drawn", True)):
        times = [[typical(partial(goals, by, n, drawn), starts) for n in counts] for by in ("diffusion", "cvae")]
        row(name, times[0], "The CVAE", times[1], peak())


def sources(seed):
    from gengoal.data.video import video_frames
    from gengoal.language.embedding import TEXT_ENCODER, text_encoder

    agent, videos = gengoal.Agent.from_pretrained(), [Path(f"demo-{times}.mp4") for times in (1, 10)]

    def done(call, source):
        assert call("start.png", source, seed).status == "ok"

    times = [typical(partial(done, agent.plan), [gengoal.Demonstration(video)] * 4) for video in videos]
    floors = [typical(lambda video: list(video_frames(video, None)), [video] * 4) for video in videos]
    row("`Agent.plan` from a video, and one ten times as long", times, "Decoding it", floors, peak())
    times = [typical(partial(done, agent.predict), [gengoal.Instruction(text)] * 4) for text in TEXTS]
    floors = [typical(text_encoder(TEXT_ENCODER).gist, [[text]] * 4) for text in TEXTS]
    row("`Agent.predict`, a video of 1 and 10 steps", times, "The text encoder", floors, peak())


def acting(seed):
    from gengoal.policies.executor import Executor
    from gengoal.robots import testbed
    from gengoal.threads import one_thread

    bed, agent, stages, begin = testbed(ROBOT), gengoal.Agent.from_pretrained(ROBOT), [], Executor._begin_stage
    Executor._begin_stage = lambda executor: stages.append(None) or begin(executor)

    def steps(goal, side):
        """The time of each call, and whether it planned."""
        for task in bed.tasks if goal is None else [bed.default_task]:
            challenge = bed.begin(task, seed)
            agent.reset(goal or challenge.goal_image, start=bed.observe().image)
            for _ in range(challenge.step_limit):
                image, proprio, before = bed.render(side), bed.observe().proprio, len(stages)
                actions = []
                spent = seconds(lambda: actions.append(agent.select_action(image, proprio)))  # noqa: B023
                yield spent, len(stages) > before
                bed.step(*actions)
                if agent.status != "running":
                    break

    said = gengoal.Instruction("put the mushroom in the drawer and shut it")
    for name, goal in (("a picture", None), ("an instruction", said), ("a video", gengoal.Demonstration("demo-1.mp4"))):
        with one_thread():  # As on a real arm.
            runs = [list(steps(goal, side)) for side in (128, 405)]
        between = [median(spent for spent, planned in run if not planned) for run in runs]
        row(
            f"`select_action` for {name}, 128 and 405 px",
            between,
            "The longest call",
            [max(r)[0] for r in runs],
            peak(),
        )


def commands(seed):
    def versus(name, variants, baseline, floor, repeats=1):
        """The baseline runs beside each repeat."""
        runs = [[*(command(*each) for each in variants), python("-c", floor)] for _ in range(repeats)]
        *times, least = (median(spent for spent, _ in column) for column in zip(*runs, strict=True))
        row(name, times, baseline, [least], max(megabytes for _, megabytes in runs[0][:-1]))

    torch, start = ("`import torch`", "import torch"), ("--start", "start.png")
    versus("`--help`", [["--help"]], "Python", "pass", 5)
    ends = [pairs(side)[3] for side in SIDES]
    versus("`plan`, 384 and 1,214 px", [["plan", "--start", a, "--goal", b] for a, b in ends], *torch, 5)
    versus("`plan --demo`", [["plan", *start, "--demo", f"demo-{times}.mp4"] for times in (1, 10)], *torch)
    imports = "Importing its scheduler", "import diffusers.schedulers.scheduling_ddim"
    versus("`imagine`, 6 and 64 goals", [["imagine", *start, "--count", count] for count in (6, 64)], *imports)
    imports = "Importing its text encoder", "from transformers import BertModel"
    versus("`imagine`, 1 and 10 steps", [["imagine", *start, "--instruction", text] for text in TEXTS], *imports)
    simulator = "Importing torch and MuJoCo", "import torch, mujoco"
    tasks = "move-mushroom", "unblock-put-away"
    versus("`run`, filming 1 and 4 stages", [["run", "--robot", ROBOT, "--task", task] for task in tasks], *simulator)
    versus("`snap`", [["snap", "--robot", ROBOT, "--out", "snap.png"]], *simulator)
    reading = "import glob, numpy\nfor file in glob.glob('data-200/*.npz'): dict(numpy.load(file))"
    for verb, out in (("info", ""), ("show", "sheet.png"), ("export", "export")):
        variants = [["data", verb, f"data-{n}", *["--out", f"{n}-{out}"] * bool(out)] for n in (20, 200)]
        versus(f"`data {verb}`, 20 and 200 episodes", variants, "numpy, reading 200", reading)


def cores(seed):
    def both(name, arguments, counts):
        two, one = ([command(*arguments(n, workers), "--workers", workers) for n in counts] for workers in (2, 1))
        row(name, [spent for spent, _ in two], "One core", [spent for spent, _ in one], two[-1][1])

    shared = "--robot", ROBOT, "--seed", seed
    both(
        "`collect`, 50 and 500 episodes",
        lambda n, k: ["collect", *shared, "--episodes", n, "--out", f"{n}-{k}"],
        (50, 500),
    )
    both("`eval`, 18 and 180 episodes", lambda n, _: ["eval", *shared, "--episodes", n], (2, 20))


def learning(seed):
    def trained(count):
        return command("train", f"data-{count}", "--init", "prior-widowx", "--minutes", 1, "--out", f"model-{count}")

    def explored(count):
        return command(
            "explore", "--robot", ROBOT, "--scene", "kitchen", "--episodes", count, "--out", f"night-{count}"
        )

    runs = [trained(count) for count in (20, 200)]
    row("`train --init`, 20 and 200 episodes", [spent for spent, _ in runs], "Its budget", [60], runs[1][1])
    runs = [explored(count) for count in (10, 100)]
    played = [gengoal.data_info(f"night-{count}").frames / 10 for count in (10, 100)]
    row("`explore`, 10 and 100 episodes", [spent for spent, _ in runs], "The arm's time at 10 Hz", played, runs[1][1])


PARTS = {part.__name__: part for part in (planning, imagining, sources, acting, commands, cores, learning)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=8000)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return (PARTS | {"inputs": inputs})[options.parts[0]](options.seed)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print("| What | Time | Beside | MB |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for part in ("inputs", *(options.parts or PARTS)):
            call = [sys.executable, Path(__file__).absolute(), part, "--here", "--seed", str(options.seed)]
            subprocess.run(call, cwd=folder, check=True)


if __name__ == "__main__":
    main()
