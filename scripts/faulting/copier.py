"""The transactional copier on librdkafka. java/Copier.java does the same.

It takes the arguments of clients.py, and copies the first topic to the second, partition by
partition. Its name is its group's and its transactional id. A copy's key names its transaction.
Only the group's committed offsets tell it where to go on.
"""

import faulthandler
import random
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from faulting import history
from faulting.clients import Client
from faulting.history import DOOMED, NO_OFFSET

TRANSACTION_RECORDS = 500
# One transaction in so many is aborted on purpose, as is the first of a process.
DOOMED_ONE_IN = 5
# One in so many stays open until a second after its timeout.
STALLED_ONE_IN = 150
# The others pause twice for up to so long, so that most faults meet an open transaction.
HOLD_SECONDS = 0.1
CALL_SECONDS = 2.0
RETRY_SECONDS = 0.05
# Its log then shows in which call it waits.
STUCK_SECONDS = 30


def _complain(error: object) -> None:
    print(f"{time.monotonic():.4f} {error}", file=sys.stderr)
    time.sleep(RETRY_SECONDS)


def _insist(call: Callable[[float], object]) -> None:
    while True:
        try:
            call(CALL_SECONDS)
            return
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
            _complain(error)


def _unless_stuck(call: Callable[[float], object], seconds: float) -> None:
    """Raises TimeoutError for a call that overruns its own timeout, which no broker may cause."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(seconds))
        except KafkaException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    outcome.result(2 * seconds)


def _succeeds(step: Callable[..., object], *arguments: object) -> bool:
    try:
        step(*arguments)
    except KafkaException as error:
        _complain(error)
        return False
    return True


class Copier:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._source, self._target = client.places[0][0], client.places[-1][0]
        self._polled: list[Any] = []
        self._has_aborted = False
        reading: dict[str, Any] = {
            "group.id": client.name,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "check.crcs": True,
            # A first join that waits for metadata goes on with the next answer.
            "topic.metadata.refresh.interval.ms": 2000,
        }
        self._consumer = Consumer(client.settings | reading)

    def run(self) -> None:
        self._consumer.subscribe([self._source], on_assign=self._assigned, on_revoke=self._revoked)
        while not self._client.is_stopping:
            try:
                self._copy_with_new_producer()
            except TimeoutError:
                _complain("librdkafka is stuck, and gets a new producer")
        self._find_committed()
        self._consumer.close()

    def _copy_with_new_producer(self) -> None:
        """Returns when the producer cannot even abort."""
        producer = Producer(self._client.settings | {"transactional.id": self._client.name})
        if not _succeeds(_insist, producer.init_transactions):
            return
        self._rewind()
        while not self._client.is_stopping:
            faulthandler.dump_traceback_later(STUCK_SECONDS)
            if not (messages := self._poll()):
                continue
            is_doomed = not self._has_aborted or random.randrange(DOOMED_ONE_IN) == 0
            name = f"{DOOMED if is_doomed else ''}{time.monotonic_ns()}"
            ends = {each.partition(): each.offset() + 1 for each in messages}
            is_written = _succeeds(self._write, producer, name, messages, ends)
            if is_written and not is_doomed and _succeeds(_insist, producer.commit_transaction):
                for index, end in ends.items():
                    self._client.note(history.Committed(self._source, index, end))
                continue
            if not _succeeds(_insist, producer.abort_transaction):
                return
            if is_written and is_doomed:
                self._has_aborted = True
                for index in ends:
                    self._client.note(history.Aborted(self._target, index, name))
            self._rewind()

    def _poll(self) -> list[Any]:
        self._polled.clear()
        while len(self._polled) < TRANSACTION_RECORDS:
            if (message := self._consumer.poll(0 if self._polled else 0.1)) is None:
                break
            if error := message.error():
                # librdkafka passes over a batch with a bad CRC.
                _complain(error)
                self._rewind()
                return []
            self._polled.append(message)
        return self._polled.copy()

    def _write(
        self, producer: Producer, name: str, messages: list[Any], ends: dict[int, int]
    ) -> None:
        producer.begin_transaction()
        for each in messages:
            producer.produce(
                self._target, each.value(), name, each.partition(), headers=each.headers()
            )
        time.sleep(random.uniform(0, HOLD_SECONDS))
        if name.startswith(DOOMED):
            producer.flush()  # An abort drops what has not been sent.
        offsets = [TopicPartition(self._source, index, end) for index, end in ends.items()]
        group = self._consumer.consumer_group_metadata()
        # After its group's coordinator has been away, librdkafka 2.16 may send nothing and wait.
        send = partial(producer.send_offsets_to_transaction, offsets, group)
        _insist(partial(_unless_stuck, send))
        if random.randrange(STALLED_ONE_IN) == 0:
            time.sleep(int(self._client.settings["transaction.timeout.ms"]) / 1000 + 1)
        time.sleep(random.uniform(0, HOLD_SECONDS))

    def _find_committed(self) -> dict[int, int]:
        """Where to go on in each partition, once no transaction holds offsets of the group."""
        asked = [TopicPartition(*at) for at in self._client.places if at[0] == self._source]
        while True:
            try:
                found = self._consumer.committed(asked, timeout=CALL_SECONDS)
            except KafkaException as error:
                _complain(error)
                continue
            if not (errors := [each.error for each in found if each.error]):
                break
            _complain(errors)
        for each in found:
            offset = max(each.offset, NO_OFFSET)
            self._client.note(history.FoundCommitted(each.topic, each.partition, offset))
        return {each.partition: max(each.offset, 0) for each in found}

    def _rewind(self) -> None:
        committed = self._find_committed()
        for each in self._consumer.assignment():
            wanted = TopicPartition(self._source, each.partition, committed[each.partition])
            # A seek is refused until a new partition's fetcher has started.
            while not _succeeds(self._consumer.seek, wanted):
                pass

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Asks for the offsets itself: librdkafka gives up on a coordinator that stays away."""
        committed = self._find_committed()
        for each in partitions:
            each.offset = committed[each.partition]
        consumer.assign(partitions)

    def _revoked(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._polled.clear()


if __name__ == "__main__":
    Copier(Client(*sys.argv[2:])).run()
