"""Numbered records go into a topic, while what an application makes of them is read."""

from confluent_kafka import KafkaException, Producer

from testbed.consuming import assigned_consumer
from testbed.waiting import DEADLINE_SECONDS, attempts

PARTITIONS = 4
# It shares no factor with the partitions, so each key is in all of them.
KEYS = 17
RECORDS_A_STEP = 10
STEP_SECONDS = 0.02
RECORDS_TO_CATCH_UP = 300
# A killed application's open transaction holds up its readers until the broker has aborted it.
QUICK_ABORTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 500}


class Flow:
    """The last word of each value that arrives is a number that was sent. It may come only once.

    `source` and `target` are each an address and a topic. Records flow only during a call.
    """

    def __init__(self, stack, source, target, check_running):
        # As they were acknowledged, and as they were read with read_committed.
        self.sent, self.arrived = [], []
        self._count = 0
        self._missing = set()
        self._check_running = check_running
        address, self._topic = source
        self._producer = Producer({"bootstrap.servers": address, "enable.idempotence": True})
        starts = dict.fromkeys(range(PARTITIONS), 0)
        reading = assigned_consumer(*target, starts, {"isolation.level": "read_committed"})
        self._consumer = stack.enter_context(reading)

    def run_until(self, awaited, condition):
        for _ in attempts(awaited):
            if condition():
                return
            for _ in range(RECORDS_A_STEP):
                self._send()
            self._receive()

    def catch_up(self):
        """Returns in mid-stream, once all that was sent before has arrived, and some more."""
        mark = self._count + RECORDS_TO_CATCH_UP
        self.run_until(
            f"the records below {mark}", lambda: min(self._missing, default=self._count) >= mark
        )

    def finish(self):
        assert self._producer.flush(DEADLINE_SECONDS) == 0
        for _ in attempts("the last records"):
            if not self._missing:
                return
            self._receive()

    def _send(self):
        number = self._count
        self._producer.produce(
            self._topic,
            str(number),
            f"key-{number % KEYS}",
            partition=number % PARTITIONS,
            headers={"number": str(number)},
            on_delivery=self._on_delivery,
        )
        self._missing.add(number)
        self._count += 1

    def _on_delivery(self, error, message):
        if error:
            raise KafkaException(error)
        self.sent.append(message)

    def _receive(self):
        self._check_running()
        self._producer.poll(0)
        for message in self._consumer.consume(10_000, STEP_SECONDS):
            if error := message.error():
                raise KafkaException(error)
            number = int(message.value().split()[-1])
            assert number in self._missing, f"record {number} came twice"
            self._missing.remove(number)
            self.arrived.append(message)
