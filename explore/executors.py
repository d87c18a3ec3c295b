"""Executors for practice, which vary what the policy does."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gengoal.experience import Experience
from gengoal.explore.random_actions import RandomActions
from gengoal.policies.aim import is_sweep, waypoints_of
from gengoal.policies.chunks import CHUNK, WaypointPolicy
from gengoal.policies.executor import Executor, Stage
from gengoal.states import PIXEL, of_object

_STEADY, _BOLD = 0.3 * PIXEL, 4 * PIXEL
"""The spread of the aim at an object that always moves, and what is added for one that never does."""
_SWEEPING = 2.5 * PIXEL
"""The least for a swept object. Any spot on it works, so only misses around it can show where its middle is."""
_BLIND = 0.8
_RECALLED = 12


class BoldExecutor(Executor):
    """It aims the wider, the less its `grip`: the share of recent tries that moved the object."""

    grip = 1.0
    ability = 1.0
    """The share of recent goals, with any object, that were reached."""
    last_move: Experience | None = None
    """The latest stage that moved the object."""

    def _aim(self, subgoal: Tensor, lead: int) -> None:
        super()._aim(subgoal, lead)
        assert self.stage
        shrink, luck = torch.rand(2, generator=self.generator).tolist()
        spread, policy, index = (
            _STEADY + _BOLD * (1 - self.grip) * (1 - 0.7 * shrink),
            self.model.policy,
            torch.tensor([lead]),
        )
        if isinstance(policy, WaypointPolicy):
            if is_sweep(policy.aim(self.memory[None], index, subgoal[index])):
                spread = max(spread, _SWEEPING)
            if luck < _BLIND * (1 - self.grip) ** 2 * (1 - 3 * self.ability):
                self.stage.waypoints = self._recall(lead)
        self.stage.aim_off += spread * torch.randn(2, generator=self.generator).to(subgoal)

    def _recall(self, lead: int) -> Tensor | None:
        """The waypoints of an old move of something like it, from anywhere on the table.

        From a strange view the aim can be off by more than any spread about it would cover. If the object is still
        where the hand left it, the move starts there, so that one lucky hit leads to more.
        """
        if not self.model.rehearsal:
            return None
        space, old = self.model.space, self.model.rehearsal
        some = old[torch.randint(len(old), (_RECALLED,), generator=self.generator)]
        handled = of_object(some.before, space.lead(some.before, some.after))
        move = some[(handled - self.memory[lead])[:, 3 : 3 + space.shape].norm(dim=1).argmin()[None]]
        waypoints, last = waypoints_of(move.arm, self.model.actions.engaged(move.actions)), self.last_move
        if last and space.gaps(last.after[0], self.memory)[lead] < 1:
            opened = max(self.model.actions.engaged(last.actions).nonzero()[:, 0].tolist(), default=0) + 2
            waypoints[0] = last.arm[min(opened, len(last.arm) - 1)]
        return waypoints[None]


class RandomExecutor(Executor):
    """The floor for exploration: the same stages and withdrawals, filled with random actions."""

    def _ask(self, stage: Stage, arm: Tensor) -> tuple[Tensor, bool]:
        rng = np.random.default_rng(int(torch.randint(2**31, (), generator=self.generator)))
        spec, scale = self.model.config.action_spec, self.model.actions
        low, high = spec.low or tuple(scale.low.tolist()), spec.high or tuple(scale.high.tolist())
        actor = RandomActions(replace(spec, low=low, high=high), rng)
        chunk = np.stack([actor.select_action(np.empty(0)) for _ in range(CHUNK)])
        return self.model.actions.standardise(torch.from_numpy(chunk).float()), False
