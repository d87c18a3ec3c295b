"""The one training loop: any module with a `compute_loss`, on Lightning, within a wall-clock budget, resumable."""

import ctypes
import logging
import math
import platform
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from tqdm import tqdm

from gengoal.errors import InputError, Signalled
from gengoal.files import replacing
from gengoal.networks import has_bf16
from gengoal.training.draws import Batches
from gengoal.training.phases import Phase
from gengoal.training.team import Team

_CHECKPOINT_SECONDS = 15
_ASSURED = 0.4
"""The part of its share of the budget that a phase gets even if reading the data used the time up."""
_ALONE = Team()


def percent_bar(name: str, shown: bool) -> tqdm:
    layout = "{desc:>10}: {percentage:3.0f}%|{bar:12}| {elapsed}<{remaining}{postfix}"
    return tqdm(desc=name, total=100, bar_format=layout, disable=not shown)


class _Started(LightningEnvironment):
    """Tells Lightning that the team's processes are running and joined, whatever the environment's variables say."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self.team = team

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.team.rank % self.team.devices

    def node_rank(self) -> int:
        return self.team.rank // self.team.devices


class _Learner(LightningModule):
    """Anneals by whichever runs out first, steps or seconds. A resumed run goes on from the same point."""

    def __init__(
        self,
        module: nn.Module,
        phase: Phase,
        steps: int,
        seconds: float,
        checkpoint: Path | None,
        bar: tqdm,
        team: Team,
    ) -> None:
        super().__init__()
        self.module, self.phase, self.steps, self.seconds = module, phase, steps, seconds
        self.checkpoint, self.bar, self.team = checkpoint, bar, team
        self.done = self.resumed_at = 0.0
        self.began = self.saved = time.monotonic()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            [each for each in self.parameters() if each.requires_grad],
            betas=(0.9, 0.98),
            weight_decay=self.phase.weight_decay,
            fused=True,
        )

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        rate = (
            self.phase.learning_rate * min((self.global_step + 1) / 50, 1) * (1.01 + math.cos(math.pi * self.done)) / 2
        )
        self.trainer.optimizers[0].param_groups[0]["lr"] = rate
        losses = self.module.compute_loss(**batch)  # type: ignore[operator]
        if self.global_step % 50 == 0:
            self.bar.set_postfix({name: f"{value.item():.3f}" for name, value in losses.items()}, refresh=False)
        return torch.stack(list(losses.values())).sum()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        now = time.monotonic()
        by_time = self.resumed_at + (1 - self.resumed_at) * (now - self.began) / self.seconds
        done = min(max(by_time, self.global_step / self.steps), self.global_step / self.phase.min_steps, 1.0)
        self.done, due = self.team.share([done, done == 1 or now - self.saved > _CHECKPOINT_SECONDS])
        self.bar.update(int(100 * self.done) - self.bar.n)
        self.trainer.should_stop = self.done == 1
        if self.checkpoint and due:
            # Every process must ask, and only the first writes.
            with nullcontext(self.checkpoint) if self.team.rank else replacing(self.checkpoint) as partial:
                self.trainer.save_checkpoint(partial, weights_only=False)
            self.saved = now

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["done"] = self.done

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.done = self.resumed_at = checkpoint["done"]
        self.trainer.should_stop = self.done == 1


class Schedule:
    """Shares what is left of a budget of seconds among the phases to come."""

    def __init__(
        self,
        phases: Sequence[Phase],
        seconds: float,
        folder: Path,
        progress: bool,
        team: Team = _ALONE,
        deadline: float | None = None,
    ) -> None:
        self.phases, self.budget, self.folder, self.progress, self.team = list(phases), seconds, folder, progress, team
        self.deadline = time.monotonic() + seconds if deadline is None else deadline
        self.said: list[str] = []

    def say(self, text: str) -> None:
        """A choice that was made, for the user now and for the report."""
        self.said.append(text)
        if self.progress:
            tqdm.write(text, sys.stderr)

    @contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep that share of the budget for after the block."""
        reserve = share * self.budget
        self.budget, self.deadline = self.budget - reserve, self.deadline - reserve
        yield
        self.budget, self.deadline = reserve, self.deadline + reserve

    def _rest(self, name: str) -> list[Phase]:
        return self.phases[[phase.name for phase in self.phases].index(name) :]

    def seconds(self, name: str) -> float:
        phase, *later = self._rest(name)
        left = (self.deadline - time.monotonic()) / (phase.share + sum(each.share for each in later))
        return phase.share * max(left, _ASSURED * self.budget)

    def run(self, name: str, module: nn.Module, stream: Batches, epoch: float) -> None:
        """`epoch` is the number of steps in one pass over the data."""
        phase = self._rest(name)[0]
        steps = min(phase.max_steps, max(round(phase.max_epochs * epoch), 1000))
        fit(module, stream, phase, steps, self.seconds(name), self.folder, self.progress, self.team)


def fit(
    module: nn.Module,
    batches: Batches,
    phase: Phase,
    steps: int,
    seconds: float = math.inf,
    folder: Path | None = None,
    progress: bool = False,
    team: Team = _ALONE,
) -> None:
    """Train on the best device at hand, from the checkpoint in `folder` if there is one."""
    checkpoint = folder and folder / f"{phase.name}-{type(module).__name__.strip('_')}.ckpt"
    with _quiet(), percent_bar(phase.name, progress) as bar:
        trainer = Trainer(
            accelerator=team.device.type,
            devices=team.devices,
            num_nodes=team.nodes,
            strategy=DDPStrategy(cluster_environment=_Started(team), static_graph=True) if team.size > 1 else "auto",
            use_distributed_sampler=False,
            precision="bf16-mixed" if phase.mixed_precision and has_bf16(team.device.type) else "32-true",
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        learner = _Learner(module.train(), phase, steps, max(seconds, 1e-3), checkpoint, bar, team)
        try:
            trainer.fit(
                learner,
                batches,
                ckpt_path=checkpoint if checkpoint and checkpoint.exists() else None,
                weights_only=True,
            )
        except SIGTERMException:
            raise Signalled(signal.SIGTERM) from None
        except SystemExit as error:  # Lightning exits while it handles a KeyboardInterrupt.
            raise error.__context__ or KeyboardInterrupt from None
    for buffer in module.buffers() if team.size > 1 else ():  # Each process normalised its last batch by itself.
        buffer.copy_(torch.tensor(team.share(buffer.flatten().tolist()), dtype=torch.float64).view_as(buffer))
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise InputError(f"training the {phase.name} diverged; try another seed in a new folder")
    module.eval()


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", "Grad strides do not match")  # Only of axes whose length is 1.
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, which costs a third of the speed."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
