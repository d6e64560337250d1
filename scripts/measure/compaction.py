"""One compaction of a log of many small keys: its rate, its cost, and the check of its result.

Both brokers may take several passes, and each counts the bytes of a pass in its own way. So the
rate is taken from outside: the log's size, over the time from setting `cleanup.policy=compact`
until a consumer finds the last outdated record gone. The brokers' own times are shown beside it.
"""

import os
import re
import time

from measure import load_program
from measure.brokers import Broker
from measure.rounds import Figure, Figures
from testbed import batches, procfs, topics
from testbed.raw_client import RawClient
from testbed.units import MB, MIB
from testbed.waiting import wait_for

RATE = Figure("MB/s", 1, max)
SECONDS = Figure("seconds", 1)
LOGGED_SECONDS = Figure("seconds by the broker's own log", 1)
BROKER_CPU = Figure("broker CPU seconds", 1, min)
PEAK_MEMORY = Figure("peak resident MiB", 0)
LOG_SIZE = Figure("MB before", 0)

# Several segments, so that a pass need not rewrite what it has not yet indexed.
SEGMENT_BYTES = 64 * MIB
WEEK_MS = 7 * 24 * 3600 * 1000
ROLL_MS = 10


def _roll(broker: Broker, topic: str) -> None:
    """Neither broker compacts an active segment, and only an append is sure to end one."""
    topics.alter(broker.address, topic, {"segment.ms": ROLL_MS})
    with RawClient(broker.address) as client:
        # Twice, since Kafka shows a setting a moment before it applies it.
        for _ in range(2):
            time.sleep(10 * ROLL_MS / 1000)
            client.produce(topic, {0: batches.encode([b"roll"])})
    topics.alter(broker.address, topic, {"segment.ms": WEEK_MS})


def _logged_seconds(log: str) -> float:
    corelog = re.findall(r"compacted.*elapsed_ms=(\d+)", log)
    kafka = re.findall(r"MB of log processed in ([\d.]+) seconds", log)
    return sum(map(int, corelog)) / 1000 + sum(map(float, kafka))


def measure(broker: Broker, keys: int) -> Figures:
    settings = {"segment.bytes": SEGMENT_BYTES, "min.cleanable.dirty.ratio": 0}
    with broker.topic(1, settings) as topic:
        size = load_program.run(broker, "fill", topic, keys)["bytes"]
        _roll(broker, topic)
        if broker.restart:
            # So that the peak is not that of filling the log.
            broker.restart()
        os.sync()
        process = broker.lives[-1]
        log_start = len(process.log())
        cpu_before = procfs.cpu_seconds(broker.pid)

        topics.alter(broker.address, topic, {"cleanup.policy": "compact"})
        began = time.monotonic()
        load_program.run(broker, "await", topic, keys)
        seconds = time.monotonic() - began
        cpu = procfs.cpu_seconds(broker.pid) - cpu_before
        peak = procfs.peak_resident_bytes(broker.pid)

        load_program.run(broker, "check", topic, keys)
        line = "compacted|of log processed"
        wait_for("the cleaner's report", lambda: re.search(line, process.log()[log_start:]))
        logged = _logged_seconds(process.log()[log_start:])
    return {
        RATE: size / MB / seconds,
        SECONDS: seconds,
        LOGGED_SECONDS: logged,
        BROKER_CPU: cpu,
        PEAK_MEMORY: peak / MIB,
        LOG_SIZE: size / MB,
    }
