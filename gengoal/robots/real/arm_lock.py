"""One lock for each arm, shared by every process and user of this machine."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gengoal.errors import InputError
from gengoal.files import exclusive
from gengoal.robots.real.file import RobotFile

LOCK_DIRECTORY = Path("/tmp")
"""Not TMPDIR, which differs between shells and between users."""


def _resolve_host(address: str) -> str:
    """One name for every spelling of `address`. This machine's own addresses are all `localhost`."""
    with suppress(OSError, UnicodeError):  # The driver reports an unknown host.
        address = socket.gethostbyname(address)
        with socket.socket() as probe:
            probe.bind((address, 0))
        return "localhost"
    return address[:100]


@contextmanager
def lock_arm(file: RobotFile) -> Iterator[None]:
    """Hold the lock of the arm in `file` until the block or the process ends, or raise `InputError`."""
    # A directory, since in /tmp one user may not open another's file for writing.
    directory = LOCK_DIRECTORY / f"gengoal-{file.kind.driver}-{_resolve_host(file.address)}-{file.port}.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(directory))
        except InputError:
            raise InputError(
                f"the {file.arm} at {file.address} is in use by another process; stop that first"
            ) from None
        with suppress(PermissionError):
            directory.chmod(0o755)
        yield
