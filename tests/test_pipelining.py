"""Without idempotence, only the broker keeps a connection's batches in order."""

import pytest

from numbered import NumberedProducer
from testbed import topics
from testbed.consuming import read_all
from testbed.raw_client import RawClient
from testbed.units import MIB

PARTITIONS = 4
RECORDS_PER_PARTITION = 60
# One record in this many is large, and takes the broker far longer to check than those after it.
LARGE_EVERY = 10


def value(partition, number):
    line = f"partition {partition}, record {number}\n".encode()
    return line * (3 * MIB // len(line)) if number % LARGE_EVERY == 0 else line


@pytest.mark.any_broker
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_tiny_batches_do_not_overtake_large_compressed_ones(any_broker, cleanup, codec):
    address = any_broker(cleanup)
    topic = topics.create(address, "pipelined", PARTITIONS)
    settings = {
        "enable.idempotence": False,
        "max.in.flight": 1000,
        "retries": 0,
        "batch.num.messages": 1,
        "compression.type": codec,
        "message.max.bytes": 4 * MIB,
    }
    producer = NumberedProducer(address, topic, PARTITIONS, settings, value)
    for _ in range(RECORDS_PER_PARTITION):
        for partition in range(PARTITIONS):
            producer.send(partition)
    producer.flush()

    producer.check_all(read_all(address, topic, PARTITIONS))
    with RawClient(address) as client:
        for stored in client.stored_batches(topic, range(PARTITIONS)).values():
            assert len(stored) == RECORDS_PER_PARTITION
            assert {batch.codec for batch in stored[::LARGE_EVERY]} == {codec}
