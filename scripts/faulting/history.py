"""What the clients saw. Each writes one event a line to a file: its kind, then its fields.

Times are seconds of CLOCK_MONOTONIC. A record is known by its label, `PRODUCER:NUMBER:KEY:CRC`: its
one header, its key and the CRC-32 of its value, with `null` for what it lacks. A producer numbers
its records from 0 in each partition.
"""

import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args, get_type_hints

NULL = "null"
NO_OFFSET = -1
# So begins the name of a transaction that will be aborted on purpose.
DOOMED = "doomed-"


def label(header: bytes, key: bytes | None, value: bytes | None) -> str:
    crc = NULL if value is None else zlib.crc32(value)
    # A marker's header is a number, which may not be text.
    name = header.decode(errors="backslashreplace")
    return f"{name}:{NULL if key is None else key.decode()}:{crc}"


class Acked(NamedTuple):
    """With NO_OFFSET when librdkafka inferred it from the answer to a later batch."""

    topic: str
    partition: int
    offset: int
    label: str
    sent: float
    answered: float


class AckedByLeader(Acked):
    """With acks=1 and no idempotence."""


class Failed(NamedTuple):
    """A client gave up where it must not: on a record with acks=all, or on its position."""

    topic: str
    partition: int
    error: str


class Sought(NamedTuple):
    """The consumer goes on from this offset."""

    topic: str
    partition: int
    offset: int


class Read(NamedTuple):
    topic: str
    partition: int
    offset: int
    label: str
    time: float


class Reached(NamedTuple):
    """The consumer has had all below this offset, which was the last stable one."""

    topic: str
    partition: int
    offset: int


class Aborted(NamedTuple):
    """On purpose, after it had written here."""

    topic: str
    partition: int
    transaction: str


class Committed(NamedTuple):
    topic: str
    partition: int
    offset: int


class FoundCommitted(Committed):
    """What the group's coordinator answered."""


class Led(NamedTuple):
    """From now on the node names this leader. It is -1 for none, and while the node is silent."""

    topic: str
    partition: int
    node: int
    leader: int
    time: float


Event = (
    Acked
    | AckedByLeader
    | Failed
    | Sought
    | Read
    | Reached
    | Aborted
    | Committed
    | FoundCommitted
    | Led
)
Place = tuple[str, int]
E = TypeVar("E", bound=Event)

_FIELDS = {
    kind.__name__: (kind, [sys.intern if of is str else of for of in get_type_hints(kind).values()])
    for kind in get_args(Event)
}


def line(event: Event) -> str:
    words = (f"{each:.4f}" if isinstance(each, float) else str(each) for each in event)
    return " ".join([type(event).__name__, *words]) + "\n"


def _parse(text: str) -> Event:
    name, _, rest = text.partition(" ")
    kind, fields = _FIELDS[name]
    words = rest.split(" ", len(fields) - 1)
    event: Event = kind(*(parse(word) for parse, word in zip(fields, words, strict=True)))
    return event


class History:
    """Each client's events, in its own order."""

    def __init__(self) -> None:
        self.clients: dict[str, list[Event]] = defaultdict(list)
        self._bytes_read: dict[Path, int] = defaultdict(int)

    def follow(self, directory: Path) -> list[tuple[str, Event]]:
        """Adds the whole lines that are new in the directory's files, and returns them."""
        new = []
        for path in directory.glob("*.history"):
            with path.open("rb") as file:
                file.seek(self._bytes_read[path])
                whole, ending, _ = file.read().rpartition(b"\n")
            self._bytes_read[path] += len(whole + ending)
            client, events = path.stem, list(map(_parse, whole.decode().splitlines()))
            self.clients[client] += events
            new += [(client, event) for event in events]
        return new

    def all(self, kind: type[E]) -> Iterator[E]:
        """The events of exactly this kind."""
        for events in self.clients.values():
            yield from (event for event in events if type(event) is kind)
