"""A trained model against simple baselines, on the episodes that it did not learn from."""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gengoal.affordance.chains import find_chain
from gengoal.affordance.infill import NOISE
from gengoal.affordance.planner import MIN_REACHABILITY, find_route
from gengoal.affordance.routes import Problem
from gengoal.errors import InputError, NoPlan
from gengoal.goals.instruction import Instruction
from gengoal.goals.source import Outset
from gengoal.learned import Learned
from gengoal.model import Model
from gengoal.patch_model import PatchModel
from gengoal.pictures import DISPLAY_SIDE
from gengoal.pilots import pilot_of
from gengoal.reports import ActionError, SubgoalError, VideoError
from gengoal.sources import AnyModel
from gengoal.states import make_state
from gengoal.training.body import chunks_at
from gengoal.training.features import Features, read_frames
from gengoal.training.lessons import Lessons
from gengoal.training.moves import Hindsight
from gengoal.training.recordings import Recordings
from gengoal.training.request import Request
from gengoal.training.run import Trained
from gengoal.training.watching import Watched

_MAX_FRAMES, _MAX_NEIGHBOURS, _MAX_VIDEOS = 2000, 2000, 25
_STAGES = 4
"""For patch states, which have no rests, true subgoals are the frames a quarter, half and three quarters through."""


def _action_error(model: Learned, predicted: Tensor, true: Tensor, previous: Tensor) -> ActionError:
    """From standardised chunks, and the actions before them. For absolute targets, the last one again is no change."""
    scale = model.actions
    is_target = model.targets.is_target if model.targets else torch.zeros_like(scale.is_switch)
    guesses = (
        scale.standardise(scale.restore(predicted)),
        scale.standardise(previous.masked_fill(is_target, 0))[:, None],
    )
    errors = [torch.where(is_target, (guess - true).cumsum(1), guess - true).abs() for guess in guesses]
    varied = (scale.high > scale.low) | ~(scale.high > scale.low).any()
    return ActionError(
        len(true), *(float(each[:, steps][..., varied].mean()) for steps in (slice(1), slice(None)) for each in errors)
    )


def _subgoal_error(errors: list[list[float]], unit: str) -> SubgoalError | None:
    """From each episode's errors: generated, interpolated and the nearest neighbour's."""
    if not errors:
        return None
    table = np.array(errors)
    return SubgoalError(len(table), unit, *table.mean(0).tolist(), *(table[:, :1] < table[:, 1:]).sum(0).tolist())


def _courses(seen: Watched) -> list[Tensor]:
    """For each episode, the state at each rest."""
    counts = seen.episodes.unique_consecutive(return_counts=True)[1].tolist()
    pairs = zip(seen.stages.before.split(counts), seen.stages.after.split(counts), strict=True)
    return [torch.cat([before[:1], after]) for before, after in pairs]


def _keypoint_subgoals(model: Model, seen: Watched, held: Watched) -> Iterator[list[float]]:
    known, gaps = _courses(seen), model.space.gaps
    ends = torch.stack([course[[0, -1]] for course in known])
    for course in (each for each in _courses(held) if len(each) > 2):
        start, goal, shares = course[0], course[-1], torch.arange(1, len(course) - 1) / (len(course) - 1)
        route = find_route(
            Problem(model.affordance, model.critic, start, goal, MIN_REACHABILITY), torch.Generator().manual_seed(0)
        )
        planned = torch.cat([start[None], route.states]) if route else start[None]
        nearest = known[int(gaps(ends, course[[0, -1]]).sum((1, 2)).argmin())]
        blend = torch.lerp(start, goal, shares[:, None, None])
        blend = make_state(blend[..., :2] / blend[..., 2:3].clamp(min=1e-6), blend[..., 2] >= 0.5)
        along = [each[(shares * (len(each) - 1)).round().long()] for each in (planned, nearest)]
        yield [float(gaps(guess, course[1:-1]).sum(1).mean()) for guess in (along[0], blend, along[1])]


def _marks(seen: Features) -> np.ndarray:
    """(episodes, _STAGES + 1): the encoded frames at even shares of each episode."""
    firsts = np.unique(seen.first)
    return np.linspace(firsts, seen.last[firsts], _STAGES + 1, axis=1).round().astype(int)


def _patch_subgoals(model: PatchModel, seen: Features, held: Features) -> Iterator[list[float]]:
    known = _marks(seen)
    known = known[:: len(known) // _MAX_NEIGHBOURS + 1]
    ends = torch.cat([seen.states(known[:, 0]), seen.states(known[:, -1])], dim=1).flatten(1)
    shares = torch.arange(1, _STAGES)[:, None, None, None] / _STAGES
    for marks in _marks(held):
        course = held.states(marks)
        start, goal = course[:1], course[-1:]
        chain = find_chain(model.affordance, model.critic, start, goal, torch.Generator().manual_seed(0), _STAGES)
        nearest = seen.states(known[int(torch.cdist(torch.cat([start, goal], dim=1).flatten(1), ends).argmin()), 1:-1])
        guesses = chain.states[:-1], torch.lerp(start, goal, shares), nearest
        yield [float((guess - course[1:-1]).square().mean().sqrt()) for guess in guesses]


def _keypoint_actions(model: Model, held: Watched) -> ActionError | None:
    if not held.acted.any():
        return None
    moves = Hindsight(model, held.experience(model)[held.acted])
    rows = moves.rows[:: len(moves.rows) // _MAX_FRAMES + 1]
    return _action_error(model, model.policy(moves.situation(rows))[0], moves.chunks(rows), moves.previous[rows])


def _patch_actions(model: PatchModel, held: Features) -> ActionError | None:
    if not held.data.acted or not (lessons := Lessons(model, held)).count:
        return None
    frames, chunks = np.arange(lessons.count)[:: lessons.count // _MAX_FRAMES + 1], []
    for now in np.array_split(frames, len(frames) // 128 + 1):
        inputs, share = lessons.situation(now, held.last[now]), lessons.share(now, held.last[now])
        subgoal = model.affordance(inputs["now"], inputs["goal"], share, torch.zeros(len(now), NOISE))[0]
        chunks.append(model.policy(subgoal=subgoal, **inputs)[0])
    rows = held.rows[frames]
    return _action_error(model, torch.cat(chunks), chunks_at(model.actions, held.data, rows), lessons.previous[rows])


@torch.no_grad()
def assess_video(request: Request, model: AnyModel, held: Recordings) -> VideoError | None:
    """At even shares of the true and the predicted video. The scene is taken to be known."""
    told = [(index, clip) for index, clip in enumerate(held.clips) if clip.instructions]
    if not model.language or not told:
        return None
    pilot, shares, errors, refused = pilot_of(model), np.arange(_STAGES + 1) / _STAGES, [], 0
    for index, clip in told[:: len(told) // (_MAX_VIDEOS + 1) + 1]:
        steps, order = np.unique((shares * (clip.length - 1)).round().astype(int), return_inverse=True)
        true = read_frames(request, held, held.camera.size(DISPLAY_SIDE), (index, steps))[order]
        frames = [Image.fromarray(true[0])]
        seen = pilot.perceive(frames)[0]
        outset = Outset(frames[0], model, seen, pilot.state(seen), torch.Generator().manual_seed(0))
        try:
            keys = Instruction(clip.instructions[0]).propose(outset)
            frames += pilot.frames(frames[0], keys) if len(keys) > 1 else []
        except (InputError, NoPlan):
            refused += 1
        predicted = np.array(frames)[(shares * (len(frames) - 1)).round().astype(int)]
        errors.append([np.square((guess / 255 - true / 255)[1:]).mean() ** 0.5 for guess in (predicted, true[:1])])
    return VideoError(len(errors), refused, *np.mean(errors, 0).tolist())


@torch.no_grad()
def assess(trained: Trained) -> tuple[ActionError | None, SubgoalError | None]:
    model, seen, held = trained.model, trained.seen, trained.held
    if isinstance(model, Model) and isinstance(seen, Watched) and isinstance(held, Watched):
        # Play takes no direct way from its first picture to its last, so its rests are no true subgoals.
        errors = [] if model.config.play else list(_keypoint_subgoals(model, seen, held))
        return _keypoint_actions(model, held), _subgoal_error(errors, "tolerances, summed over the objects")
    if isinstance(model, PatchModel) and isinstance(seen, Features) and isinstance(held, Features) and held:
        return _patch_actions(model, held), _subgoal_error(
            list(_patch_subgoals(model, seen, held)), "root mean square of the features"
        )
    return None, None
