"""The arithmetic of a comparison: ratios, Kafka's spread against itself, and verdicts.

A ratio is always of two figures from the same round, so that the machine's drift cancels.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum


class Verdict(Enum):
    MET = "met"
    MISSED = "missed"
    NO_RESULT = "no result"


@dataclass(frozen=True)
class AtLeast:
    bound: float

    def holds(self, value: float) -> bool:
        return value >= self.bound


@dataclass(frozen=True)
class Under:
    bound: float

    def holds(self, value: float) -> bool:
        return value < self.bound


Bound = AtLeast | Under


def by_round(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Empty unless both sides ran every round, and each of theirs is above zero."""
    if not ours or len(ours) != len(theirs) or min(theirs) <= 0:
        return []
    return [one / other for one, other in zip(ours, theirs, strict=True)]


def own_spread(first: Sequence[float], again: Sequence[float]) -> float | None:
    """The largest factor by which Kafka differed from itself, either way.

    That is within a round if it ran twice in each, and otherwise between any two rounds.
    """
    pairs = list(zip(first, again, strict=True)) if first and again else [tuple(first)]
    if not all(len(pair) > 1 and min(pair) > 0 for pair in pairs):
        return None
    return max(max(pair) / min(pair) for pair in pairs)


def judge_value(values: Sequence[float], goal: Bound) -> Verdict:
    if not values:
        return Verdict.NO_RESULT
    return Verdict.MET if goal.holds(statistics.median(values)) else Verdict.MISSED


def judge_ratio(ratios: Sequence[float], spread: float | None, goal: Bound) -> Verdict:
    """A ratio inside the spread shows no difference. It misses a goal that lies beyond doubt."""
    if not ratios or spread is None:
        return Verdict.NO_RESULT
    ratio = statistics.median(ratios)
    could_be_met = goal.holds(ratio * spread) or goal.holds(ratio / spread)
    if 1 / spread <= ratio <= spread and could_be_met:
        return Verdict.NO_RESULT
    return judge_value(ratios, goal)
