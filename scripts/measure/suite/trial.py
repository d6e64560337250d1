"""One workload's turn at the machine: its runs of corelog-bench, their files and their figures.

A column with a failed run has no figures at all. The other columns go on.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from measure.brokers import Broker
from measure.clusters import Trio
from measure.ratios import Bound
from measure.rounds import (
    CORELOG,
    KAFKA,
    KAFKA_SYNCED,
    Figure,
    Figures,
    InvalidRunError,
    Measurement,
    best_kafka,
    run_once,
    turns,
    values_of,
)
from measure.suite.arena import Arena
from measure.suite.limits import Limit
from testbed.server import Server, set_flags

# Only to tell a hang from a slow run: corelog-bench has its own deadlines.
RUN_SECONDS = 900

# As bench-harness/src/outcome.rs describes it.
Outcome = Mapping[str, Any]
Keys = Mapping[str, object]

# What makes Kafka sync before it acknowledges.
SYNCED_TOPIC: Keys = {"topic.flush.messages": 1}


@dataclass(frozen=True)
class Goal:
    """It is met by any one of its bounds. With none, the figure is only shown."""

    figure: Figure
    text: str = ""
    # On corelog's figure over Kafka's.
    ratio: Bound | None = None
    # On corelog's own figure.
    value: Bound | None = None
    # Of the nearest of `limits`.
    least_share: float | None = None
    # The column to compare with, in place of the best Kafka that does not sync.
    peer: str | None = None
    limits: Sequence[Limit] = ()


@dataclass(frozen=True)
class Workload:
    name: str
    run: Callable[["Trial"], None]
    goals: Sequence[Goal]


class Trial:
    def __init__(
        self, workload: Workload, arena: Arena, bench: Path, arguments: argparse.Namespace
    ) -> None:
        self.name = workload.name
        self.arena = arena
        self.quick: bool = arguments.quick
        self.rounds: int = arguments.rounds
        self.directory: Path = arguments.output / self.name
        # Closes when the workload has run.
        self.stack = ExitStack()
        self.shape = ""
        self.runs: dict[str, list[Figures]] = {}
        self.notes: list[str] = []
        # Columns, or other parts of the work.
        self.failed: set[str] = set()
        # Columns that did not keep up with a fixed rate in some round.
        self.behind: set[str] = set()
        # For every run of corelog-bench.
        self.flags: list[str] = []
        self._probes = [limit.probe for goal in workload.goals for limit in goal.limits]
        self._bench = bench
        self._numbers = itertools.count(1)
        # The result files of `run`, by their labels.
        self._results: dict[str, Path] = {}
        # That of the measured run under way.
        self._label: str | None = None
        self._column = ""
        self.directory.mkdir()

    @cached_property
    def brokers(self) -> dict[str, Broker]:
        """Frozen, for `arena.turn`."""
        return {name: self.arena.frozen(name, self.stack) for name in self.arena.session.columns}

    @property
    def is_measuring(self) -> bool:
        """False in the runs that prepare for the rounds."""
        return self._label is not None

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @contextmanager
    def surviving(self, part: str) -> Iterator[None]:
        """Records a failure in the block, and goes on after it."""
        try:
            yield
        except Exception as error:
            traceback.print_exception(error, limit=0 if isinstance(error, InvalidRunError) else 20)
            self.failed.add(part)
            cause = str(error).partition("\n")[0] or repr(error)
            self.note(f"**{part} failed**: {cause}")

    def take_turns(self, columns: Mapping[str, Measurement], rounds: int | None = None) -> None:
        runs: dict[str, list[Figures]] = {column: [] for column in columns}
        for number in range(rounds or self.rounds):
            for column in turns(columns, number):
                self._label, self._column = _label(column, number), column
                if column not in self.failed:
                    with self.surviving(column):
                        label = f"{self.name}, {self._label}"
                        figures = run_once(label, columns[column])
                        runs[column].append({**figures, **self._probe_after(column)})
        self._label = None
        self.runs |= {column: each for column, each in runs.items() if column not in self.failed}

    def add_synced_round(self, measurement: Measurement) -> None:
        """For a workload that takes too long to give the synced Kafka a turn in every round."""
        if KAFKA in self.runs:
            self.take_turns({KAFKA_SYNCED: measurement}, rounds=1)

    def _probe_after(self, column: str) -> Figures:
        return self.arena.session.machine.measure(self._probes if column == CORELOG else ())

    def run(
        self,
        broker: Broker | Trio,
        workload: str,
        keys: Keys,
        *flags: str,
        label: str = "preparing",
        part: str = "",
    ) -> Outcome:
        """One run of a built-in workload, which has passed its check if this returns.

        `part` tells apart several runs in one turn. The report shows the first.
        """
        turn = self._label or label
        label = f"{turn}, {part}" if part else turn
        watched = [word for pid in broker.pids for word in ("--watch-pid", str(pid))]
        command = ["run", workload, "--label", label, *watched, *flags]
        with self.running(broker, label, [*command, *set_flags(keys)]) as result:
            pass
        self._results.setdefault(turn, result)
        outcome: Outcome = json.loads(result.read_text())
        for warning in outcome["warnings"] if self.is_measuring else ():
            self.note(f"{label}: {warning}")
        if self.is_measuring and outcome["pace"] and not outcome["pace"]["kept_up"]:
            self.behind.add(self._column)
        return outcome

    @contextmanager
    def running(self, broker: Broker | Trio, label: str, command: Sequence[str]) -> Iterator[Path]:
        """corelog-bench runs beside the block. Its result is in the given file afterwards."""
        stem = f"{next(self._numbers):02}-{re.sub(r'[^a-z0-9]+', '-', label.lower())}"
        result = self.directory.resolve() / f"{stem}.json"
        where = ["--brokers", broker.address, "--json", str(result), *self.flags]
        with Server([str(self._bench), *command, *where], result.with_suffix(".log")) as bench:
            yield result
            if (status := bench.wait(RUN_SECONDS)) != 0:
                print(broker.log_tail(), bench.log()[-2000:], sep="\n", file=sys.stderr)
                last = bench.log().strip().rpartition("\n")[2]
                raise InvalidRunError(f"exit status {status} of corelog-bench: {last}")

    def save(self, headline: Figure) -> None:
        """Writes every round's figures, and a report of each column's median round."""
        titled = {
            column: [{figure.title: value for figure, value in run.items()} for run in runs]
            for column, runs in self.runs.items()
        }
        self.directory.with_suffix(".json").write_text(json.dumps(titled, indent=2))
        self._report(headline, self.runs, "--html", self.directory.with_suffix(".html"))

    def plot(self, headline: Figure, file: Path) -> None:
        """Draws the latencies in the median round of the summary's three columns."""
        kafka = best_kafka(headline, values_of(headline, self.runs))
        columns = [it for it in (CORELOG, kafka, KAFKA_SYNCED) if it and it in self.runs]
        self._report(headline, columns, "--svg", file)

    def _report(self, headline: Figure, columns: Iterable[str], flag: str, file: Path) -> None:
        shown = []
        for column in columns:
            runs = self.runs[column]
            _, number = sorted((run[headline], n) for n, run in enumerate(runs))[len(runs) // 2]
            if result := self._results.get(_label(column, number), self._results.get(column)):
                shown.append(result)
        if shown:
            command: list[Path | str] = [self._bench, "report", *shown, flag, file]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def _label(column: str, number: int) -> str:
    return f"{column}, round {number + 1}"
