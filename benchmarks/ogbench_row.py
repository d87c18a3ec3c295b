"""One row of the OGBench table: play data, training, scoring on the stock environment, and the table so far.

    python benchmarks/ogbench_row.py cube-single|cube-double|cube-triple|scene [--planner P] [--generator G]

The model is left in runs/ogbench/NAME/model. Repeat the command to resume it, or delete the folder to start again.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from ogbench_play import STACKING, record_episode

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.evaluation import wilson_interval
from gengoal.files import replacing
from gengoal.learned import CONFIG
from gengoal.parallel import map_jobs
from gengoal.robots import testbed

HIQL = {"cube-single": 89, "cube-double": 39, "cube-triple": 21, "scene": 49}
"""Quoted from OGBench's paper, and not rerun."""
EPISODES = {"cube-single": 100, "cube-double": 100, "cube-triple": 100, "scene": 200}
DATA_SEED = 0


def _record(store: EpisodeStore, name: str, is_noisy: bool, index: int) -> None:
    store.write(index, record_episode(name, DATA_SEED, index, is_noisy))


def make_data(name: str, is_noisy: bool, folder: Path, workers: int | None) -> None:
    source = {"kind": "ogbench noisy" if is_noisy else "ogbench play", "name": name, "seed": DATA_SEED}
    store = EpisodeStore.create(folder, gengoal.ActionSpec(5), source)
    if missing := [index for index in range(EPISODES[name]) if not store.path(index).exists()]:
        map_jobs(partial(_record, store, name, is_noisy), missing, workers, progress=True)


def score(name: str, work: Path, options: argparse.Namespace) -> None:
    """A file for each task, so that little is lost when it is stopped."""
    robot, method = f"gym:visual-{name}-v0", options.generator if options.planner == "mppi" else options.planner
    folder = work / "scores" / f"{method}, seed {options.seed}, {options.episodes} a task"
    agent = gengoal.Agent.from_pretrained(work / "model")
    settings = {key: getattr(options, key) for key in ("episodes", "seed", "planner", "generator", "workers")}
    for task in testbed(robot).tasks:
        if not (file := folder / f"{task}.json").exists():
            result = gengoal.evaluate(robot, agent, tasks=[task], progress=True, **settings)
            with replacing(file) as unfinished:
                unfinished.write_text(json.dumps([round(result.success * options.episodes), options.episodes]))


def _cell(won: int, tried: int) -> str:
    low, high = wilson_interval(won, tried)
    return f"{100 * won / tried:.0f} ({100 * low:.0f}-{100 * high:.0f})"


def table(root: Path) -> None:
    print("| Environment | Run | Task 1 | 2 | 3 | 4 | 5 | Mean | HIQL |", "|---" * 9 + "|", sep="\n")
    for name, hiql in HIQL.items():
        for folder in sorted((root / name).glob("scores/*")):
            if len(counts := [json.loads(file.read_text()) for file in sorted(folder.glob("task*.json"))]) == 5:
                cells = [_cell(*count) for count in [*counts, [sum(column) for column in zip(*counts, strict=True)]]]
                print("|", " | ".join([name, folder.name, *cells, str(hiql)]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=STACKING)
    parser.add_argument("--out", type=Path, default="runs/ogbench")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--episodes", type=int, default=20, help="of each task; 0 stops after training")
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--planner", default="mppi")
    parser.add_argument("--generator", default="cvae")
    parser.add_argument("--noisy", action="store_true", help="the Markov oracle's data, for cubes; give a new --out")
    parser.add_argument("--encoder")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.noisy and options.name == "scene":
        parser.error("--noisy applies to the cube environments, got scene")
    work = options.out / options.name
    if not (work / "model" / CONFIG).exists():
        make_data(options.name, options.noisy, work / "data", options.workers)
        gengoal.train(work / "data", work / "model", minutes=options.minutes, encoder=options.encoder, progress=True)
    if options.episodes:
        score(options.name, work, options)
    table(options.out)
