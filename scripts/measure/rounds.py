"""Columns that take turns at one measurement, and the table of their figures."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from measure.tables import print_table, spread

CORELOG = "corelog (synced)"
KAFKA = "Kafka as shipped"
KAFKA_AGAIN = "Kafka as shipped, again"
KAFKA_SYNCED = "Kafka, flush.messages=1"

# Kafka is warm after two runs in a row that beat its best by less than this.
WARM_UP_GAIN = 0.05


@dataclass(frozen=True)
class Figure:
    title: str
    decimals: int
    # Chooses the better of several. None for a figure that only explains the others.
    best: Callable[[list[float]], float] | None = None


Figures = Mapping[Figure, float]
Measurement = Callable[[], Figures]


def _run(label: str, measurement: Measurement) -> Figures:
    figures = measurement()
    shown = (f"{figure.title} {value:,.{figure.decimals}f}" for figure, value in figures.items())
    print(f"{label}: {'; '.join(shown)}", file=sys.stderr)
    return figures


def warm_up(name: str, measurement: Measurement, cost: Figure, seconds: float) -> None:
    """Repeats the measurement until `cost` stops falling, and says so if the time ends first."""
    deadline = time.monotonic() + seconds
    costs: list[float] = []
    while time.monotonic() < deadline:
        costs.append(_run(f"{name}, warming Kafka", measurement)[cost])
        if len(costs) > 4 and min(costs[-2:]) > min(costs[:-2]) * (1 - WARM_UP_GAIN):
            return
    print(f"\nKafka's cost for {name} may still have been falling after {len(costs)} warm-up runs.")


def compare(
    name: str,
    shape: str,
    columns: Mapping[str, Measurement],
    rounds: int,
    seconds: float = math.inf,
) -> None:
    began = time.monotonic()
    runs: dict[str, list[Figures]] = {column: [] for column in columns}
    for number in range(rounds):
        if number and (time.monotonic() - began) * (number + 1) / number > seconds:
            print(f"\nOnly {number} of {rounds} rounds of {name} fitted in {seconds:g} s.")
            break
        # Every other round goes backwards, so that a drift favours no column.
        for column in list(columns)[:: -1 if number % 2 else 1]:
            runs[column].append(_run(f"{name}, round {number + 1}, {column}", columns[column]))

    rows = []
    for figure in next(iter(runs.values()))[0]:
        values = {column: [run[figure] for run in runs[column]] for column in columns}
        cells = [spread(each, figure.decimals) for each in values.values()]
        rows.append([figure.title, *cells, *_ratios(figure, values)])
    header = ["median (range)", *columns, "corelog / Kafka's best", "Kafka / itself, by round"]
    print_table(f"{name}: {shape}", header, rows)


def _ratios(figure: Figure, values: Mapping[str, Sequence[float]]) -> list[str]:
    shipped = [values[column] for column in (KAFKA, KAFKA_AGAIN) if column in values]
    if not figure.best or not shipped or not all(map(all, shipped)):
        return ["", ""]
    ours = itself = ""
    if CORELOG in values:
        best = figure.best([statistics.median(each) for each in shipped])
        ours = f"{statistics.median(values[CORELOG]) / best:.2f}"
    if len(shipped) == 2:
        itself = spread((second / first for first, second in zip(*shipped, strict=True)), 2)
    return [ours, itself]
