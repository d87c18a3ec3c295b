"""A goal source of your own. It offers photos of a tidy table, and the critic picks the one that is surest to reach.

python examples/own_goal_source.py START PHOTO...
"""

import sys
from dataclasses import dataclass

import gengoal
from gengoal.goals.source import Outset


@dataclass
class Album:
    photos: tuple[str, ...]

    def propose(self, outset: Outset) -> tuple[str, ...]:
        return self.photos


def main(start: str, *photos: str) -> None:
    plan = gengoal.Agent.from_pretrained().plan(start, Album(photos))
    print(f"{plan.status}: {len(plan.subgoals)} stages")


if __name__ == "__main__":
    main(*sys.argv[1:])
