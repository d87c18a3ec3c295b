"""Plan from the first to the last image of each real drawer episode, with a model trained on the other episodes.

python benchmarks/real_drawer.py DATA OUTPUT_DIRECTORY

Each episode opens the drawer and then drops an object into it, out of sight. The plans' strips are saved.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import gengoal


def is_in_order(plan: gengoal.Plan) -> bool:
    """Two subgoals: both objects are visible in the first, and the second hides one and leaves the other in place."""
    if len(plan.subgoals) != 2:
        return False
    first, second = (np.array(subgoal.state) for subgoal in plan.subgoals)
    is_visible = second[:, 2] > 0
    return (
        first[:, 2].tolist() == [1, 1] and is_visible.sum() == 1 and np.allclose(first[is_visible], second[is_visible])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--minutes", type=float)
    args = parser.parse_args()
    dataset = gengoal.load_episodes(args.data)
    for index, name in enumerate(dataset.names):
        model_directory = args.output_directory / f"model-{index}"
        if not (model_directory / "model.json").exists():
            others = replace(dataset, names=[each for each in dataset.names if each != name])
            gengoal.train(others, model_directory, minutes=args.minutes)
        images = dataset[index].images
        plan = gengoal.Agent.from_pretrained(model_directory).plan(images[0], images[-1])
        plan.strip().save(args.output_directory / f"plan-{index}.png")
        print(name, plan.status, plan.reason, "in order" if is_in_order(plan) else "NOT in order", flush=True)


if __name__ == "__main__":
    main()
