"""The errors that gengoal reports in one line."""

from collections.abc import Mapping
from importlib import import_module
from typing import Literal, TypeVar

T = TypeVar("T")
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of an image's width and height."""


class InputError(ValueError):
    """A file, option or argument cannot be used. The message names the cause."""


class ChecksumError(InputError):
    """A file is not as it was written. Unlike a missing episode, this puts all of its dataset in doubt."""


class MissingLibraryError(RuntimeError):
    """A library is absent. The message has the command that installs it."""


class NoPlan(Exception):
    """A goal source or a planner refuses. `status` is `unreachable` or `unfamiliar_scene`."""

    def __init__(
        self, status: Literal["unreachable", "unfamiliar_scene"], reason: str, region: Region | None = None
    ) -> None:
        super().__init__(reason)
        self.status, self.region = status, region


class RobotFault(RuntimeError):
    """An arm was stopped, for the reason in the message. Only a `recoverable` fault may be cleared unattended."""

    def __init__(self, message: str, recoverable: bool = False, hot: bool = False) -> None:
        super().__init__(" ".join(message.split()))
        self.recoverable, self.hot = recoverable, hot
        """A `hot` arm must rest first."""


class Signalled(KeyboardInterrupt):
    """A signal, whose number is the argument, interrupted the program."""


def as_problem(error: InputError) -> str:
    """The message, for a caller that goes on without the episode or file. A `ChecksumError` is raised again."""
    if isinstance(error, ChecksumError):
        raise error
    return str(error)


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError as error:
        advice = f'in a clone of gengoal, run: pip install ".[{extra}]"'
        raise MissingLibraryError(f"{purpose} needs {module}, from the extra gengoal[{extra}]; {advice}") from error


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    """Look up `name`, or fail with the valid names."""
    if name not in options:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(options)}")
    return options[name]


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low} and {high}, not {value}")


def require_seed(seed: int) -> None:
    require_range("the seed", seed, 0, 2**32 - 1)
