"""A reader just behind the writer gets the right bytes, from blocks that are still changing."""

import random

import pytest

from numbered import NumberedProducer
from testbed import topics
from testbed.consuming import assigned_consumer, take
from testbed.units import KIB

PARTITIONS = 2
BURSTS = 200


@pytest.mark.any_broker
@pytest.mark.parametrize("splice", ["true", "false"], ids=["splice", "read"])
@pytest.mark.parametrize("tail_cache_bytes", [0, 64 * KIB])
def test_a_reader_follows_the_active_segment(any_broker, cleanup, splice, tail_cache_bytes):
    settings = {"tail.cache.bytes": tail_cache_bytes, "fetch.splice.enable": splice}
    address = any_broker(cleanup, settings)
    topic = topics.create(address, "followed", PARTITIONS)
    producer = NumberedProducer(address, topic, PARTITIONS, {"linger.ms": 0, "retries": 0})
    chance = random.Random(0)
    reached = [0] * PARTITIONS

    # Small fetches and no reading ahead, or the library would never let the reader fall behind.
    no_hurry = {"max.partition.fetch.bytes": 256 * KIB, "queued.min.messages": 1}
    with assigned_consumer(address, topic, dict(enumerate(reached)), no_hurry) as consumer:
        for _ in range(BURSTS):
            for _ in range(chance.choice([1, 2, 10, 60])):
                producer.send(chance.randrange(PARTITIONS))
            lag = chance.choice([0, 0, 5, 100])
            producer.check(take(consumer, sum(producer.sent) - sum(reached) - lag), reached)
            producer.poll(0)
        producer.flush()
        producer.check(take(consumer, sum(producer.sent) - sum(reached)), reached)
    assert reached == producer.sent
