"""One training run's data, budget and initial model, and what each way of using them needs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from gengoal.learned import Learned
from gengoal.model import Model
from gengoal.policies.targets import Targets
from gengoal.sources import AnyModel
from gengoal.training.body import calibrate_body, is_same_body, keep_body
from gengoal.training.features import Features
from gengoal.training.loop import Schedule
from gengoal.training.phases import Phase
from gengoal.training.recordings import Recordings
from gengoal.training.request import Request
from gengoal.training.watching import Watched, watch


@dataclass(frozen=True)
class Trained:
    model: AnyModel
    seen: Watched | Features | None
    held: Watched | Features | None
    """The held-out episodes, as the model sees them."""


def inherit(new: nn.Module, old: nn.Module, *parts: str, buffers: bool = True) -> None:
    """Copy every tensor of those parts that has the same name and shape in both."""
    ours, theirs = new.state_dict(), old.state_dict() if buffers else dict(old.named_parameters())
    alike = {k: v for k, v in theirs.items() if k.partition(".")[0] in parts and k in ours and ours[k].shape == v.shape}
    new.load_state_dict(alike, strict=False)


@dataclass(frozen=True)
class Run:
    request: Request
    data: Recordings
    held: Recordings
    targets: Targets | None
    schedule: Schedule

    @property
    def folder(self) -> Path:
        return self.schedule.folder

    def common(self) -> np.random.Generator:
        """For what every process must find alike."""
        return np.random.default_rng(self.request.seed)

    def rng(self, use: int) -> np.random.Generator:
        """For batches, of which each process draws its own."""
        return np.random.default_rng([self.request.seed, self.schedule.team.rank, use])

    def embody(self, model: Learned, old: Learned | None) -> bool:
        """Calibrate a new model for the data's robot, and say whether that is the old model's."""
        calibrate_body(model, self.data, self.targets)
        if old is None:
            return False
        inherit(model, old, "wrist")
        if same := is_same_body(old, model, self.data):
            keep_body(model, old)
        return same

    def plan(self, table: tuple[Phase, ...], model: Learned, *skipped: str) -> None:
        """Share the time that is left among those phases that this model needs."""
        idle = {"wrist": not model.wrist, "policy": not self.data.acted, "decoder": model.config.general}
        self.schedule.phases = [phase for phase in table if phase.name not in skipped and not idle.get(phase.name)]

    def watch(self, model: Model) -> Watched | None:
        return watch(model, self.data, self.schedule.progress)

    def say_of_policy(self, same_body: bool) -> None:
        if self.data.acted:
            self.schedule.say("its policy is fine-tuned" if same_body else "its policy is retrained for these actions")
