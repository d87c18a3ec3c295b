"""Carrying a plan out: switching subgoals on what is seen, replanning, stopping, and giving up."""

from collections import deque
from dataclasses import dataclass, field
from math import inf
from typing import Literal

import torch
from torch import Tensor

from gengoal.affordance.planner import MIN_REACHABILITY, find_route
from gengoal.affordance.routes import Proposer, Route
from gengoal.encoders.keypoints import Percept
from gengoal.encoders.tracking import remember, under_arm
from gengoal.model import Model
from gengoal.policies.carry import Carry
from gengoal.policies.chunks import CHUNK, Situation
from gengoal.policies.motion import MotionModel, SpeedEstimator
from gengoal.policies.posture import STALL_STEPS
from gengoal.set_down import SetDownPhase
from gengoal.states import PIXEL, jitter

Status = Literal["running", "reached", "stuck", "unreachable", "unfamiliar_scene"]

PATIENCE = 8
"""How many stages may end without shortening the plan before the executor is stuck."""
ACTIONS_PER_QUERY = 2
_MIN_OPEN_LOOP_SPEED = 0.8
"""A slower arm falls short of each action, and the later actions of a chunk would start from the wrong pose."""
_DISTURBED = 1.5
"""In tolerances, as is the next."""
_CLOSE_ENOUGH = 1.3
_SETTLED_STEPS = 8
_OPENING_STEPS = 3
_MAX_RETREAT_STEPS = 8
_RETRY_SPREAD = 0.4 * PIXEL


@dataclass
class Stage:
    before: Tensor
    subgoal: Tensor
    lead: int
    budget: int
    aim_off: Tensor
    """Added to where the policy sees the move, so that a retry is not a repeat and practice tries new things."""
    waypoints: Tensor | None = None
    """In place of those that the policy would aim at."""
    steps: float = 0.0
    """Each step counts by the arm's speed relative to its commands."""
    settled: int = 0
    """Steps for which the object has stood at its subgoal, let go."""
    tried: bool = False
    touched: bool = False
    """Whether the hand has closed."""
    gripped: float = inf
    grasp: Tensor | None = None
    carried: float = 0.0
    surprises: int = 0
    queue: list[Tensor] = field(default_factory=list)
    trail: deque[Tensor] = field(default_factory=lambda: deque(maxlen=STALL_STEPS))


class Executor:
    """One attempt at one goal. With no `proposer` to plan with, the policy is handed the goal itself.

    It is stuck after `max_stages`.
    """

    def __init__(
        self,
        model: Model,
        start: Tensor,
        goal: Tensor,
        generator: torch.Generator,
        proposer: Proposer | None,
        max_stages: float = inf,
    ) -> None:
        self.model, self.generator, self.proposer = model, generator, proposer
        self._stages_left = max_stages
        self.memory, self.goal = start.clone(), goal.clone()
        self.status: Status = "running"
        self.route: Route | None = None
        self.stage: Stage | None = None
        self.last = self._earlier = model.actions.rest
        self.pose = self.arm = torch.zeros_like(model.arm_centre)
        """By odometry, and as the policy is told it."""
        self._steps = self._open_steps = 0
        self._holding = False
        """Whether the last action kept the hand closed."""
        self._retreat, self._wrist = 0.0, start.new_zeros(1, model.config.wrist_size)
        self._shortest, self._setbacks = inf, 0
        self._attempts = [0] * len(goal)
        self._last_lead: int | None = None
        self._motion, self._gripper_empty = MotionModel(model), False
        self._speed = SpeedEstimator(self._motion)
        self.carry: Carry | None = None
        """Set while the gripper is closed. One that is set before the first action is set down first."""

    def act(self, seen: Percept, proprio: Tensor | None, wrist: Tensor) -> Tensor:
        """`proprio` is standardised, and `wrist` is the code of the wrist cameras."""
        self._wrist = wrist
        self.memory = remember(self.memory, seen.state[0], seen.arm_cover[0])
        sent = self.model.actions.standardise(torch.stack([self.last, self._earlier])).flatten()
        self.pose = self.model.odometry(self.pose, sent, seen.arm[0], self._steps)
        arm = self.pose if proprio is None else proprio
        if self._steps and proprio is not None:
            self._speed.update_estimate(self.last, arm - self.arm)
        inherited = not self._steps and self.carry and self.carry.is_continued_by(arm)
        if inherited and self.carry:
            self.last = self.carry.hold_action
        holding = bool(self.model.actions.engaged(self.last))
        self.carry = (self.carry or Carry(self._motion, self.last)) if holding else None
        if self.carry:
            self.carry.poses.append(arm)
        self._gripper_empty = holding and proprio is not None and self._motion.is_empty(proprio)
        if self.stage:
            self.stage.gripped = 0 if holding != self._holding else self.stage.gripped + 1
        self._earlier, self._holding, self._steps = self.last, holding, self._steps + 1
        self._open_steps = 0 if holding else self._open_steps + 1
        self.arm = arm
        if inherited:
            self._withdraw()
        if self.stage:
            self._watch(self.stage, seen, arm)
        if self._retreat and self._open_steps >= _OPENING_STEPS and self.model.posture.clear(arm):
            self._retreat = 0
        if not self.stage and not self._retreat and self.status == "running":
            self._begin_stage()

        if self.status != "running":
            return self.hold()
        if self.stage:
            if not self.stage.queue:
                # On a retry, whole chunks carry the arm over a spot where the policy hesitates.
                count = CHUNK if self._setbacks % 2 else ACTIONS_PER_QUERY
                if self._speed.speed_ratio < _MIN_OPEN_LOOP_SPEED:
                    count //= 2
                self.stage.queue = list(self.model.actions.restore(self._ask(self.stage, arm)[0][:count]))
            action = self.stage.queue.pop(0)
            opens = not self._gripper_empty and not self.model.actions.engaged(action)
            if opens and self.carry and self.carry.is_above_release_height():
                self._withdraw()
            else:
                self.last = action
        if not self.stage:
            self.last = self._select_withdrawal_action()
        return self.last

    def _select_withdrawal_action(self) -> Tensor:
        if self.carry and self.carry.set_down and not self._gripper_empty:
            if (action := self.carry.select_set_down_action()) is not None:
                return action
            if self.carry.set_down.phase is SetDownPhase.FAILED:
                self.status = "stuck"
                return self.hold()
        self._retreat = max(self._retreat - self._speed.speed_ratio, 0.0)
        return self.model.actions.rest if self.carry else self.model.actions.retreat

    def abort_attempt(self) -> None:
        """Run on only to set the grasped object down and withdraw."""
        self.status, self._stages_left = "running", 0
        self._withdraw()

    def hold(self) -> Tensor:
        return self.model.actions.hold(self.last)

    def _withdraw(self) -> None:
        """End the stage, set a lifted object down, let go, and back off to where demonstrations start."""
        self.stage, self._retreat = None, _MAX_RETREAT_STEPS * (1 + self.model.config.play)
        if self.carry and not self._gripper_empty and self.carry.is_lifted():
            self.carry.begin_set_down(self._speed.speed_ratio)

    def _ask(self, stage: Stage, arm: Tensor) -> tuple[Tensor, bool]:
        switches, lead = self.model.actions.switches(self.last), torch.tensor([stage.lead], device=arm.device)
        state = self.memory if self._holding else jitter(self.memory, stage.aim_off)
        before, target = jitter(stage.before[None], stage.aim_off), jitter(stage.subgoal[lead], stage.aim_off)
        touched, gripped, carried = arm.new_tensor([stage.touched, stage.gripped, stage.carried]).view(3, 1, 1)
        grip = switches[None], touched, gripped, carried
        now = Situation(state[None, :, :3], arm[None], *grip, before, lead, target, self._wrist)
        chunk, finished = self.model.policy(now, stage.waypoints)
        return chunk[0], bool(finished > 0)

    def _watch(self, stage: Stage, seen: Percept, arm: Tensor) -> None:
        """End the stage if it is over, out of time, empty-handed, or overtaken by a change in the scene."""
        space, holding = self.model.space, self._holding
        left, gone = space.gaps(self.memory, torch.stack([stage.subgoal, stage.before])).tolist()
        arrived, moved = left[stage.lead] < _CLOSE_ENOUGH, [gap > _DISTURBED for gap in gone]
        stage.steps += self._speed.speed_ratio
        stage.settled = stage.settled + 1 if arrived and not holding and moved[stage.lead] else 0

        stage.touched = stage.touched or holding
        if stage.touched:
            stage.grasp = arm if stage.grasp is None else stage.grasp
            stage.carried = max(stage.carried, float(self.model.odometry.apart(arm, stage.grasp)))
        stage.tried = stage.tried or holding or moved[stage.lead]
        stage.trail.append(arm)
        may_be_over = arrived or (stage.tried and not holding)
        missed_grasp = self._gripper_empty and not arrived and self.carry and self.carry.is_lifted()
        if stage.steps > stage.budget or missed_grasp or self._stalled(stage):
            self._withdraw()
        elif stage.settled > _SETTLED_STEPS or (may_be_over and self._ask(stage, arm)[1]):
            self._finish(stage, seen)
        elif self.proposer:
            self._notice_disturbance(stage, moved, holding)

    def _stalled(self, stage: Stage) -> bool:
        """Whether the arm has got nowhere for a while: it leans on something, or the policy hesitates."""
        if len(stage.trail) < STALL_STEPS or stage.settled:
            return False
        return bool(self.model.posture.stalled(torch.stack(list(stage.trail)) / self._speed.speed_ratio))

    def _finish(self, stage: Stage, seen: Percept) -> None:
        """What the stage should have changed, and cannot be seen, is taken to be where the subgoal has it."""
        expected = self.model.space.gaps(stage.before, stage.subgoal) >= 1
        plausible = under_arm(stage.subgoal, seen.arm_cover[0]) | (stage.subgoal[:, 2] == 0)
        assumed = expected & plausible & (seen.visibility[0] < 0)
        self.memory = torch.where(assumed[:, None], stage.subgoal, self.memory)
        self._withdraw()

        # An object that two tries leave just outside its tolerance is as near as the policy can put it.
        near = self.model.space.gaps(self.memory, self.goal)[stage.lead] < _CLOSE_ENOUGH
        self._attempts[stage.lead] += int(near)
        if near and self._attempts[stage.lead] >= 2:
            self.goal[stage.lead] = self.memory[stage.lead]

    def _notice_disturbance(self, stage: Stage, moved: list[bool], holding: bool) -> None:
        if sum(moved) == moved[stage.lead]:
            stage.surprises = 0
            return
        under_way = holding or moved[stage.lead]
        riders = self.model.space.gaps(stage.before, stage.subgoal) >= 1
        surprising = riders.new_tensor(moved) & ~(riders & under_way)
        surprising[stage.lead] = False
        stage.surprises = stage.surprises + 1 if surprising.any() else 0
        if stage.surprises < 2:
            return
        stage.before = torch.where(surprising[:, None], self.memory, stage.before)
        route = self._plan(stage.before)
        if route and route.leads[0] == stage.lead:
            self.route, stage.subgoal = route, route.states[0]
        elif not under_way:
            self._withdraw()
        else:  # The object in hand is put down as planned before anything else.
            stage.subgoal = torch.where(surprising[:, None], self.memory, stage.subgoal)

    def _plan(self, start: Tensor, floor: float = MIN_REACHABILITY) -> Route | None:
        assert self.proposer
        return find_route(self.proposer.problem(self.model.critic, start, self.goal, floor), self.generator, self.route)

    def _begin_stage(self) -> None:
        if (self.model.space.gaps(self.memory, self.goal) < 1).all():
            self.status = "reached"
        elif self._stages_left <= 0:
            self.status = "stuck"
        elif not self.proposer:
            lead = int(self.model.space.lead(self.memory, self.goal))
            self._setbacks = self._setbacks + 1 if lead == self._last_lead else 0
            self._last_lead = lead
            self._aim(self.goal, lead)
        elif route := self._plan(self.memory) or (self.route and self._plan(self.memory, MIN_REACHABILITY / 20)):
            # Once under way, a doubtful plan is better than leaving the task half done.
            no_shorter = self.route is not None and len(route) >= len(self.route)
            self._setbacks = 0 if len(route) < self._shortest else self._setbacks + no_shorter
            self.route, self._shortest = route, min(len(route), self._shortest)
            self._aim(route.states[0], int(route.leads[0]))
        elif not self.route:
            self.status = "unreachable"
        elif (self.model.space.gaps(self.memory, self.goal) < _CLOSE_ENOUGH).all():
            self.status = "reached"
        else:
            self._fall_back(self.route.states[0])
        if self.proposer and self._setbacks >= PATIENCE:
            self.status, self.stage = "stuck", None

    def _fall_back(self, subgoal: Tensor) -> None:
        """No demonstration starts from here, say a drawer knocked half shut. Restore the last subgoal."""
        self._setbacks += 1
        astray = (self.model.space.gaps(self.memory, subgoal) >= 1) & (self.memory[:, 2] > 0)
        if astray.any():
            self._aim(subgoal, int(astray.byte().argmax()))
        else:
            self._withdraw()

    def _aim(self, subgoal: Tensor, lead: int) -> None:
        index = torch.tensor([lead], device=subgoal.device)
        needed = self.model.critic.steps_needed(self.memory[None], index, subgoal[index])
        aim_off = torch.randn(2, generator=self.generator).to(subgoal) * _RETRY_SPREAD * min(self._setbacks, 1)
        self._stages_left -= 1
        # Far from its data the critic may ask for any number of steps, which a circling policy would then take.
        longest = 2 * int(self.model.rehearsal.lengths.max()) if self.model.rehearsal else 1000
        self.stage = Stage(
            self.memory.clone(), subgoal, lead, int(1.5 * needed.clamp(max=longest).clamp(min=10)), aim_off
        )
