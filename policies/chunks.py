"""Goal-conditioned policies: from a situation to the next few actions."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.networks import Losses, Perceptron
from gengoal.policies.aim import Aim
from gengoal.states import PIXEL, StateSpace, of_object

CHUNK = 6


class Situation(NamedTuple):
    """A batch of moments in stages. A stage takes the object `lead` from its place in `before` to `target`."""

    states: Tensor
    """The keypoints now, without traits."""
    arm: Tensor
    switches: Tensor
    """The last action with all but its two-valued entries, such as the gripper's, zeroed."""
    touched: Tensor
    """(batch, 1): 1 once the hand has closed in this stage."""
    gripped: Tensor
    """(batch, 1): the steps since the hand last closed or opened in this stage, and infinity before it has."""
    carried: Tensor
    """(batch, 1): the farthest that the arm has been from where it first closed in this stage."""
    before: Tensor
    lead: Tensor
    target: Tensor
    wrist: Tensor
    """The code of the wrist cameras, which is empty if there are none."""


def chunk_losses(chunk: Tensor, over: Tensor, actions: Tensor, finished: Tensor, is_switch: Tensor) -> Losses:
    wrong_way = F.binary_cross_entropy_with_logits(4 * chunk, (actions > 0).float(), reduction="none")
    errors = torch.where(is_switch, wrong_way, (chunk - actions).abs()).mean((0, 2))
    weights = 0.75 ** torch.arange(CHUNK, device=errors.device)
    return {
        "actions": errors @ weights / weights.sum(),
        "finished": 0.2 * F.binary_cross_entropy_with_logits(over, finished),
    }


class Policy(nn.Module, ABC):
    """Actions and the arm's pose are standardised."""

    def __init__(self, inputs: int, width: int, depth: int, action_size: int) -> None:
        super().__init__()
        self.net = Perceptron(inputs, width, depth, CHUNK * action_size + 1)

    @abstractmethod
    def features(self, now: Situation, waypoints: Tensor | None = None) -> Tensor:
        """What it acts on. In hindsight, `waypoints` are those that the hand did pass."""

    def forward(self, now: Situation, waypoints: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The chunk (batch, CHUNK, actions), and the logit that the skill is over and the hand clear."""
        return self.act(self.features(now, waypoints))

    def act(self, features: Tensor) -> tuple[Tensor, Tensor]:
        out = self.net(features)
        return out[:, 1:].unflatten(1, (CHUNK, -1)), out[:, 0]

    def compute_loss(
        self, now: Situation, waypoints: Tensor, actions: Tensor, finished: Tensor, is_switch: Tensor
    ) -> Losses:
        chunk, over = self(now, waypoints)
        return chunk_losses(chunk, over, actions, finished, is_switch)


class KeypointPolicy(Policy):
    """For one scene: it steers by the keypoints at every step."""

    def __init__(self, space: StateSpace, arm_size: int, action_size: int, wrist_size: int) -> None:
        inputs = 7 * space.objects + 10 + arm_size + action_size + wrist_size
        super().__init__(inputs, 384 if action_size else 1, 4, action_size)
        self.space = space

    def features(self, now: Situation, waypoints: Tensor | None = None) -> Tensor:
        handled, target = of_object(now.states, now.lead), now.target
        chosen = F.one_hot(now.lead, self.space.objects).to(target)
        middle, scale = self.space.centre.mean(0), self.space.spread.max()
        ends = [torch.cat([(end[:, :2] - middle) / scale * end[:, 2:], end[:, 2:]], 1) for end in (handled, target)]
        remaining = (target - handled)[:, :2] * handled[:, 2:] * target[:, 2:]
        standard = self.space.standardised(now.states)
        objects = standard.flatten(1), (standard * chosen[..., None]).flatten(1), chosen
        gaps = remaining / scale, (remaining / (3 * PIXEL)).tanh()
        return torch.cat([*objects, *ends, *gaps, now.arm, now.switches, now.wrist], dim=1)


class WaypointPolicy(Policy):
    """For any scene: it aims once, and then steers by the arm's pose. Only the aim depends on camera and object."""

    def __init__(self, space: StateSpace, arm_size: int, action_size: int, wrist_size: int) -> None:
        super().__init__(6 * arm_size + action_size + 1 + wrist_size, 192, 4, action_size)
        self.aim = Aim(space.objects, arm_size)

    def features(self, now: Situation, waypoints: Tensor | None = None) -> Tensor:
        waypoints = self.aim(now.before, now.lead, now.target) if waypoints is None else waypoints
        gap = torch.lerp(waypoints[:, 0], waypoints[:, 1], now.touched) - now.arm
        near = (3 * gap).tanh(), (8 * gap).tanh(), gap.abs()
        return torch.cat([gap, *near, waypoints[:, 2], now.arm, now.switches, 2 * now.touched - 1, now.wrist], dim=1)
