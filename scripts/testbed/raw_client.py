"""A few of Kafka's requests on one connection, for what real clients hide or do slowly.

It never retries, shows each partition's error code, and hands over batches as they are stored.
"""

import socket
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from testbed import batches
from testbed.units import MIB
from testbed.waiting import DEADLINE_SECONDS

LEADER_NOT_AVAILABLE = 5
KAFKA_STORAGE_ERROR = 56

# API key and version. These versions allow zstd and have no tagged fields.
_PRODUCE = (0, 7)
_FETCH = (1, 10)
_LIST_OFFSETS = (2, 2)
_METADATA = (3, 7)
_ELECT_LEADERS = (43, 1)
# All its versions have tagged fields, and lengths that are one more than the count.
_DESCRIBE_QUORUM = (55, 0)

_LATEST = -1
_EARLIEST = -2
_READ_UNCOMMITTED = 0
_READ_COMMITTED = 1
_FETCH_MAX_BYTES = 16 * MIB


class PartitionError(Exception):
    def __init__(self, topic: str, partition: int, code: int) -> None:
        super().__init__(f"{topic}-{partition}: error {code}")


@dataclass(frozen=True)
class Produced:
    error: int
    base_offset: int


@dataclass(frozen=True)
class Partition:
    topic: str
    index: int
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    in_sync: tuple[int, ...]

    @property
    def is_in_sync(self) -> bool:
        return self.leader >= 0 and set(self.in_sync) == set(self.replicas)


@dataclass(frozen=True)
class Metadata:
    brokers: dict[int, str]
    controller: int
    partitions: list[Partition]

    def of(self, topic: str) -> list[Partition]:
        return [partition for partition in self.partitions if partition.topic == topic]


@dataclass(frozen=True)
class Quorum:
    leader: int
    epoch: int
    voters: list[int]
    observers: list[int]


class _Reply:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def take(self, length: int) -> bytes:
        self._position += length
        return self._data[self._position - length : self._position]

    def text(self) -> str:
        return self.take(max(*self.unpack(">h"), 0)).decode()

    def array(self) -> range:
        return range(*self.unpack(">i"))

    def numbers(self) -> tuple[int, ...]:
        return self.unpack(f">{len(self.array())}i")

    def partitions(self) -> Iterator[None]:
        """Yields at the start of each partition's answer, for the caller to read it."""
        for _ in self.array():
            self.text()
            for _ in self.array():
                yield


def _request(api: tuple[int, int], *parts: bytes) -> bytes:
    request = b"".join([struct.pack(">hhih", *api, 0, 3), b"raw", *parts])
    return struct.pack(">i", len(request)) + request


def _frame(api: tuple[int, int], fields: bytes, topic: str, partitions: list[bytes]) -> bytes:
    name = topic.encode()
    topics = struct.pack(f">ih{len(name)}si", 1, len(name), name, len(partitions))
    no_forgotten_topics = bytes(4) if api == _FETCH else b""
    return _request(api, fields, topics, *partitions, no_forgotten_topics)


def produce_request(topic: str, encoded: Mapping[int, bytes]) -> bytes:
    """A frame with one batch for each partition and acks=all. It may be sent many times."""
    fields = struct.pack(">hhi", -1, -1, int(DEADLINE_SECONDS * 1000))
    entries = [struct.pack(">ii", index, len(batch)) + batch for index, batch in encoded.items()]
    return _frame(_PRODUCE, fields, topic, entries)


def fetch_request(topic: str, offsets: Mapping[int, int]) -> bytes:
    """A frame that asks for up to 1 MiB of each partition, without waiting for new records."""
    fields = struct.pack(">iiiibii", -1, 0, 0, _FETCH_MAX_BYTES, 0, 0, -1)
    entries = [struct.pack(">iiqqi", index, -1, at, -1, MIB) for index, at in offsets.items()]
    return _frame(_FETCH, fields, topic, entries)


class RawClient:
    def __init__(
        self,
        address: str,
        seconds: float = DEADLINE_SECONDS,
        options: Iterable[tuple[int, int, int]] = (),
    ) -> None:
        """`options` are arguments of `setsockopt`, which apply before it connects."""
        host, _, port = address.rpartition(":")
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            for option in options:
                self._socket.setsockopt(*option)
            self._socket.settimeout(seconds)
            self._socket.connect((host, int(port)))
        except OSError:
            self._socket.close()
            raise
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def __enter__(self) -> "RawClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()

    def send(self, frame: bytes) -> None:
        self._socket.sendall(frame)

    def _read(self, length: int) -> bytes:
        data = self._replies.read(length)
        if len(data) < length:
            raise ConnectionError("the broker closed the connection")
        return data

    def _receive(self) -> _Reply:
        reply = _Reply(self._read(int.from_bytes(self._read(4))))
        reply.unpack(">i")  # The correlation id: replies come in the order of their requests.
        return reply

    def receive_produced(self) -> dict[int, Produced]:
        """The answer to the oldest unanswered `produce_request`."""
        reply = self._receive()
        answers = {}
        for _ in reply.partitions():
            index, error, base_offset, _append_time, _log_start = reply.unpack(">ihqqq")
            answers[index] = Produced(error, base_offset)
        return answers

    def skip_reply(self) -> None:
        """Waits for the answer to the oldest unanswered request, and does not look at it."""
        self._receive()

    def produce(self, topic: str, encoded: Mapping[int, bytes]) -> dict[int, Produced]:
        self.send(produce_request(topic, encoded))
        return self.receive_produced()

    def fetch(self, topic: str, offsets: Mapping[int, int]) -> dict[int, list[batches.Batch]]:
        self.send(fetch_request(topic, offsets))
        return self.receive_fetched(topic)

    def await_answer(self) -> None:
        """Returns once an answer has begun to arrive, and leaves it unread."""
        self._socket.recv(1, socket.MSG_PEEK)

    def receive_fetched(self, topic: str) -> dict[int, list[batches.Batch]]:
        """The answer to the oldest unanswered `fetch_request`."""
        reply = self._receive()
        _throttle, error, _session = reply.unpack(">ihi")
        if error:
            raise RuntimeError(f"a fetch of {topic} failed with error {error}")
        fetched = {}
        for _ in reply.partitions():
            index, error, _high_watermark, _stable, _log_start, aborted = reply.unpack(">ihqqqi")
            if error:
                raise PartitionError(topic, index, error)
            reply.take(16 * max(aborted, 0))
            fetched[index] = batches.split(reply.take(*reply.unpack(">i")))
        return fetched

    def stored_batches(self, topic: str, indexes: Iterable[int]) -> dict[int, list[batches.Batch]]:
        """Every batch of the partitions, from offset 0."""
        ends = self.end_offsets(topic, indexes)
        stored: dict[int, list[batches.Batch]] = {index: [] for index in ends}
        reached = dict.fromkeys(ends, 0)
        while behind := {index: at for index, at in reached.items() if at < ends[index]}:
            fetched = {index: found for index, found in self.fetch(topic, behind).items() if found}
            if not fetched:
                raise RuntimeError(f"{topic} gave nothing below its end, at offsets {behind}")
            for index, found in fetched.items():
                stored[index] += found
                reached[index] = found[-1].base_offset + found[-1].records
        return stored

    def metadata(self) -> Metadata:
        """What this broker knows of the brokers and of every topic."""
        self.send(_request(_METADATA, struct.pack(">i?", -1, False)))
        reply = self._receive()
        reply.unpack(">i")  # The throttle time.
        brokers = {}
        for _ in reply.array():
            (node_id,), host, (port,) = reply.unpack(">i"), reply.text(), reply.unpack(">i")
            reply.text()  # The rack.
            brokers[node_id] = f"{host}:{port}"
        _cluster_id, (controller,) = reply.text(), reply.unpack(">i")
        partitions = []
        for _ in reply.array():
            _error, topic, _is_internal = reply.unpack(">h"), reply.text(), reply.unpack(">?")
            for _ in reply.array():
                _error, index, leader, epoch = reply.unpack(">hiii")
                replicas, in_sync, _offline = reply.numbers(), reply.numbers(), reply.numbers()
                partitions.append(Partition(topic, index, leader, epoch, replicas, in_sync))
        return Metadata(brokers, controller, partitions)

    def elect_preferred_leaders(self) -> None:
        """Asks for it for every partition. Only the metadata tells which leaders have moved."""
        self.send(
            _request(_ELECT_LEADERS, struct.pack(">bii", 0, -1, int(DEADLINE_SECONDS * 1000)))
        )
        self._receive()

    def quorum(self) -> Quorum | None:
        """The controller's view of a quorum of up to 126 members. None while there is none."""
        topic = b"\x13__cluster_metadata"
        self.send(_request(_DESCRIBE_QUORUM, b"\0\2", topic, b"\2", bytes(4), bytes(3)))
        reply = self._receive()
        if reply.unpack(">xh") != (0,):
            return None
        error, leader, epoch, _high_watermark = reply.unpack(f">x{len(topic)}xx4xhiiq")

        def members() -> list[int]:
            return sorted(reply.unpack(">iqx")[0] for _ in range(reply.take(1)[0] - 1))

        return None if error else Quorum(leader, epoch, members(), members())

    def start_offsets(self, topic: str, indexes: Iterable[int]) -> dict[int, int]:
        return self._list_offsets(topic, indexes, _EARLIEST)

    def end_offsets(self, topic: str, indexes: Iterable[int]) -> dict[int, int]:
        return self._list_offsets(topic, indexes, _LATEST)

    def stable_offsets(self, topic: str, indexes: Iterable[int]) -> dict[int, int]:
        return self._list_offsets(topic, indexes, _LATEST, _READ_COMMITTED)

    def _list_offsets(
        self, topic: str, indexes: Iterable[int], timestamp: int, isolation: int = _READ_UNCOMMITTED
    ) -> dict[int, int]:
        entries = [struct.pack(">iq", index, timestamp) for index in indexes]
        self.send(_frame(_LIST_OFFSETS, struct.pack(">ib", -1, isolation), topic, entries))
        reply = self._receive()
        reply.unpack(">i")  # The throttle time.
        offsets = {}
        for _ in reply.partitions():
            index, error, _timestamp, offsets[index] = reply.unpack(">ihqq")
            if error:
                raise PartitionError(topic, index, error)
        return offsets
