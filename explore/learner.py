"""Learning in a process of its own, so that a real arm practises on meanwhile and keeps its periods."""

import os
import threading
from concurrent.futures import Future
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from gengoal.experience import Experience
from gengoal.explore import practice
from gengoal.model import Model
from gengoal.parallel import die_with


def learn(best: Model, experience: Experience | None, rng: np.random.Generator) -> Model:
    """Each round starts from the best model, so a bad round leaves no trace."""
    return practice.practise(best, experience, rng) if experience else best


def _give_way(parent: int) -> None:
    die_with(parent)
    os.nice(19)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process would leave behind.


class Learner:
    """Its process starts with the first round, and ends with the `with` block."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self.rounds: dict[int, Future[Model]] = {}

    def begin(self, number: int, best: Model, experience: Experience | None, rng: np.random.Generator) -> None:
        single = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._pool = self._pool or ProcessPoolExecutor(1, initializer=_give_way, initargs=(os.getpid(),), env=single)
        self.rounds[number] = self._last = self._pool.submit(learn, best, experience, rng)

    def __enter__(self) -> "Learner":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=not self._last.done())
