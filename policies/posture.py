"""What the demonstrations say about the arm's code: when it has stalled, and when it is clear to start a skill."""

import torch
from torch import Tensor, nn

STALL_STEPS = 8


def _spread(trail: Tensor) -> Tensor:
    return (trail - trail.mean(-2, keepdim=True)).norm(dim=-1).mean(-1)


class Posture(nn.Module):
    stall_limit: Tensor
    away: Tensor
    """The direction in which the arm withdraws after letting go."""
    clearance: Tensor
    """How far along `away` demonstrations start. The policy has seen no skill begin from nearer."""

    def __init__(self, arm_size: int) -> None:
        super().__init__()
        self.register_buffer("stall_limit", torch.tensor(0.0))
        self.register_buffer("away", torch.zeros(arm_size))
        self.register_buffer("clearance", torch.tensor(0.0))

    def calibrate(self, arm: Tensor, starts: Tensor, away: Tensor, share: float = 0.25) -> None:
        """`arm` has a row a frame, and `starts` a row a stage. That `share` of them is taken not to be clear."""
        self.stall_limit = (
            0.15 * _spread(arm.unfold(0, min(STALL_STEPS, len(arm)), len(arm) // 200_000 + 1).mT).median()
        )
        self.away = away
        self.clearance = (starts @ away).quantile(share)

    def stalled(self, trail: Tensor) -> Tensor:
        """Whether the arm got nowhere in each trail (..., STALL_STEPS, values)."""
        return _spread(trail) < self.stall_limit

    def clear(self, arm: Tensor) -> bool:
        return bool(arm @ self.away >= self.clearance)
