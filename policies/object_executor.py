"""Observe, plan, carry out the first move, and repeat until the camera shows the goal."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from gengoal.affordance.goal_matching import GoalState
from gengoal.affordance.object_planner import ObjectPlanner
from gengoal.encoders.hand_estimator import HandTracker
from gengoal.encoders.object_encoder import EncoderOutput
from gengoal.encoders.object_memory import ObjectMemory
from gengoal.errors import InputError, NoPlan
from gengoal.latent import is_located
from gengoal.object_model import ObjectModel
from gengoal.policies.hand_controller import MIN_HOLDING_CLOSURE, Actions, HandController

if TYPE_CHECKING:
    from gengoal.policies.executor import Status

MAX_RETRIES = 6
"""How many moves may end without shortening the plan before the executor is stuck."""
_DISTURBANCE_TOLERANCES = 2.0
_RELEASE_CLEARANCE = 0.3
"""In cells above the destination."""


class ObjectExecutor:
    """With no `planner`, each object is taken straight to its goal pose."""

    def __init__(
        self, model: ObjectModel, goal: EncoderOutput, planner: ObjectPlanner | None, rng: torch.Generator
    ) -> None:
        self._model, self._goal, self._planner, self._rng = model, goal, planner, rng
        self._policy, self._relations, actions = model.parts.policy, model.parts.relations, model.actions
        self._closed_value = float(actions.low[-1] if actions.rest[-1] > actions.centre[-1] else actions.high[-1])
        self._controller = HandController(
            model.parts.hand, self._policy, actions.rest.cpu().numpy(), self._closed_value
        )
        self._tracker = HandTracker(model.hand_estimator) if model.hand_estimator else None
        self._observation, self._steps = goal, self._run_episode()
        self.status: Status = "running"

    def resume_grip(self, last_action: Tensor, observation: EncoderOutput) -> None:
        """Without proprioception, a gripper that the previous run left closed may hold any object that is near it."""
        estimator, parts = self._model.hand_estimator, self._model.parts
        if estimator and last_action[-1] == self._closed_value:
            hand_pose = parts.hand.read_pose(np.append(estimator.estimate_position(observation.registration.images), 0))
            offsets = parts.view.project_poses(observation.state) - parts.view.project_poses(hand_pose)
            is_empty = (np.linalg.norm(offsets, axis=1) > parts.relations.spacing).all()
            self._tracker = HandTracker(estimator, closure=float(not is_empty))

    def act(self, seen: Sequence[EncoderOutput], proprio: Tensor | None, wrist: Tensor) -> Tensor:
        """`proprio` is standardised."""
        self._observation = seen[0]
        self._controller.read_proprio(self._read_proprio(proprio))
        if self.status == "running":
            try:
                return self._send_action(next(self._steps))
            except StopIteration as stop:
                self.status = stop.value
        return self.hold()

    def hold(self) -> Tensor:
        return self._send_action(self._controller.create_action())

    def _read_proprio(self, proprio: Tensor | None) -> np.ndarray:
        model = self._model
        if model.hand_estimator and self._tracker:
            estimate = model.hand_estimator.estimate_position(self._observation.registration.images)
            return self._tracker.update_proprio(estimate)
        if proprio is None:
            raise InputError("this model learned with proprioception, so select_action needs proprio, got None")
        return (proprio * model.arm_scale + model.arm_centre).cpu().numpy()

    def _send_action(self, values: np.ndarray) -> Tensor:
        actions = self._model.actions
        action = torch.from_numpy(values).to(actions.rest).clamp(actions.low, actions.high)
        if self._tracker:
            self._tracker.record_action((action - actions.rest)[:3].cpu().numpy(), self._controller.is_closed)
        return action

    def _run_episode(self) -> Generator[np.ndarray, None, "Status"]:
        controller, min_length, retry_count = self._controller, np.inf, 0
        controller.is_closed = MIN_HOLDING_CLOSURE < controller.closure < self._policy.max_closures.max()
        if controller.is_closed and not (yield from controller.set_down_object()):
            return "stuck"
        if controller.closure > MIN_HOLDING_CLOSURE:
            yield from controller.move_gripper(closed=False)
            yield from controller.follow_path(
                self._policy.plan_ascent(controller.pose, float(self._policy.travel_height))
            )
        if not (start := (yield from self._observe_start())):
            return "unreachable"
        memory, goal = start
        while is_located(memory.state)[is_located(goal.poses)].all():
            if goal.is_reached(memory.state):
                return "reached" if (yield from self._verify_goal_image()) else "unreachable"
            if not (move := self._plan_next_move(memory.state, goal)):
                break
            slot, destination, length = move
            min_length, retry_count = (length, 0) if length < min_length else (min_length, retry_count + 1)
            if retry_count > MAX_RETRIES or not (yield from self._move_object(memory, slot, destination)):
                return "stuck"
            yield from self._observe_objects(memory)
        return "unreachable"

    def _visit_lookout(self, index: int) -> Actions:
        target, controller = self._policy.lookout_poses[index], self._controller
        return (yield from controller.follow_path(self._policy.plan_transit(controller.pose, target, target[2])))

    def _observe_start(self) -> Generator[np.ndarray, None, tuple[ObjectMemory, GoalState] | None]:
        """The goal is inferred once. The arm moves aside while it may hide an object or cause a refusal."""
        relations, decoder = self._relations, self._model.decoder
        for index in range(len(self._policy.lookout_poses) + 1):
            if index:
                yield from self._visit_lookout(index - 1)
            observation = self._observation
            may_hide_object = not index and self._model.may_hide_object(observation)
            if not may_hide_object and self._model.explains_difference(observation, self._goal):
                with suppress(NoPlan):
                    state, goal = self._model.infer_states(observation, self._goal)
                    return ObjectMemory(relations, decoder, observation, state), goal
        return None

    def _observe_objects(self, memory: ObjectMemory) -> Generator[np.ndarray, None, None]:
        missing_mask = memory.update_state(self._observation)
        for index in range(len(self._policy.lookout_poses)):
            if missing_mask.any():
                yield from self._visit_lookout(index)
                missing_mask &= memory.update_state(self._observation)
        memory.forget_objects(missing_mask, self._observation)

    def _verify_goal_image(self) -> Actions:
        """Whether objects and the arm explain all that differs from the goal image, in a view from some lookout."""
        for index in range(len(self._policy.lookout_poses)):
            if self._model.explains_difference(self._observation, self._goal):
                return True
            yield from self._visit_lookout(index)
        return self._model.explains_difference(self._observation, self._goal)

    def _plan_next_move(self, state: np.ndarray, goal: GoalState) -> tuple[int, np.ndarray, int] | None:
        """The object, its destination, and the number of moves that remain."""
        if self._planner:
            plan = self._planner.plan_subgoals(state, goal, self._rng)
            return (plan.slots[0], plan.states[0, plan.slots[0]], len(plan.slots)) if plan else None
        poses = goal.space.assign_slots(goal.poses, state)
        distances = goal.space.compute_distance(state, poses, goal.space.slot_classes)
        slots = np.flatnonzero((distances >= 1) & ~self._relations.is_hidden(state[None])[0])
        return (slots[0], poses[slots[0]], len(slots)) if len(slots) else None

    def _move_object(self, memory: ObjectMemory, slot: int, destination: np.ndarray) -> Actions:
        """Attempt one move. Returns False only if the gripper holds an object that it cannot safely release."""
        controller, policy, space = self._controller, self._policy, self._model.parts.space
        class_index, source = space.slot_classes[slot], memory.state[slot]

        def is_disturbed() -> bool:
            min_distance = _DISTURBANCE_TOLERANCES * space.tolerances[0]
            return memory.has_moved_object(self._observation, min_distance)

        def is_empty() -> bool:
            return controller.closure > policy.max_closures[class_index]

        *transit, contact = policy.plan_approach(controller.pose, source, class_index)
        arrived = yield from controller.follow_path(transit, is_disturbed)
        if arrived and (yield from controller.follow_path([contact])):
            yield from controller.move_gripper(closed=True)
            grasp_height = controller.pose[2]
            target = np.add(destination, (0, 0, grasp_height - source[2] + _RELEASE_CLEARANCE, 0))
            arrived = yield from controller.follow_path(
                policy.plan_carry(controller.pose, target, class_index), is_empty
            )
            if not is_empty():
                is_airborne = not arrived and not np.isnan(policy.carry_heights[class_index])
                if is_airborne and not (yield from controller.set_down_object(min(grasp_height, target[2]))):
                    return False
                memory.predict_state(slot, destination if arrived else controller.pose)
            yield from controller.move_gripper(closed=False)
        yield from controller.follow_path(policy.plan_retreat(controller.pose, class_index))
        yield controller.create_action()
        return True
