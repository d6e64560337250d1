"""The clients on librdkafka, and the watcher of leaders. Each runs until SIGTERM.

    python -m faulting.clients ROLE HISTORY_FILE BOOTSTRAP TOPIC:PARTITIONS,... [KEY=VALUE]...

The file's stem is the client's name. java/Client.java takes the same arguments.
"""

import itertools
import math
import random
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from faulting import history
from faulting.history import NO_OFFSET, Event, Place
from testbed.raw_client import RawClient
from testbed.units import KIB

# A producer sends a burst of up to so many records, and then pauses.
BURST_RECORDS = 6
PAUSE_SECONDS = 0.02
# One record in so many is large enough to go straight to its segment.
LARGE_ONE_IN = 400
# Keys are written in sets, each so many times over. The last round deletes most of them.
KEYS_IN_A_SET = 40
ROUNDS_OF_A_SET = 4
# The rereader takes so many records from each place that it jumps to.
RECORDS_PER_VISIT = 100
WATCH_SECONDS = 0.05


class Client:
    def __init__(self, path: str, bootstrap: str, topics: str, *settings: str) -> None:
        self.name = Path(path).stem
        self.bootstrap = bootstrap
        sizes = (each.split(":") for each in topics.split(","))
        self.places = [(topic, index) for topic, count in sizes for index in range(int(count))]
        self.settings: dict[str, Any] = {"bootstrap.servers": bootstrap, "client.id": self.name}
        self.settings |= dict(each.split("=", 1) for each in settings)
        self.is_stopping = False
        self._file = Path(path).open("a", buffering=1)  # noqa: SIM115
        self._writing = threading.Lock()
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_stopping", True))

    def note(self, event: Event) -> None:
        with self._writing:
            self._file.write(history.line(event))


def _plain(_number: int) -> tuple[bytes | None, bytes | None]:
    is_large = random.randrange(LARGE_ONE_IN) == 0
    return None, (b"%x" % random.getrandbits(64)) * random.randrange(6 * KIB if is_large else 16)


def _keyed(number: int) -> tuple[bytes | None, bytes | None]:
    rounds, place = divmod(number, KEYS_IN_A_SET)
    sets, turn = divmod(rounds, ROUNDS_OF_A_SET)
    is_deleted = turn == ROUNDS_OF_A_SET - 1 and place % 4 != 0
    return b"%d-%d" % (sets, place), None if is_deleted else _plain(number)[1]


def produce(
    client: Client,
    acked: type[history.Acked],
    content: Callable[[int], tuple[bytes | None, bytes | None]],
) -> None:
    is_safe = acked is history.Acked
    promise = {"enable.idempotence": True} if is_safe else {"acks": 1, "message.timeout.ms": 3000}
    # If it stalls on a partition, its log says which node it takes for the leader.
    producer = Producer(client.settings | promise | {"debug": "topic"})
    numbers = {place: itertools.count() for place in client.places}

    def delivered(label: str, sent: float, error: KafkaError | None, message: Any) -> None:
        place = message.topic(), message.partition()
        if not error:
            offset = NO_OFFSET if message.offset() is None else message.offset()
            client.note(acked(*place, offset, label, sent, time.monotonic()))
        elif is_safe:
            client.note(history.Failed(*place, f"{label}: {error}"))

    while not client.is_stopping:
        for topic, index in random.choices(client.places, k=random.randint(1, BURST_RECORDS)):
            number = next(numbers[topic, index])
            header, (key, value) = f"{client.name}:{number}".encode(), content(number)
            report = partial(delivered, history.label(header, key, value), time.monotonic())
            headers: Any = [("id", header)]
            producer.produce(topic, value, key, index, on_delivery=report, headers=headers)
        time.sleep(PAUSE_SECONDS)
        producer.poll(0)
    producer.flush()


def read_event(message: Any) -> history.Read:
    label = history.label(message.headers()[0][1], message.key(), message.value())
    place = message.topic(), message.partition()
    return history.Read(*place, message.offset(), label, time.monotonic())


class Reader:
    """Checks CRCs and asks again for a bad batch, since the node does not see what it splices."""

    def __init__(self, client: Client, settings: dict[str, Any] | None = None) -> None:
        self.client = client
        self.positions: dict[Place, int] = {}
        strict = {"auto.offset.reset": "error", "check.crcs": True, "enable.auto.commit": False}
        self.consumer = Consumer(
            client.settings | strict | {"group.id": client.name} | (settings or {})
        )

    def assign(self, positions: dict[Place, int]) -> None:
        self.positions = positions
        for place, offset in positions.items():
            self.client.note(history.Sought(*place, offset))
        self.consumer.assign([TopicPartition(*place, at) for place, at in positions.items()])

    def read(self, seconds: float, most: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while most > 0 and (left := deadline - time.monotonic()) > 0:
            if (message := self.consumer.poll(left)) is not None:
                self._take(message)
                most -= 1

    def _take(self, message: Any) -> None:
        place, error = (message.topic(), message.partition()), message.error()
        if not error:
            self.client.note(read_event(message))
            self.positions[place] = message.offset() + 1
            return
        if error.code() == KafkaError._PARTITION_EOF:
            self.client.note(history.Reached(*place, message.offset()))
            return
        print(f"{time.monotonic():.4f} {place}: {error}", file=sys.stderr)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            self.client.note(history.Failed(*place, str(error)))
        elif error.code() == KafkaError._BAD_MSG:
            self.consumer.seek(TopicPartition(*place, self.positions[place]))


def follow(client: Client) -> None:
    reader = Reader(client)
    reader.assign(dict.fromkeys(client.places, 0))
    while not client.is_stopping:
        reader.read(0.1)


def reread(client: Client) -> None:
    """Jumps about in the old records, which come from disk."""
    reader = Reader(client, {"fetch.message.max.bytes": 64 * KIB, "queued.min.messages": 1})
    reached = dict.fromkeys(client.places, 0)
    while not client.is_stopping:
        place = random.choice(client.places)
        # Half the visits go on from the farthest offset known, so that it keeps up with the log.
        reader.assign({place: random.choice([reached[place], random.randint(0, reached[place])])})
        is_ahead = reader.positions[place] == reached[place]
        reader.read(0.3, math.inf if is_ahead else RECORDS_PER_VISIT)
        reached[place] = max(reached[place], reader.positions[place])
        time.sleep(0.1)


def commit(client: Client) -> None:
    """A group's one member. It commits one partition at a time, so that a loss shows in others."""
    reader = Reader(client)

    def find_committed() -> None:
        asked = [TopicPartition(*place) for place in client.places]
        for each in reader.consumer.committed(asked, timeout=1):
            if not each.error:
                offset = max(each.offset, NO_OFFSET)
                client.note(history.FoundCommitted(each.topic, each.partition, offset))

    def assigned(_: Consumer, partitions: list[TopicPartition]) -> None:
        """Goes on where it was, so that its own commits never go back."""
        for each in partitions:
            each.offset = reader.positions.setdefault((each.topic, each.partition), 0)
        if client.settings.get("group.protocol") == "consumer":
            reader.consumer.incremental_assign(partitions)
        else:
            reader.consumer.assign(partitions)

    reader.consumer.subscribe(sorted({topic for topic, _ in client.places}), on_assign=assigned)
    while not client.is_stopping:
        reader.read(0.1)
        with suppress(KafkaException):
            find_committed()
            if reader.positions:
                place, offset = random.choice(list(reader.positions.items()))
                wanted = [TopicPartition(*place, offset)]
                if not reader.consumer.commit(offsets=wanted, asynchronous=False)[0].error:
                    client.note(history.Committed(*place, offset))
    reader.consumer.close()


def watch(client: Client) -> None:
    """Notes whom each node names as the leaders."""

    def watch_node(node: int, address: str) -> None:
        named: dict[Place, int] = {}

        def hear(leaders: dict[Place, int]) -> None:
            for place in client.places:
                if named.get(place) != (leader := leaders.get(place, -1)):
                    named[place] = leader
                    client.note(history.Led(*place, node, leader, time.monotonic()))
            time.sleep(WATCH_SECONDS)

        while not client.is_stopping:
            with suppress(OSError), RawClient(address, seconds=0.5) as connection:
                while not client.is_stopping:
                    partitions = connection.metadata().partitions
                    hear({(each.topic, each.index): each.leader for each in partitions})
            hear({})

    with ThreadPoolExecutor() as threads:
        list(threads.map(watch_node, itertools.count(1), client.bootstrap.split(",")))


ROLES: dict[str, Callable[[Client], None]] = {
    "produce": partial(produce, acked=history.Acked, content=_plain),
    "produce-keyed": partial(produce, acked=history.Acked, content=_keyed),
    "produce-to-leader": partial(produce, acked=history.AckedByLeader, content=_plain),
    "follow": follow,
    "reread": reread,
    "commit": commit,
    "watch": watch,
}

if __name__ == "__main__":
    ROLES[sys.argv[1]](Client(*sys.argv[2:]))
