"""Four real clients each read what all four wrote, by every way that a fetch can take."""

import itertools
import random
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest

from clients.confluent import Confluent
from clients.java import Java
from clients.kafka_python import KafkaPython
from clients.kcat import Kcat
from clients.record import CREATE_TIME, LOG_APPEND_TIME, Record
from testbed import topics
from testbed.batches import CODECS
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB

CLIENTS = ("kcat", "confluent-kafka", "kafka-python", "java")
# Clients send a batch as it is if compression gains nothing, so every record has some slack.
SLACK = ("slack", b"a" * 500)
HEADERS = (SLACK, ("twice", b"1"), ("twice", b"2"), ("empty", b""), ("null", None), ("ключ", b"v"))


@dataclass(frozen=True)
class Written:
    topic: str
    timestamp_type: str
    records: list[Record]
    # When the writing began and ended.
    time_span_ms: range


def now_ms():
    return time.time_ns() // 1_000_000


def sample_records():
    """About 200 KiB that no codec shrinks, so that a partition is worth splicing."""
    chance = random.Random(0)
    contents = [(b"key %d" % i, chance.randbytes(5 * KIB), (SLACK,)) for i in range(40)]
    for value, key in itertools.product([bytes(range(256)), b"", None], [None, b"", b"\0\xff"]):
        contents.append((key, value, HEADERS))
    contents.append((b"no headers", b"a" * 500, ()))
    # Timestamps are out of order, and recent enough for any retention.
    now = now_ms()
    return [Record(*content, now - chance.randrange(60_000, 3_600_000)) for content in contents]


def write_with_every_client(address, clients):
    written = []
    for name, client in clients.items():
        kinds = {
            topics.create(
                address, f"{name}-{kind}", len(CODECS), {"message.timestamp.type": kind}
            ): kind
            for kind in (CREATE_TIME, LOG_APPEND_TIME)
        }
        records = [client.expressible(record) for record in sample_records()]
        began = now_ms()
        client.write(address, list(kinds), records)
        span = range(began, now_ms() + 1)
        written += [Written(topic, kind, records, span) for topic, kind in kinds.items()]
    return written


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    java = Java(tmp_path_factory.mktemp("java"))
    return dict(zip(CLIENTS, [Kcat(), Confluent(), KafkaPython(), java], strict=True))


@pytest.fixture(
    scope="module", params=[pytest.param("tail", marks=pytest.mark.any_broker), "splice", "read"]
)
def filled_broker(request, clients, any_broker, new_node):
    """An address and what was written to it, in the tail cache or only on disk."""
    with ExitStack() as stack:
        if request.param == "tail":
            address = any_broker(stack, {"tail.cache.bytes": 32 * MIB})
            yield address, write_with_every_client(address, clients)
            return
        splice = "true" if request.param == "splice" else "false"
        node = new_node(stack, {"fetch.splice.enable": splice}).start()
        written = write_with_every_client(node.address, clients)
        node.stop()
        yield node.start().address, written


@pytest.mark.parametrize("reader", CLIENTS)
def test_a_client_reads_what_every_client_wrote(filled_broker, clients, reader):
    address, written = filled_broker
    partitions = list(itertools.product(written, range(len(CODECS))))
    ends = {(each.topic, partition): len(each.records) for each, partition in partitions}
    found = clients[reader].read(address, ends)

    assert {partition: len(records) for partition, records in found.items()} == ends
    for each, partition in partitions:
        where = f"{each.topic}, {CODECS[partition]}"
        pairs = zip(each.records, found[each.topic, partition], strict=True)
        for offset, (sent, read) in enumerate(pairs):
            expected = replace(sent, offset=offset, timestamp_type=each.timestamp_type)
            if each.timestamp_type == LOG_APPEND_TIME or sent.timestamp_ms is None:
                assert read.timestamp_ms in each.time_span_ms, where
                expected = replace(expected, timestamp_ms=read.timestamp_ms)
            assert read == expected, where


def test_batches_are_stored_with_the_codec_that_was_asked_for(filled_broker):
    """librdkafka silently stops compressing if it dislikes the broker's API versions."""
    address, written = filled_broker
    with RawClient(address) as client:
        for each in written:
            stored = client.stored_batches(each.topic, range(len(CODECS)))
            for partition, codec in enumerate(CODECS):
                assert {batch.codec for batch in stored[partition]} == {codec}, each.topic
