"""From one picture, `imagine` draws goals that the arm could reach, and `predict` a video of an instruction."""

import os
from pathlib import Path

from gengoal.agent import Agent
from gengoal.errors import InputError
from gengoal.files import select_paths
from gengoal.goals import GoalSource, goal_of
from gengoal.images import Picture
from gengoal.pictures import PICTURE_SUFFIXES, VIDEO_SUFFIXES, require_output
from gengoal.plans import Imagined, Prediction
from gengoal.sources import BUNDLE, PRIORS, load_models


def imagine(
    start: Picture,
    model: Agent | str | os.PathLike[str] | None = None,
    *,
    count: int = 14,
    seed: int = 0,
    generator: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Imagined:
    """With no model, a picture that no bundled model knows goes to the broad prior, which is alike for every arm."""
    if out is not None:
        require_output(Path(out), PICTURE_SUFFIXES, select_paths(start))
    if not isinstance(model, Agent):
        sources = [model] if model else [BUNDLE, next(iter(PRIORS.values()))]
        model = Agent(*(each for source in sources for each in load_models(source)))
    result = model.imagine(start, count, seed, generator)
    if out is not None:
        result.save(out)
    return result


def predict(
    start: Picture,
    instruction: str,
    model: Agent | str | os.PathLike[str] | None = None,
    *,
    editor: str | os.PathLike[str] | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Prediction:
    """`out` is a video or, for the key frames, a picture. Nothing is written for a refusal."""
    if out is not None:
        require_output(Path(out), VIDEO_SUFFIXES + PICTURE_SUFFIXES, select_paths(start))
    if not isinstance(source := goal_of(None, instruction, None, editor), GoalSource):
        raise InputError("a predicted video needs an instruction")
    result = (model if isinstance(model, Agent) else Agent.from_pretrained(model)).predict(start, source, seed)
    if out is not None and result.status in ("ok", "already_at_goal"):
        result.save(out)
    return result
