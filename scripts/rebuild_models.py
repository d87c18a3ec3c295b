"""Rebuilds the bundled models from scripted demonstrations, and keeps each only if it scores better.

    python scripts/rebuild_models.py [sim-panda] [sim-widowx] [language] [priors] [wiper]

Work goes to runs/. Repeat the command to resume it, or delete the folder to start again.
"""

import shutil
import sys
from functools import partial
from itertools import product
from pathlib import Path

import gengoal
from gengoal.learned import CONFIG
from gengoal.parallel import map_jobs
from gengoal.sources import BUNDLED, PRIORS, WIPER, load_model
from gengoal.training.prior import pretrain

EPISODES, MINUTES = 5000, 20
TOURS, PRIOR_MINUTES = 3500, 14
WIPES, WIPER_MINUTES = 1500, 8
LANGUAGE_MINUTES = 20
CHOOSING_SEED, CHOOSING_EPISODES = 7, 20
"""Not the seed of the reported figures."""


def collect(robot: str, episodes: int, data: Path, scene: str, seed: int = 0) -> Path:
    if len(list(data.glob("episode_*"))) < episodes:
        gengoal.collect(robot, episodes, data, scene=scene, seed=seed, progress=True)
    return data


def score(models: dict[str, Path], scene: str) -> float:
    """The mean over the scene as it is and under every altered condition."""
    settings = {"scene": scene, "episodes": CHOOSING_EPISODES, "seed": CHOOSING_SEED, "progress": True}
    runs = product((pair for pair in models.items() if pair[1].exists()), ((), ("all",)))
    return sum(gengoal.evaluate(*pair, altered=altered, **settings).success for pair, altered in runs) / len(models) / 2


def bundle(built: Path, bundled: Path) -> None:
    shutil.copytree(built, bundled, ignore=shutil.ignore_patterns("report.*"), dirs_exist_ok=True)


def keep_if_better(built: dict[str, Path], bundled: dict[str, Path], scene: str) -> None:
    new, old = score(built, scene), score({robot: bundled[robot] for robot in built}, scene)
    print(f"{', '.join(built)} in the scene {scene}: the new model scores {new:.1%}, the bundled one {old:.1%}")
    if new > old:
        for robot, folder in built.items():
            bundle(folder, bundled[robot])


def rebuild_bench(robot: str) -> None:
    data, model = collect(robot, EPISODES, Path("runs", robot, "data"), "bench"), Path("runs", robot, "model")
    if not (model / CONFIG).exists():
        gengoal.train(data, model, minutes=MINUTES, progress=True)
    keep_if_better({robot: model}, BUNDLED, "bench")


def obeys(robot: str, model: Path) -> float:
    """The share of templated instructions, of another seed than the training data's, that are carried out."""
    from instructions import Options, attempt, templated_tasks

    if not load_model(model).language:
        return 0.0
    work = partial(attempt, Options(robot, str(model), CHOOSING_SEED))
    verdicts = map_jobs(work, list(enumerate(templated_tasks(CHOOSING_SEED, 300))), None, True)
    return verdicts.count("done") / len(verdicts)


def rebuild_language() -> None:
    """A new video predictor for each bench model, whose other networks stay as they are."""
    for robot in PRIORS:
        data = collect(robot, EPISODES, Path("runs", robot, "data"), "bench")
        start, model = Path("runs", robot, "wordless"), Path("runs", robot, "language")
        if not (start / CONFIG).exists():
            wordless = load_model(BUNDLED[robot])
            wordless.language = {}
            wordless.save(start)
        if not (model / CONFIG).exists():
            gengoal.train(data, model, init=start, language_only=True, minutes=LANGUAGE_MINUTES, progress=True)
        new, old = obeys(robot, model), obeys(robot, BUNDLED[robot])
        print(f"{robot} on instructions: the new predictor scores {new:.1%}, the bundled one {old:.1%}")
        if new > old:
            bundle(model, BUNDLED[robot])


def rebuild_priors() -> None:
    work, robots = Path("runs", "prior"), sorted(PRIORS, reverse=True)
    data = {robot: collect(robot, TOURS, work / robot, "random", seed) for seed, robot in enumerate(robots)}
    built = {robot: work / "models" / robot for robot in robots}
    if not all((folder / CONFIG).exists() for folder in built.values()):
        pretrain(data, work / "models", minutes=PRIOR_MINUTES, progress=True)
    keep_if_better(built, PRIORS, "random")


def rebuild_wiper() -> None:
    data, model = collect("sim-panda", WIPES, Path("runs", "wiper", "data"), "wipe"), Path("runs", "wiper", "model")
    if not (model / CONFIG).exists():
        gengoal.train(data, model, minutes=WIPER_MINUTES, progress=True)
    keep_if_better({"sim-panda": model}, {"sim-panda": WIPER}, "wipe")


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
    others = {"language": rebuild_language, "priors": rebuild_priors, "wiper": rebuild_wiper}
    for name in sys.argv[1:] or [*PRIORS, *others]:
        others[name]() if name in others else rebuild_bench(name)
