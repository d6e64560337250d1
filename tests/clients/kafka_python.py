"""kafka-python: a client that shares no code with the others."""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from clients.record import CREATE_TIME, LOG_APPEND_TIME, Record
from testbed.batches import CODECS
from testbed.units import KIB
from testbed.waiting import DEADLINE_SECONDS, attempts

TIMESTAMP_TYPES = (CREATE_TIME, LOG_APPEND_TIME)


class KafkaPython:
    def expressible(self, record):
        """It refuses a null header value, and a record whose key and value are both null."""
        headers = tuple(header for header in record.headers if header[1] is not None)
        key = b"" if record.key is None and record.value is None else record.key
        return replace(record, key=key, headers=headers)

    def write(self, address, topics, records):
        for partition, codec in enumerate(CODECS):
            producer = KafkaProducer(
                bootstrap_servers=address,
                compression_type=None if codec == "none" else codec,
                batch_size=64 * KIB,
                linger_ms=5,
            )
            with closing(producer):
                sends = [
                    producer.send(
                        topic,
                        each.value,
                        each.key,
                        list(each.headers),
                        partition,
                        each.timestamp_ms,
                    )
                    for topic in topics
                    for each in records
                ]
                for send in sends:
                    send.get(DEADLINE_SECONDS)

    def read(self, address, ends):
        found = defaultdict(list)
        consumer = KafkaConsumer(
            bootstrap_servers=address, enable_auto_commit=False, fetch_max_wait_ms=50
        )
        with closing(consumer):
            consumer.assign([TopicPartition(*partition) for partition in ends])
            consumer.seek_to_beginning()
            for _ in attempts("kafka-python to reach the end"):
                for partition, messages in consumer.poll(100).items():
                    found[tuple(partition)] += map(_record, messages)
                if all(len(found[partition]) >= end for partition, end in ends.items()):
                    break
        return found


def _record(message):
    kind = TIMESTAMP_TYPES[message.timestamp_type]
    headers = tuple(message.headers)
    return Record(message.key, message.value, headers, message.timestamp, kind, message.offset)
