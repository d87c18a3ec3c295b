"""What the numbers in an action mean. Episodes, models and robots share this record."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from gengoal.errors import InputError


@dataclass(frozen=True)
class ActionSpec:
    """Without `names` the spec is opaque: it trains, but names no motion of a known arm."""

    size: int
    names: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    frame: str | None = None
    rate_hz: float | None = None
    delta: bool | None = None
    """Whether the motion values are displacements. The gripper value is always absolute."""
    gripper_open: float | None = None
    """The value of the last entry that opens the gripper."""
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.size, int):
            raise InputError(f"an action spec's size is a whole number, such as 4, not {self.size!r}")
        single = {"rate_hz": [self.rate_hz or 1], "gripper_open": [self.gripper_open or 0]}
        for name, numbers in (single | {"low": self.low or (), "high": self.high or ()}).items():
            if odd := [number for number in numbers if not isinstance(number, Real)]:
                raise InputError(f"an action spec's {name} takes numbers, not {odd[0]!r}")
        if self.delta not in (None, True, False):
            raise InputError(f"an action spec's delta is true or false, not {self.delta!r}")
        for name in ("names", "units", "low", "high"):
            if (values := getattr(self, name)) is not None and len(values) != self.size:
                raise InputError(f"an action spec of size {self.size} has {len(values)} {name}")

    @property
    def opaque(self) -> bool:
        return self.names is None

    @property
    def stiffness(self) -> list[int]:
        """Which entries are a stiffness, and so absolute even among displacements."""
        return [index for index, unit in enumerate(self.units or ()) if unit == "N/m"]

    @property
    def has_rotation(self) -> bool:
        return (self.names or ())[3:6] == ("roll", "pitch", "yaw")

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "ActionSpec":
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(**values)

    def differences(self, other: "ActionSpec", fields: Iterable[str] | None = None) -> str:
        """The fields that disagree, in words; empty if there are none."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in fields or vars(self))
        return "; ".join(f"{name} {a} against {b}" for name, a, b in pairs if a != b)


def displacements(
    rate_hz: float, step: float, stiffness: tuple[float, float] | None = None, max_turn: float = 0.0
) -> ActionSpec:
    """The actions of gengoal's arms. With a range of `stiffness`, each also sets that along the three axes.

    With `max_turn`, in radians, each also turns the hand about the base's x, y and z axes, in that order.
    """
    entries = [(axis, "m", -step, step) for axis in "xyz"]
    entries += [(axis, "rad", -max_turn, max_turn) for axis in ("roll", "pitch", "yaw")] if max_turn else []
    entries += [(f"stiffness_{axis}", "N/m", *stiffness) for axis in "xyz"] if stiffness else []
    names, units, low, high = zip(*entries, ("gripper", "fraction", 0.0, 1.0), strict=True)
    return ActionSpec(len(names), names, units, "base", rate_hz, True, 1.0, low, high)
