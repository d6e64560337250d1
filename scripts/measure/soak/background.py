"""The loads beside the timed ones. Each runs until it is stopped, and returns what it did."""

import random
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from threading import Event

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from measure.rounds import InvalidRunError
from testbed import batches, topics
from testbed.consuming import assigned_consumer
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB
from testbed.waiting import DEADLINE_SECONDS, attempts

KEYS = 5000
KEY_PARTITIONS = 4
KEY_TICK_SECONDS = 0.1
KEYS_PER_TICK = 100
KEY_VALUE_BYTES = 512
TOMBSTONE_SHARE = 0.05
COMPACTED_SETTINGS = {
    "cleanup.policy": "compact",
    "segment.bytes": MIB,
    # So that the group reads every record before it can go.
    "min.compaction.lag.ms": 10_000,
    "delete.retention.ms": 10_000,
}

LAGGING_TICK_SECONDS = 10
LAGGING_FETCHES = 32

CHURN_TICK_SECONDS = 2
CHURN_PARTITIONS = 8
CHURN_CONNECTIONS = 16


def _ticks(stop: Event, seconds: float) -> Iterator[None]:
    """At a fixed rate. Ticks that were missed follow at once."""
    due = time.monotonic()
    while not stop.wait(max(due - time.monotonic(), 0)):
        yield
        due += seconds


def _digest(message: Message) -> int:
    if error := message.error():
        raise InvalidRunError(f"the compacted topic gave an error: {error}")
    whole = (message.partition(), message.offset(), message.key(), message.value())
    return zlib.crc32(repr(whole).encode())


class Compacted:
    """Overwrites and deletes a fixed set of keys, while a group reads them and commits."""

    def __init__(self, address: str) -> None:
        self._address = address
        self.topic = topics.create(address, "compacted", KEY_PARTITIONS, COMPACTED_SETTINGS)
        self._latest: dict[bytes | None, bytes | None] = {}
        self._errors: list[KafkaError] = []
        self._acknowledged = self._read = self._commits = 0
        # The digests of what was acknowledged, less those of what was read.
        self._balance = 0

    def run(self, stop: Event) -> str:
        chance, client = random.Random(0), {"bootstrap.servers": self._address}
        producer = Producer({**client, "enable.idempotence": True})
        group = {
            "group.id": "soak",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
        }
        with closing(Consumer(client | group)) as member:
            member.subscribe([self.topic])
            for _ in _ticks(stop, KEY_TICK_SECONDS):
                for _ in range(KEYS_PER_TICK):
                    is_deleted = chance.random() < TOMBSTONE_SHARE
                    value = None if is_deleted else chance.randbytes(KEY_VALUE_BYTES)
                    key = b"%d" % chance.randrange(KEYS)
                    producer.produce(self.topic, value, key, on_delivery=self._on_delivery)
                producer.poll(0)
                self._consume(member, 0)
            if producer.flush(DEADLINE_SECONDS) or self._errors:
                raise InvalidRunError(f"not every key was acknowledged: {self._errors[:1]}")
            for _ in attempts("the group to read every key"):
                if self._read >= self._acknowledged:
                    break
                self._consume(member, KEY_TICK_SECONDS)
            partitions = [TopicPartition(self.topic, index) for index in range(KEY_PARTITIONS)]
            committed = member.committed(partitions, DEADLINE_SECONDS)
        if self._read != self._acknowledged or self._balance:
            raise InvalidRunError("the group read other records than were acknowledged")
        ends = topics.offsets(self._address, self.topic, RawClient.end_offsets)
        if {each.partition: each.offset for each in committed} != ends:
            raise InvalidRunError(f"the group committed {ends}, and has {committed}")
        return (
            f"compacted: {self._acknowledged:,} records were acknowledged and read by a group, with"
            f" {self._commits:,} commits. {self._check_survivors(ends):,} are left, with the last"
            " value of every key."
        )

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._errors.append(error)
            return
        self._latest[message.key()] = message.value()
        self._acknowledged += 1
        self._balance += _digest(message)

    def _consume(self, member: Consumer, seconds: float) -> None:
        if messages := member.consume(10 * KEYS_PER_TICK, seconds):
            self._read += len(messages)
            self._balance -= sum(map(_digest, messages))
            member.commit(asynchronous=False)
            self._commits += 1

    def _check_survivors(self, ends: dict[int, int]) -> int:
        found, count = {}, 0
        unread: set[tuple[int | None, int | None]] = {(i, end - 1) for i, end in ends.items()}
        with assigned_consumer(self._address, self.topic, dict.fromkeys(ends, 0)) as reader:
            for _ in attempts("the end of the compacted topic"):
                for message in reader.consume(1000, KEY_TICK_SECONDS):
                    _digest(message)
                    found[message.key()], count = message.value(), count + 1
                    unread.discard((message.partition(), message.offset()))
                if not unread:
                    break
        if wrong := [key for key, value in self._latest.items() if found.get(key) != value]:
            raise InvalidRunError(f"{len(wrong)} keys lack their last values, such as {wrong[0]!r}")
        if count > self._acknowledged / 2:
            raise InvalidRunError(f"compaction left {count} of {self._acknowledged} records")
        return count


def lag(address: str, topic: str, partitions: int, stop: Event) -> str:
    """Reads from a quarter of the way into a partition: far behind the cache, and not yet due."""
    read_bytes = 0
    for turn, _ in enumerate(_ticks(stop, LAGGING_TICK_SECONDS)):
        index = turn % partitions
        with RawClient(address) as client:
            start = client.start_offsets(topic, [index])[index]
            if start == 0:
                continue
            offset = start + (client.end_offsets(topic, [index])[index] - start) // 4
            for _ in range(LAGGING_FETCHES):
                for batch in client.fetch(topic, {index: offset})[index]:
                    if not batch.base_offset <= offset < batch.base_offset + batch.records:
                        raise InvalidRunError(f"the lagging reader missed offset {offset}")
                    offset = batch.base_offset + batch.records
                    read_bytes += len(batch.data)
    if not read_bytes:
        raise InvalidRunError("the lagging reader read nothing")
    return f"lagging: {read_bytes / MIB:,.0f} MiB of old records were read."


def churn(address: str, stop: Event) -> str:
    """Makes a topic, writes and reads it on new connections, and deletes it."""
    chance, count = random.Random(0), 0
    for _ in _ticks(stop, CHURN_TICK_SECONDS):
        topic = topics.create(address, "passing", CHURN_PARTITIONS)
        with ExitStack() as stack:
            for number in range(CHURN_CONNECTIONS):
                client, index = stack.enter_context(RawClient(address)), number % CHURN_PARTITIONS
                sent = batches.encode([chance.randbytes(4 * KIB)])
                answer = client.produce(topic, {index: sent})[index]
                if answer.error:
                    raise InvalidRunError(f"a produce to {topic} got error {answer.error}")
                found = client.fetch(topic, {index: answer.base_offset})[index]
                stored = [batches.checksummed_part(batch.data) for batch in found]
                if stored != [batches.checksummed_part(sent)]:
                    raise InvalidRunError(f"{topic} did not give back what it acknowledged")
        topics.delete(address, topic)
        count += 1
    return f"passing: {count:,} topics and {count * CHURN_CONNECTIONS:,} connections came and went."
