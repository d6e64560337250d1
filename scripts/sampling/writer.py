"""Clients that note in the description whatever the node acknowledges."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from sampling import producer_ids
from sampling.contents import Contents, Record, shown
from testbed import topics
from testbed.raw_client import PartitionError, RawClient
from testbed.waiting import DEADLINE_SECONDS, wait_for

_FIRST_TIMESTAMP = 1_750_000_000_000


class Writer:
    def __init__(self, address: str) -> None:
        self.address = address
        self.contents = Contents()
        # The node is stopped and killed under its clients, which is nothing to log.
        self.settings: dict[str, Any] = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.settings)
        self._timestamp = _FIRST_TIMESTAMP

    def create(self, topic: str, partitions: int, settings: Mapping[str, object]) -> None:
        own = {name: str(value) for name, value in {"retention.ms": -1, **settings}.items()}
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=own)])[topic].result()
        self.contents.topics[topic] = {"settings": own, "starts": [], "ends": []}
        self._note_partitions(topic, partitions)

    def grow(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._note_partitions(topic, partitions)

    def _note_partitions(self, topic: str, partitions: int) -> None:
        for name in ("starts", "ends"):
            offsets = self.contents.topics[topic][name]
            offsets += [0] * (partitions - len(offsets))
        self.wait_for_ends(topic)

    def alter(self, topic: str, settings: Mapping[str, object]) -> None:
        topics.alter(self.address, topic, settings)
        self.contents.topics[topic]["settings"] |= {k: str(v) for k, v in settings.items()}

    def delete(self, topic: str) -> None:
        topics.delete(self.address, topic)
        del self.contents.topics[topic]
        self.forget(self.records_of(topic))

    def records_of(self, topic: str) -> list[Record]:
        return [record for record in self.contents.records if record.topic == topic]

    def forget(self, gone: Sequence[Record]) -> None:
        self.contents.records = [it for it in self.contents.records if it not in gone]

    def wait_for_ends(self, topic: str) -> None:
        wanted = dict(enumerate(self.contents.topics[topic]["ends"]))

        def are_reached() -> bool:
            try:
                return topics.offsets(self.address, topic, RawClient.end_offsets) == wanted
            except PartitionError:
                return False

        wait_for(f"{topic} to end at {wanted}", are_reached)

    def producer(self, settings: Mapping[str, object] | None = None) -> Producer:
        return Producer({**self.settings, **(settings or {})})

    def send(
        self,
        producer: Producer,
        place: tuple[str, int],
        pairs: Sequence[tuple[bytes | None, bytes | None]],
        headers: Sequence[tuple[str, bytes | None]] = (),
    ) -> list[Record]:
        """Returns once these keys and values are acknowledged."""
        (topic, partition), acknowledged = place, list[Message]()
        # Or its first record would leave alone.
        producer.list_topics(topic, DEADLINE_SECONDS)
        timestamps = [self._next_timestamp() for _ in pairs]
        for (key, value), timestamp in zip(pairs, timestamps, strict=True):
            producer.produce(
                topic,
                value,
                key,
                partition,
                on_delivery=lambda _, message: acknowledged.append(message),
                timestamp=timestamp,
                headers=list(headers),
            )
        producer.flush(DEADLINE_SECONDS)
        records = []
        for (key, value), timestamp, message in zip(pairs, timestamps, acknowledged, strict=True):
            if (offset := message.offset()) is None or message.error():
                raise KafkaException(message.error())
            noted = [[name, shown(data)] for name, data in headers]
            records.append(Record(*place, offset, timestamp, shown(key), shown(value), noted))
            self._note(records[-1])
        return records

    def send_as_new_producer(self, topic: str, partition: int) -> None:
        """Three batches of an idempotent producer."""
        producer_id = producer_ids.new_id(self.address)
        with RawClient(self.address) as client:
            for sequence in range(3):
                value, timestamp = f"batch {sequence} of {producer_id}", self._next_timestamp()
                batch = producer_ids.batch(producer_id, sequence, value, timestamp)
                answer = client.produce(topic, {partition: batch})[partition]
                if answer.error:
                    raise PartitionError(topic, partition, answer.error)
                self._note(Record(topic, partition, answer.base_offset, timestamp, None, value, []))
        place = {"topic": topic, "partition": partition, "offset": answer.base_offset}
        self.contents.producers.append({"id": producer_id, "sequence": sequence, **place})

    def _next_timestamp(self) -> int:
        self._timestamp += 1000
        return self._timestamp

    def _note(self, record: Record) -> None:
        self.contents.records.append(record)
        self.contents.topics[record.topic]["ends"][record.partition] = record.offset + 1


class Transactor:
    """A transactional producer. Each transaction has a record in every partition of its topic."""

    def __init__(self, writer: Writer, name: str, topic: str) -> None:
        self._writer, self._name, self._topic = writer, name, topic
        self._open: list[Record] = []
        told: dict[str, Any] = {}
        self.producer = writer.producer(
            {
                "transactional.id": name,
                "transaction.timeout.ms": 900_000,
                "statistics.interval.ms": 20,
                "stats_cb": lambda text: told.update(json.loads(text)["eos"]),
            }
        )
        self.producer.init_transactions(DEADLINE_SECONDS)

        def knows_its_id() -> bool:
            self.producer.poll(0)
            return bool(told.get("producer_id", -1) >= 0)

        wait_for(f"the producer id of {name}", knows_its_id)
        self._noted = {field: told[field] for field in ("producer_id", "producer_epoch")}
        self._noted["state"] = "Empty"
        writer.contents.transactions[name] = self._noted

    def write(self, text: str) -> None:
        if not self._open:
            self.producer.begin_transaction()
        for partition in range(len(self._writer.contents.topics[self._topic]["ends"])):
            pair = (self._name.encode(), text.encode())
            self._open += self._writer.send(self.producer, (self._topic, partition), [pair])
        self._mark("open", "Ongoing")

    def commit(self) -> None:
        self.producer.commit_transaction(DEADLINE_SECONDS)
        self._end("committed", "CompleteCommit")

    def abort(self) -> None:
        self.producer.abort_transaction(DEADLINE_SECONDS)
        self._end("aborted", "CompleteAbort")

    def _end(self, fate: str, state: str) -> None:
        self._mark(fate, state)
        self._open = []
        # Each marker takes an offset.
        noted = self._writer.contents.topics[self._topic]
        noted["ends"] = [end + 1 for end in noted["ends"]]
        self._writer.wait_for_ends(self._topic)

    def _mark(self, fate: str, state: str) -> None:
        self._noted["state"] = state
        for record in self._open:
            record.transaction = fate
