"""`pretrain`: the broad prior, from tours of many tables by several arms.

One encoder, one pair of generators, one critic and one policy serve every arm. An arm's model adds only its action
spec, where its base stands, and its odometry.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gengoal.data import load_episodes
from gengoal.data.episode import Dataset
from gengoal.encoders.general import SLOTS, GeneralEncoder
from gengoal.encoders.keypoints import STRIDE, as_input
from gengoal.experience import Experience
from gengoal.learned import ModelConfig
from gengoal.model import Model
from gengoal.networks import Losses, full_precision
from gengoal.parallel import map_jobs
from gengoal.policies.action_scale import ActionScale
from gengoal.policies.aim import Aim, waypoints_of
from gengoal.policies.chunks import WaypointPolicy
from gengoal.states import PIXEL, jitter, make_state
from gengoal.training import moves, phases
from gengoal.training.batches import shifted
from gengoal.training.draws import Batches, normal
from gengoal.training.lighting import relit
from gengoal.training.loop import Schedule, keep_freed_memory
from gengoal.training.tours import Habits, Tour, find_habits, label_tour

_PAIRS = 32


class _Sight(nn.Module):
    """The encoder and the policy's aim, which learn together: the aim's error is what the traits are paid for."""

    def __init__(self, encoder: GeneralEncoder, aim: Aim) -> None:
        super().__init__()
        self.encoder, self.aim = encoder, aim

    def compute_loss(self, rests: Tensor, waypoints: Tensor, **frames: Tensor) -> Losses:
        """`rests` (pairs, SLOTS + 1, SLOTS, 3) are a tour's states. `waypoints` are (pairs, SLOTS, 3, arm)."""
        losses, traits = self.encoder.lesson(**frames)
        pair, lead = (frames["labels"][::2, :, 2] == 1).nonzero().T
        with full_precision(traits):
            before = torch.cat([rests[pair, lead], traits[pair]], dim=2)
            misses = self.aim(before, lead, rests[pair, lead + 1, lead]) - waypoints[pair, lead]
        return losses | {"aim": 12 * misses.abs().mean()}


def _sight_batches(model: Model, tours: list[Tour], rng: np.random.Generator) -> Batches:
    """Pairs of frames of one tour, shifted and with their colour channels swapped alike, and relit apart."""
    rests, waypoints = (
        torch.zeros(len(tours), SLOTS + 1, SLOTS, 3),
        torch.zeros(len(tours), SLOTS, 3, len(model.arm_scale)),
    )
    for index, tour in enumerate(tours):
        rests[index, : len(tour.stops)] = torch.from_numpy(tour.rests)
        arm, engaged = torch.from_numpy(tour.proprio), model.actions.engaged(torch.from_numpy(tour.actions))
        for move, (begin, end) in enumerate(zip(tour.stops[:-1], tour.stops[1:], strict=True)):
            waypoints[index, move] = waypoints_of(arm[begin:end], engaged[begin:end])
    # Things that are swept, and may have others on top, go in a layer of their own.
    arcs = waypoints[:, :, 2].norm(dim=2)
    layers = (arcs > arcs.quantile(0.95) / 2).long()
    grain = normal(rng, 4 * _PAIRS, *tours[0].frames.shape[1:]).permute(0, 3, 1, 2)
    while True:
        chosen = rng.integers(len(tours), size=_PAIRS)
        rows = [(tours[i], rng.integers(len(table))) for i in chosen for table in (tours[i].stops, tours[i].steps)]
        shift = rng.integers(-1, 2, 2) * STRIDE // 2 + rng.integers(-1, 2, 2)
        frames = shifted(np.stack([tour.frames[row] for tour, row in rows]), shift)[..., rng.permutation(3)]
        cover = np.stack([tour.arm_cover[row] for tour, row in rows]).repeat(STRIDE, 1).repeat(STRIDE, 2)
        labels, offset = np.stack([tour.labels[row] for tour, row in rows]), (shift * PIXEL).astype(np.float32)
        labels[..., :2] += offset
        yield {
            "images": relit(as_input(torch.from_numpy(np.ascontiguousarray(frames))), grain, rng),
            "labels": torch.from_numpy(labels),
            "layers": layers[chosen].repeat_interleave(2, 0),
            "arm_cover": nn.functional.avg_pool2d(torch.from_numpy(shifted(cover, shift)).float(), STRIDE),
            "pose": torch.from_numpy(np.stack([tour.proprio[tour.steps[row]] for tour, row in rows])),
            "rests": jitter(rests[chosen], torch.from_numpy(offset)),
            "waypoints": waypoints[chosen],
        }


@torch.no_grad()
def _experience(model: Model, tour: Tour) -> Experience:
    """The tour's moves at their labelled places, with the traits that the encoder gives the objects."""
    rests, stops, arm = torch.from_numpy(tour.rests), torch.from_numpy(tour.stops), torch.from_numpy(tour.proprio)
    seen = model.encoder(model.pixels(tour.frames[: len(stops)]))
    slots = (seen.state[None, :, :, :3] - rests.transpose(0, 1)[:, :, None]).norm(dim=3).sum(1).argmin(1)
    states = make_state(rests[..., :2], rests[..., 2], seen.traits[:, slots])
    actions = torch.from_numpy(tour.actions)
    now = rests[torch.searchsorted(stops, torch.arange(len(arm)), right=True) - 1]
    data = Experience.cut(
        states[:-1],
        states[1:],
        stops[:-1],
        stops[1:],
        stops[1:] + 1,
        states=now,
        arm=arm,
        estimated_arm=arm,
        actions=actions,
    )
    # A stop's own action begins the next move.
    data.actions[data.starts + data.finished] = data.actions[data.starts + data.finished - 1]
    return data


def _label(habits: Habits, dataset: Dataset, index: int) -> Tour | None:
    return label_tour(habits, dataset[index], np.random.default_rng(index))


def _read(dataset: Dataset, scale: ActionScale, progress: bool) -> tuple[Habits, list[Tour]]:
    habits = find_habits(dataset, scale)
    return habits, list(filter(None, map_jobs(partial(_label, habits, dataset), range(len(dataset)), None, progress)))


def _calibrate_motion(model: Model, data: Experience) -> None:
    """Tours end with the hand on its way to where they start."""
    ends = data.starts + data.finished
    model.actions.retreat = data.actions[ends - 1].median(0).values
    model.posture.calibrate(data.arm, data.arm[data.starts], (data.arm[ends] - data.arm[ends - 3]).median(0).values)
    places = data.after[data.after[..., 2] > 0][:, :2]
    model.space.centre[:], model.space.spread[:] = places.mean(0), places.var(0).mean().sqrt()
    model.space.tolerance[:] = 1.8 * PIXEL


@torch.no_grad()
def _calibrate_odometry(model: Model, dataset: Dataset) -> None:
    seen, poses, sent = [], [], []
    for episode in dataset[:60]:
        camera, actions = model.config.camera, torch.tensor(episode.actions)
        seen.append(model.encoder(model.pixels(camera.fit_frames(episode.images, camera.encoder_size))).arm)
        poses.append(model.standardise_arm(torch.tensor(episode.proprio)))
        earlier = model.actions.standardise(torch.cat([model.actions.rest.expand(2, -1), actions]))
        sent.append(torch.cat([earlier[1:-1], earlier[:-2]], dim=1))
    lengths = np.array([len(each) for each in seen])
    model.odometry.calibrate(torch.cat(seen), torch.cat(poses), torch.cat(sent), lengths.cumsum() - lengths)


def pretrain(
    data: Mapping[str, Path], out: Path, *, minutes: float, seed: int = 0, progress: bool = False
) -> dict[str, Model]:
    """A model for each arm in `data`, stored under its name in `out`. The same call resumes an interrupted one.

    The arms' actions and proprioception are laid out alike, and their tours cover the same places on the table.
    """
    keep_freed_memory()
    rng, datasets = np.random.default_rng(seed), {name: load_episodes(path) for name, path in data.items()}
    specs = {name: dataset.action_spec for name, dataset in datasets.items() if dataset.action_spec}
    spec = next(iter(specs.values()))
    scale = ActionScale(spec.size)
    scale.calibrate(torch.cat([torch.tensor(e.actions) for dataset in datasets.values() for e in dataset[:100]]))
    scale.rest = torch.tensor([0.0] * (spec.size - 1) + [spec.gripper_open])
    read = {name: _read(dataset, scale, progress) for name, dataset in datasets.items()}

    poses = {name: np.concatenate([tour.proprio for tour in tours]) for name, (_, tours) in read.items()}
    centres = {name: np.mean([tour.proprio[0] for tour in tours], 0) for name, (_, tours) in read.items()}
    pooled = np.concatenate([poses[name] - centres[name] for name in read])
    centres = {name: centre + pooled.mean(0) for name, centre in centres.items()}
    arm_scale = pooled.std(0)
    tours = [replace(t, proprio=(t.proprio - centres[name]) / arm_scale) for name in read for t in read[name][1]]

    camera = next(iter(read.values()))[0].camera
    model = Model(ModelConfig(camera, spec, SLOTS, len(arm_scale), general=True), seed)
    model.actions, model.arm_scale = scale, torch.from_numpy(arm_scale)
    model.familiarity.steady.zero_()
    assert isinstance(model.encoder, GeneralEncoder) and isinstance(model.policy, WaypointPolicy)
    schedule = Schedule(phases.PRIOR, 60 * minutes, out / "training", progress)
    schedule.run(
        "encoder", _Sight(model.encoder, model.policy.aim), _sight_batches(model, tours, rng), len(tours) / _PAIRS
    )
    experience = Experience.join([_experience(model, tour) for tour in tours])
    _calibrate_motion(model, experience)
    epoch = len(experience) / moves.MOVE_BATCH
    for phase, generator in zip(("affordance", "diffusion"), model.generators.values(), strict=True):
        before, after = moves.shuffled(rng, experience.before, experience.after)
        generator.calibrate(before, after, rng)
        schedule.run(phase, generator, moves.generator_batches(model, experience, rng), epoch)
    schedule.run("critic", model.critic, moves.critic_batches(model, experience, rng), epoch)
    schedule.run("policy", model.policy, moves.Hindsight(model, experience).batches(rng), epoch)
    model.keep_for_rehearsal(experience, rng)

    models = {}
    for name, spec in specs.items():
        models[name] = own = model.copy(action_spec=spec)
        own.arm_centre = torch.from_numpy(centres[name])
        own.actions.low = scale.low.maximum(torch.tensor(spec.low))
        own.actions.high = scale.high.minimum(torch.tensor(spec.high))
        _calibrate_odometry(own, datasets[name])
        own.save(out / name, half=True)
    return models
