"""Beam search over single-object moves."""

from dataclasses import dataclass

import numpy as np
import torch

from gengoal.affordance.goal_matching import GoalState
from gengoal.affordance.pose_generators import PoseGenerator
from gengoal.affordance.relations import NO_SLOT, SceneRelations
from gengoal.latent import LatentSpace, is_located, to_local_frame, to_world_frame
from gengoal.policies.geometric_critic import GeometricCritic, Transitions


@dataclass(frozen=True)
class PlannerConfig:
    beam_width: int = 24
    sample_count: int = 2
    """Of the generator, for each object of each state."""
    pool_sample_count: int = 48
    pool_size: int = 4
    """So many of that many samples for the start state, the most typical and roomy, are tried in every state."""
    min_reachability: float = 0.05
    doubt_weight: float = 0.3
    """The cost of a move is 1, minus this times the logarithm of its reachability."""
    extra_depth: int = 6
    """How many more moves a plan may have than the scene has objects."""


@dataclass(frozen=True)
class LatentPlan:
    """One row for each move."""

    slots: np.ndarray
    states: np.ndarray
    """After the move."""
    reachability: np.ndarray

    def select_rows(self, indices: np.ndarray | np.integer) -> "LatentPlan":
        """For a batch of plans."""
        return LatentPlan(self.slots[indices], self.states[indices], self.reachability[indices])

    def append_moves(self, moves: "LatentPlan") -> "LatentPlan":
        """Append one of `moves` to each of a batch of plans."""
        pairs = zip(vars(self).values(), vars(moves).values(), strict=True)
        return LatentPlan(*(np.concatenate([past, new[:, None]], axis=1) for past, new in pairs))


def sample_moves(
    generator: PoseGenerator,
    space: LatentSpace,
    relations: SceneRelations,
    states: np.ndarray,
    slots: np.ndarray,
    rng: torch.Generator,
) -> np.ndarray:
    """A destination for each of `slots`. The generator learned from images, so it is not shown hidden objects."""
    visible_states = np.where(relations.is_hidden(states)[..., None], np.nan, states)
    return generator.sample_destinations(space, visible_states, slots, rng)


@dataclass(frozen=True)
class ObjectPlanner:
    generator: PoseGenerator
    critic: GeometricCritic
    config: PlannerConfig = PlannerConfig()

    def plan_subgoals(self, state: np.ndarray, goal: GoalState, rng: torch.Generator) -> LatentPlan | None:
        """The cheapest plan found from `state` (slots, 4), or None."""
        config, relations, pool = self.config, goal.relations, self._sample_pool(state, goal, rng)
        states, costs, best_plan, best_cost = state[None], np.zeros(1), None, np.inf
        plans = LatentPlan(np.zeros((1, 0), int), np.zeros((1, 0, *state.shape)), np.zeros((1, 0)))
        for _ in range(len(state) + config.extra_depth):
            at_goal = goal.match_objects(states)[0]
            parents, slots, destinations, is_goal_pose = self._propose_moves(states, at_goal, goal, pool, rng)
            children = relations.predict_next_states(states[parents], slots, destinations)
            children[..., 2] = relations.compute_rest_heights(children)
            transitions = Transitions(relations, slots, np.stack([states[parents], children]))
            scores = self.critic.estimate_reachability(transitions, is_goal_pose, at_goal[parents], goal.obstacles)
            valid = (scores >= config.min_reachability) & ~(
                is_goal_pose & self._lacks_support(transitions, destinations, goal)
            )
            parents, moves = parents[valid], LatentPlan(slots, children, scores).select_rows(valid)
            costs = costs[parents] + 1 - config.doubt_weight * np.log(moves.reachability)
            at_goal, satisfied = goal.match_objects(moves.states)
            bounds, is_done = costs + (~satisfied).sum(1), satisfied.all(1)
            if is_done.any() and costs[is_done].min() < best_cost:
                best = np.flatnonzero(is_done)[[costs[is_done].argmin()]]
                best_plan, best_cost = (
                    plans.select_rows(parents[best]).append_moves(moves.select_rows(best)).select_rows(np.int64(0)),
                    costs[best[0]],
                )
            beam = self._select_beam(moves.states, at_goal, bounds, goal, state)
            if not len(beam := beam[bounds[beam] < best_cost]):
                break
            states, costs, plans = (
                moves.states[beam],
                costs[beam],
                plans.select_rows(parents[beam]).append_moves(moves.select_rows(beam)),
            )
        return best_plan

    def _sample_pool(self, state: np.ndarray, goal: GoalState, rng: torch.Generator) -> np.ndarray:
        """(slots, pool_size, 4): destinations for each object."""
        config, space = self.config, goal.space
        slots = np.arange(len(state)).repeat(config.pool_sample_count)
        samples = sample_moves(self.generator, space, goal.relations, np.tile(state, (len(slots), 1, 1)), slots, rng)
        scores = self.critic.compute_typicality(samples, space.slot_classes[slots], np.zeros(len(slots), bool))
        scores *= (
            np.linalg.norm(samples[:, None, :2] - state[:, :2], axis=2)
            .clip(max=2 * goal.relations.spacing)
            .min(1, where=is_located(state), initial=np.inf)
        )
        order = np.argsort(-scores.reshape(len(state), -1), axis=1)[:, : config.pool_size]
        return np.take_along_axis(samples.reshape(len(state), -1, 4), order[..., None], axis=1)

    def _lacks_support(self, moves: Transitions, destinations: np.ndarray, goal: GoalState) -> np.ndarray:
        """Whether each destination is a goal pose that stands on an object which is not there yet."""
        classes = goal.space.slot_classes
        is_stacked = goal.space.compute_distance(destinations[:, None], goal.poses, classes) < 1
        is_stacked &= (classes[moves.slots, None] == classes) & (
            goal.relations.find_supports(goal.poses[None]) != NO_SLOT
        )
        return is_stacked.any(1) & (moves.select_moved(moves.supports)[1] == NO_SLOT)

    def _propose_moves(
        self, states: np.ndarray, at_goal: np.ndarray, goal: GoalState, pool: np.ndarray, rng: torch.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each move: the index of its state, its object, its destination, and whether the goal shows that."""
        space, relations, classes = goal.space, goal.relations, goal.space.slot_classes
        # A goal pose inside a container moves with the container.
        containers = relations.find_containers(goal.poses[None])[0]
        carried = to_world_frame(to_local_frame(goal.poses, goal.poses[containers]), states[:, containers])
        targets = np.where((containers != NO_SLOT)[:, None], carried, goal.poses)
        is_open = is_located(targets) & ~goal.match_objects(states)[1]
        is_movable = is_located(states) & ~relations.is_hidden(states)
        direct = (is_movable & ~at_goal)[:, :, None] & is_open[:, None] & (classes[:, None] == classes)
        direct_parents, direct_slots, goal_slots = np.nonzero(direct)

        parents, slots = np.nonzero(is_movable)
        rows = np.arange(len(slots)).repeat(self.config.sample_count)
        samples = sample_moves(self.generator, space, relations, states[parents[rows]], slots[rows], rng).reshape(
            -1, self.config.sample_count, 4
        )
        candidates = np.concatenate([pool[slots], samples], axis=1)
        parents, slots = parents.repeat(candidates.shape[1]), slots.repeat(candidates.shape[1])
        parents, slots = np.concatenate([direct_parents, parents]), np.concatenate([direct_slots, slots])
        destinations = np.concatenate([targets[direct_parents, goal_slots], candidates.reshape(-1, 4)])
        destinations[:, 3] = space.canonicalize_yaws(destinations[:, 3], classes[slots])
        is_goal_pose = np.append(~goal.hidden_mask[goal_slots], np.zeros(len(slots) - len(goal_slots), bool))
        is_move = space.compute_distance(states[parents, slots], destinations, classes[slots]) >= 1
        return parents[is_move], slots[is_move], destinations[is_move], is_goal_pose[is_move]

    def _select_beam(
        self, states: np.ndarray, at_goal: np.ndarray, bounds: np.ndarray, goal: GoalState, start: np.ndarray
    ) -> np.ndarray:
        """The indices of the best states, with one for each combination of discrete relations."""
        relations, order = goal.relations, np.argsort(bounds, kind="stable")
        at_start = goal.space.compute_distance(states, start, goal.space.slot_classes) < 1
        parts = at_goal, at_start, relations.find_containers(states), relations.is_shut(states)
        first_indices = np.unique(np.concatenate(parts, axis=1)[order], axis=0, return_index=True)[1]
        return order[np.sort(first_indices)[: self.config.beam_width]]
