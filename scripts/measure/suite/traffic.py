"""The workloads that produce and consume at the tail, with every one of Kafka's columns."""

import math
from collections.abc import Callable

from measure.figures import BROKER_CPU, BYTE_RATE, MACHINE_CPU, RECORD_RATE
from measure.ratios import AtLeast, Under
from measure.rounds import KAFKA_SYNCED, Figure, Figures
from measure.suite import limits
from measure.suite.load import Load, cpu_seconds, paced, usage
from measure.suite.trial import Goal, Outcome, Trial, Workload
from testbed.units import KIB, MIB

# With these, Kafka deletes segments during a run and reuses their pages.
SEGMENT_BYTES = 16 * MIB
KEYED_SEGMENT_BYTES = MIB
SMALL_RECORD_BYTES = 100

RECORDS_PER_CPU = Figure("records per broker CPU second", 0, max)
BATCH_RATE = Figure("batches/s", 0, max)
BATCH_RECORDS = Figure("records a batch", 1)
OUT_RATE = Figure("MB/s out", 1, max)
P50, P99, P999, LONGEST = (
    Figure(f"end-to-end {name}, ms", 2, min) for name in ("p50", "p99", "p99.9", "maximum")
)


def rates(outcome: Outcome) -> Figures:
    produced = outcome["produced"]
    costs = usage(outcome)
    broker_seconds = cpu_seconds(outcome["watched"])
    return {
        BYTE_RATE: produced["megabytes_per_second"],
        RECORD_RATE: produced["records_per_second"],
        BATCH_RATE: produced["batches_per_second"],
        BATCH_RECORDS: produced["records"] / produced["batches"],
        RECORDS_PER_CPU: produced["records"] / broker_seconds if broker_seconds else math.inf,
        **costs,
    }


def end_to_end(outcome: Outcome) -> dict[Figure, float]:
    keys = {P50: "p50_ms", P99: "p99_ms", P999: "p999_ms", LONGEST: "max_ms"}
    return {figure: outcome["end_to_end_latency"][key] for figure, key in keys.items()}


def latencies(outcome: Outcome) -> Figures:
    return end_to_end(outcome) | paced(outcome) | usage(outcome)


def _fanned_out(outcome: Outcome) -> Figures:
    return {
        OUT_RATE: outcome["consumed"]["megabytes_per_second"],
        Figure("MB/s in", 1, max): outcome["produced"]["megabytes_per_second"],
        **usage(outcome, "consumed"),
    }


def _at_full_speed(
    read: Callable[[Outcome], Figures], segment_bytes: int = SEGMENT_BYTES
) -> Callable[[Trial], None]:
    return lambda trial: Load(trial, trial.name, read).compare(segment_bytes)


def _latency(trial: Trial) -> None:
    Load(trial, "bulk").warm_kafka()
    fastest = Load(trial, "latency", rates, {"rate": "max"})
    fastest.learn_rates()
    peaks = {column: fastest.measure(column)[RECORD_RATE] for column in trial.brokers}
    shown = "; ".join(f"{column}: {peak:,.0f}" for column, peak in peaks.items())
    trial.note(f"The rate is half of the lower peak in records/s. {shown}.")
    rate = math.ceil(min(peaks.values()) / 2)
    Load(trial, "latency", latencies, {"rate": rate}).compare(SEGMENT_BYTES)


LOWER_P99 = Goal(P99, "lower", Under(1), limits=[limits.synced_write(99)])
LOWER_P999 = Goal(P999, "lower", Under(1), limits=[limits.synced_write(99.9)])

BULK = Workload(
    "bulk",
    _at_full_speed(rates),
    [
        Goal(
            BYTE_RATE,
            "1.5x, or 85% of the machine's limit",
            AtLeast(1.5),
            least_share=0.85,
            limits=limits.written_and_sent(),
        ),
        Goal(BROKER_CPU, "half", Under(0.5), limits=[limits.LOOPBACK_CPU]),
        Goal(MACHINE_CPU),
    ],
)
SMALL = Workload(
    "small",
    _at_full_speed(rates),
    [
        Goal(
            RECORDS_PER_CPU,
            "2x",
            AtLeast(2),
            limits=[limits.sent_per_cpu_second(SMALL_RECORD_BYTES)],
        )
    ],
)
KEYED = Workload(
    "keyed",
    _at_full_speed(rates, KEYED_SEGMENT_BYTES),
    [
        Goal(BATCH_RATE, "3x", AtLeast(3), limits=limits.written_and_sent(KIB)),
        Goal(BATCH_RATE, "10x synced Kafka", AtLeast(10), peer=KAFKA_SYNCED),
    ],
)
LATENCY = Workload(
    "latency",
    _latency,
    [LOWER_P99, LOWER_P999, Goal(RECORD_RATE)],
)
FANOUT = Workload(
    "fanout",
    _at_full_speed(_fanned_out),
    [
        Goal(OUT_RATE, "1.5x", AtLeast(1.5), limits=[limits.LOOPBACK]),
        Goal(BROKER_CPU, "1.5x less", Under(1 / 1.5), limits=[limits.LOOPBACK_CPU]),
    ],
)
