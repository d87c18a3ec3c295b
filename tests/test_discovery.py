"""What is learned without labels, against the toy world's true state."""

import numpy as np
import pytest
import torch
import toy

from gengoal.encoders.discovery import discover
from gengoal.encoders.labels import label_objects
from gengoal.encoders.tracking import track
from gengoal.states import PIXEL, StateSpace
from gengoal.training.stages import find_stages


@pytest.mark.parametrize("channels", [(0, 1, 2), (2, 0, 1)])
def test_objects_are_found_and_located_whatever_their_colours(channels):
    episodes = toy.demonstrations(40)
    videos = [episode[0][..., channels] for episode in episodes]
    discovery = discover(videos, np.random.default_rng(0))
    labels = label_objects(discovery, videos).numpy()
    assert labels.shape[1] == 2
    found = labels[:, np.argsort(labels[..., 0].mean(0)), :2] / PIXEL + 32
    errors = np.linalg.norm(found - np.concatenate([episode[3] for episode in episodes]), axis=2)
    assert np.quantile(errors, 0.95) < 1
    x, y = (episodes[0][1][0] - (0, 5)).astype(int)
    assert discovery.arm_mask(videos[0][0])[y, x]


def states_of(*tracks):
    """Objects that move along x, in pixels; None is out of sight."""
    rows = [[(0, 0, 0) if x is None else (x * PIXEL, 0, 1) for x in xs] for xs in tracks]
    return torch.tensor(rows, dtype=torch.float32).transpose(0, 1)


def test_stages_are_cut_at_rests_but_not_at_a_pause_or_a_wobble():
    paused = [0] * 6 + [3, 6] + [9] * 5 + [12] + [15] * 26
    wobbling = [20] * 8 + [22, 22] + [20] * 15 + [16, 12, 8] + [None] * 12
    stages = find_stages(states_of(paused, wobbling), torch.zeros(40, dtype=torch.bool), np.array([0]), np.array([40]))
    torch.testing.assert_close(stages.before, states_of([0, 15], [20, 20]))
    torch.testing.assert_close(stages.after, states_of([15, 15], [20, None]))


def test_an_object_is_remembered_behind_the_arm_and_forgotten_elsewhere():
    cover = torch.full((3, 16, 16), -9.0)
    cover[:, :, :8] = 9
    seen = states_of([-20, None, None], [20, None, None], [None, None, -10])
    torch.testing.assert_close(track(seen, cover, np.array([3])), states_of([-20] * 3, [20, None, None], [-10] * 3))


def test_the_lead_is_the_carrier_and_not_what_rides_or_is_nudged():
    before, after = states_of([0, 0, 0], [1, 20, 9]), states_of([10, 2, 6], [11, 1, None])
    assert StateSpace(2).lead(before, after).tolist() == [0, 1, 0]
