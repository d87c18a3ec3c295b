"""Autonomous runs: choosing goals, attempting them, and learning from what happens."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gengoal.explore.loop import run

__all__ = ["run"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring the random floor does not load the trainer."""
    if name != "run":
        raise AttributeError(f"module 'gengoal.explore' has no attribute {name!r}")
    from gengoal.explore.loop import run

    return run
