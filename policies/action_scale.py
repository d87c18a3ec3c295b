"""What the training data says about its actions: range, resting value, and which entries are switches."""

import torch
from torch import Tensor, nn


def spread_of(table: Tensor) -> Tensor:
    """Each column's standard deviation, or 1 for a column that is constant but for rounding."""
    spread = table.double().std(0, correction=0).float()
    return torch.where(spread > 1e-6 * table.abs().amax(0).clamp(min=1e-3), spread, 1.0)


class ActionScale(nn.Module):
    low: Tensor
    high: Tensor
    centre: Tensor
    scale: Tensor
    is_switch: Tensor
    """Entries that take two values, such as a gripper's."""
    rest: Tensor
    """The action that holds still with nothing in hand."""
    retreat: Tensor
    """The usual action just after letting go."""

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("low", "high", "centre", "scale", "rest", "retreat"):
            self.register_buffer(name, torch.ones(size))
        self.register_buffer("is_switch", torch.zeros(size, dtype=torch.bool))

    def calibrate(self, actions: Tensor, has_gripper: bool = False, smooth: Tensor | None = None) -> None:
        """Set the range and the scale. `rest` and `retreat` need more than the actions.

        With `has_gripper`, the last entry is a switch even if the data has values in between. Entries that are
        `smooth`, such as a stiffness or the change of a target, never are.
        """
        self.low, self.high = actions.amin(0), actions.amax(0)
        middle, half = (self.low + self.high) / 2, (self.high - self.low) / 2
        extreme = ((actions - middle).abs() > 0.5 * half).float().mean(0)
        flips = ((actions[1:] > middle) != (actions[:-1] > middle)).float().mean(0)
        minority = 0.5 - ((actions > middle).float().mean(0) - 0.5).abs()
        self.is_switch = (extreme > 0.9) & (flips < 0.25) & (minority > 0.03)
        self.is_switch[-1] |= has_gripper & (half[-1] > 0)
        self.is_switch &= True if smooth is None else ~smooth
        self.centre = torch.where(self.is_switch | (half == 0), middle, actions.mean(0))
        self.scale = torch.where(self.is_switch, half, spread_of(actions))

    def standardise(self, actions: Tensor) -> Tensor:
        return (actions - self.centre) / self.scale

    def restore(self, standard: Tensor) -> Tensor:
        standard = torch.where(self.is_switch, (standard > 0) * 2.0 - 1, standard)
        return (standard * self.scale + self.centre).clamp(self.low, self.high)

    def switches(self, actions: Tensor) -> Tensor:
        """-1 or 1 for each switch, and 0 for the other entries."""
        return ((actions > self.centre) * 2.0 - 1) * self.is_switch

    def engaged(self, actions: Tensor) -> Tensor:
        """Whether any switch is away from rest: the hand may be holding something."""
        return (((actions > self.centre) != (self.rest > self.centre)) & self.is_switch).any(-1)

    def hold(self, last: Tensor) -> Tensor:
        """Stay still without dropping anything."""
        return torch.where(self.is_switch, last, self.rest)
