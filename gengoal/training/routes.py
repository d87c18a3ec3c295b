"""Which kind of model to make of the data, and how much of an initial one can be kept."""

from dataclasses import replace

import numpy as np

from gengoal.encoders.dino import SOURCE
from gengoal.encoders.naming import KEYPOINTS, OBJECTS, PIXELS, PRETRAINED
from gengoal.errors import InputError
from gengoal.model import Model
from gengoal.object_model import ObjectModel
from gengoal.patch_model import PatchModel
from gengoal.sources import PRIORS, AnyModel, load_model
from gengoal.training import keypoint_routes as routes
from gengoal.training import phases
from gengoal.training.body import config_for
from gengoal.training.features import encode, open_features
from gengoal.training.objects.hand_fit import UnsuitableDataError
from gengoal.training.objects.pipeline import train_object_model
from gengoal.training.objects.requirements import HandData, inspect_hand
from gengoal.training.patches import learn_patches
from gengoal.training.run import Run, Trained, inherit
from gengoal.training.suitability import find_objects, objection

_NO_STAGES = "no object was seen to move from one rest to another"


def learn(run: Run, old: AnyModel | None) -> Trained:
    wanted = run.request.encoder
    if isinstance(old, ObjectModel) or (old and wanted == OBJECTS):
        raise InputError("--init does not apply to the objects encoder; train on the old and new data without it")
    if wanted == OBJECTS:
        return _train_objects(run, inspect_hand(run), "as asked")
    hand_data = None if wanted or old else _find_hand_data(run)
    if hand_data and hand_data.has_rotation:
        return _train_objects(run, hand_data, "since the hand turns")

    def train_without_colors(reason: str) -> Trained:
        return _train_objects(run, hand_data, reason) if hand_data else _patches(run, old, reason)

    if wanted and wanted != KEYPOINTS:
        return _patches(run, old, "as asked", wanted)
    if not wanted and isinstance(old, PatchModel):
        return _patches(run, old, "like the initial model", old.config.encoder)
    if not wanted and _uses_a_tool(run):
        return _patches(run, old, "since the actions set a stiffness and never open or shut the gripper", PIXELS)
    if isinstance(old, PatchModel):
        raise InputError("the initial model is on patches, so it cannot become one of keypoints")
    if old and routes.knows_scene(run, old) and (trained := routes.from_same_scene(run, old)):
        return _keeping_policy(run, trained, old)
    if old and old.config.general and (trained := routes.from_general(run, old, "the initial model")):
        return trained
    if run.data.acted and (trained := routes.from_play(run, old)):
        return trained
    try:
        found = find_objects(run.data, run.common(), old.config.objects if old and not old.config.general else None)
    except InputError as error:
        if wanted:
            raise
        return train_without_colors(f"since {str(error).partition(';')[0]}")
    if not wanted and (reason := objection(run.data, found)):
        return train_without_colors(f"since {reason}")
    if old and old.config.general:
        trained = routes.from_general(run, old, "the initial model", found)
    elif old and not routes.may_align(run, old, found):
        trained = routes.from_general(run, _prior(run), "the initial model does not fit this scene; the bundled prior")
    else:
        trained = None
    if trained := trained or routes.from_objects(run, old, found):
        return trained
    if wanted:
        raise InputError(f"{_NO_STAGES}; give more episodes or minutes")
    return train_without_colors(f"since {_NO_STAGES}")


def _find_hand_data(run: Run) -> HandData | None:
    """None unless the objects encoder can learn from the data."""
    try:
        return inspect_hand(run)
    except UnsuitableDataError:
        return None


def _train_objects(run: Run, hand_data: HandData, reason: str) -> Trained:
    run.schedule.say(f"objects encoder, {reason}")
    return Trained(train_object_model(run, hand_data), None, None)


def _uses_a_tool(run: Run) -> bool:
    """Then it works on a surface, and moves no objects."""
    return bool(run.data.action_spec.stiffness) and len(run.data.acted.actions[:, -1].unique()) == 1


def _prior(run: Run) -> Model:
    """That of the data's own arm, if there is one."""
    priors = [model for model in map(load_model, PRIORS.values()) if isinstance(model, Model)]
    return max(priors, key=lambda prior: routes.new_model(run, prior, 1)[1])


def _keeping_policy(run: Run, trained: Trained, old: AnyModel) -> Trained:
    """Data without actions teaches a model that can act only to plan."""
    if run.data.acted or not old.config.action_spec.size:
        return trained
    model = old.copy()
    if isinstance(model, Model):
        model.add_diffusion()
    inherit(model, trained.model, "affordance", "diffusion", "decoder")
    inherit(model, trained.model, "critic", buffers=False)
    run.schedule.say("the data has no actions, so the initial model's policy is kept as it is")
    return replace(trained, model=model)


def _patches(run: Run, old: AnyModel | None, why: str, encoder: str = PRETRAINED) -> Trained:
    model = PatchModel(config_for(run.data, run.targets, 0, encoder=encoder), run.request.seed)
    kin = old if isinstance(old, PatchModel) and old.config.encoder == encoder else None
    team, say = run.schedule.team, run.schedule.say
    same = run.embody(model, kin)
    run.plan(phases.PATCHES, model)
    if kin:
        inherit(model, kin, "encoder", "affordance", "critic", "policy", "decoder")
        model.language = kin.language

    def fetch() -> None:
        try:
            model.encoder.pretrained = kin.encoder.pretrained if kin else model.encoder.download()
        except InputError as error:
            raise InputError(f"the {encoder} encoder is used, {why}, and needs one download: {error}") from error

    team.first(fetch)
    say(f"{encoder} encoder{f': features of {SOURCE}' if encoder == PRETRAINED else ''}, {why}")
    if kin:
        say("its generator, critic and decoder are fine-tuned")
        run.say_of_policy(same)
    elif old:
        say(f"the initial model's encoder is {old.config.encoder}, so none of it can be kept")
    parts, seconds = (run.data, run.held), run.schedule.seconds("features")
    team.first(lambda: encode(run.request, model.encoder.to(team.device), parts, run.folder, seconds, not kin))
    seen, held = open_features(model.encoder, parts, run.folder)
    if (encoded := len(np.unique(seen.episodes))) < len(run.data):
        say(f"there was time to encode {encoded} of {len(run.data)} episodes; more --minutes would use more")
    learn_patches(model, seen, run.schedule, run.rng(1))
    trained = Trained(model, seen, held)
    if kin and kin.encoder.strangeness(model.encoder.prototypes).median() <= 1:
        return _keeping_policy(run, trained, kin)
    return trained
