"""Carrying a plan out on patch states: a new subgoal every half stage, until the policy sees the goal reached."""

import torch
from torch import Tensor

from gengoal.affordance.chains import find_chain
from gengoal.affordance.planner import MAX_STAGES
from gengoal.encoders.patches import difference
from gengoal.patch_model import PatchModel
from gengoal.policies.executor import ACTIONS_PER_QUERY, Status

_MAX_STAGES = 4 * MAX_STAGES
_SURE_QUERIES = 2


def verdict(model: PatchModel, start: Tensor, goal: Tensor) -> Status:
    """`running` if there is something to do, and demonstrations change about as much."""
    gap = difference(start, goal)
    if gap.max() <= model.critic.tolerance:
        return "reached"
    return "unreachable" if gap.median() > model.critic.reach else "running"


class PatchExecutor:
    """Unless `planning`, the policy is handed the goal itself."""

    def __init__(self, model: PatchModel, start: Tensor, goal: Tensor, chance: torch.Generator, planning: bool) -> None:
        self.model, self.goal, self.subgoal, self.chance, self.planning = model, goal, goal, chance, planning
        self.status = verdict(model, start, goal)
        self.last, self._queue = model.actions.rest, list[Tensor]()
        self._steps = self._sure = self._replan_at = 0

    def hold(self) -> Tensor:
        return self.model.actions.hold(self.last)

    def act(self, seen: Tensor, proprio: Tensor | None, wrist: Tensor) -> Tensor:
        if self.status == "running" and not self._queue:
            self._ask(seen, self.model.arm_centre * torch.nan if proprio is None else proprio, wrist)
        if self.status == "running":
            self.last, self._steps = self._queue.pop(0), self._steps + 1
            return self.last
        return self.hold()

    def _ask(self, seen: Tensor, arm: Tensor, wrist: Tensor) -> None:
        model, stage = self.model, int(self.model.critic.stage)
        if self.planning and self._steps >= self._replan_at:
            self.subgoal = find_chain(model.affordance, model.critic, seen, self.goal, self.chance).states[:1]
            self._replan_at = self._steps + stage // 2
        last = self.last[None]
        engaged = model.actions.engaged(last)
        chunk, over, *_ = model.policy(
            seen, self.subgoal, self.goal, arm[None], model.actions.switches(last), engaged, wrist
        )
        self._queue = list(model.actions.restore(chunk[0, :ACTIONS_PER_QUERY]))
        self._sure = self._sure + 1 if over > 0 and not engaged else 0
        if self._sure >= _SURE_QUERIES:
            self.status = "reached"
        elif self._steps > _MAX_STAGES * stage:
            self.status = "stuck"
