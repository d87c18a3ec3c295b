"""The driver for a robot file. Each needs an extra, so it is imported only when it is asked for."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from gengoal.errors import require_extra
from gengoal.robots.real.arm_lock import lock_arm
from gengoal.robots.real.driver import Driver
from gengoal.robots.real.file import RobotFile


def import_driver(file: RobotFile) -> Callable[[RobotFile, bool], Driver]:
    name = file.kind.driver
    if name == "franka":
        require_extra(name, "a Franka arm", "franky")
        from gengoal.robots.real.franka import Franka

        return Franka
    if name == "trossen":
        require_extra(name, "a WidowX AI", "trossen_arm")
        from gengoal.robots.real.trossen import Trossen

        return Trossen
    require_extra(name, "a WidowX 250 S", "zmq", "lz4")
    from gengoal.robots.real.bridge import Bridge

    return Bridge


@contextmanager
def connect(file: RobotFile, passive: bool) -> Iterator[Driver]:
    """A `passive` connection takes the arm's lock too, since it would delay or evict the one in control."""
    driver_type = import_driver(file)
    with lock_arm(file), closing(driver_type(file, passive)) as driver:
        yield driver
