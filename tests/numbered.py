"""A librdkafka producer of numbered records, whose bytes follow from partition and offset."""

import random
import struct

from confluent_kafka import Producer

from testbed.units import KIB, MIB
from testbed.waiting import DEADLINE_SECONDS, attempts

_NOISE = random.Random(0).randbytes(2 * MIB)


def mixed_value(partition, number):
    """Mostly small, for the journal. One in thirty is large enough to go straight to a segment."""
    choice = random.Random(partition << 32 | number)
    is_large = choice.randrange(30) == 0
    length = choice.randrange(260 * KIB, 600 * KIB) if is_large else choice.randrange(6 * KIB)
    start = choice.randrange(MIB)
    return struct.pack(">iq", partition, number) + _NOISE[start : start + length]


class NumberedProducer:
    """The only writer of its topic, so record number N of a partition belongs at offset N."""

    def __init__(self, address, topic, partitions, settings, value=mixed_value):
        self.sent = [0] * partitions
        self.acknowledged_records = 0
        # librdkafka has none for a success that it infers from the answer to a later batch.
        self.needs_offsets = True
        self._topic = topic
        self._value = value
        self._faults = []
        self._producer = Producer({"bootstrap.servers": address, "log_level": 2, **settings})

    @property
    def unacknowledged_records(self):
        return sum(self.sent) - self.acknowledged_records

    def send(self, partition):
        number = self.sent[partition]

        def delivered(error, message):
            self.acknowledged_records += 1
            is_excused = message.offset() is None and not self.needs_offsets
            if error or not (message.offset() == number or is_excused):
                self._faults.append((partition, number, error, message.offset()))

        value = self._value(partition, number)
        self._producer.produce(self._topic, value, partition=partition, on_delivery=delivered)
        self.sent[partition] += 1

    def send_until(self, goal, in_flight, chance):
        """Returns once `goal` records are acknowledged, with `in_flight` more that are not."""
        for _ in attempts(f"{goal} acknowledgements"):
            while self.unacknowledged_records < in_flight:
                self.send(chance.randrange(len(self.sent)))
            if self.acknowledged_records >= goal:
                return
            self.poll(0.01)

    def poll(self, seconds):
        self._producer.poll(seconds)
        assert not self._faults, f"(partition, number, error, offset given): {self._faults[:5]}"

    def flush(self):
        self._producer.flush(DEADLINE_SECONDS)
        self.poll(0)
        assert self.unacknowledged_records == 0

    def check(self, messages, reached):
        """Checks that `messages` go on from the offsets in `reached`, and moves those along."""
        for message in messages:
            partition, offset = message.partition(), message.offset()
            assert offset == reached[partition], f"partition {partition} is out of order"
            is_intact = message.value() == self._value(partition, offset)
            assert is_intact, f"partition {partition} has other bytes at offset {offset}"
            reached[partition] += 1

    def check_all(self, messages):
        """Checks that `messages` are all that was sent, once and in order."""
        reached = [0] * len(self.sent)
        self.check(messages, reached)
        assert reached == self.sent
