"""The critic and the policy for patch states."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.encoders.patches import CHANNELS, difference
from gengoal.networks import GridNet, Losses, Perceptron, attended
from gengoal.policies.chunks import CHUNK, chunk_losses

_POINTS = 8


class DistanceCritic(nn.Module):
    """A logistic distribution over the log of the steps between two states, in stages."""

    stage: Tensor
    """The steps from one subgoal to the next."""
    tolerance: Tensor
    """The most that a patch differs between two pictures of one state."""
    reach: Tensor
    """The most that the median patch may differ. Beyond it, the two states are of different scenes."""

    def __init__(self) -> None:
        super().__init__()
        self.net = GridNet(CHANNELS + 1, 24, 16)
        self.head = Perceptron(16, 32, 2, 2)
        for name in ("stage", "tolerance", "reach"):
            self.register_buffer(name, torch.tensor(1.0))

    def _judge(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        out = self.head(self.net(after - before, 2 * difference(before, after)).mean((2, 3)))
        return out[:, 0], F.softplus(out[:, 1] - 1) + 0.2

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """The chance of getting there within two stages' steps."""
        middle, scale = self._judge(before, after)
        return ((0.693 - middle) / scale).sigmoid()

    def stages(self, before: Tensor, after: Tensor) -> Tensor:
        return self._judge(before, after)[0].exp()

    def compute_loss(self, before: Tensor, after: Tensor, steps: Tensor) -> Losses:
        middle, scale = self._judge(before, after)
        late = ((steps / self.stage).log() - middle) / scale
        return {"duration": (late + 2 * F.softplus(-late) + scale.log()).mean()}


class PatchPolicy(nn.Module):
    """From a few points of the picture it aims at the pose where the hand next opens or shuts, and steers there."""

    def __init__(self, arm_size: int, action_size: int, wrist_size: int) -> None:
        super().__init__()
        self.sight = GridNet(3 * CHANNELS + 3, 48, 4 * _POINTS)
        self.aim = Perceptron(3 * _POINTS + 1, 128, 3, 2 * arm_size)
        inputs = 3 * _POINTS + 5 * arm_size + action_size + wrist_size
        self.net = Perceptron(inputs, 192, 4, CHUNK * action_size + 1)

    def forward(
        self, now: Tensor, subgoal: Tensor, goal: Tensor, arm: Tensor, switches: Tensor, engaged: Tensor, wrist: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The chunk of actions, the logit that the goal is reached, the pose that it aims at and the pose that it sees.

        It goes by the last where `arm` is NaN.
        """
        holding = 2 * engaged[:, None].float() - 1
        points = attended(
            self.sight(now, subgoal, goal, 2 * difference(now, subgoal), 2 * difference(now, goal), holding)
        )
        aim, seen = self.aim(points, holding).chunk(2, dim=1)
        arm = torch.where(arm.isnan(), seen.detach(), arm)
        gap = aim.detach() - arm
        out = self.net(points, gap, (3 * gap).tanh(), (8 * gap).tanh(), gap.abs(), arm, switches, wrist)
        return out[:, 1:].unflatten(1, (CHUNK, -1)), out[:, 0], aim, seen

    def compute_loss(
        self,
        actions: Tensor,
        finished: Tensor,
        waypoint: Tensor,
        aimed: Tensor,
        is_switch: Tensor,
        arm: Tensor,
        blind: Tensor,
        **inputs: Tensor,
    ) -> Losses:
        """Only rows that are `aimed` have a waypoint, and those that are `blind` go without proprioception."""
        chunk, over, aim, seen = self(arm=arm.masked_fill(blind[:, None], torch.nan), **inputs)
        poses = {"aim": 2 * ((aim - waypoint).abs().mean(1) * aimed).mean(), "arm": 0.3 * (seen - arm).abs().mean()}
        return chunk_losses(chunk, over, actions, finished, is_switch) | poses
