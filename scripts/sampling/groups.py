"""The sample's groups: one of each protocol with a member, and two with only offsets."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from sampling.writer import Transactor, Writer
from testbed.waiting import DEADLINE_SECONDS, attempts

_TOPIC = "codecs"


def _consumer(writer: Writer, group: str, settings: Mapping[str, object]) -> Consumer:
    return Consumer({**writer.settings, "group.id": group, "enable.auto.commit": False, **settings})


def _noted(writer: Writer, group: str) -> dict[str, Any]:
    empty = {"protocol": "classic", "members": {}, "offsets": {}, "pending_offsets": {}}
    return writer.contents.groups.setdefault(group, empty)


def _offsets(offset: int, metadata: str) -> list[TopicPartition]:
    return [TopicPartition(_TOPIC, partition, offset, metadata) for partition in (0, 3)]


def describe(offsets: list[TopicPartition]) -> dict[str, list[object]]:
    return {f"{it.topic}-{it.partition}": [it.offset, it.metadata] for it in offsets}


def commit_alone(writer: Writer, group: str) -> None:
    consumer, offsets = _consumer(writer, group, {}), _offsets(1, "without a member")
    consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()
    _noted(writer, group)["offsets"] = describe(offsets)


def commit_in_transaction(
    writer: Writer, transactor: Transactor, group: str, offset: int, noted_as: str | None
) -> None:
    consumer, offsets = _consumer(writer, group, {}), _offsets(offset, "in a transaction")
    metadata = consumer.consumer_group_metadata()
    transactor.producer.send_offsets_to_transaction(offsets, metadata, DEADLINE_SECONDS)
    consumer.close()
    if noted_as:
        _noted(writer, group)[noted_as] = describe(offsets)


def join(writer: Writer, protocol: str) -> Consumer:
    """The member stays for as long as the result is not closed."""
    group = f"{protocol}-group"
    settings: dict[str, object] = {"group.protocol": protocol, "group.instance.id": "static"}
    if protocol == "classic":
        settings["session.timeout.ms"] = 300_000
    consumer = _consumer(writer, group, settings)
    consumer.subscribe([_TOPIC if protocol == "classic" else f"^{_TOPIC[:-1]}.*"])
    for _ in attempts(f"the partitions of {group}"):
        consumer.poll(0.02)
        if len(consumer.assignment()) == len(writer.contents.topics[_TOPIC]["ends"]):
            break
    offsets = _offsets(2, f"by a {protocol} member")
    consumer.commit(offsets=offsets, asynchronous=False)
    members = {consumer.memberid(): sorted(describe(consumer.assignment()))}
    _noted(writer, group).update(protocol=protocol, members=members, offsets=describe(offsets))
    return consumer
