"""What a run learns: the model and then the data's instructions, or those alone."""

import torch

from gengoal.errors import InputError
from gengoal.model import Model
from gengoal.sources import AnyModel
from gengoal.training.language import learn_language
from gengoal.training.routes import learn
from gengoal.training.run import Run, Trained
from gengoal.training.watching import Watched, tracked

_LANGUAGE_SHARE = 0.2
"""Of a run's time, if its data has instructions."""


def learn_all(run: Run, old: AnyModel | None, squeeze: float | None) -> tuple[AnyModel, Trained]:
    schedule, told = run.schedule, any(clip.instructions for clip in run.data.clips)
    with schedule.reserving(_LANGUAGE_SHARE * told):
        trained = learn(run, old)
    model, seen, say = trained.model, trained.seen, schedule.say
    if run.targets:
        count = int(run.targets.is_target.sum())
        say(f"{count} of {run.data.action_spec.size} action values are taken as absolute targets")
    if squeeze:
        say(f"the last action value is taken as a gripper's speed: {squeeze:.2g} closes, {-squeeze:.2g} opens")
    if run.data.stride > 1:
        say(f"the policy decides once in {run.data.stride} steps")
    if old and old.language and not model.language:
        say("the initial model's video predictor is of other objects, so it is not kept")
    if told and seen is None:
        say("the instructions were not learned: the objects encoder takes only goal images")
    elif told and seen is not None:
        states = seen.states if isinstance(seen, Watched) else seen
        try:
            learn_language(model, run.data, states, schedule, run.rng(3), run.request.text_encoder)
        except InputError as error:  # Picture goals do not need it, so the model is still worth having.
            say(f"the instructions were not learned: {error}")
    return model, trained


def add_language(run: Run, old: AnyModel | None) -> tuple[AnyModel, None]:
    if not isinstance(old, Model) or old.broad:
        raise InputError("--language-only takes a keypoint model of one scene; train without it")
    if not any(clip.instructions for clip in run.data.clips):
        raise InputError("no episode has an instruction; --instructions gives them from a table")
    same_size = run.data.camera.encoder_size == old.config.camera.encoder_size
    with torch.no_grad():
        known = same_size and old.perceive(run.data.frames(run.data.starts[:200]))[1].median() <= 1
    if not known:
        raise InputError("the initial model does not know the scene of these episodes; train without --language-only")
    states, _ = tracked(old, run.data, run.schedule.progress)
    learn_language(old, run.data, states, run.schedule, run.rng(3), run.request.text_encoder)
    return old, None
