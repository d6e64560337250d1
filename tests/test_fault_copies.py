"""The fault test's check of transactions passes a sound copy, and names what was doctored in it."""

import json

import pytest

from faulting import stored
from faulting.check_copies import Copy, copy_violations
from faulting.history import DOOMED, Aborted, Committed, FoundCommitted, History, Read

INPUTS = {number: f"safe:{number}:null:1{number}" for number in range(3)}
SOUND = [Aborted("out", 0, f"{DOOMED}1"), Committed("in", 0, 3), FoundCommitted("in", 0, 3)]


def copied(number, transaction="2"):
    return f"safe:{number}:{transaction}:1{number}"


def broken(labels, events=SOUND):
    history = History()
    history.clients["copier"] = events
    history.clients["reader"] = [Read("out", 0, *each, 1.0) for each in enumerate(labels)]
    logs = {("in", 0): {1: INPUTS}}
    found = copy_violations(history, logs, Copy("copier", "in", "out", 1), ["reader"])
    return {violation.rule for violation in found}


@pytest.mark.parametrize(
    ("labels", "rules"),
    [
        ([copied(0), copied(1), copied(2)], set()),
        ([copied(0), copied(1), copied(1, "3"), copied(2)], {"copied twice"}),
        ([copied(0), copied(2)], {"not copied"}),
        ([copied(0), copied(1)], {"not copied"}),
        ([], {"not copied"}),
        ([copied(0, f"{DOOMED}1"), copied(0), copied(1), copied(2)], {"read though aborted"}),
        ([copied(0), copied(2), copied(1)], {"copied out of order"}),
        ([copied(0), copied(1), copied(2), copied(3)], {"not an input"}),
    ],
)
def test_each_input_is_read_once_and_in_order(labels, rules):
    assert broken(labels) == rules


@pytest.mark.parametrize("events", [SOUND[1:], SOUND[::2]])
def test_a_copier_must_have_committed_and_aborted(events):
    assert broken(map(copied, INPUTS), events) == {"too little progress"}


def test_the_group_ends_at_the_end_of_the_input():
    events = [*SOUND, FoundCommitted("in", 0, 2)]
    assert broken(map(copied, INPUTS), events) == {"commit not at the end"}


def test_of_a_compacted_log_only_committed_records_are_compared():
    plain, transactional, marker = 0, 0x10, 0x30
    abort, commit = "\0\0\0\0", "\0\0\0\1"
    batches = [
        (plain, 7, "cleaned"),
        (transactional, 7, "aborted"),
        (transactional, 8, "committed"),
        (marker, 7, abort),
        (transactional, 7, "open"),
        (marker, 8, commit),
    ]
    lines = []
    for offset, (attributes, producer, key) in enumerate(batches):
        batch = {"type": "batch", "attributes": attributes, "producer_id": producer}
        record = {"type": "record", "offset": offset, "key": key, "value": "", "headers": []}
        lines += [json.dumps(each | {"topic": "t", "partition": 0}) for each in (batch, record)]
    assert list(stored.parse(lines, {"t"})["t", 0]) == [0, 2]
    assert list(stored.parse(lines, set())["t", 0]) == [0, 1, 2, 3, 4, 5]
