"""The processes of a run on several devices or machines. Each runs all of training, and Lightning's DDP joins them."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch
from torch import distributed

from gengoal.errors import InputError, MissingLibraryError, require_range

T = TypeVar("T")
_EXIT_TIMEOUT = 1.0
_PATIENCE = timedelta(days=2)
"""The others wait while the first reads the data."""


@dataclass(frozen=True)
class Team:
    """One process's place in it."""

    devices: int = 1
    nodes: int = 1
    rank: int = 0
    meeting: str = ""
    """A file or, for several machines, the address at which the processes find each other."""

    @property
    def size(self) -> int:
        return self.devices * self.nodes

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", self.rank % self.devices) if torch.cuda.is_available() else torch.device("cpu")

    def share(self, values: list[float]) -> list[float]:
        """The first process's values."""
        if self.size == 1:
            return values
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.broadcast(tensor, 0)
        return tensor.tolist()

    def agreed(self, verdict: bool) -> bool:
        """The first process's, so that rounding cannot send the processes different ways."""
        return bool(self.share([verdict])[0])

    def first(self, work: Callable[[], T]) -> T:
        """Only the first process works. All get its result, which JSON must be able to hold, or its complaint."""
        if self.size == 1:
            return work()
        outcome: dict[str, Any] = {}
        try:
            outcome = {} if self.rank else {"result": work()}
        except (InputError, MissingLibraryError, OSError) as error:
            outcome = {"error": str(error)}
        text = json.dumps(outcome).encode()
        length = int(self.share([len(text)])[0])
        outcome = json.loads(bytes(map(int, self.share(list(text.ljust(length))))))
        if "error" in outcome:
            raise InputError(outcome["error"])
        return outcome["result"]

    @contextmanager
    def joined(self) -> Iterator[None]:
        """On one machine, nothing listens beyond loopback."""
        loopback, threads = "lo0" if sys.platform == "darwin" else "lo", torch.get_num_threads()
        local = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback} if self.nodes == 1 else {}
        with mock.patch.dict(os.environ, local):
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, self.meeting, _PATIENCE, self.size, self.rank)
            torch.set_num_threads(max(threads // self.devices, 1))
            try:
                yield
            finally:
                torch.set_num_threads(threads)
                distributed.destroy_process_group()


@contextmanager
def assembled(devices: int, nodes: int, work: Callable[[Team], object]) -> Iterator[Team]:
    """This process's place, with the rest of this machine's processes started on `work`, which must pickle."""
    if devices * nodes == 1:
        yield Team()
        return
    if torch.cuda.is_available():
        require_range("the number of devices, which are GPUs here,", devices, 1, torch.cuda.device_count())
    with ExitStack() as stack:
        team = Team(devices, nodes, 0, (Path(stack.enter_context(tempfile.TemporaryDirectory())) / "meeting").as_uri())
        if nodes > 1:
            host, port, node = (os.environ.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK"))
            if not (host and port.isdecimal() and node.isdecimal() and int(node) < nodes):
                raise InputError(
                    f"--nodes needs MASTER_ADDR, MASTER_PORT and a NODE_RANK below {nodes} in the environment"
                )
            team = replace(team, rank=int(node) * devices, meeting=f"tcp://{host}:{port}")
        helpers = []
        for device in range(1, devices):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as t; t.serve()"], stdin=subprocess.PIPE
            )
            helpers.append(helper)
            stack.callback(helper.wait)
            stack.callback(helper.kill)
            assert helper.stdin
            with helper.stdin:
                pickle.dump((os.getpid(), replace(team, rank=team.rank + device), work), helper.stdin)
        try:
            with team.joined():
                yield team
        except RuntimeError as error:  # The process group reports a dead peer as a closed connection.
            with suppress(subprocess.TimeoutExpired):
                for helper in helpers:
                    helper.wait(_EXIT_TIMEOUT)
            if any((helper.poll() or 0) < 0 for helper in helpers):
                raise ChildProcessError("a training process was killed; repeat the command to resume") from error
            raise


def serve() -> None:
    """A helper's whole life. Its parent reports whatever goes wrong with the input."""
    from gengoal.parallel import die_with

    parent, team, work = pickle.load(sys.stdin.buffer)
    die_with(parent)
    try:
        with team.joined():
            work(team)
    except InputError:
        sys.exit(2)
