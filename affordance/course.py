"""Following key states in another layout, after NTP and NTG: which step is due, and where it goes here."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gengoal.affordance.places import ASTRAY, HIDDEN, Places
from gengoal.affordance.supply import Chains, Wish, granted, supply
from gengoal.errors import NoPlan

if TYPE_CHECKING:
    from gengoal.model import Model

_THERE = 1.3
"""In tolerances."""
_TRIES = 2


class Course:
    """A step that changes its object's kind of place is done by any place of that kind. Another needs its very spot."""

    def __init__(self, model: "Model", keys: Tensor, chance: torch.Generator) -> None:
        self.model, self.keys, self.chance, self.places = model, keys, chance, Places(model)
        self.leads: list[int] = model.space.lead(keys[:-1], keys[1:]).tolist()
        self.kinds = [self.places.kinds(keys[i:], k).tolist() for i, k in enumerate(self.leads)]
        """For each step, its object's kind of place before it and at every later key."""
        self.spots = [keys[i + 1, k, :3] for i, k in enumerate(self.leads)]
        self.lasting = [i for i, k in enumerate(self.leads) if k not in self.leads[i + 1 :]]
        self.telling = [i for i in self.lasting if not self._is_done(i, keys[0])]
        """The steps of which a picture shows whether they have been done."""
        self.at, self._detour = 0, False
        self._tries = [0] * len(self.leads)
        self.max_moves = 8 + 3 * len(self.leads)

    def _is_done(self, step: int, state: Tensor) -> bool:
        k, (_, after, *later) = self.leads[step], self.kinds[step]
        kind = self.places.kind(state, k)
        if kind == HIDDEN and later[-1:] == [HIDDEN] and step in self.lasting:
            return True
        if not self._needs_spot(step):
            return kind == after
        return bool(self.model.space.gaps(state, self.spots[step])[k] < _THERE)

    def _due(self, state: Tensor) -> int | None:
        done, count = [self._is_done(step, state) for step in range(len(self.leads))], len(self.leads)
        self._tries = [0 if over else tries for over, tries in zip(done, self._tries, strict=True)]
        # What a supplied move undoes is left so until the step that needed it is over.
        if self._detour and not done[self.at]:
            return self.at
        stop = next((step for step in self.telling if not done[step]), count)
        first = max((step + 1 for step in self.telling if step < stop), default=0)
        self.at = self.at if first <= self.at <= stop else first
        self.at = next((step for step in range(self.at, count) if not done[step]), count)
        if self.at == count:
            self.at = next((step for step in self.lasting if not done[step]), count)
        return self.at if self.at < count else None

    def _ideal(self, step: int, states: Tensor) -> Tensor:
        k, holder = self.leads[step], self.kinds[step][1]
        if 0 <= holder < states.shape[1]:
            return self.places.seat(states, k, holder)
        return torch.cat([self.spots[step].expand(len(states), -1), states[:, k, 3:]], dim=1)

    def _cost(self, step: int, states: Tensor, leads: Tensor, targets: Tensor) -> Tensor:
        k, wanted = self.leads[step], self.kinds[step][1]
        off = (targets - self._ideal(step, states))[:, :2].norm(dim=1) / self.model.space.tolerance[k]
        kinds = self.places.kinds(states.index_copy(1, leads.new_tensor([k]), targets[:, None]), k)
        return off.where((kinds >= states.shape[1]) | (off == 0) if wanted == ASTRAY else kinds == wanted, torch.inf)

    def next(self, state: Tensor) -> Tensor | None:
        """The state after the move to make now, or None when all is done."""
        while (step := self._due(state)) is not None:
            k, start = self.leads[step], Chains.at(state)
            wish = Wish(k, partial(self._cost, step), partial(self._ideal, step))
            if self._needs_spot(step) and self.places.kind(state, k) == self.kinds[step][1]:
                # Nothing else is moved only to clear a spot. The nearest free one stands in for it.
                chains, self._detour = granted(self.places, start, wish, self.chance), False
                self._tries[step] += 1
                if chains and self._tries[step] <= _TRIES:
                    now, then = self.model.space.gaps(chains.states[0], self.spots[step])[:, k]
                    if then < now - 1:
                        self.spots[step] = chains.states[0, 1, k, :3]
                        return chains.states[0, 1]
                self.spots[step] = state[k, :3].clone()
                continue
            chains = supply(self.places, start, wish, self.chance)
            self._detour = bool(chains and chains.states.shape[1] > 2)
            if not chains or chains.states.shape[1] == 1:
                raise NoPlan("unreachable", f"no demonstrated moves do step {step + 1} from here")
            if self._needs_spot(step) and not self._detour:
                self.spots[step] = chains.states[0, 1, k, :3]
            return chains.states[0, 1]
        return None

    def _needs_spot(self, step: int) -> bool:
        before, after, *_ = self.kinds[step]
        return after == ASTRAY or before == after >= self.keys.shape[1]

    def rehearse(self, state: Tensor) -> Tensor:
        """`state`, and the state after each move if all goes well."""
        states = [state]
        while (goal := self.next(states[-1])) is not None:
            states.append(goal)
            if len(states) > self.max_moves:
                raise NoPlan("unreachable", "its steps undo each other here")
        return torch.stack(states)
