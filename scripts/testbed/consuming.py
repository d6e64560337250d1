"""Reading assigned partitions with librdkafka, which is told to check CRCs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from testbed import topics
from testbed.raw_client import RawClient
from testbed.waiting import attempts


@contextmanager
def assigned_consumer(
    address: str,
    topic: str,
    offsets: Mapping[int, int],
    settings: Mapping[str, int | str] | None = None,
) -> Iterator[Consumer]:
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            # The library insists on a group's name. No group is joined, and nothing is committed.
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 5,
            **(settings or {}),
        }
    )
    try:
        consumer.assign([TopicPartition(topic, index, at) for index, at in offsets.items()])
        yield consumer
    finally:
        consumer.close()


def take(consumer: Consumer, count: int) -> Iterator[Message]:
    """The next `count` records. The deadline is for progress, not for the whole."""
    while count > 0:
        for _ in attempts(f"{count} more records"):
            if messages := consumer.consume(min(count, 1000), 0.05):
                break
        for message in messages:
            if error := message.error():
                raise KafkaException(error)
            yield message
        count -= len(messages)


def read_all(address: str, topic: str, partitions: int) -> Iterator[Message]:
    """Every record that the topic holds now."""
    starts = topics.offsets(address, topic, RawClient.start_offsets)
    ends = topics.offsets(address, topic, RawClient.end_offsets)
    if len(ends) != partitions:
        raise ValueError(f"{topic} has {len(ends)} partitions, not {partitions}")
    with assigned_consumer(address, topic, starts) as consumer:
        yield from take(consumer, sum(ends.values()) - sum(starts.values()))
