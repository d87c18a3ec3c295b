"""The arm's pose when there is no proprioception: the encoder's estimates, steadied by the actions sent.

One picture says little about distance along the line of sight. Actions say a lot about change, but nothing
about where the arm began or whether something stopped it. A complementary filter takes the best of each.
"""

import numpy as np
import torch
from torch import Tensor, nn

_MEMORY = 12
"""About how many pictures are averaged."""


class Odometry(nn.Module):
    effect: Tensor
    """The change of pose for each unit of the last two standardised actions, and a constant."""
    slack: Tensor
    """How far the filter may stray from the picture; 0 for values that actions do not predict."""

    def __init__(self, arm_size: int, action_size: int) -> None:
        super().__init__()
        self.register_buffer("effect", torch.zeros(2 * action_size + 1, arm_size))
        self.register_buffer("slack", torch.zeros(arm_size))

    def forward(self, pose: Tensor, actions: Tensor, seen: Tensor, step: int) -> Tensor:
        """The pose at `step`, from the last one, the last two actions end to end, and the new picture."""
        guess = torch.lerp(pose + actions @ self.effect[:-1] + self.effect[-1], seen, 1 / min(step + 1, _MEMORY))
        return guess.clamp(seen - self.slack, seen + self.slack)

    def apart(self, a: Tensor, b: Tensor) -> Tensor:
        """The distance between poses, by the values that actions move."""
        return ((a - b) * (self.slack > 0)).norm(dim=-1)

    def calibrate(self, seen: Tensor, targets: Tensor, actions: Tensor, starts: np.ndarray) -> None:
        """`targets` are what the encoder was trained to output. Row t of `actions` led to frame t."""
        rows = np.setdiff1d(np.arange(len(seen)), starts)
        causes = torch.cat([actions[rows], torch.ones(len(rows), 1)], dim=1).double()
        changes = (seen[rows] - seen[rows - 1]).double()
        self.effect = torch.linalg.lstsq(causes, changes, driver="gelsd").solution.float()
        true_changes = (targets[rows] - targets[rows - 1]).double()
        unexplained = (true_changes - causes @ self.effect.double()).var(0) / true_changes.var(0)
        self.slack = torch.where(unexplained < 0.3, 2.5 * (changes - causes @ self.effect.double()).std(0), 0).float()

    def run(self, seen: Tensor, actions: Tensor, starts: np.ndarray, lengths: np.ndarray) -> Tensor:
        """Filter episodes laid end to end."""
        poses = seen.clone()
        for step in range(1, lengths.max()):
            now = starts[lengths > step] + step
            poses[now] = self(poses[now - 1], actions[now], seen[now], step)
        return poses
