"""Two sizes of one thing, which take turns at the same load."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from measure.figures import RECORD_RATE
from measure.ratios import by_round
from measure.rounds import BROKER_BUSY, GENERATOR_BUSY, Figure, Figures, values_of
from measure.suite.trial import Trial
from measure.tables import spread

COST = Figure("broker CPU µs a record", 2, min)
HEADER = [
    *("what grows", "from", "to", f"{COST.title}: from", "to", "to / from"),
    *(f"{RECORD_RATE.title}: from", "to", "broker; generator, % of a CPU: from", "to"),
]


@dataclass(frozen=True)
class Comparison:
    name: str
    # For the table.
    what: str
    sizes: tuple[int, int]
    # One run at that size, on a new node.
    measure: Callable[[Trial, int], Figures]

    def run(self, trial: Trial) -> None:
        trial.take_turns({f"{it:,}": partial(self.measure, trial, it) for it in self.sizes})

    def row(self, trial: Trial) -> list[str]:
        columns = [f"{size:,}" for size in self.sizes]
        if trial.failed:
            return [self.what, *columns, *["failed"] * (len(HEADER) - 3)]

        def medians(figure: Figure) -> list[str]:
            return [spread([median(it)], 0) for it in values_of(figure, trial.runs).values()]

        small, large = values_of(COST, trial.runs).values()
        busy = zip(medians(BROKER_BUSY), medians(GENERATOR_BUSY), strict=True)
        return [
            *(self.what, *columns, spread(small, COST.decimals), spread(large, COST.decimals)),
            *(spread(by_round(large, small), 2), *medians(RECORD_RATE), *map("; ".join, busy)),
        ]
