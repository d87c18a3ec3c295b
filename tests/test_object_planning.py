"""Relations, the critic and the planner on exact states. The expected plans follow from the scene's geometry."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gengoal.affordance.goal_matching import GoalState
from gengoal.affordance.object_planner import ObjectPlanner
from gengoal.latent import LatentSpace, is_located, to_local_frame, to_world_frame
from gengoal.training.objects.pseudo_labels import PseudoLabels
from gengoal.training.objects.relation_fit import fit_critic, fit_relations
from gengoal.training.objects.segmentation import KEYFRAME_SIDES

DRAWER, CUBE, FIRST_BAR, SECOND_BAR = range(4)
SPACE = LatentSpace(np.array([0, 1, 2, 2]), np.array([0, 4, 2]), np.zeros(3), np.array([2.8, 0.2]))
IS_LIFTED = np.array([False, True, True])
SHUT, OPEN, FRONT = np.array([20.0, 100, 3, 0]), np.array([40.0, 100, 3, 0]), np.array([36.0, 100, 0, 0])
INSIDE, ON_TOP = np.array([-14.0, 0, -2, 0]), np.array([0, 0, 7.0, 0])
A, B, C, D = (np.array([x, y, 0, 0.0]) for x, y in ((15, 20), (50, 20), (15, 55), (50, 55)))


def sample_table_poses(rng, count):
    while True:
        poses = rng.uniform((0, 0, 0, -0.7), (70, 65, 0, 0.7), (count, 4))
        if (np.linalg.norm(poses[:, None, :2] - poses[:, :2], axis=2) + 99 * np.eye(count)).min() > 16:
            return poses


def sample_move(rng, moves_full_drawer):
    """The states before and after, as a camera would see them, and the moved slot."""
    cube, first, second, free = sample_table_poses(rng, 4)
    drawer, slot = (SHUT, OPEN)[rng.integers(2)], int(rng.integers(3))
    site = rng.choice(["table", "stack"] + ["inside"] * (moves_full_drawer or slot != DRAWER))
    before = np.stack(
        [drawer, {"table": cube, "stack": second + ON_TOP, "inside": drawer + INSIDE}[site], first, second]
    )
    slot = FIRST_BAR if slot == CUBE and site == "inside" and drawer is SHUT else slot
    after = before.copy()
    after[slot] = SHUT + OPEN - drawer if slot == DRAWER else free
    after[CUBE] = after[DRAWER] + INSIDE if site == "inside" and slot == DRAWER else after[CUBE]
    states = np.stack([before, after])
    states[(states[:, CUBE] == SHUT + INSIDE).all(1), CUBE] = np.nan
    return states + rng.normal(0, (0.2, 0.2, 0.2, 0.01), states.shape), slot


class DemonstratedDestinations:
    """In place of a trained generator."""

    def __init__(self, labels):
        self.labels, self.rng = labels, np.random.default_rng(0)

    def sample_destinations(self, space, states, slots, rng):
        classes = space.slot_classes
        rows = [self.rng.choice(np.flatnonzero(classes[self.labels.slots] == classes[slot])) for slot in slots]
        return self.labels.states[rows, 1, self.labels.slots[rows]]


@pytest.fixture(scope="module", params=[True, False], ids=["seen to ride", "only seen to be missing"])
def find_plan(request):
    rng = np.random.default_rng(0)
    states, slots = map(np.stack, zip(*(sample_move(rng, request.param) for _ in range(150)), strict=True))
    labels = PseudoLabels(SPACE.slot_classes, states, slots, is_located(states)[:, KEYFRAME_SIDES])
    relations = fit_relations(labels, IS_LIFTED)
    planner = ObjectPlanner(DemonstratedDestinations(labels), fit_critic(labels, SPACE, relations, IS_LIFTED))

    def find(start, goal, obstacles=()):
        start, visible_goal = relations.locate_hidden_objects(np.stack(start)), np.stack(goal)
        poses = relations.locate_hidden_objects(visible_goal)
        goal = GoalState(SPACE, relations, poses, ~is_located(visible_goal), np.reshape(obstacles, (-1, 2)))
        if goal.is_reached(start):
            return []
        plan = planner.plan_subgoals(start, goal, torch.Generator())
        return plan and plan.slots.tolist()

    return find


HIDDEN = np.full(4, np.nan)


@pytest.mark.parametrize(
    ("start", "goal", "expected"),
    [
        pytest.param((SHUT, A, B, C), (SHUT, A, C, B), [], id="identical objects exchanged"),
        pytest.param((SHUT, A, B, C), (SHUT, A, np.append(B[:3], np.pi), C), [], id="half turn of a bar"),
        pytest.param((SHUT, A, B, C), (SHUT, A, D, B), [SECOND_BAR], id="one of two identical objects"),
        pytest.param((SHUT, A, B, C), (SHUT, HIDDEN, B, C), [DRAWER, CUBE, DRAWER], id="put away"),
        pytest.param((SHUT, HIDDEN, B, C), (SHUT, A, B, C), [DRAWER, CUBE, DRAWER], id="take out"),
        pytest.param((SHUT, A, FRONT, C), (OPEN, A, B, C), [FIRST_BAR, DRAWER], id="unblock"),
        pytest.param((SHUT, B + ON_TOP, B, C), (SHUT, A, D, C), [CUBE, FIRST_BAR], id="unstack first"),
        pytest.param((SHUT, A, B, C), (SHUT, D + ON_TOP, D, C), [FIRST_BAR, CUBE], id="support first"),
        pytest.param((SHUT, A, B, C), (SHUT + D, A, B, C), None, id="drawer off its rail"),
    ],
)
def test_the_plan_is_the_shortest_that_the_geometry_allows(find_plan, start, goal, expected):
    assert find_plan(start, goal) == expected


def test_a_blocker_that_the_goal_keeps_is_moved_aside_and_back(find_plan):
    slots = find_plan((SHUT, A, FRONT, C), (SHUT, HIDDEN, FRONT, C))
    assert slots[:4] == [FIRST_BAR, DRAWER, CUBE, DRAWER] and len(slots) == 5


def test_an_unknown_object_blocks_only_a_slide_that_passes_it(find_plan):
    start, goal = (SHUT, A, B, C), (OPEN, A, B, C)
    assert find_plan(start, goal, [D[:2]]) == [DRAWER]
    assert find_plan(start, goal, [FRONT[:2]]) is None


def test_a_drawer_that_hides_what_is_dropped_into_it_is_opened_first():
    dropped = OPEN + INSIDE + ON_TOP
    moves = [[(SHUT, A), (OPEN, A)], [(OPEN, A), (OPEN, dropped)]] * 3
    states, slots = np.array(moves) + np.random.default_rng(0).normal(0, (1, 1, 0.2, 0), (6, 2, 2, 4)), np.arange(6) % 2
    visible = np.ones((6, 2, 2), bool)
    visible[slots == CUBE, 1, CUBE] = False
    space = LatentSpace(np.arange(2), np.zeros(2, int), np.zeros(2), SPACE.tolerances)
    labels = PseudoLabels(space.slot_classes, states, slots, visible[:, KEYFRAME_SIDES])
    relations = fit_relations(labels, IS_LIFTED[:2])
    planner = ObjectPlanner(DemonstratedDestinations(labels), fit_critic(labels, space, relations, IS_LIFTED[:2]))
    poses = relations.locate_hidden_objects(np.stack([OPEN, HIDDEN]))
    goal = GoalState(space, relations, poses, np.array([False, True]), np.zeros((0, 2)))
    assert planner.plan_subgoals(np.stack([SHUT, A]), goal, torch.Generator()).slots.tolist() == [DRAWER, CUBE]


def test_a_container_is_not_set_down_on_an_object():
    rng, inside, moves = np.random.default_rng(0), np.array([-20.0, 0, 1, 0]), []
    for index in range(120):
        pot, cube, free = sample_table_poses(rng, 3) * (2, 2, 1, 0)
        moves.append([[(pot, pot + inside), (free, free + inside)], [(pot, cube), (pot, free)]][index % 2])
    space = LatentSpace(np.arange(2), np.zeros(2, int), np.zeros(2), SPACE.tolerances)
    labels = PseudoLabels(space.slot_classes, np.array(moves), np.arange(120) % 2, np.ones((120, 5, 2), bool))
    relations = fit_relations(labels, is_lifted := np.ones(2, bool))
    planner = ObjectPlanner(DemonstratedDestinations(labels), fit_critic(labels, space, relations, is_lifted))
    goal = GoalState(space, relations, np.stack([D, D + inside]), np.zeros(2, bool), np.zeros((0, 2)))
    plan = planner.plan_subgoals(np.stack([2 * B, D + inside + (0, 4, -1, 0)]), goal, torch.Generator())
    assert plan.slots.tolist() == [CUBE, 0]


POSES = st.lists(st.floats(-50, 50), min_size=4, max_size=4).map(np.array)


@settings(derandomize=True, max_examples=30)
@given(POSES, POSES)
def test_a_pose_in_a_local_frame_keeps_its_distance_and_converts_back(pose, frame):
    offset = to_local_frame(pose, frame)
    assert np.linalg.norm(offset[:3]) == pytest.approx(np.linalg.norm((pose - frame)[:3]))
    np.testing.assert_allclose(to_world_frame(offset, frame), pose, atol=1e-9)
