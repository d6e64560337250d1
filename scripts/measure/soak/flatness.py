"""Whether a figure stays flat over the six parts of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from measure.rounds import InvalidRunError

T = TypeVar("T")

PARTS = 6


def by_part(timed: Iterable[tuple[float, T]], seconds: float) -> list[list[T]]:
    """Groups values by their times. Those before 0 or after `seconds` are left out."""
    parts: list[list[T]] = [[] for _ in range(PARTS)]
    for at, value in timed:
        if 0 <= at < seconds:
            parts[int(at / seconds * PARTS)].append(value)
    if not all(parts):
        raise InvalidRunError(f"sixth {parts.index([]) + 1} of the run has no sample")
    return parts


@dataclass(frozen=True)
class Rule:
    """A figure may rise over the higher of its first two parts by a share and an amount."""

    title: str
    decimals: int
    share: float
    amount: float
    # A busy host raises a latency for a while, so only a rise in both of the last parts counts.
    is_noisy: bool = False

    def limit(self, parts: Sequence[float]) -> float:
        return max(parts[:2]) * (1 + self.share) + self.amount

    def is_flat(self, parts: Sequence[float]) -> bool:
        later = min(parts[-2:]) if self.is_noisy else max(parts[2:])
        return later <= self.limit(parts)


MEMORY = Rule("resident MiB", 0, share=0.03, amount=4)
DESCRIPTORS = Rule("descriptors", 0, share=0.05, amount=16)
DISK = Rule("disk MiB", 0, share=0.10, amount=0)


def latency(title: str) -> Rule:
    return Rule(f"{title} p99, ms", 1, share=0.5, amount=1, is_noisy=True)
