"""Memory for objects that the arm hides."""

import numpy as np
import torch
from torch import Tensor

from gengoal.states import StateSpace


def under_arm(state: Tensor, arm_cover: Tensor, share: float = 0.25) -> Tensor:
    """(..., objects): whether the arm, in `arm_cover` (..., rows, columns), is in front of each object."""
    rows, columns = arm_cover.shape[-2:]
    grid = state[..., :2] * max(rows, columns) / state.new_tensor([columns, rows])
    maps = arm_cover.sigmoid().reshape(-1, 1, rows, columns)
    cover = torch.nn.functional.grid_sample(
        maps, grid.reshape(len(maps), 1, -1, 2), padding_mode="border", align_corners=False
    )
    return (cover.reshape(state.shape[:-1]) > share) & (state[..., 2] > 0)


def remember(memory: Tensor, seen: Tensor, arm_cover: Tensor) -> Tensor:
    """`seen`, with each object that went out of sight behind the arm kept where `memory` had it."""
    gone = seen[..., 2] < memory[..., 2]
    return torch.where((gone & under_arm(memory, arm_cover))[..., None], memory, seen) if gone.any() else seen


def reconcile(space: StateSpace, states: Tensor, arm_cover: Tensor) -> Tensor:
    """Given a start and a goal, take an object that the arm hides in one to stand where the other shows it.

    The exception is when nothing else differs: then the missing object is the point of the task.
    """
    other = states.flip(0)
    hidden = (states[..., 2] == 0) & under_arm(other, arm_cover, share=0.7)
    filled = torch.where(hidden[..., None], other, states)
    return filled if (space.gaps(*filled) > 1).any() else states


def track(seen: Tensor, arm_cover: Tensor, lengths: np.ndarray) -> Tensor:
    """`remember` along episodes laid end to end, then backwards for what the arm hid from the start."""
    states, spans = seen.clone(), torch.from_numpy(lengths)
    ends = spans.cumsum(0)
    for first, direction in ((ends - spans, 1), (ends - 1, -1)):
        for step in range(1, int(spans.max())):
            now = first[spans > step] + direction * step
            states[now] = remember(states[now - direction], states[now], arm_cover[now])
    return states
