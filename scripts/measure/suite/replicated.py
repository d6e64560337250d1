"""The shapes of `keyed` and `bulk` on three nodes, with three replicas and acks=all.

A column's turn is a run flat out, for the rate, and then one at a fixed rate on the same topic, for
the latency. The cluster that waits is frozen.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from measure.clusters import NODES, Trio
from measure.figures import BROKER_CPU, BYTE_RATE, RECORD_RATE
from measure.ratios import AtLeast
from measure.rounds import (
    CORELOG,
    KAFKA,
    KAFKA_REUSING,
    Figure,
    Figures,
    Measurement,
    run_once,
    warm_up,
)
from measure.suite import limits, load
from measure.suite.traffic import LOWER_P99, end_to_end, rates
from measure.suite.trial import SYNCED_TOPIC, Goal, Keys, Outcome, Trial, Workload
from testbed import topics
from testbed.units import MB, MIB

REPLICATION = {"replicas": NODES, "acks": "all", "topic.min.insync.replicas": 2}
BRIEF = {"warm_up": "0s", "total": 4 * MIB}
QUICK_PACED = {"warm_up": "0s", "duration": "300ms"}
LEAD_IN_SECONDS = 1.0
FLAT_OUT_SECONDS = 4.0
PACED_SECONDS = 3.0
LONGEST_SECONDS = 15.0
# The least runs and the most seconds. Each of the three JVMs compiles for itself.
FIRST_WARM_UP = (6, 100)
LATER_WARM_UP = (3, 25)
# Longer than a measured run, or much of the time would go to creating and deleting topics.
WARMING_SECONDS = 8.0
# For Kafka with short retention, in `bulk`. `keyed` is too slow to fill any segments within a run.
BULK_PARTITIONS, SMALL_SEGMENT_BYTES = 16, 8 * MIB

FLAT_OUT_P99 = Figure("producers' p99 flat out, ms", 2, min)
ACKNOWLEDGED_P99 = Figure("producers' p99 at the fixed rate, ms", 2, min)
OFFERED = Figure("the fixed rate, records/s", 0)
REACHED = Figure("records/s reached at the fixed rate", 0)
COMPILING = Figure("Kafka's compilers busy, %", 0)
MOVED = Figure("partitions whose leader moved", 0)
SHRUNK = Figure("partitions whose in-sync set shrank", 0)


def _lasting(seconds: float, lead_in_seconds: float = LEAD_IN_SECONDS) -> dict[str, object]:
    return {"warm_up": load.as_time(lead_in_seconds), "duration": load.as_time(seconds)}


@dataclass
class _Replicated:
    trial: Trial
    # One of corelog-bench's own.
    shape: str
    clusters: Mapping[str, Trio]

    @contextmanager
    def _turn(self, column: str) -> Iterator[Trio]:
        for other in self.clusters.keys() - {column}:
            self.clusters[other].freeze()
        (cluster := self.clusters[column]).thaw()
        try:
            yield cluster
        finally:
            with cluster.unmeasured():
                cluster.delete_topics()

    def _run(self, cluster: Trio, keys: Keys, *flags: str, part: str = "") -> Outcome:
        keys = {**REPLICATION, **keys}
        if self.trial.quick:
            keys = {key: value for key, value in keys.items() if key != "duration"}
            keys |= QUICK_PACED if "rate" in keys else BRIEF
        return self.trial.run(cluster, self.shape, keys, *flags, part=part)

    def warm_kafka(self) -> None:
        def measure(keys: Keys) -> Figures:
            with self._turn(KAFKA) as cluster:
                return load.usage(self._run(cluster, keys))

        # A cold cluster may acknowledge nothing within a timed run.
        measure(BRIEF)
        warmed = self.clusters[KAFKA].warmed
        runs, seconds = LATER_WARM_UP if warmed else FIRST_WARM_UP
        timed = partial(measure, _lasting(WARMING_SECONDS, 0))
        warm_up(self.trial.name, timed, BROKER_CPU, seconds, runs)
        warmed.add(self.shape)

    def peak(self, column: str) -> Figures:
        with self._turn(column) as cluster:
            return rates(self._run(cluster, _lasting(load.SIZING_SECONDS)))

    def measure(self, column: str, keys: Keys, rate: int) -> Figures:
        trial = self.trial
        with self._turn(column) as cluster:
            began, compiled = time.monotonic(), cluster.compiling_seconds()
            fast = self._run(cluster, keys, "--keep-topic")
            compiling = (cluster.compiling_seconds() - compiled) / (time.monotonic() - began)
            # Or Kafka would write the first run's pages back during the second.
            os.sync()
            (topic,) = topics.names(cluster.address)
            paced = {**keys, **_lasting(PACED_SECONDS), "rate": rate}
            steady = self._run(cluster, paced, "--reuse-topic", topic, part="fixed rate")
        trial.shape = f"{NODES} nodes on one CPU, {NODES} replicas, {load.shape_of(fast)}"
        if column == CORELOG:
            load.note_short_run(trial, fast)
        return {
            **rates(fast),
            FLAT_OUT_P99: fast["produce_latency"]["p99_ms"],
            OFFERED: rate,
            REACHED: steady["produced"]["records_per_second"],
            ACKNOWLEDGED_P99: steady["produce_latency"]["p99_ms"],
            **end_to_end(steady),
            **({COMPILING: 100 * compiling} if column == KAFKA else {}),
            MOVED: max(it["replication"]["moved_leaders"] for it in (fast, steady)),
            SHRUNK: max(it["replication"]["shrunk_in_sync_sets"] for it in (fast, steady)),
        }


def _keys(trial: Trial, column: str, bytes_per_second: float) -> dict[str, object]:
    """Every node's journal takes every byte, so corelog goes round it as often as on one node."""
    least_bytes = load.LAPS_MARGIN * load.lap_bytes(trial)
    for_laps = least_bytes / bytes_per_second if column == CORELOG else 0
    seconds = min(max(FLAT_OUT_SECONDS, for_laps), LONGEST_SECONDS)
    written = bytes_per_second * (seconds + PACED_SECONDS + 2 * LEAD_IN_SECONDS)
    trial.arena.require_room(int(NODES * written))
    return _lasting(seconds)


def _short_retention(bytes_per_second: float) -> dict[str, object]:
    keys, seconds = load.short_retention(SMALL_SEGMENT_BYTES, BULK_PARTITIONS, bytes_per_second)
    return keys | _lasting(FLAT_OUT_SECONDS, min(seconds, load.LONGEST_LEAD_IN_SECONDS))


def _replicated(shape: str, trial: Trial) -> None:
    arena = trial.arena
    clusters = {name: arena.frozen_cluster(name, trial.stack) for name in arena.session.columns}
    runs = _Replicated(trial, shape, clusters)
    if KAFKA in clusters and not trial.quick:
        runs.warm_kafka()
    if CORELOG in clusters and not trial.quick:
        # So that the first touch of its memory does not lower its peak.
        runs.peak(CORELOG)
    peaks = {it: run_once(f"{trial.name}, sizing {it}", partial(runs.peak, it)) for it in clusters}
    shown = "; ".join(f"{column}: {peak[RECORD_RATE]:,.0f}" for column, peak in peaks.items())
    trial.note(f"The fixed rate is half of the lower peak in records/s. {shown}.")
    rate = math.ceil(min(peak[RECORD_RATE] for peak in peaks.values()) / 2)

    columns: dict[str, Measurement] = {}
    for column, peak in peaks.items():
        keys = _keys(trial, column, peak[BYTE_RATE] * MB)
        columns[column] = partial(runs.measure, column, keys, rate)
    if KAFKA in clusters and shape == "bulk":
        keys = _short_retention(peaks[KAFKA][BYTE_RATE] * MB)
        columns[KAFKA_REUSING] = partial(runs.measure, KAFKA, keys, rate)
    trial.take_turns(columns)
    synced = {**_lasting(FLAT_OUT_SECONDS), **SYNCED_TOPIC}
    trial.add_synced_round(partial(runs.measure, KAFKA, synced, rate))


GOALS = [
    Goal(BYTE_RATE, "1.5x", AtLeast(1.5), limits=[limits.disk_writes(NODES)]),
    LOWER_P99,
    Goal(BROKER_CPU),
]
KEYED = Workload("replicated-keyed", partial(_replicated, "keyed"), GOALS)
BULK = Workload("replicated-bulk", partial(_replicated, "bulk"), GOALS)
