"""The promise of transactions, checked on what read_committed readers saw of copies. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from faulting.check import Found, Log, Violation
from faulting.history import (
    DOOMED,
    NO_OFFSET,
    Aborted,
    Committed,
    FoundCommitted,
    History,
    Place,
    Read,
)


class Copy(NamedTuple):
    copier: str
    source: str
    target: str
    partitions: int


def copy_violations(
    history: History, logs: Mapping[Place, Mapping[int, Log]], copy: Copy, readers: Sequence[str]
) -> Iterator[Violation]:
    """The copier has drained its source, and each reader has read all of the target."""
    events = history.clients[copy.copier]
    for kind in (Committed, Aborted):
        if not any(type(event) is kind for event in events):
            detail = f"{copy.copier} has {kind.__name__.lower()} no transaction"
            yield Violation("too little progress", (copy.target, 0), detail)
    committed = {each.partition: each.offset for each in events if isinstance(each, FoundCommitted)}
    for index in range(copy.partitions):
        source, target = (copy.source, index), (copy.target, index)
        inputs = next(iter(logs.get(source, {}).values()), {})
        found, end = committed.get(index, NO_OFFSET), max(inputs, default=-1) + 1
        if found != end:
            detail = f"{copy.copier} was left at offset {found} of {end}"
            yield Violation("commit not at the end", source, detail)
        for reader in readers:
            reads = [
                each
                for each in history.clients[reader]
                if isinstance(each, Read) and (each.topic, each.partition) == target
            ]
            for rule, detail in _each_once_and_in_order(inputs, reads):
                yield Violation(rule, target, f"{reader}: {detail}")


def _without_key(label: str) -> str:
    producer, number, _, crc = label.split(":")
    return f"{producer}:{number}:{crc}"


def _each_once_and_in_order(inputs: Log, reads: list[Read]) -> Found:
    origins = {_without_key(label): offset for offset, label in inputs.items()}
    copied: dict[int, int] = {}
    latest = -1
    for read in reads:
        origin = origins.get(_without_key(read.label))
        seen = f"{read.label} at offset {read.offset}"
        if read.label.split(":")[2].startswith(DOOMED):
            yield "read though aborted", seen
        elif origin is None:
            yield "not an input", seen
        elif origin in copied:
            yield "copied twice", f"{seen}, and at {copied[origin]}"
        else:
            if origin < latest:
                yield "copied out of order", f"{seen} is input {origin}, after input {latest}"
            copied[origin], latest = read.offset, max(latest, origin)
    for origin in sorted(inputs.keys() - copied.keys()):
        yield "not copied", f"{inputs[origin]}, the input at offset {origin}"
