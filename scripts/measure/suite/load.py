"""Timed runs of one shape of load: their length, Kafka's warming, and the columns of a round."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from measure import figures
from measure.rounds import (
    BROKER_BUSY,
    CORELOG,
    GENERATOR_BUSY,
    KAFKA,
    KAFKA_AGAIN,
    KAFKA_REUSING,
    KAFKA_SYNCED,
    PACED,
    Figure,
    Figures,
    InvalidRunError,
    Measurement,
    run_once,
    warm_up,
)
from measure.suite.arena import turn
from measure.suite.trial import SYNCED_TOPIC, Keys, Outcome, Trial
from testbed.units import GB, MB, MIB

RUN_SECONDS = 5.0
QUICK_SECONDS = 1.0
# For a broker's first run, whose rate is not yet known.
SIZING_SECONDS = 2.0
# Even a slow corelog is not given longer to go round its journal.
LONGEST_SECONDS = 30.0
LEAD_IN_SHARE = 0.2
KEPT_SEGMENTS = 2
# From a segment's falling due until its pages are free: a retention check, and the delay after it.
DELETION_SECONDS = 2.0
LONGEST_LEAD_IN_SECONDS = 15.0
DEFAULT_JOURNAL_BYTES = 128 * MIB
JOURNAL_LAPS = 5
# So that the last checkpoint is inside the run.
LAPS_MARGIN = 1.1
# How far a run's rate may be from the last one's, without its size leaving its bounds.
RATE_MARGIN = 1.5

# The least runs and the most seconds. A new Kafka has the most to compile.
FIRST_WARM_UP = (10, 150)
LATER_WARM_UP = (5, 50)


def usage(outcome: Outcome, side: str = "produced") -> dict[Figure, float]:
    """What the run cost, for each GB on that side."""
    if not outcome[side]["bytes"]:
        raise InvalidRunError(f"nothing was {side} in the measured window")
    seconds, gigabytes = outcome["measured_seconds"], outcome[side]["bytes"] / GB
    broker, generator = cpu_seconds(outcome["watched"]), cpu_seconds(outcome["generator"])
    return {
        figures.BROKER_CPU: broker / gigabytes,
        figures.MACHINE_CPU: (outcome["machine_busy_cpu_seconds"] - generator) / gigabytes,
        figures.WRITTEN: outcome["produced"]["bytes"] / MB,
        BROKER_BUSY: 100 * broker / seconds,
        GENERATOR_BUSY: 100 * generator / seconds,
    }


def paced(outcome: Outcome) -> dict[Figure, float]:
    return {
        PACED: outcome["pace"]["records_per_second"],
        figures.RECORD_RATE: outcome["produced"]["records_per_second"],
    }


def cpu_seconds(used: Mapping[str, float]) -> float:
    return used["user_cpu_seconds"] + used["system_cpu_seconds"]


def shape_of(outcome: Outcome) -> str:
    keys = ("record_size", "partitions", "keyed", "producers", "consumers", "acks", "rate")
    return ", ".join(f"{key} {outcome['workload'][key]}" for key in keys)


def as_time(seconds: float) -> str:
    return f"{1000 * seconds:.0f}ms"


def lap_bytes(trial: Trial) -> int:
    settings = trial.arena.session.corelog_settings
    return JOURNAL_LAPS * int(settings.get("journal.bytes", DEFAULT_JOURNAL_BYTES))


def note_short_run(trial: Trial, outcome: Outcome) -> None:
    """For a run on corelog."""
    if outcome["produced"]["bytes"] < lap_bytes(trial) and not trial.quick:
        trial.note(f"A run went round corelog's journal fewer than {JOURNAL_LAPS} times.")


def short_retention(
    segment_bytes: int, partitions: int, bytes_per_second: float
) -> tuple[dict[str, object], float]:
    """Its keys, and the seconds until deleted segments' pages are being reused."""
    keys: dict[str, object] = {
        "topic.segment.bytes": segment_bytes,
        # Enough is kept that deletion does not overtake a consumer.
        "topic.retention.bytes": KEPT_SEGMENTS * segment_bytes,
    }
    to_first_deletion = partitions * (KEPT_SEGMENTS + 1) * segment_bytes
    return keys, to_first_deletion / bytes_per_second + DELETION_SECONDS


@dataclass
class Load:
    trial: Trial
    # One of corelog-bench's own.
    workload: str
    read: Callable[[Outcome], Figures] = usage
    keys: Keys = field(default_factory=dict)
    # Bytes a second in each broker's last run with these keys alone.
    _rates: dict[str, float] = field(default_factory=dict, init=False)
    _partitions: int = field(default=0, init=False)

    def measure(self, column: str, more: Keys | None = None) -> Figures:
        """One run on CORELOG or KAFKA."""
        trial, seconds = self.trial, self._seconds(column)
        times = {"warm_up": as_time(LEAD_IN_SHARE * seconds), "duration": as_time(seconds)}
        keys = {**times, **self.keys, **(more or {})}
        if "total" in keys:
            del keys["duration"]
        with turn(broker := trial.brokers[column]):
            outcome = trial.run(broker, self.workload, keys)
        self._partitions = int(outcome["workload"]["partitions"])
        if not more:
            self._rates[column] = outcome["produced"]["megabytes_per_second"] * MB
        if trial.is_measuring:
            trial.shape = shape_of(outcome)
            if column == CORELOG:
                note_short_run(trial, outcome)
        return self.read(outcome)

    def _seconds(self, column: str) -> float:
        self.trial.arena.require_room(lap_bytes(self.trial))
        if self.trial.quick:
            return QUICK_SECONDS
        if not (rate := self._rates.get(column)):
            return SIZING_SECONDS
        for_laps = RATE_MARGIN * lap_bytes(self.trial) / rate if column == CORELOG else 0
        to_fill = self.trial.arena.room_bytes() / (RATE_MARGIN * rate * (1 + LEAD_IN_SHARE))
        return min(max(RUN_SECONDS, for_laps), LONGEST_SECONDS, to_fill)

    def warm_kafka(self) -> None:
        """Does nothing if this Kafka has been warmed with this workload before."""
        trial, warmed = self.trial, self.trial.arena.warmed
        if trial.quick or KAFKA not in trial.brokers or self.workload in warmed:
            return
        runs, seconds = LATER_WARM_UP if warmed else FIRST_WARM_UP
        warm_up(self.workload, partial(self.measure, KAFKA), figures.BROKER_CPU, seconds, runs)
        warmed.add(self.workload)

    def learn_rates(self) -> None:
        """Also makes corelog pay for the first touch of its memory outside the rounds."""
        for column in () if self.trial.quick else self.trial.brokers:
            if column not in self._rates:
                run_once(f"{self.workload}, sizing {column}", partial(self.measure, column))

    def _reusing_pages(self, segment_bytes: int) -> Keys:
        """Short retention, and a lead-in by whose end deleted segments' pages are being reused."""
        rate = self._rates.get(KAFKA, math.inf)
        keys, seconds = short_retention(segment_bytes, self._partitions, rate)
        if not self.trial.quick:
            if seconds <= LONGEST_LEAD_IN_SECONDS:
                keys["warm_up"] = as_time(seconds)
            else:
                self.trial.note("Kafka wrote too slowly for short retention to reuse any pages.")
        return keys

    def compare(self, small_segment_bytes: int) -> None:
        """Warms the brokers, and runs the rounds with all of Kafka's columns."""
        self.warm_kafka()
        self.learn_rates()
        columns: dict[str, Measurement] = {
            column: partial(self.measure, column) for column in self.trial.brokers
        }
        if KAFKA in columns:
            short = self._reusing_pages(small_segment_bytes)
            columns[KAFKA_AGAIN] = columns[KAFKA]
            columns[KAFKA_REUSING] = partial(self.measure, KAFKA, short)
            columns[KAFKA_SYNCED] = partial(self.measure, KAFKA, SYNCED_TOPIC)
        self.trial.take_turns(columns)
