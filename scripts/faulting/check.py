"""The promises, checked on a history and on the replicas' logs at its end. No I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

from faulting.history import (
    NO_OFFSET,
    NULL,
    Acked,
    AckedByLeader,
    Committed,
    Failed,
    FoundCommitted,
    History,
    Led,
    Place,
    Read,
    Sought,
)

# How late the watcher may hear of a new leader.
WATCHER_LAG_SECONDS = 2.0

# Labels by offset, in the log's order.
Log = dict[int, str]


class Keeps(Enum):
    ALL = "every record"
    TRANSACTIONS = "every record, though readers pass over markers and what was aborted"
    RECENT = "the records from its start on"
    LATEST = "the last record of each key"


class Violation(NamedTuple):
    rule: str
    place: Place
    detail: str


def violations(
    history: History, logs: Mapping[Place, Mapping[int, Log]], keeps: Mapping[str, Keeps]
) -> Iterator[Violation]:
    """`logs` has each partition's log by node, taken once all were in sync."""
    acked, read = _by_place(history.all(Acked)), _by_place(history.all(Read))
    weakly_acked, led = _by_place(history.all(AckedByLeader)), _by_place(history.all(Led))
    for place in sorted({*logs, *acked, *read, *weakly_acked}):
        replicas, kept = logs.get(place, {}), keeps[place[0]]
        log = next(iter(replicas.values()), {})
        acked[place] = list(_with_offsets(acked[place], log, kept))
        found = chain(
            _replicas_agree(replicas, kept),
            _one_value_at_an_offset(chain(acked[place], read[place]), replicas),
            _once_and_in_order(acked[place], log),
            _is_kept(acked[place], read[place], log, kept),
            _lost_only_with_a_leader(weakly_acked[place], log, read[place], led[place]),
        )
        yield from (Violation(rule, place, detail) for rule, detail in found)
    for client in history.clients:
        yield from _client_goes_forward(history, client, keeps)


Found = Iterator[tuple[str, str]]
Placed = TypeVar("Placed", Acked, AckedByLeader, Read, Led)


def _by_place(events: Iterable[Placed]) -> dict[Place, list[Placed]]:
    placed = defaultdict(list)
    for event in events:
        placed[event.topic, event.partition].append(event)
    return placed


def _key(label: str) -> str:
    return label.split(":")[2]


def _is_tombstone(label: str) -> bool:
    return label.endswith(f":{NULL}")


def _live(records: Iterable[tuple[int, str]]) -> Log:
    """What no compaction may remove."""
    latest = {_key(label): (offset, label) for offset, label in sorted(records)}
    return {offset: label for offset, label in latest.values() if not _is_tombstone(label)}


def _with_offsets(acked: list[Acked], log: Log, keeps: Keeps) -> Iterator[Acked]:
    """A partition that is cleaned has one producer, so a record's number is its offset."""
    offsets = {label: offset for offset, label in log.items()}
    for event in acked:
        if event.offset != NO_OFFSET:
            yield event
        elif keeps is Keeps.ALL:
            yield event._replace(offset=offsets.get(event.label, NO_OFFSET))
        else:
            yield event._replace(offset=int(event.label.split(":")[1]))


def _replicas_agree(replicas: Mapping[int, Log], keeps: Keeps) -> Found:
    if keeps is Keeps.LATEST:
        replicas = {node: _live(log.items()) for node, log in replicas.items()}
    elif keeps is Keeps.RECENT:
        start = max((min(log, default=0) for log in replicas.values()), default=0)
        replicas = {
            node: {offset: label for offset, label in log.items() if offset >= start}
            for node, log in replicas.items()
        }
    for (one, log), (other, twin) in pairwise(replicas.items()):
        if differing := {offset for offset, _ in log.items() ^ twin.items()}:
            offsets = f"{len(differing)} offsets from {min(differing)} to {max(differing)}"
            yield "replicas differ", f"nodes {one} and {other}, at {offsets}"


def _one_value_at_an_offset(events: Iterable[Acked | Read], replicas: Mapping[int, Log]) -> Found:
    shown: Log = {}
    seen = ((event.offset, event.label) for event in events)
    for offset, label in chain(seen, *(log.items() for log in replicas.values())):
        if shown.setdefault(offset, label) != label:
            yield "two values", f"offset {offset} showed {shown[offset]} and {label}"


def _once_and_in_order(acked: list[Acked], log: Log) -> Found:
    """Of the idempotent producers. Acknowledgements fill in what cleaning has removed."""
    producers = {event.label.partition(":")[0] for event in acked}
    offsets: dict[str, int] = {}
    latest: dict[str, int] = {}
    for offset, label in sorted(({each.offset: each.label for each in acked} | log).items()):
        producer, number, *_ = label.split(":")
        if producer not in producers:
            continue
        if offsets.setdefault(label, offset) != offset:
            yield "doubled", f"{label} is at offsets {offsets[label]} and {offset}"
        elif int(number) < latest.get(producer, 0):
            yield "reordered", f"{label} is at offset {offset}, after number {latest[producer]}"
        else:
            latest[producer] = int(number)


def _is_kept(acked: list[Acked], read: list[Read], log: Log, keeps: Keeps) -> Found:
    promised = {event.offset: event.label for event in acked}
    due = {event.offset: event.label for event in read} | promised
    if keeps is Keeps.LATEST:
        live = _live((log | due).items())
        for offset in _live(log.items()).keys() - live.keys():
            yield "revived", f"{log[offset]} at offset {offset} has outlived its successor"
        due = {offset: label for offset, label in due.items() if offset in live}
    elif keeps is Keeps.RECENT:
        start = min(min(log, default=0), max(due, default=0))
        due = {offset: label for offset, label in due.items() if offset >= start}
    for offset, label in due.items():
        if log.get(offset) != label:
            rule = "lost" if offset in promised else "vanished"
            yield rule, f"{label} was at offset {offset}, which now has {log.get(offset)}"


def _lost_only_with_a_leader(
    acked: list[AckedByLeader], log: Log, read: list[Read], led: list[Led]
) -> Found:
    """One that was below the high watermark has been read, and so counts as vanished."""
    lost = [event for event in acked if log.get(event.offset) != event.label]
    settled: dict[int, float] = {event.offset: math.inf for event in lost}
    for each in read:
        if each.offset in settled:
            settled[each.offset] = min(settled[each.offset], each.time)
    for event in lost:
        began = min(event.sent, settled[event.offset])
        ended = max(event.answered, settled[event.offset]) + WATCHER_LAG_SECONDS
        before = {each.node: each.leader for each in led if each.time <= began}
        since = (each.leader for each in led if began < each.time <= ended)
        if len({*before.values(), *since} - {-1}) < 2:
            yield "lost under one leader", f"{event.label} was at offset {event.offset}"


def _client_goes_forward(
    history: History, client: str, keeps: Mapping[str, Keeps]
) -> Iterator[Violation]:
    """A group has one member, which waits for each answer: so its order is the group's."""
    positions: dict[Place, int] = {}
    committed: dict[Place, int] = {}
    for event in history.clients[client]:
        place = event.topic, event.partition
        match event:
            case Failed(error=error):
                yield Violation("failed", place, f"{client}: {error}")
            case Sought(offset=offset):
                positions[place] = offset
            case Read(offset=offset):
                due = positions.get(place, 0)
                may_skip = keeps[event.topic] is not Keeps.ALL
                if offset < due or (offset > due and not may_skip):
                    yield Violation("misread", place, f"{client} got offset {offset} for {due}")
                positions[place] = offset + 1
            case FoundCommitted(offset=offset) if offset < committed.get(place, NO_OFFSET):
                detail = f"{client} found {offset} after {committed[place]}"
                yield Violation("commit went back", place, detail)
            case Committed(offset=offset):
                committed[place] = offset
