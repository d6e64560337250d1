"""The workloads in which old data is read or deleted while producers go on at a fixed rate."""

import shlex
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial

from measure.brokers import Broker
from measure.ratios import AtLeast, Under
from measure.rounds import KAFKA, Figure, Figures, InvalidRunError
from measure.suite import evict, limits
from measure.suite.arena import turn
from measure.suite.load import Load, shape_of, usage
from measure.suite.traffic import LOWER_P999, latencies
from measure.suite.trial import SYNCED_TOPIC, Goal, Keys, Trial, Workload
from testbed import procfs, topics
from testbed.raw_client import RawClient
from testbed.units import GIB, MB, MIB

BACKLOG_BYTES, QUICK_BACKLOG_BYTES = 8 * GIB, 128 * MIB
# What the producers may add during the run.
BACKLOG_GROWTH = 1.5
DRAIN_RATE = Figure("drain MB/s", 0, max)
CALM_P99 = Figure("producers' p99 before the drain, ms", 2, min)
DRAIN_P99 = Figure("producers' p99 in the drain, ms", 2, min)
P99_RISE = Figure("producers' p99, drain / calm", 2, min)
FROM_DISK = Figure("MB that the broker read from disk", 0)

# Deletion begins about eight seconds in, and then each partition rolls every three.
RETENTION_KEYS = {
    "rate": "100MB/s",
    "warm_up": "10s",
    "duration": "40s",
    "topic.segment.bytes": 16 * MIB,
    "topic.retention.bytes": 32 * MIB,
}
QUICK_RETENTION_KEYS = {
    "rate": "20MB/s",
    "partitions": 2,
    "warm_up": "1s",
    "duration": "3s",
    "topic.segment.bytes": 4 * MIB,
    "topic.retention.bytes": 16 * MIB,
}
SPANS = 5
UNEVENNESS = Figure("p99.9 over time, worst fifth / median fifth", 2, min)
WORST_SECOND = Figure("p99.9 in the worst second, ms", 2, min)


def _drain(trial: Trial, broker: Broker, more: Keys) -> Figures:
    size = QUICK_BACKLOG_BYTES if trial.quick else BACKLOG_BYTES
    trial.arena.require_room(int(size * BACKLOG_GROWTH))
    keys = {"backlog": size, "warm_up": "1s", "duration": "1s" if trial.quick else "5s"}
    command = shlex.join([sys.executable, "-m", evict.__name__, str(broker.data_dir)])
    with turn(broker):
        read_before = procfs.disk_read_bytes(broker.pid)
        outcome = trial.run(broker, "backlog", {**keys, **more}, "--before-drain", command)
        from_disk = procfs.disk_read_bytes(broker.pid) - read_before
    trial.shape = f"{size / GIB:g} GiB from a cold cache, {shape_of(outcome)}"
    backlog = outcome["backlog"]
    calm, draining = backlog["calm_produce_latency"]["p99_ms"], outcome["produce_latency"]["p99_ms"]
    return {
        DRAIN_RATE: backlog["drain_megabytes_per_second"],
        CALM_P99: calm,
        DRAIN_P99: draining,
        P99_RISE: draining / calm,
        FROM_DISK: from_disk / MB,
        **usage(outcome, "consumed"),
    }


def unevenness(seconds: Sequence[float]) -> float:
    """The mean of the worst of SPANS equal spans, over that of the median one."""
    count = min(SPANS, len(seconds))
    edges = [len(seconds) * index // count for index in range(count + 1)]
    means = [statistics.mean(seconds[edges[index] : edges[index + 1]]) for index in range(count)]
    return max(means) / statistics.median(means)


def _retain(trial: Trial, broker: Broker, more: Keys) -> Figures:
    trial.arena.require_room(2 * GIB)
    keys = QUICK_RETENTION_KEYS if trial.quick else RETENTION_KEYS
    with turn(broker):
        try:
            outcome = trial.run(broker, "retention", {**keys, **more}, "--keep-topic")
            (topic,) = topics.names(broker.address)
            with RawClient(broker.address) as client:
                starts = client.start_offsets(topic, range(int(outcome["workload"]["partitions"])))
        finally:
            for topic in topics.names(broker.address):
                topics.delete(broker.address, topic)
    if not all(starts.values()):
        raise InvalidRunError(f"retention deleted nothing in some partitions: {starts}")
    trial.shape = f"{keys['duration']} of rolling and deleting segments, {shape_of(outcome)}"
    samples = (sample["end_to_end_latency"] for sample in outcome["samples"])
    seconds = [sample["p999_ms"] for sample in samples if sample]
    if not seconds:
        raise InvalidRunError("it fell so far behind that nothing due in the window was read in it")
    return {UNEVENNESS: unevenness(seconds), WORST_SECOND: max(seconds), **latencies(outcome)}


def _compare(measure: Callable[[Trial, Broker, Keys], Figures], trial: Trial) -> None:
    Load(trial, "bulk").warm_kafka()
    trial.take_turns({name: partial(measure, trial, it, {}) for name, it in trial.brokers.items()})
    trial.add_synced_round(lambda: measure(trial, trial.brokers[KAFKA], SYNCED_TOPIC))


BACKLOG = Workload(
    "backlog",
    partial(_compare, _drain),
    [
        Goal(DRAIN_RATE, "1.5x", AtLeast(1.5), limits=[limits.DISK_READS]),
        Goal(P99_RISE, "under 2", value=Under(2)),
        Goal(DRAIN_P99, limits=[limits.synced_write(99)]),
    ],
)
RETENTION = Workload(
    "retention",
    partial(_compare, _retain),
    [LOWER_P999, Goal(UNEVENNESS, "flat: under 2", value=Under(2))],
)
