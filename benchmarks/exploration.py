"""Learning curves in the target scenes, for each source of goals and for a prior that is not broad.

    python benchmarks/exploration.py run METHOD [SCENE ...] [--seed N]
    python benchmarks/exploration.py table [--seed N]
    python benchmarks/exploration.py early [--seed N] [--runs N]

`run` explores for 500 episodes and scores, from simulator state, the model that was best at each checkpoint. Work goes
to runs/exploration; repeat a command to resume it. `table` prints the runs so far, and draws them in docs/.
`early` compares the generated goals where they differ, in the first 100 episodes, over several runs in each scene.
"""

import argparse
import hashlib
import json
import resource
import time
from itertools import product
from pathlib import Path

import numpy as np

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.evaluation import wilson_interval
from gengoal.explore.charts import curves
from gengoal.explore.folder import RunFolder
from gengoal.explore.rounds import ROUND
from gengoal.parallel import map_jobs
from gengoal.sources import load_models

ARMS = {"kitchen": "sim-widowx", "workshop": "sim-panda", "sweep": "sim-widowx"}
GENERATED = ("cvae", "diffusion", "uniform")
METHODS = (*GENERATED, "random", "narrow")
CHECKPOINTS, EPISODES_A_TASK, SCORING_SEED = (0, 50, 100, 200, 500), 25, 2000
EARLY_EPISODES = 8
WORK = Path("runs/exploration")


def narrow_prior(robot: str) -> Path:
    """The broad prior's recipe, on tours of one table."""
    from gengoal.training.prior import pretrain

    data = {arm: WORK / "narrow" / f"{arm}-data" for arm in set(ARMS.values())}
    if not (WORK / "narrow" / robot).exists():
        for arm, folder in data.items():
            if len(list(folder.glob("episode_*"))) < 400:
                gengoal.collect(arm, 400, folder, scene="random-1")
        pretrain(data, WORK / "narrow", minutes=4)
    return WORK / "narrow" / robot


def score(scene: str, model: Path, episodes: int = EPISODES_A_TASK) -> dict[str, float]:
    """Kept, because every method starts from the same model."""
    kept = WORK / f"{scene}-{hashlib.sha256(load_models(model)[0].weights()).hexdigest()[:16]}-{episodes}.score"
    if not kept.exists():
        result = gengoal.evaluate(ARMS[scene], model, scene=scene, episodes=episodes, seed=SCORING_SEED, workers=1)
        kept.write_text(json.dumps({name: task.success for name, task in result.tasks.items()}))
    return json.loads(kept.read_text())


def run(method: str, scene: str, seed: int) -> None:
    robot, out = ARMS[scene], WORK / f"{scene}-{method}-{seed}"
    settings = {"model": narrow_prior(robot), "goals": "diffusion"} if method == "narrow" else {"goals": method}
    began = time.monotonic()
    result = gengoal.explore.run(robot, CHECKPOINTS[-1], out, scene=scene, seed=seed, **settings)
    cost = {"minutes": (time.monotonic() - began) / 60, "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    winners = [0, *(verdict.winner for verdict in RunFolder(EpisodeStore(out)).verdicts)]
    best = [winners[episodes // ROUND] for episodes in CHECKPOINTS]
    # The first and the last are scored as a user has them, with the choice among models left to the agent.
    folders = {n: out / "models" / f"{n:04d}" for n in best} | {best[-1]: out / "model", 0: out / "models" / "start"}
    scores = {number: score(scene, folder) for number, folder in folders.items()}
    record = cost | {"lost": result.lost, "scores": [scores[number] for number in best]}
    out.with_suffix(".json").write_text(json.dumps(record))
    print(scene, method, seed, record, flush=True)


def start(job: tuple[str, str, int]) -> list[float]:
    """The success after each of the first two rounds, and the table's resets."""
    method, scene, seed = job
    out = WORK / f"early-{scene}-{method}-{seed}"
    if not (kept := out.with_suffix(".json")).exists():
        result = gengoal.explore.run(ARMS[scene], 2 * ROUND, out, scene=scene, seed=seed, goals=method)
        winners = [verdict.winner for verdict in RunFolder(EpisodeStore(out)).verdicts]
        folders = [out / "models" / (f"{number:04d}" if number else "start") for number in winners]
        shares = [np.mean(list(score(scene, folder, EARLY_EPISODES).values())) for folder in folders]
        kept.write_text(json.dumps([*(100 * share for share in shares), result.lost]))
    return json.loads(kept.read_text())


def early(seed: int, runs: int) -> None:
    from scipy.stats import t

    jobs = [(method, scene, seed + n) for n, scene, method in product(range(runs), ARMS, GENERATED)]
    results = np.reshape(map_jobs(start, jobs, 2, True), (-1, len(GENERATED), 3))
    margins = t.ppf(0.975, len(results) - 1) * results.std(0, ddof=1) / len(results) ** 0.5
    for method, means, errors in zip(GENERATED, results.mean(0), margins, strict=True):
        cells = [f"{mean:.0f} ± {error:.0f}" for mean, error in zip(means, errors, strict=True)]
        print("|", " | ".join([f"`{method}`", str(len(results)), *cells]), "|")


def table(seed: int) -> None:
    for scene in ARMS:
        series = {}
        for method in METHODS:
            if (path := WORK / f"{scene}-{method}-{seed}.json").exists():
                series[method], record = [], json.loads(path.read_text())
                for episodes, shares in zip(CHECKPOINTS, record["scores"], strict=True):
                    wins, trials = round(sum(shares.values()) * EPISODES_A_TASK), len(shares) * EPISODES_A_TASK
                    series[method].append((episodes, wins / trials, *wilson_interval(wins, trials)))
                cells = [f"{100 * y:.0f} ({100 * low:.0f}-{100 * high:.0f})" for _, y, low, high in series[method]]
                print("|", " | ".join([f"`{scene}`", f"`{method}`", *cells, str(record["lost"])]), "|")
        Path(f"docs/curves-{scene}.svg").write_text(curves(series, CHECKPOINTS[-1], f"Success in {scene}") + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["run", "table", "early"])
    parser.add_argument("method", nargs="?", choices=METHODS, default=METHODS[0])
    parser.add_argument("scenes", nargs="*", default=list(ARMS))
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if options.command == "table":
        table(options.seed)
    elif options.command == "early":
        early(options.seed, options.runs)
    else:
        for name in options.scenes:
            run(options.method, name, options.seed)
