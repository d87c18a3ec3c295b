"""Episodes that have instructions, as what a video predictor's head learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gengoal.affordance.key_states import key_states
from gengoal.affordance.places import Places
from gengoal.encoders.general import GeneralEncoder
from gengoal.encoders.patches import CHANNELS
from gengoal.errors import InputError
from gengoal.language.predictor import Example
from gengoal.language.reader import CLAUSE_STEPS
from gengoal.model import Model
from gengoal.states import PIXEL, jitter, make_state, of_object
from gengoal.training.draws import chance, normal
from gengoal.training.features import Features
from gengoal.training.recordings import Recordings

_MAX_EXAMPLES = 60_000
_GRIDS = 8
_WOBBLE = 0.3 * PIXEL
Moves = Callable[[Tensor], dict[str, Tensor]]
"""From `Sentences.steps` to the arguments of a head's loss."""


@dataclass(frozen=True)
class Told:
    texts: list[str]
    leads: list[list[int]]
    """The slots that each text moved, in order."""
    moves: Moves
    new: int
    """How many are the data's, and not rehearsed."""
    examples: list[Example] = field(default_factory=list)


def _told(data: Recordings, episodes: np.ndarray) -> list[tuple[int, str]]:
    """Each instruction, after the number of its episode."""
    told = [(int(index), text) for index in episodes for text in data.clips[index].instructions]
    return told[:: len(told) // _MAX_EXAMPLES + 1]


def _slot_examples(model: Model, data: Recordings, states: Tensor) -> list[Example]:
    places, films, told = Places(model), states.split(data.lengths.tolist()), _told(data, np.arange(len(data)))
    traits = model.encoder.traits if isinstance(model.encoder, GeneralEncoder) else None
    with torch.no_grad():
        keys = {
            i: key_states(places, make_state(films[i][..., :2], films[i][..., 2], traits))[..., :3] for i in dict(told)
        }
    return [Example(text, keys[index]) for index, text in told if 1 < len(keys[index]) <= 1 + CLAUSE_STEPS]


def _slot_moves(model: Model, examples: Sequence[Example], rng: np.random.Generator) -> Moves:
    keys = torch.cat([each.keys for each in examples])
    lengths = torch.tensor([len(each.keys) for each in examples])
    starts, leads = lengths.cumsum(0) - lengths, model.space.lead(keys[:-1], keys[1:])

    def moves(steps: Tensor) -> dict[str, Tensor]:
        rows, (a, b, named) = starts[steps[:, 0]] + steps[:, 1], steps[:, 2:].T[..., None]
        slots = torch.arange(keys.shape[1]).expand(len(rows), -1)
        order = torch.where(slots == a, b, torch.where(slots == b, a, slots))
        before = jitter(keys[rows[:, None], order], _WOBBLE * normal(rng, *order.shape, 2))
        target, count = of_object(keys[rows + 1], leads[rows]), len(rows)
        off = F.normalize(normal(rng, count, 2)) * PIXEL * (2 + 8 * normal(rng, count, 1).abs())
        # A near miss starts or ends a little off, or lands where another move did from an object, such as in it.
        beside = (target[:, None] - before).norm(dim=2).argmin(1).roll(1)
        alike = of_object(before, beside) + (target - of_object(before, beside.roll(-1))).roll(1, 0)
        lead, early = of_object(order, leads[rows]), chance(rng, 0.3, count, 1)
        end = torch.where(chance(rng, 0.35, count, 1), alike[:, :2], target[:, :2] + off).where(~early, target[:, :2])
        origin = jitter(before, (off * early)[:, None] * F.one_hot(lead, keys.shape[1])[..., None])
        return {
            "named": ((named >> slots) % 2 * (slots != lead[:, None])).float(),
            "before": before,
            "lead": lead,
            "target": target,
            "origin": origin,
            "end": make_state(end, torch.ones(count)),
        }

    return moves


def _patch_moves(seen: Features, firsts: np.ndarray, rng: np.random.Generator, steps: Tensor) -> dict[str, Tensor]:
    first = firsts[steps[:_GRIDS, 0].numpy()]
    span, kept = seen.last[first] - first, 1 - 0.5 / (1 + len(firsts) / 100)
    begin = rng.integers(span // 10 + 1)
    later = rng.integers(np.maximum(begin, 1), span + 1)
    return {
        "start": seen.states(first + begin),
        "later": seen.states(first + later),
        "share": torch.from_numpy(later / span).float(),
        "keep": chance(rng, kept, len(first), CHANNELS, 1, 1) / kept,
    }


def told_slots(
    model: Model, data: Recordings, states: Tensor, rehearsed: Sequence[Example], rng: np.random.Generator
) -> Told:
    """A few new examples are repeated until they are a quarter of all."""
    if not (new := _slot_examples(model, data, states)):
        raise InputError(f"no episode with an instruction shows 1 to {CLAUSE_STEPS} moves")
    mixed = [*new * max(len(rehearsed) // (3 * len(new)), 1), *rehearsed]
    leads = [model.space.lead(each.keys[:-1], each.keys[1:]).tolist() for each in mixed]
    return Told([each.text for each in mixed], leads, _slot_moves(model, mixed, rng), len(new), [*new, *rehearsed])


def told_patches(seen: Features, rng: np.random.Generator) -> Told:
    if not (told := _told(seen.data, np.unique(seen.episodes))):
        raise InputError("there was no time to encode an episode with an instruction")
    firsts = np.searchsorted(seen.episodes, [index for index, _ in told])
    return Told([text for _, text in told], [[] for _ in told], partial(_patch_moves, seen, firsts, rng), len(told))
