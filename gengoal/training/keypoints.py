"""Training a keypoint model: its encoder on the discovered objects, then its heads on the stages that it sees."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gengoal.encoders.discovery import Discovery
from gengoal.encoders.keypoints import KeypointEncoder, pose_error
from gengoal.encoders.labels import label_objects
from gengoal.errors import InputError
from gengoal.experience import Experience
from gengoal.learned import TURN
from gengoal.model import Model
from gengoal.networks import Losses
from gengoal.policies.play_policy import PlayPolicy
from gengoal.training import batches, calibration, moves
from gengoal.training.loop import Schedule
from gengoal.training.recordings import Recordings
from gengoal.training.stages import calibrate_space
from gengoal.training.watching import Watched
from gengoal.training.wrists import learn_wrist

LABELLED = 300_000
"""The most frames that the encoder learns from. It would not get round to more."""
_CALIBRATED = 200_000
_NEW_SHARE, _TRUSTED = 0.3, 1000
"""The new stages' share of a batch beside rehearsed ones, which grows to 0.9 as there are this many."""


def sight_colours(data: Recordings, discovery: Discovery) -> tuple[Recordings, batches.Sightings]:
    some = data.sample(LABELLED)
    labels = label_objects(discovery, some.videos)
    return some, batches.Sightings(labels, lambda _, frames: discovery.arm_mask(frames))


def learn_to_see(
    model: Model,
    learner: nn.Module,
    data: Recordings,
    seen: batches.Sightings,
    schedule: Schedule,
    rng: np.random.Generator,
) -> None:
    """`learner` has the encoder's loss."""
    pose, relative = calibration.arm_targets(model, data)
    if model.config.play and data.proprio is None:
        pose[:, -TURN:] = 0 if seen.turns is None else seen.turns
    stream = batches.encoder_batches(data, seen, pose, relative, rng)
    schedule.run("encoder", learner, stream, len(seen.labels) / batches.ENCODER_BATCH)


class _ArmCode(nn.Module):
    """The encoder's last layers for the arm, on what its frozen first ones give."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def compute_loss(self, points: Tensor, pose: Tensor, relative: Tensor) -> Losses:
        return {"arm": pose_error(self.head(points), pose, relative)}


def learn_arm_code(model: Model, data: Recordings, schedule: Schedule, rng: np.random.Generator) -> None:
    """For an encoder that knows the scene and is to estimate another robot's pose."""
    assert isinstance(model.encoder, KeypointEncoder)
    some, points = data.acted.sample(LABELLED), []
    with (
        torch.no_grad(),
        model.encoder.arm_head.register_forward_pre_hook(lambda _, inputs: points.append(torch.cat(inputs, 1))),
    ):
        for rows in torch.arange(len(some.actions)).split(128):
            model.encoder(model.pixels(some.frames(rows.numpy())))
    table, (pose, relative) = torch.cat(points), calibration.arm_targets(model, some)
    pairs = (batches.paired(some, first, rng) for first in some.draws(rng, 256))
    stream = ({"points": table[rows], "pose": pose[rows], "relative": relative} for rows in pairs)
    schedule.run("arm", _ArmCode(model.encoder.arm_head), stream, len(table) / 512)


def calibrate_scene(model: Model, seen: Watched, rng: np.random.Generator) -> None:
    """For heads that are new to these objects."""
    before, after = seen.stages.before, seen.stages.after
    calibrate_space(model.space, seen.stages, seen.states)
    model.critic.calibrate(before, after)
    for generator in model.generators.values():
        generator.calibrate(before, after, rng)


def calibrate_arm(model: Model, seen: Watched, retreat: bool = True) -> None:
    if not seen.data.acted:
        return
    if not seen.acted.any():
        raise InputError("no object was seen to move in the episodes that have actions")
    some = seen.data.acted.subset(np.flatnonzero(seen.data.acted.starts < _CALIBRATED))
    calibration.calibrate_odometry(model, some, seen.arm[: len(some.actions)])
    if isinstance(model.policy, PlayPolicy) and model.odometry.slack.any():
        model.policy.placed = model.odometry.slack > 0
    if retreat:
        stages = replace(seen.stages, **{name: column[seen.acted] for name, column in vars(seen.stages).items()})
        calibration.calibrate_retreat(model, seen.data, stages, seen.poses(model)[0][: len(seen.data.acted.actions)])


def learn_heads(
    model: Model,
    seen: Watched,
    schedule: Schedule,
    rng: np.random.Generator,
    old: Experience | None = None,
    same_body: bool = False,
) -> None:
    """The generators and the critic rehearse the `old` stages, and so does the policy if they are of the same body."""
    learn_wrist(model, seen.data, schedule, rng)
    new, weights, acted = seen.experience(model), seen.data.weights[seen.episodes], seen.acted
    data, count = new, len(new)
    if old:
        blank = {k: t.new_zeros(len(old.states), t.shape[1]) for k, t in vars(new).items() if t.ndim == 2}
        data = Experience.join([new, old if same_body else replace(old, **blank)])
        share = _NEW_SHARE + (0.9 - _NEW_SHARE) * min(count / _TRUSTED, 1)
        weights = torch.cat([share * weights / weights.sum(), torch.full((len(old),), (1 - share) / len(old))])
        acted = torch.cat([acted, torch.full((len(old),), same_body)])

    epoch = count / moves.MOVE_BATCH
    for name, generator in zip(("affordance", "diffusion"), model.generators.values(), strict=True):
        schedule.run(name, generator, moves.generator_batches(model, data, rng, weights), epoch)
    schedule.run("critic", model.critic, moves.critic_batches(model, data, rng, weights), epoch)
    if acted.any():
        data = data if acted.all() else data[acted]
        model.keep_for_rehearsal(data, rng)
        hindsight = moves.Hindsight(model, data)
        stream = hindsight.batches(rng, weights[acted][hindsight.stage])
        schedule.run("policy", model.policy, stream, len(new.states) / moves.POLICY_BATCH)
    if model.decoder:
        stream = batches.decoder_batches(model, seen.data, seen.states, rng)
        schedule.run("decoder", model.decoder, stream, len(seen.data.views[0]) / batches.DECODER_BATCH)
