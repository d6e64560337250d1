"""Columns that take turns at one measurement, and the table of their figures."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from measure.ratios import by_round
from measure.tables import print_table, spread

CORELOG = "corelog (synced)"
KAFKA = "Kafka as shipped"
KAFKA_AGAIN = "Kafka as shipped, again"
KAFKA_REUSING = "Kafka, short retention"
KAFKA_SYNCED = "Kafka, flush.messages=1"
UNSYNCED_KAFKAS = (KAFKA, KAFKA_AGAIN, KAFKA_REUSING)
RATIOS = ("corelog / Kafka's best", "corelog / Kafka synced", "Kafka / itself, by round")

# Kafka is warm after two runs in a row that beat its best by less than this.
WARM_UP_GAIN = 0.05
# A side that is this busy was what held the rate down.
SATURATED_PERCENT = 85


class InvalidRunError(Exception):
    """The run has no figures."""


@dataclass(frozen=True)
class Figure:
    title: str
    decimals: int
    # Chooses the better of several. None for a figure that only explains the others.
    best: Callable[[list[float]], float] | None = None


Figures = Mapping[Figure, float]
Measurement = Callable[[], Figures]
# By column, then by round.
Runs = Mapping[str, Sequence[Figures]]

BROKER_BUSY = Figure("broker busy, %", 0)
GENERATOR_BUSY = Figure("generator busy, %", 0)
# Only in a run at a fixed rate, where neither side should be the limit.
PACED = Figure("records/s offered", 0)


def run_once(label: str, measurement: Measurement) -> Figures:
    figures = measurement()
    shown = (f"{figure.title} {value:,.{figure.decimals}f}" for figure, value in figures.items())
    print(f"{label}: {'; '.join(shown)}", file=sys.stderr)
    return figures


def warm_up(
    name: str, measurement: Measurement, cost: Figure, seconds: float, least_runs: int = 5
) -> None:
    """Repeats the measurement until `cost` stops falling, and says so if the time ends first."""
    deadline = time.monotonic() + seconds
    costs: list[float] = []
    while time.monotonic() < deadline:
        costs.append(run_once(f"{name}, warming Kafka", measurement)[cost])
        if len(costs) >= least_runs and min(costs[-2:]) > min(costs[:-2]) * (1 - WARM_UP_GAIN):
            return
    print(f"\nKafka's cost for {name} may still have been falling after {len(costs)} warm-up runs.")


def turns(columns: Iterable[str], number: int) -> list[str]:
    """The order of a round. Every other one goes backwards, so that a drift favours no column."""
    return list(columns)[:: -1 if number % 2 else 1]


def compare(
    name: str,
    shape: str,
    columns: Mapping[str, Measurement],
    rounds: int,
    seconds: float = math.inf,
) -> Runs:
    began = time.monotonic()
    runs: dict[str, list[Figures]] = {column: [] for column in columns}
    for number in range(rounds):
        if number and (time.monotonic() - began) * (number + 1) / number > seconds:
            print(f"\nOnly {number} of {rounds} rounds of {name} fitted in {seconds:g} s.")
            break
        for column in turns(columns, number):
            runs[column].append(run_once(f"{name}, round {number + 1}, {column}", columns[column]))
    print_runs(f"{name}: {shape}", runs)
    return runs


def values_of(figure: Figure, runs: Runs) -> dict[str, list[float]]:
    """By column and round, for the columns that have the figure."""
    having = {column: each for column, each in runs.items() if each and figure in each[0]}
    return {column: [run[figure] for run in each] for column, each in having.items()}


def best_kafka(figure: Figure, values: Mapping[str, Sequence[float]]) -> str | None:
    """Of Kafka's columns that do not sync, the one with the better median."""
    medians = {statistics.median(values[name]): name for name in UNSYNCED_KAFKAS if name in values}
    return medians[(figure.best or max)(list(medians))] if medians else None


def limit(runs: Sequence[Figures]) -> str:
    """What held the rate down, in runs that went as fast as they could."""
    broker, generator = (
        statistics.median(run[side] for run in runs) for side in (BROKER_BUSY, GENERATOR_BUSY)
    )
    if max(broker, generator) < SATURATED_PERCENT:
        return "disk or round trips"
    return "broker" if broker > generator else "generator"


def _ratios(figure: Figure, values: Mapping[str, Sequence[float]]) -> list[str]:
    """In the order of RATIOS."""
    best = best_kafka(figure, values) or KAFKA
    pairs = [(CORELOG, best), (CORELOG, KAFKA_SYNCED), (KAFKA_AGAIN, KAFKA)]
    found = (by_round(values.get(ours, []), values.get(peer, [])) for ours, peer in pairs)
    return [spread(ratios, 2) if figure.best else "" for ratios in found]


def print_runs(title: str, runs: Runs) -> None:
    rows = []
    for figure in dict.fromkeys(figure for each in runs.values() for figure in each[0]):
        values = values_of(figure, runs)
        cells = [spread(values.get(column, []), figure.decimals) for column in runs]
        rows.append([figure.title, *cells, *_ratios(figure, values)])
    if all(BROKER_BUSY in each[0] and PACED not in each[0] for each in runs.values()):
        rows.append(["the limit", *map(limit, runs.values()), *[""] * len(RATIOS)])
    columns = zip(["median (range)", *runs, *RATIOS], *rows, strict=True)
    header, *filled = zip(*(column for column in columns if any(column[1:])), strict=True)
    print_table(title, header, filled)
