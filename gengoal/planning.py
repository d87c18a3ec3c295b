"""From a start picture, and a goal picture or a goal source, to a plan."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from gengoal.errors import NoPlan
from gengoal.goals.source import GoalSource, Outset
from gengoal.images import read_picture
from gengoal.pictures import DISPLAY_SIDE
from gengoal.pilots import pilot_of
from gengoal.plans import Plan, PlanStatus, Subgoal
from gengoal.sources import AnyModel

Recognise = Callable[[list[Image.Image]], tuple[AnyModel, Any, bool]]
"""As `Agent.recognise`."""


@dataclass(frozen=True)
class Found:
    plan: Plan
    model: AnyModel
    seen: Any
    """From a goal source: the goal picture that was picked, or else the start."""
    keys: Tensor | None = None
    """A goal source's key states."""
    states: Tensor | None = None
    """Those, carried over to the start."""


def for_display(model: AnyModel, picture: Image.Image) -> Image.Image:
    camera = model.config.camera
    return Image.fromarray(camera.fit(picture, camera.size(DISPLAY_SIDE)))


def plan_between(
    recognise: Recognise, start: Image.Image, goal: Image.Image, generator: str, chance: torch.Generator
) -> Found:
    model, seen, familiar = recognise([start, goal])
    pilot, first, last = pilot_of(model), for_display(model, start), for_display(model, goal)
    generator = pilot.require_generator(generator)
    status: PlanStatus = "already_at_goal" if first == last else "unfamiliar_scene"
    subgoals: list[Subgoal] = []
    if familiar and not pilot.lost(seen):
        try:
            status, subgoals = pilot.plan(first, last, seen, generator, chance)
        except NoPlan as refusal:
            return Found(Plan(refusal.status, [], first, last, 0.0, str(refusal), region=refusal.region), model, seen)
    return Found(Plan(status, subgoals, first, last, 0.0), model, seen)


def _picked(recognise: Recognise, outset: Outset, goals: list[Image.Image], generator: str) -> Found:
    """The goal whose stages the critic believes in most."""
    plans = [plan_between(recognise, outset.picture, goal, generator, outset.chance) for goal in goals]
    if not (good := [pair for pair in zip(plans, goals, strict=True) if pair[0].plan.status == "ok"]):
        verdicts = ", ".join(sorted({found.plan.status for found in plans}))
        raise NoPlan("unreachable", f"none of the {len(goals)} proposed pictures is a goal to go for ({verdicts})")
    found, goal = max(good, key=lambda pair: prod(subgoal.reachability for subgoal in pair[0].plan.subgoals))
    return replace(found, seen=pilot_of(found.model).perceive([goal])[0])


def consult(
    recognise: Recognise, start: Image.Image, source: GoalSource, generator: str, chance: torch.Generator
) -> Found:
    began, (model, seen, familiar) = time.perf_counter(), recognise([start])
    pilot, first = pilot_of(model), for_display(model, start)
    found = Found(Plan("unfamiliar_scene", [], first, first, 0.0), model, seen)
    pilot.require_generator(generator)
    try:
        if familiar and not pilot.lost(seen):
            outset = Outset(start, model, seen, pilot.state(seen), chance)
            if not isinstance(proposal := source.propose(outset), Tensor):
                found = _picked(recognise, outset, list(map(read_picture, proposal)), generator)
            elif len(proposal) > 1 and len(states := pilot.carry_over(proposal, outset.state, chance)) > 1:
                subgoals = pilot.subgoals(first, states)
                found = Found(Plan("ok", subgoals, first, subgoals[-1].image, 0.0), model, seen, proposal, states)
            else:
                found = replace(found, plan=replace(found.plan, status="already_at_goal"))
    except NoPlan as refusal:
        found = replace(found, plan=replace(found.plan, status=refusal.status, reason=str(refusal)))
    return replace(found, plan=replace(found.plan, seconds=time.perf_counter() - began))
