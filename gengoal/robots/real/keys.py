"""The keys of a robot file, and the values that each may have."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from gengoal.errors import InputError

_NOUNS = {str: "text in quotes", bool: "true or false", int: "a whole number", float: "a number"}


@dataclass(frozen=True)
class Key:
    kind: type
    low: float = 0
    high: float = 0
    unit: str = ""
    count: int = 0
    """The length of a list, if it is one."""
    drivers: tuple[str, ...] = ("franka", "trossen", "bridge")

    def read(self, name: str, value: Any) -> Any:
        values = value if self.count and isinstance(value, list) else [value]
        kinds = (int, float) if self.kind is float else (self.kind,)
        if len(values) != (self.count or 1) or any(type(each) not in kinds for each in values):
            wanted = f"a list of {self.count} numbers" if self.count else _NOUNS[self.kind]
            raise InputError(f"{name} must be {wanted}" + ("" if self.kind is str else f", not {value!r:.60}"))
        if self.kind in (int, float) and not all(self.low <= each <= self.high for each in values):
            unit = f" is in {self.unit} and" * bool(self.unit)
            raise InputError(f"{name}{unit} must be between {self.low:g} and {self.high:g}, not {value!r:.60}")
        if self.count:
            return tuple(map(self.kind, values))
        return value.strip() if self.kind is str else self.kind(value)


_POINT = Key(float, -1.2, 1.2, "metres", 3)
KEYS = {
    "arm": Key(str),
    "address": Key(str),
    "port": Key(int, 1, 65535, drivers=("bridge",)),
    "end_effector": Key(str, drivers=("trossen",)),
    "require_realtime": Key(bool, drivers=("franka",)),
    "model": Key(str),
    "workspace.low": _POINT,
    "workspace.high": _POINT,
    "workspace.park": _POINT,
    "workspace.rest": _POINT,
    "camera.source": Key(str),
    "camera.topic": Key(str, drivers=("bridge",)),
    "camera.size": Key(int, 16, 4096, "pixels", 2),
    "camera.fps": Key(float, 1, 240, "frames a second"),
    "camera.max_age": Key(float, 0.05, 2, "seconds"),
    "camera.azimuth": Key(float, -360, 360, "degrees"),
    "actions.rate_hz": Key(float, 1, 30, "Hz"),
    "actions.max_step": Key(float, 0.001, 0.05, "metres"),
    "actions.variable_stiffness": Key(bool, drivers=("franka",)),
    "limits.max_speed": Key(float, 0.01, 0.7, "metres a second"),
    "limits.max_force": Key(float, 5, 80, "newtons"),
    "limits.stiffness": Key(float, 100, 3000, "N/m", drivers=("franka",)),
    "limits.min_stiffness": Key(float, 10, 3000, "N/m", drivers=("franka",)),
    "limits.watchdog": Key(float, 0.1, 5, "seconds"),
    "unattended.recoveries": Key(int, 0, 100),
    "unattended.work_minutes": Key(float, 0.001, 1440, "minutes"),
    "unattended.rest_minutes": Key(float, 0, 240, "minutes"),
}
_TABLES = {name.partition(".")[0] for name in KEYS if "." in name}


def _entries(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and name not in KEYS:
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        elif name in _TABLES:
            raise InputError(f"{name} must be a table: a line [{name}] with its keys below")
        else:
            yield name, value


def read_keys(document: dict[str, Any]) -> dict[str, Any]:
    """The values under their dotted names."""
    values = {}
    for name, value in _entries(document):
        if name not in KEYS:
            misplaced = [key for key in KEYS if key.split(".")[-1] == name.split(".")[-1].lower()]
            like = misplaced or get_close_matches(name.lower(), KEYS, 1, 0.7)
            above = ", above the first [table]" * bool(misplaced and "." not in like[0])
            hint = f"did you mean {like[0]}{above}?" if like else f"the keys are {', '.join(KEYS)}"
            raise InputError(f"unknown key {name!r:.80}; {hint}")
        values[name] = KEYS[name].read(name, value)
    return values
