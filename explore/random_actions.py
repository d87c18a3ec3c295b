"""The random floor: actions drawn uniformly within an action spec's limits."""

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.errors import InputError


class RandomActions:
    status = "running"

    def __init__(self, spec: ActionSpec, rng: np.random.Generator) -> None:
        if spec.low is None or spec.high is None:
            raise InputError("random actions need an action spec with limits")
        self._low, self._high, self._rng = spec.low, spec.high, rng

    def select_action(self, image: np.ndarray, proprio: np.ndarray | None = None) -> np.ndarray:
        return self._rng.uniform(self._low, self._high)
