"""Simulated actors on Ray. They play the same jobs as the single process does, and hand back whole episodes."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any
from unittest.mock import patch

import torch

from gengoal.errors import InputError, MissingLibraryError
from gengoal.explore.actor import Explorer, Job, Result
from gengoal.protocols import Robot

MAX_WORKERS = 256
_MAX_DEATHS = 3
"""Of workers on one job, before the job is taken to be the cause."""
log = logging.getLogger("gengoal")


def require_ray(address: str | None) -> None:
    """Ray itself would retry a wrong address for minutes."""
    if not find_spec("ray"):
        raise MissingLibraryError('workers need the ray extra; in your clone of gengoal, run: pip install ".[ray]"')
    if address is None:
        return
    if not (match := re.fullmatch(r"([\w.-]+):([0-9]{1,5})", address)):
        raise InputError(f"a Ray address is HOST:PORT, not {address!r}")
    try:
        socket.create_connection((match[1], int(match[2])), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from error


class _Worker:
    def __init__(self, make_arm: Callable[[int], Robot], number: int) -> None:
        torch.set_num_threads(1)
        self._explorer = Explorer(make_arm(number))

    def play(self, job: Job) -> Result:
        return self._explorer.play(job)


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[Any]:
    """Ray, joined at `address` or else started on loopback, behind a token and reporting to nobody."""
    local = address is None or address.startswith(("localhost:", "127."))
    settings = {"RAY_USAGE_STATS_ENABLED": "0"} | ({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if local else {})
    if address is None and "RAY_AUTH_MODE" not in os.environ:
        settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, settings))
        import ray

        if not ray.is_initialized():
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", not local))
            # Even with the dashboard and statistics off, this process would query the clouds' metadata addresses.
            stack.enter_context(patch("ray._private.node.Node.start_api_server"))
            sizes = {} if address else {"num_cpus": cpus, "num_gpus": 0, "object_store_memory": (128 + 32 * cpus) << 20}
            ray.init(address or "local", include_dashboard=False, log_to_driver=False, logging_level="ERROR", **sizes)
            stack.callback(ray.shutdown)
        yield ray


@contextmanager
def ray_actors(
    make_arm: Callable[[int], Robot], workers: int, address: str | None
) -> Iterator[Callable[[Iterable[Job]], Iterator[Result]]]:
    with connected(address, workers) as ray:
        if (cores := ray.cluster_resources().get("CPU", 0)) < workers:
            raise InputError(f"the Ray cluster has {cores:.0f} CPUs, too few for {workers} workers")
        remote, numbers = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Worker).remote, count()

        def hire() -> Any:
            return remote(make_arm, next(numbers))

        yield partial(_play, ray, hire, [hire() for _ in range(workers)])


def _play(ray: Any, hire: Callable[[], Any], idle: list[Any], jobs: Iterable[Job]) -> Iterator[Result]:
    """Results as they come. A dead worker is replaced, and its episode played again."""
    waiting, busy = iter(jobs), dict[Any, tuple[Any, Job, int]]()
    while True:
        while idle and (job := next(waiting, None)):
            worker = idle.pop()
            busy[worker.play.remote(job)] = worker, job, 0
        if not busy:
            return
        (done,), _ = ray.wait(list(busy))
        worker, job, deaths = busy.pop(done)
        try:
            result = ray.get(done)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            if deaths == _MAX_DEATHS:
                raise ChildProcessError(f"workers keep dying; the last: {error}") from error
            log.warning("A worker died. Another takes over episode %d.", job.index)
            ray.kill(worker)
            worker = hire()
            busy[worker.play.remote(job)] = worker, job, deaths + 1
        else:
            idle.append(worker)
            yield result
