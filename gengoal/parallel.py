"""Independent jobs on every core."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config
from tqdm import tqdm

from gengoal.errors import require_range

Job = TypeVar("Job")
Result = TypeVar("Result")

_MIN_JOBS_PER_WORKER = 10
_MAX_THREADS = 8


@contextmanager
def report_worker_death() -> Iterator[None]:
    """Turn a process pool's failure into `ChildProcessError`, which the command line prints in one line."""
    try:
        yield
    except BrokenExecutor as error:
        advice = "finished episodes are kept; repeat the command"
        raise ChildProcessError(f"a worker process was killed, possibly for lack of memory; {advice}") from error


@report_worker_death()
def map_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, progress: bool) -> list[Result]:
    """Results in order. The workers do not import `__main__`, so scripts and notebooks need no guard."""
    if workers is None:
        workers = max(1, min(cpu_count(), len(jobs) // _MIN_JOBS_PER_WORKER))
    require_range("the number of workers", workers, 1, 256)
    with parallel_config("loky", inner_max_num_threads=1, initializer=die_with, initargs=(os.getpid(),)):
        results = Parallel(workers, return_as="generator")(map(delayed(work), jobs))
        return list(tqdm(results, total=len(jobs), unit="episode", disable=not progress))


def map_threads(work: Callable[[Job], Result], jobs: Sequence[Job], label: str, progress: bool) -> Iterator[Result]:
    """Results in order, of which only a few are held at a time. For reading files, which releases the GIL.

    The bar shows on a terminal only and is then erased, so that a fault in the data is all that is left to read.
    """
    workers, pending = min(cpu_count(), _MAX_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(workers) as pool:
        for job in tqdm(jobs, label, unit="episode", leave=False, disable=None if progress else True):
            pending.append(pool.submit(work, job))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def die_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and stop if the parent is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
