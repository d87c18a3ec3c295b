"""An exploration's folder: an episode store, with the run's models beside the episodes.

Everything is written whole or not at all, and all that a resumed run needs is derived from what is there.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from gengoal.data.store import EpisodeStore
from gengoal.errors import InputError
from gengoal.experience import Experience
from gengoal.explore.actor import Result
from gengoal.explore.outcomes import Outcome, from_notes, to_notes
from gengoal.explore.practice import practisable
from gengoal.explore.rounds import Verdict, judge
from gengoal.files import contents, discard, replacing_folder
from gengoal.images import read_picture
from gengoal.model import Model
from gengoal.pictures import save_picture
from gengoal.sources import BEST, AnyModel, load_model, load_models, save_models

_REGISTERED = "models/registered"
_FIRST = "first.png"
REPLAY = 600
"""How many episodes back the learner looks."""


def _numbered(path: Path, number: int) -> Path:
    return path / "models" / f"{number:04d}"


def is_begun(path: Path) -> bool:
    return _numbered(path, 0).exists()


def _read_published_round(directory: Path) -> int:
    """The number of the model in `model/`, from the name of its stamp file, or 0 if there is none yet."""
    if not (directory / BEST).is_dir() or not (names := contents(directory / BEST)):
        return 0
    if not (stamps := [match for name in names if (match := re.fullmatch(r"round-(\d+)(-registered)?", name))]):
        raise InputError(f"{directory / BEST} was not written by this exploration; move it, as it would be replaced")
    return max(int(stamp[1]) for stamp in stamps)


class RunFolder:
    def __init__(self, store: EpisodeStore) -> None:
        self.store, self.path = store, store.folder
        self.outcomes: dict[int, Outcome] = {}
        self.verdicts: list[Verdict] = []
        self._replay: dict[int, Experience] = {}
        self.model = lru_cache(3)(lambda number: practisable(load_model(_numbered(self.path, number))))
        """The model of that number."""
        self._published_round = _read_published_round(self.path)
        """It stays the best until a later model beats it, even if the episodes that promoted it are deleted."""
        for index in store.indices():
            try:
                self._remember(index, *from_notes(store.notes(index)))
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"{store.path(index)} is damaged; delete it to have it played again: {error}"
                ) from error

    @property
    def best(self) -> int:
        return max(self.verdicts[-1].winner if self.verdicts else 0, self._published_round)

    @property
    def improvements(self) -> int:
        return sum(verdict.promoted for verdict in self.verdicts)

    @property
    def lost(self) -> Counter[str]:
        return Counter(cause for _, outcome in sorted(self.outcomes.items()) for cause in outcome.lost)

    @property
    def faults(self) -> Counter[str]:
        return Counter(outcome.fault for outcome in self.outcomes.values() if outcome.fault)

    @cached_property
    def first(self) -> Image.Image:
        """How things stood when the run began."""
        return read_picture(self.path / _FIRST)

    def missing(self, episodes: int) -> list[int]:
        """The episodes to play for the folder to hold that many."""
        unplayed = [index for index in range(episodes) if index not in self.outcomes]
        return unplayed[: max(episodes - len(self.outcomes), 0)]

    def add(self, result: Result) -> None:
        self.store.write(result.index, result.episode, to_notes(result.outcome, result.experience))
        self._remember(result.index, result.outcome, result.experience)

    def _remember(self, index: int, outcome: Outcome, experience: Experience | None) -> None:
        self.outcomes[index] = outcome
        self._replay.pop(index - REPLAY, None)
        if experience:
            self._replay[index] = experience
        while verdict := judge(self.outcomes, self.verdicts):
            holder = self.best if verdict.challenger > self._published_round else verdict.holder
            eligible = verdict.challenger == self._published_round or self.has_model(verdict.challenger)
            self.verdicts.append(replace(verdict, holder=holder, eligible=eligible))

    def recent(self, before: int, count: int) -> list[Outcome]:
        """Of the `count` episodes up to the index `before`, those without a fault."""
        outcomes = map(self.outcomes.get, range(max(before - count, 0), before))
        return [outcome for outcome in outcomes if outcome and not outcome.is_faulty]

    def experience(self) -> Experience | None:
        return Experience.join([self._replay[index] for index in sorted(self._replay)]) if self._replay else None

    def glimpses(self) -> Iterator[np.ndarray]:
        """A few frames of each of the latest episodes."""
        for index in sorted(self.outcomes)[-REPLAY:]:
            if not (episode := self.store.read(self.store.path(index).name)).fault:
                yield episode.images[:: len(episode) // 8 + 1].copy()

    @property
    def lacks_registrar(self) -> bool:
        return bool(self.best) and not self.model(self.best).registrar and not (self.path / _REGISTERED).exists()

    def add_registered(self, model: Model) -> None:
        """Its registrar, if it got one, goes with every model that is published. Trials cannot judge one."""
        with replacing_folder(self.path / _REGISTERED) as partial:
            model.save(partial)

    def _published(self) -> Model:
        model = self.model(self.best).copy()
        if (self.path / _REGISTERED).exists():
            model.take_registrar(practisable(load_model(self.path / _REGISTERED)).registrar)
        return model

    def has_model(self, number: int) -> bool:
        return _numbered(self.path, number).exists()

    def add_model(self, number: int, model: Model) -> None:
        with replacing_folder(_numbered(self.path, number)) as partial:
            model.save(partial)

    def begin(self, given: Sequence[AnyModel], pupil: Model, first: Image.Image) -> None:
        """`pupil`, one of `given`, is to practise. The others stay beside what it becomes, as does a broad prior."""
        save_picture(first, self.path / _FIRST)
        others = [model for model in given if model is not pupil or model.broad]
        for name, models in (("start", given), ("others", others)):
            discard(self.path / "models" / name)
            if models:
                with replacing_folder(self.path / "models" / name) as partial:
                    save_models(models, partial)
        self.add_model(0, pupil.adopting(first))

    def publish(self) -> None:
        """Make `model/` the best model so far, and delete the challengers that lost and have a successor."""
        models, best, others = self.path / "models", self.path / BEST, self.path / "models" / "others"
        if not self.has_model(self.best):
            self.add_model(self.best, practisable(load_models(best)[0]))
        stamp = f"round-{self.best:04d}" + "-registered" * (self.path / _REGISTERED).exists()
        if not (best / stamp).exists() and not (best / f"{stamp}-registered").exists():
            kept = load_models(others) if others.exists() else []
            with replacing_folder(best) as partial:
                save_models([self._published(), *kept] if self.best else load_models(models / "start"), partial)
                (partial / stamp).touch()
        for verdict in self.verdicts[-3:]:
            if (
                verdict.challenger > self._published_round
                and not verdict.promoted
                and self.has_model(verdict.challenger + 1)
            ):
                discard(_numbered(self.path, verdict.challenger))
