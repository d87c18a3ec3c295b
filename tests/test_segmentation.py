"""Contact segments and the hand's filter, on trajectories whose answers can be read off."""

import numpy as np
import pytest

from gengoal.encoders.hand_estimator import HandEstimator, HandTracker
from gengoal.training.objects.segmentation import find_segments

UP = 40


def find_contacts(*waypoints):
    """Each waypoint is x, z and whether the gripper is closed, and lasts three steps. Returns each segment's two x."""
    x, z, is_closed = np.repeat([(0, UP, 0), *waypoints, (100, UP, 0)], 3, axis=0).T
    poses = np.column_stack([x, 0 * x, z, 0 * x]).astype(float)
    segments = find_segments(poses, np.zeros(len(x), bool), is_closed > 0, np.arange(len(x)))
    return segments.get_contact_poses(poses)[..., 0].tolist()


def carry(source, destination):
    return (source, 0, 1), (source, UP, 1), (destination, 0, 1), (destination, 0, 0)


def test_a_regrasp_without_a_retreat_continues_the_segment():
    assert find_contacts(*carry(10, 30), *carry(30, 70)) == [[10, 70]]


def test_a_retreat_starts_a_new_segment():
    assert find_contacts(*carry(10, 30), (30, UP, 0), *carry(30, 70)) == [[10, 30], [30, 70]]


def test_a_grasp_that_moves_nothing_is_no_segment():
    assert find_contacts((10, 0, 1), (10, 0, 0), (10, UP, 0)) == []


def test_the_tracker_follows_the_actions_and_averages_the_images_noise():
    tracker, rng, errors = HandTracker(HandEstimator()), np.random.default_rng(0), []
    actions = rng.normal(0, 3, (200, 3))
    # An untrained estimator spreads each action evenly over three steps.
    velocities = np.column_stack([np.convolve(column, np.ones(3) / 3)[:200] for column in actions.T])
    for action, position in zip(actions, np.cumsum(velocities, axis=0) - velocities, strict=True):
        proprio = tracker.update_proprio(position + rng.normal(0, 1, 3))
        errors.append(proprio[:3] - position)
        tracker.record_action(action, is_closed=True)
    assert np.std(errors[20:]) < 0.35
    assert proprio[3] == pytest.approx(1)
