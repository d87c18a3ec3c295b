"""The safety layer on its own, against a hand that does anything, and in front of the simulated arms."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from conftest import ROBOTS
from hypothesis import given, settings
from hypothesis import strategies as st

from gengoal.actions import displacements
from gengoal.errors import InputError, RobotFault
from gengoal.robots import make_robot
from gengoal.robots.real.arms import REAL_ARMS
from gengoal.robots.real.feedforward import limit_feedforward
from gengoal.robots.safety import START_SECONDS, TURN_RATE, Command, Guard, Limits
from gengoal.robots.sim.tasks import TASKS

SPEC = displacements(10.0, 0.04, (10.0, 5000.0))
BOX = Limits((0.1, -0.2, 0.0), (0.5, 0.2, 0.3), 0.25)
STIFF, MIDDLE, TINY = np.full(3, 2000.0), np.array([0.3, 0.0, 0.1]), 1e-6


def vectors(size, low, high):
    return st.lists(st.floats(low, high), min_size=size, max_size=size).map(np.array)


@st.composite
def any_limits(draw):
    low, span = draw(vectors(3, -0.5, 0.5)), draw(vectors(3, 0.01, 0.6))
    speed, force, softest = draw(st.floats(0.01, 0.7)), draw(st.floats(5, 80)), draw(st.floats(10, 500))
    reach = draw(st.sampled_from([None, *(arm.reach for arm in REAL_ARMS.values())]))
    stiffest, compliant = draw(st.floats(500, 3000)), draw(st.booleans())
    return Limits(tuple(low), tuple(low + span), speed, force, softest, stiffest, compliant, reach)


VALUES = st.one_of(st.floats(-0.06, 0.06), st.floats(0, 6000), st.floats())
# An action or a stop; the share of its lead that the hand makes up in a tick; a shove; and the ticks in the period.
PERIODS = st.tuples(
    st.none() | st.lists(VALUES, min_size=7, max_size=7).map(np.array),
    st.sampled_from([0, 0.3, 1, 1.5]),
    st.just(np.zeros(3)) | vectors(3, -0.002, 0.002) | vectors(3, -0.3, 0.3),
    st.sampled_from([1, 3, 10]),
)


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(any_limits(), vectors(3, 0, 1), st.lists(PERIODS, min_size=5, max_size=25))
def test_safety_holds_for_any_actions_and_any_hand(limits, start, periods):
    hand = last = limits.low + start * np.subtract(limits.high, limits.low)
    guard = Guard(limits, SPEC, STIFF, hand)
    for action, follows, shove, ticks in periods:
        if action is None:
            guard.stop(hand)
        elif np.isfinite(action).all():
            guard.aim(action, hand)
        else:
            with pytest.raises(InputError, match="finite"):
                guard.aim(action, hand)
        hand = hand + shove
        for tick in range(1, ticks + 1):
            try:
                command = guard.command(tick / ticks, hand, 0.1 / ticks)
            except RobotFault:
                assert not limits.compliant
                return
            assert (command.position >= np.subtract(limits.low, TINY)).all()
            assert (command.position <= np.add(limits.high, TINY)).all()
            assert np.linalg.norm(command.position - last) <= limits.max_speed * 0.1 / ticks + TINY
            assert np.linalg.norm(command.velocity) <= limits.max_speed + TINY
            assert np.linalg.norm(command.stiffness * (command.position - hand)) <= limits.max_force + TINY
            assert ((command.stiffness > 0) & (command.stiffness <= limits.max_stiffness)).all()
            last, hand = command.position, hand + follows * (command.position - hand)


def drive(guard, action, periods, hand=None):
    """The set points at 100 Hz, for a hand that follows them exactly or, if given, stays put."""
    points = []
    for _ in range(periods):
        guard.aim(np.array(action), guard.point if hand is None else hand)
        points += [guard.command(k / 10, guard.point if hand is None else hand, 0.01).position for k in range(1, 11)]
    return np.array(points)


def test_safety_passes_a_modest_action_unchanged():
    points = drive(Guard(BOX, SPEC, STIFF, MIDDLE), [0.004, -0.002, 0.001, 900, 900, 900, 1], 10)
    np.testing.assert_allclose(points[-1] - MIDDLE, [0.04, -0.02, 0.01], atol=1e-9)


def test_safety_starts_smoothly_and_again_after_a_pause():
    guard = Guard(BOX, SPEC, STIFF, MIDDLE)
    for direction in (1, -1):
        before = guard.point
        speeds = np.abs(np.diff([before, *drive(guard, [0, direction, 0, 900, 900, 900, 1], 4)], axis=0)[:, 1]) * 100
        assert np.diff([0, *speeds]).max() <= 0.25 / START_SECONDS / 100 + TINY
        assert speeds[-1] == pytest.approx(0.25)
        guard.pause()


def test_safety_lets_no_target_wind_up_behind_an_obstacle():
    guard = Guard(BOX, SPEC, STIFF, MIDDLE)
    assert drive(guard, [0.04, 0, 0, *STIFF, 1], 50, MIDDLE)[-1, 0] == pytest.approx(0.32)
    assert drive(guard, [0, 0, 0, *STIFF, 1], 20)[:, 0].max() <= 0.34 + TINY


def test_safety_stops_an_arm_that_cannot_soften_when_it_is_dragged_away():
    guard = Guard(replace(BOX, compliant=False), SPEC, STIFF, MIDDLE)
    with pytest.raises(RobotFault, match="forced"):
        guard.command(1, MIDDLE + 0.1, 0.01)


def test_safety_turns_the_hand_down_slowly():
    guard = Guard(BOX, SPEC, STIFF, MIDDLE, np.array([0, -1.0, 0]))
    tilts = [guard.command(1, MIDDLE, 0.1).tilt[1] for _ in range(30)]
    assert np.diff([-1, *tilts]).max() == pytest.approx(TURN_RATE / 10)
    assert tilts[-1] == 0


def test_safety_reach_of_the_widowx_250s_is_where_its_model_can_point_down():
    robot, reach = make_robot("sim-widowx"), REAL_ARMS["widowx-250s"].reach
    for far in ([0.8, 0, 0.02], [0.5, 0.4, 0.2], [0.3, -0.5, 0.1]):
        edge = next(point for point in np.linspace(far, (0, 0, far[2]), 500) if not reach.excess(point))
        for point, reached in ((edge, True), (edge * (1.06, 1.06, 1), False)):
            robot.place_hand(point, closed=False)
            assert (np.abs(robot._error(point) * (1, 1, 1, 0.16, 0.16, 0.16)).max() < 0.002) == reached


@pytest.mark.parametrize("name", ROBOTS)
def test_safety_bounds_the_force_of_a_simulated_arm_that_is_driven_into_the_cabinet(name):
    robot, force, forces = make_robot(name), np.empty(6), []
    robot.reset(TASKS["put-away"].draw(np.random.default_rng(0)).start, np.array([0.18, 0.16, 0.09]))

    def feel():
        fingers = [robot.model.geom(side).id for side in ("left", "right")]
        forces.append(0)
        for index in np.flatnonzero(np.isin(robot.data.contact.geom, fingers).any(1)):
            mujoco.mj_contactForce(robot.model, robot.data, index, force)
            forces[-1] += force[0]

    robot._feel = feel
    for _ in range(15):
        robot.step(np.array([0, 0, -1.0, 0]))
    assert 10 < max(forces[-50:]) <= 1.05 * robot.limits.max_force


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(vectors(3, 0, 1), vectors(3, -0.01, 0.01), vectors(3, -0.7, 0.7), vectors(3, -0.1, 0.1), vectors(3, 100, 3000))
def test_feedforward_keeps_the_force_limit_and_the_workspace(share, lead, velocity, hand_velocity, stiffness):
    position, damping = BOX.low + share * np.subtract(BOX.high, BOX.low), 2 * np.sqrt(8 * stiffness)
    command = Command(position, velocity, stiffness, np.zeros(3), None)
    allowed = limit_feedforward(command, damping, position - lead, hand_velocity, BOX)
    feedback = stiffness * lead - damping * hand_velocity
    assert np.linalg.norm(feedback + damping * allowed) <= max(BOX.max_force, np.linalg.norm(feedback)) + TINY
    equilibrium = position + damping * allowed / stiffness
    assert (equilibrium >= np.subtract(BOX.low, TINY)).all() and (equilibrium <= np.add(BOX.high, TINY)).all()
    assert (np.abs(allowed) <= np.abs(velocity) + TINY).all()
