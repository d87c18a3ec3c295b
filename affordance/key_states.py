"""Cutting a film of states into steps, and filling the frames in between steps."""

import torch
from torch import Tensor

from gengoal.affordance.places import ASTRAY, HIDDEN, Places
from gengoal.affordance.sampling import MIN_MOVE
from gengoal.states import StateSpace, make_state, of_object

_REST_FRAMES, _STILL = 3, 0.5
_FRAMES_A_STEP = 8


def _rests(space: StateSpace, states: Tensor) -> list[Tensor]:
    """The first and the last state, and between them the middle one of each spell in which nothing moves."""
    moving = (space.gaps(states[1:], states[:-1]) >= _STILL).any(1)
    spells = states.tensor_split((moving.nonzero()[:, 0] + 1).tolist())
    kept = [each for i, each in enumerate(spells) if len(each) >= _REST_FRAMES or i in (0, len(spells) - 1)]
    ends = [kept[0][:_REST_FRAMES], *kept, kept[-1][-_REST_FRAMES:]]
    return [each.median(0).values for each in ends]


def key_states(places: Places, states: Tensor) -> Tensor:
    """The first state, and that after each object's move. A pause in a move does not end it."""
    space, (first, *rests) = places.space, _rests(places.space, states)
    keys, leads = [first], list[int]()
    for rest in rests:
        changed = space.gaps(keys[-1], rest) >= MIN_MOVE
        if leads and not changed.any():
            keys[-1] = torch.where((space.gaps(keys[-2], keys[-1]) >= 1)[:, None], rest, keys[-1])
        if not changed.any():
            continue
        lead = int(space.lead(keys[-1], torch.where(changed[:, None], rest, keys[-1])))
        if leads and lead == leads[-1]:
            before, between, after = places.kinds(torch.stack([*keys[-2:], rest]), lead).tolist()
            if between in (before, after, HIDDEN, ASTRAY):
                del keys[-1], leads[-1]
        if (changed := space.gaps(keys[-1], rest) >= MIN_MOVE).any():
            keys.append(torch.where(changed[:, None], rest, keys[-1]))
            leads.append(int(space.lead(*keys[-2:])))
    return torch.stack(keys)


def in_between(space: StateSpace, keys: Tensor) -> Tensor:
    """States that glide from each key to the next. What appears or vanishes rides with the moved object."""
    before, after, lead = keys[:-1], keys[1:], space.lead(keys[:-1], keys[1:])
    origin, target = of_object(before, lead)[:, None], of_object(after, lead)[:, None]
    shift = (target - origin)[..., :2] * origin[..., 2:3] * target[..., 2:3]
    start = torch.where(before[..., 2:3] > 0, before[..., :2], after[..., :2] - shift)
    end = torch.where(after[..., 2:3] > 0, after[..., :2], before[..., :2] + shift)
    shares = torch.linspace(0, 1, _FRAMES_A_STEP + 1).to(keys)[1:, None, None, None]
    nearest = torch.where(shares > 0.5, after, before)
    frames = make_state(torch.lerp(start, end, shares), nearest[..., 2], nearest[..., 3:])
    return frames.transpose(0, 1).flatten(0, 1)
