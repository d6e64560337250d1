"""Retention and compaction, as librdkafka sees them, through kill -9."""

import random
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Producer

from numbered import NumberedProducer
from testbed import topics
from testbed.batches import CODECS
from testbed.consuming import assigned_consumer, read_all
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB
from testbed.waiting import DEADLINE_SECONDS, attempts, wait_for

EAGER_CLEANING = {"log.retention.check.interval.ms": 100, "log.cleaner.backoff.ms": 50}
RETENTION_BYTES = 3 * MIB
KEYS = 500


def offsets(address, topic):
    """Those that partition 0 spans."""
    with RawClient(address) as client:
        return range(client.start_offsets(topic, [0])[0], client.end_offsets(topic, [0])[0])


def stored_bytes(node):
    total = 0
    for path in node.data_dir.glob("topics/*/*/*.log"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def test_retention_by_size_and_by_time_holds_through_a_kill(new_node, cleanup):
    node = new_node(cleanup, EAGER_CLEANING).start()
    topic = topics.create(node.address, "retained", 1, {"segment.bytes": MIB})
    producer = NumberedProducer(
        node.address,
        topic,
        1,
        {"enable.idempotence": True, "batch.size": 100 * KIB, "reconnect.backoff.max.ms": 100},
        lambda _, number: random.Random(number).randbytes(10 * KIB),
    )
    for _ in range(1200):
        producer.send(0)
    producer.flush()
    topics.alter(node.address, topic, {"retention.bytes": RETENTION_BYTES})

    # Whole segments go, so up to one more than the limit stays.
    def is_trimmed():
        return len(offsets(node.address, topic)) * 10 * KIB < RETENTION_BYTES + MIB

    wait_for("retention by size", is_trimmed)
    kept = offsets(node.address, topic)
    assert len(kept) * 10 * KIB > 0.99 * RETENTION_BYTES
    node.kill()
    node.start()
    assert offsets(node.address, topic) == kept
    reached = [kept.start]
    producer.check(read_all(node.address, topic, 1), reached)
    assert reached == [1200]

    topics.alter(node.address, topic, {"retention.ms": 1})
    wait_for("retention by time", lambda: not offsets(node.address, topic))
    topics.alter(node.address, topic, {"retention.ms": -1})
    node.kill()
    node.start()
    wait_for("the files to go", lambda: stored_bytes(node) < 2 * MIB)
    # The producer checks that this record gets the next offset, although the log is empty.
    producer.send(0)
    producer.flush()
    assert [message.offset() for message in read_all(node.address, topic, 1)] == [1200]


def read_compacted(address, topic):
    """(key, value) by offset, up to the end of the partition."""
    found = {}
    with assigned_consumer(address, topic, {0: 0}, {"enable.partition.eof": True}) as consumer:
        for _ in attempts(f"the end of {topic}"):
            for message in consumer.consume(1000, 0.05):
                if not (error := message.error()):
                    assert message.offset() > next(reversed(found), -1)
                    found[message.offset()] = (message.key(), message.value())
                elif error.code() == KafkaError._PARTITION_EOF:
                    return found
                else:
                    raise KafkaException(error)
    raise AssertionError("attempts ends by raising")


def test_compaction_keeps_the_last_value_of_each_key_through_kills(new_node, cleanup):
    node = new_node(cleanup, EAGER_CLEANING).start()
    settings = {
        "cleanup.policy": "compact",
        "segment.bytes": MIB,
        "segment.ms": 200,
        "min.cleanable.dirty.ratio": 0,
    }
    topic = topics.create(node.address, "compacted", 1, settings)
    chance = random.Random()
    # (key, value), by offset.
    written = []

    def write(records, codec):
        producer = Producer(
            {"bootstrap.servers": node.address, "compression.type": codec, "batch.size": 64 * KIB}
        )
        errors = []
        for key, value in records:
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
        producer.flush(DEADLINE_SECONDS)
        assert errors == [None] * len(records)
        written.extend(records)

    def last_of_each_key():
        return set({key: offset for offset, (key, _) in enumerate(written)}.values())

    def live():
        return {offset for offset in last_of_each_key() if written[offset][1] is not None}

    def read_and_check():
        found = read_compacted(node.address, topic)
        assert all(written[offset] == record for offset, record in found.items())
        assert live() <= found.keys()
        return found

    def random_record():
        is_tombstone = chance.randrange(10) == 0
        value = None if is_tombstone else chance.randbytes(KIB).hex().encode()
        return b"key %d" % chance.randrange(KEYS), value

    # Each kill comes just after segments have rolled, when the cleaner has work.
    for codec in CODECS:
        write([random_record() for _ in range(2000)], codec)
        node.kill()
        node.start()
        assert last_of_each_key() <= read_and_check().keys(), "a tombstone went too soon"

    topics.alter(node.address, topic, {"delete.retention.ms": 0})
    # The active segment is not compacted, so records with new keys go on until it has rolled.
    for _ in attempts("old values and tombstones to go"):
        write([(b"filler %d" % len(written), b"value")], "none")
        if read_and_check().keys() == live():
            break
    node.kill()
    node.start()
    assert read_and_check().keys() == live()
