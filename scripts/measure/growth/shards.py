"""One shard against two, flat out, under requests that are encoded once and sent again and again.

The generator then needs a small part of the node's CPU, which corelog-bench does not: it compresses
or checks every batch. Each request has batches for both shards, so half of them change shards.
"""

import itertools
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from measure import brokers
from measure.brokers import Broker
from measure.figures import RECORD_RATE
from measure.growth.comparison import COST, Comparison
from measure.rounds import BROKER_BUSY, GENERATOR_BUSY, Figures, InvalidRunError
from measure.suite import load
from measure.suite.trial import Trial
from testbed import batches, procfs, topics
from testbed.raw_client import RawClient, produce_request
from testbed.units import MIB

PARTITIONS = 64
CONNECTIONS = 8
IN_FLIGHT = 8
QUICK_BYTES = 4 * MIB
# With the default, compressed text would take each run a minute to go round it five times.
JOURNAL_BYTES = 32 * MIB
RECORD_BYTES = 100
TEXT_RECORDS, WORDS_A_RECORD, VOCABULARY = 64, 16, 256


def _one_record() -> bytes:
    return batches.encode([random.randbytes(RECORD_BYTES)])


def _gzipped_text() -> bytes:
    """The node decompresses each batch to validate it."""
    chance = random.Random(0)
    words = [chance.randbytes(3).hex().encode() for _ in range(VOCABULARY)]
    values = [b" ".join(chance.choices(words, k=WORDS_A_RECORD)) for _ in range(TEXT_RECORDS)]
    return batches.encode(values, gzipped=True)


def _send(clients: Sequence[RawClient], frame: bytes, each: int) -> None:
    for turn, client in itertools.product(range(each + IN_FLIGHT), clients):
        if turn >= IN_FLIGHT:
            client.skip_reply()
        if turn < each:
            client.send(frame)


def _check(client: RawClient, topic: str, batch: bytes, count: int) -> None:
    """The answers were not read, so a refused batch shows only here."""
    (sent,) = batches.split(batch)
    ends = client.end_offsets(topic, range(PARTITIONS))
    if set(ends.values()) != {count * sent.records}:
        raise InvalidRunError(f"each partition was sent {count * sent.records} records: {ends}")
    for index, end in ends.items():
        (last,) = client.fetch(topic, {index: end - 1})[index]
        if batches.checksummed_part(last.data) != batches.checksummed_part(batch):
            raise InvalidRunError(f"the last batch of partition {index} is not what was sent")


def _drive(broker: Broker, batch: bytes, lead_in_bytes: int, run_bytes: int) -> Figures:
    topic = topics.create(broker.address, "measured", PARTITIONS)
    frame = produce_request(topic, dict.fromkeys(range(PARTITIONS), batch))
    turn_bytes = CONNECTIONS * PARTITIONS * len(batch)
    lead_in, each = (size // turn_bytes + 1 for size in (lead_in_bytes, run_bytes))

    def clocks() -> list[float]:
        return [time.monotonic(), procfs.cpu_seconds(broker.pid), time.process_time()]

    with ExitStack() as stack:
        clients = [stack.enter_context(RawClient(broker.address)) for _ in range(CONNECTIONS)]
        _send(clients, frame, lead_in)
        before = clocks()
        _send(clients, frame, each)
        seconds, node, generator = (now - then for now, then in zip(clocks(), before, strict=True))
        _check(clients[0], topic, batch, CONNECTIONS * (lead_in + each))
    records = each * CONNECTIONS * PARTITIONS * batches.split(batch)[0].records
    return {
        COST: 1e6 * node / records,
        RECORD_RATE: records / seconds,
        BROKER_BUSY: 100 * node / seconds,
        GENERATOR_BUSY: 100 * generator / seconds,
    }


def _measure(batch: Callable[[], bytes], trial: Trial, shards: int) -> Figures:
    session = trial.arena.session
    settings = {"journal.bytes": str(JOURNAL_BYTES), **session.corelog_settings}
    # A second shard has a journal of its own. Both runs are long enough to go round two.
    lap_bytes = QUICK_BYTES if trial.quick else 2 * int(settings["journal.bytes"])
    more_cpus = sorted(os.sched_getaffinity(0), reverse=True)[: shards - 1]
    with brokers.corelog(session.directory, session.broker_cpu, settings, more_cpus) as broker:
        return _drive(broker, batch(), 3 * lap_bytes, load.JOURNAL_LAPS * lap_bytes)


COMPARISONS = [
    Comparison(
        "shards-small", "shards, a record of 100 B a batch", (1, 2), partial(_measure, _one_record)
    ),
    Comparison("shards-gzip", "shards, gzipped text", (1, 2), partial(_measure, _gzipped_text)),
]
