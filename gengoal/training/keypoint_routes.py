"""The ways to a keypoint model: from one of the same scene, from a general one, or by finding the objects anew."""

from dataclasses import replace

import torch

from gengoal.encoders.discovery import Discovery
from gengoal.encoders.general import SLOTS, GeneralEncoder
from gengoal.encoders.keypoints import KeypointEncoder
from gengoal.model import Model
from gengoal.policies.chunks import WaypointPolicy
from gengoal.training import adopting, calibration, keypoints, phases
from gengoal.training.aligning import align
from gengoal.training.body import config_for
from gengoal.training.grips import find_gaps, is_play
from gengoal.training.play import find_playthings
from gengoal.training.registering import learn_registrar
from gengoal.training.run import Run, Trained, inherit
from gengoal.training.watching import Watched, watch

_SAME_SCENE, _SAME_VIEW = 0.6, 0.25
"""The median strangeness, and error of the arm's standardised pose, up to which an encoder is kept."""


def new_model(run: Run, old: Model | None, objects: int, **kind: bool) -> tuple[Model, bool]:
    """With whether its body is the old model's."""
    model = Model(config_for(run.data, run.targets, objects, **kind), run.request.seed)
    return model, run.embody(model, old)


@torch.no_grad()
def knows_scene(run: Run, old: Model) -> bool:
    """A stricter test than planning's, which lets small changes of colour and view pass."""
    data = run.data.acted or run.data
    if old.config.general or data.camera.encoder_size != old.config.camera.encoder_size:
        return False
    rows = calibration.spread_rows(data, 200)
    seen, strangeness = old.perceive(data.frames(rows))
    known = strangeness.median() < _SAME_SCENE and (seen.visibility > 0).float().mean(0).min() > 0.2
    if known and data.proprio is not None and new_model(run, old, 1)[1]:
        known = (seen.arm - old.standardise_arm(data.proprio[rows])).abs().mean(1).median() < _SAME_VIEW
    return run.schedule.team.agreed(bool(known))


def _take_heads(model: Model, old: Model, same_body: bool) -> tuple[phases.Phase, ...]:
    """Copy what plans and acts, and return how to train it on. A policy for another body is all but new."""
    inherit(model, old, "space", "affordance", "diffusion", "critic", "policy", *("posture", "odometry") * same_body)
    if not old.rehearsal:
        return phases.KEYPOINTS
    anew = {"policy": not same_body or bool(model.wrist), "diffusion": not old.diffusion}
    usual = {phase.name: phase for phase in phases.KEYPOINTS}
    return tuple(usual[phase.name] if anew.get(phase.name) else phase for phase in phases.TUNING)


def _learn(run: Run, model: Model, seen: Watched, old: Model | None, same_body: bool) -> Trained:
    """The heads, which came from `old` if there is one. Its stages have no code for retrained wrist cameras."""
    if old:
        run.say_of_policy(same_body)
    if old and not old.diffusion:
        model.add_diffusion().calibrate(seen.stages.before, seen.stages.after, run.common())
    keypoints.calibrate_arm(model, seen, retreat=not same_body)
    rehearsed = old.rehearsal if old else None
    keypoints.learn_heads(model, seen, run.schedule, run.rng(1), rehearsed, same_body and not model.wrist)
    return Trained(model, seen, watch(model, run.held) if run.held else None)


def from_same_scene(run: Run, old: Model) -> Trained | None:
    model, same = new_model(
        run, old, old.config.objects, aligned=old.config.aligned, play=old.config.play, registered=old.config.registered
    )
    run.plan((phases.ARM, *_take_heads(model, old, same)), model, "encoder", "alignment")
    inherit(model, old, "encoder", "decoder", "familiarity", "alignment", "registrar")
    model.language = old.language
    if not same and run.data.acted:
        keypoints.learn_arm_code(model, run.data, run.schedule, run.rng(0))
    if not (seen := run.watch(model)):
        return None
    if not model.registrar:
        learn_registrar(model, run)
    run.schedule.say("keypoint encoder: kept, since the initial model knows this scene")
    return _learn(run, model, seen, old, same)


def from_general(run: Run, old: Model, whose: str, found: Discovery | None = None) -> Trained | None:
    """With the general encoder as it is or, given the discovered objects, after it has learned to find them."""
    if run.data.proprio is None or (found and len(found.movable) > SLOTS):
        return None
    model, same = new_model(run, old, SLOTS, general=True)
    if adopting.grasps(model, run.data) < (1 if same and not found else adopting.FEWEST_GRASPS):
        return None
    run.plan(_take_heads(model, old, same), model, "alignment", *(() if found else ("encoder",)))
    inherit(model, old, "encoder")
    assert isinstance(model.encoder, GeneralEncoder) and isinstance(model.policy, WaypointPolicy)
    if not same:
        model.policy.aim.forget()
    if found:
        learner = adopting.Refit(model.encoder, len(found.movable), run.common())
        keypoints.learn_to_see(model, learner, *keypoints.sight_colours(run.data, found), run.schedule, run.rng(0))
        model.encoder.looks = learner.looks.detach()
        adopting.measure_traits(model, run.data)
    else:
        adopting.adopt(model, run.data)
    seen = run.watch(model)
    if not run.schedule.team.agreed(bool(seen and adopting.correct_aim(model, seen))) or not seen:
        return None
    sight, count = "has learned to find" if found else "finds", int(model.encoder.looks[:, 0].sum())
    run.schedule.say(f"keypoint encoder: {whose} {sight} {count} movable objects, and its aim is corrected")
    calibration.calibrate_perception(model, run.data)
    learn_registrar(model, run)
    return _learn(run, model, seen, old, same)


def from_play(run: Run, old: Model | None) -> Trained | None:
    scale, some = new_model(run, old, 1)[0].actions, run.data.acted.sample(keypoints.LABELLED)
    if not is_play(some, scale):
        return None
    if not (found := find_playthings(some, find_gaps(some, scale.engaged(some.actions)), run.common())):
        return None
    model, _ = new_model(run, None, found.fixtures + found.loose, play=True)
    run.schedule.say(f"keypoint encoder: learned from play; loose objects: {found.loose}, fixtures: {found.fixtures}")
    run.plan(phases.PLAY, model)
    if old:
        run.schedule.say("the initial model does not know this scene, so its weights are only a starting point")
        inherit(model, old, "encoder", "affordance", "critic", "policy", buffers=False)
    keypoints.learn_to_see(model, model.encoder, some, found.sightings, run.schedule, run.rng(0))
    learn_registrar(model, run)
    calibration.calibrate_perception(model, run.data)
    if not (seen := run.watch(model)):
        return None
    keypoints.calibrate_scene(model, seen, run.common())
    return _learn(run, model, seen, None, False)


def may_align(run: Run, old: Model, found: Discovery) -> bool:
    alike = old.rehearsal and not (old.config.general or old.config.play) and old.config.objects == len(found.movable)
    return bool(alike) and new_model(run, old, 1)[1]


def from_objects(run: Run, old: Model | None, found: Discovery) -> Trained | None:
    model, same = new_model(run, old, len(found.movable))
    aligning = old is not None and may_align(run, old, found)
    run.schedule.say(f"keypoint encoder: {len(found.movable)} movable objects were found by their colours")
    run.plan(phases.TUNING if aligning else phases.KEYPOINTS, model)
    if old:
        inherit(model, old, "encoder")
    keypoints.learn_to_see(model, model.encoder, *keypoints.sight_colours(run.data, found), run.schedule, run.rng(0))
    learn_registrar(model, run)
    calibration.calibrate_perception(model, run.data)
    if not (seen := run.watch(model)):
        return None
    if old and aligning:
        keypoints.calibrate_arm(model, seen, retreat=False)
        if match := align(old, seen.experience(model)[seen.acted], run.schedule, run.rng(2)):
            assert isinstance(model.encoder, KeypointEncoder)
            run.schedule.say("they are matched to the initial model's, whose planner is kept")
            run.plan(_take_heads(model, old, same), model, "encoder", "alignment")
            model.config, model.alignment = replace(model.config, aligned=True), match[1]
            model.encoder.reorder(match[0])
            model.language = old.language
            return _learn(run, model, seen, old, same) if (seen := run.watch(model)) else None
    if old:
        run.schedule.say("the initial model's objects or actions are others, so its weights are only a starting point")
        inherit(model, old, "affordance", "critic", "policy", buffers=False)
    run.plan(phases.KEYPOINTS, model, "encoder")
    keypoints.calibrate_scene(model, seen, run.common())
    return _learn(run, model, seen, None, False)
