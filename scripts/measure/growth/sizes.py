"""Ten times the partitions, connections, segments or log, under the same requests at the same rate.

Flat out, more of anything would put more in flight, and the larger flushes would hide a cost.
"""

from measure.figures import RECORD_RATE
from measure.growth.comparison import COST, Comparison
from measure.rounds import BROKER_BUSY, CORELOG, GENERATOR_BUSY, Figure, Figures, InvalidRunError
from measure.suite import load
from measure.suite.traffic import rates
from measure.suite.trial import Keys, Trial
from testbed import topics
from testbed.units import GIB, MB, MIB

BYTES_PER_SECOND, QUICK_BYTES_PER_SECOND = 100 * MB, 10 * MB
# One record in each request, so that requests are alike and evenly spaced however many partitions
# and producers share the rate. Producers that filled batches would all send at the same moment.
REQUESTS = {"record_size": "16KiB", "batch_size": "16KiB", "request_size": "16KiB", "linger": "0s"}
# Each has five requests in flight, and with few the wait for syncs would hold the rate down.
LEAST_PRODUCERS = 50
LEAD_IN_SECONDS, QUICK_SECONDS = 1.0, 0.5
# Written first: it pays for the first touch of the node's memory, and of each partition.
LEAST_LOG_BYTES = GIB // 2
SEGMENTED_LOG_BYTES = GIB
DEFAULT_SEGMENT_BYTES = GIB
QUICK_LOG_DIVISOR = 64

SEGMENTS = Figure("segments before the run", 0)


def _measure(
    trial: Trial,
    partitions: int = 16,
    producers: int = LEAST_PRODUCERS,
    log_bytes: int = LEAST_LOG_BYTES,
    segment_bytes: int = DEFAULT_SEGMENT_BYTES,
) -> Figures:
    rate = QUICK_BYTES_PER_SECOND if trial.quick else BYTES_PER_SECOND
    log_bytes //= QUICK_LOG_DIVISOR if trial.quick else 1
    seconds = QUICK_SECONDS if trial.quick else load.lap_bytes(trial) / rate
    filling: Keys = {
        "partitions": partitions,
        "total": log_bytes,
        "warm_up": "0s",
        "topic.segment.bytes": segment_bytes,
    }
    steady: Keys = {
        **REQUESTS,
        "partitions": partitions,
        "producers": producers,
        "rate": f"{rate // MB}MB/s",
        "warm_up": load.as_time(QUICK_SECONDS if trial.quick else LEAD_IN_SECONDS),
        "duration": load.as_time(seconds),
    }
    trial.arena.require_room(GIB, copies=log_bytes // GIB + 2)
    with trial.arena.session.broker(CORELOG, {}) as broker:
        trial.run(broker, "bulk", filling, "--keep-topic", part="filling")
        (topic,) = topics.names(broker.address)
        # So that the segments differ in number, and not in how often they roll.
        topics.alter(broker.address, topic, {"segment.bytes": DEFAULT_SEGMENT_BYTES})
        segments = len(list(broker.data_dir.glob(broker.topic_files)))
        outcome = trial.run(broker, "bulk", steady, "--reuse-topic", topic)
    if not outcome["pace"]["kept_up"] and not trial.quick:
        raise InvalidRunError(f"the node did not keep up with {rate // MB} MB/s")
    found = rates(outcome)
    return {
        COST: 1e6 * load.cpu_seconds(outcome["watched"]) / outcome["produced"]["records"],
        SEGMENTS: segments,
        **{it: found[it] for it in (RECORD_RATE, BROKER_BUSY, GENERATOR_BUSY)},
    }


def _segments(trial: Trial, count: int) -> Figures:
    return _measure(
        trial, log_bytes=SEGMENTED_LOG_BYTES, segment_bytes=SEGMENTED_LOG_BYTES // count
    )


COMPARISONS = [
    Comparison("partitions", "partitions", (100, 1000), lambda it, n: _measure(it, partitions=n)),
    Comparison(
        "connections",
        "producers' connections",
        (LEAST_PRODUCERS, 10 * LEAST_PRODUCERS),
        lambda it, n: _measure(it, producers=n),
    ),
    Comparison("segments", "segments, in a log of 1 GiB", (100, 1000), _segments),
    Comparison("log", "MiB of log", (512, 5120), lambda it, n: _measure(it, log_bytes=n * MIB)),
]
