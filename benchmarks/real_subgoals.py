"""Generated subgoals against interpolation and the nearest neighbour, with every real episode held out once.

python benchmarks/real_subgoals.py DATA [--folds N] [--minutes N]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import gengoal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--encoder")
    args = parser.parse_args()
    dataset, scores = gengoal.load_episodes(args.data), []
    for fold in range(args.folds):
        held = dataset[fold :: args.folds]
        kept = replace(dataset, names=[name for name in dataset.names if name not in held.names])
        with tempfile.TemporaryDirectory() as folder:
            gengoal.train(kept, Path(folder), held_out=held, minutes=args.minutes, encoder=args.encoder)
            report = gengoal.read_report(folder)
        print(report, flush=True)
        scores += [report.subgoals] if report.subgoals else []
    counts = [score.episodes for score in scores]
    for name in ("generated", "interpolation", "nearest_neighbour"):
        beaten = (
            ""
            if name == "generated"
            else f", beaten in {sum(getattr(s, f'beats_{name}') for s in scores)} of {sum(counts)}"
        )
        print(f"{name}: {np.average([getattr(score, name) for score in scores], weights=counts):.3f}{beaten}")


if __name__ == "__main__":
    main()
