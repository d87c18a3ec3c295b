"""Goals that are not given as a picture. Importing them loads no network."""

import os

from gengoal.errors import InputError
from gengoal.goals.demonstration import Demonstration
from gengoal.goals.editing import EditedGoal
from gengoal.goals.instruction import Instruction
from gengoal.goals.source import GoalSource
from gengoal.images import Picture


def goal_of(
    goal: Picture | GoalSource | None = None,
    instruction: str | None = None,
    demo: str | os.PathLike[str] | None = None,
    editor: str | os.PathLike[str] | None = None,
) -> Picture | GoalSource | None:
    """The one that the commands' options stand for."""
    if sum(each is not None for each in (goal, instruction, demo)) > 1:
        raise InputError("give one of a goal picture, an instruction and a demonstration")
    if editor is not None:
        if instruction is None:
            raise InputError("an image editor needs an instruction")
        return EditedGoal(instruction, editor)
    return Instruction(instruction) if instruction is not None else Demonstration(demo) if demo is not None else goal
