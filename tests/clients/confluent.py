"""confluent-kafka: the current librdkafka."""

from collections import defaultdict

from confluent_kafka import TIMESTAMP_CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME, Producer

from clients.record import CREATE_TIME, LOG_APPEND_TIME, Record
from testbed.batches import CODECS
from testbed.consuming import read_all
from testbed.waiting import DEADLINE_SECONDS

TIMESTAMP_TYPES = {TIMESTAMP_CREATE_TIME: CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME: LOG_APPEND_TIME}


class Confluent:
    def expressible(self, record):
        return record

    def write(self, address, topics, records):
        errors = []
        for partition, codec in enumerate(CODECS):
            producer = Producer({"bootstrap.servers": address, "compression.type": codec})
            for topic in topics:
                producer.list_topics(topic, DEADLINE_SECONDS)
                for record in records:
                    producer.produce(
                        topic,
                        record.value,
                        record.key,
                        partition=partition,
                        timestamp=record.timestamp_ms,
                        headers=list(record.headers),
                        on_delivery=lambda error, _: errors.append(error),
                    )
            assert producer.flush(DEADLINE_SECONDS) == 0
        assert set(errors) == {None}

    def read(self, address, ends):
        found = defaultdict(list)
        for topic in {topic for topic, _ in ends}:
            for message in read_all(address, topic, len(CODECS)):
                kind, timestamp_ms = message.timestamp()
                found[topic, message.partition()].append(
                    Record(
                        message.key(),
                        message.value(),
                        tuple(message.headers() or ()),
                        timestamp_ms,
                        TIMESTAMP_TYPES[kind],
                        message.offset(),
                    )
                )
        return found
