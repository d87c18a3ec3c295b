"""What an exploration episode was for and what came of it, as the robot's own camera tells."""

import json
from dataclasses import asdict, dataclass

import numpy as np
import torch

from gengoal.experience import Experience

_SUMMARY = "outcome"
FAULT = "fault"
"""The status of an episode in which the arm was stopped."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """Places are (x, y) in the picture."""

    lead: int
    """The object that the goal moves or, in a long task, the first that it does."""
    origin: list[float]
    target: list[float]
    off: int | None
    onto: int | None
    """The objects that it was in or on, and that the goal puts it in or on."""
    reached: bool
    moved: bool
    score: float
    """For a reached goal 1, less for each spare stage and for imprecision. Otherwise 0.3 times the progress."""
    status: str
    stages: int
    steps: int
    homeward: bool
    """Whether, in a long task, it went back to the first picture."""
    lost: list[str]
    """Why the table was reset, or the arm paused, before this episode."""
    seconds: float
    fault: str = ""
    """Why the arm was stopped, if it was."""

    @property
    def is_faulty(self) -> bool:
        """Whether the arm or the camera failed. Such an episode says nothing about the model."""
        return self.status in (FAULT, "unfamiliar_scene")


def to_notes(outcome: Outcome, experience: Experience | None) -> dict[str, np.ndarray]:
    tables = {name: table.numpy() for name, table in experience.tables().items()} if experience else {}
    return tables | {_SUMMARY: np.array(json.dumps(asdict(outcome)))}


def from_notes(notes: dict[str, np.ndarray]) -> tuple[Outcome, Experience | None]:
    tables = {name: torch.from_numpy(table) for name, table in notes.items() if name != _SUMMARY}
    return Outcome(**json.loads(str(notes[_SUMMARY]))), Experience.of(**tables) if tables else None
