"""The timetable of a run, and which model is best. Both follow from the stored episodes alone.

A round is some practice by the newest model, then learning, then trials of the best model against the new one.
Models are numbered by the rounds of learning behind them; 0 is the one that the run began with.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from gengoal.explore.outcomes import Outcome

PRACTICE, TRIALS = 30, 20
ROUND = PRACTICE + TRIALS
MARGIN = 0.03
"""By how much the new model's mean score must be higher."""
MIN_VALID_TRIALS = TRIALS // 4
"""The trials without a fault that each side needs for a promotion."""


def is_trial(index: int) -> bool:
    return index % ROUND >= PRACTICE


def is_challenger(index: int) -> bool:
    """The contenders take turns in pairs, so that in a long task each goes both ways."""
    return is_trial(index) and (index % ROUND - PRACTICE) // 2 % 2 == 0


@dataclass(frozen=True)
class Verdict:
    challenger: int
    holder: int
    challenger_trials: list[Outcome]
    holder_trials: list[Outcome]
    """Both leave out faulty episodes."""
    eligible: bool = True
    """False if the challenger's files are gone."""

    @property
    def scores(self) -> tuple[float, float]:
        new, old = (
            fmean([each.score for each in side] or [0]) for side in (self.challenger_trials, self.holder_trials)
        )
        return new, old

    @property
    def promoted(self) -> bool:
        new, old = self.scores
        trial_count = min(len(self.challenger_trials), len(self.holder_trials))
        return self.eligible and trial_count >= MIN_VALID_TRIALS and new > old + MARGIN

    @property
    def winner(self) -> int:
        return self.challenger if self.promoted else self.holder


def judge(outcomes: Mapping[int, Outcome], earlier: list[Verdict]) -> Verdict | None:
    """The verdict of the round after `earlier`, if all its trials are in."""
    trials = range(len(earlier) * ROUND + PRACTICE, (len(earlier) + 1) * ROUND)
    if not all(index in outcomes for index in trials):
        return None
    valid = [index for index in trials if not outcomes[index].is_faulty]
    new, old = ([outcomes[index] for index in valid if is_challenger(index) == side] for side in (True, False))
    return Verdict(len(earlier) + 1, earlier[-1].winner if earlier else 0, new, old)
