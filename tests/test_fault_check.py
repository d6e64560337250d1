"""The fault test's check passes a sound history, and names what was doctored in it."""

import pytest

from faulting.check import Keeps, violations
from faulting.history import (
    NO_OFFSET,
    Acked,
    AckedByLeader,
    Committed,
    Failed,
    FoundCommitted,
    History,
    Led,
    Read,
    Sought,
    line,
)

PLACE = ("topic", 0)
# Keys a, b, a, and then b's tombstone.
LABELS = ["safe:0:a:10", "safe:1:b:11", "safe:2:a:12", "safe:3:b:null"]


class Run:
    """Four records, acknowledged, read and on three replicas. Node 1 leads throughout."""

    def __init__(self):
        self.keeps = Keeps.ALL
        self.logs = {node: dict(enumerate(LABELS)) for node in (1, 2, 3)}
        self.history = History()
        self.clients = self.history.clients
        self.clients["safe"] = [Acked(*PLACE, *each, 1.0, 2.0) for each in enumerate(LABELS)]
        self.clients["reader"] = [Read(*PLACE, *each, 3.0) for each in enumerate(LABELS)]
        self.clients["group"] = [Committed(*PLACE, 2), FoundCommitted(*PLACE, 2)]
        self.clients["watcher"] = [Led(*PLACE, node, 1, 0.0) for node in (1, 2, 3)]

    def store(self, offset, label):
        for log in self.logs.values():
            log[offset] = label

    def remove(self, *offsets, nodes=(1, 2, 3)):
        for node in nodes:
            for offset in offsets:
                del self.logs[node][offset]

    def broken(self):
        found = violations(self.history, {PLACE: self.logs}, {"topic": self.keeps})
        return {violation.rule for violation in found}


@pytest.fixture
def run():
    return Run()


@pytest.mark.parametrize("keeps", Keeps)
def test_a_sound_history_passes(run, keeps):
    run.keeps = keeps
    assert run.broken() == set()


@pytest.mark.parametrize("keeps", Keeps)
def test_a_partition_that_is_gone_is_lost(run, keeps):
    run.keeps = keeps
    run.logs.clear()
    assert run.broken() == {"lost"}


@pytest.mark.parametrize("offset", [0, 2, 3])
def test_an_acknowledged_record_must_stay(run, offset):
    run.remove(offset)
    assert run.broken() == {"lost"}


@pytest.mark.parametrize("keeps", Keeps)
def test_so_must_one_whose_offset_was_not_told(run, keeps):
    run.keeps = keeps
    run.clients["safe"].append(Acked(*PLACE, NO_OFFSET, "safe:4:c:1", 1.0, 2.0))
    assert "lost" in run.broken()
    run.store(4, "safe:4:c:1")
    assert run.broken() == set()


def test_a_record_that_was_only_read_must_stay(run):
    run.clients["reader"].append(Read(*PLACE, 4, "weak:0:null:1", 3.0))
    assert run.broken() == {"vanished"}


def test_a_retry_must_not_be_stored_again(run):
    run.store(4, LABELS[3])
    assert run.broken() == {"doubled"}


def test_a_producers_records_keep_their_order(run):
    for offset, label in ((4, "safe:5:c:1"), (5, "safe:4:c:1")):
        run.store(offset, label)
        run.clients["safe"].append(Acked(*PLACE, offset, label, 1.0, 2.0))
    assert run.broken() == {"reordered"}


def test_an_offset_has_one_value(run):
    run.clients["other"] = [Read(*PLACE, 0, "safe:0:a:99", 3.0)]
    assert run.broken() == {"two values"}


def test_every_replica_is_checked(run):
    run.remove(3, nodes=[3])
    assert run.broken() == {"replicas differ"}


@pytest.mark.parametrize("offsets", [(0, 2), (0, 1, 1), (1,)])
def test_a_consumer_neither_skips_nor_repeats_unless_it_seeks(run, offsets):
    reads = [Read(*PLACE, offset, LABELS[offset], 3.0) for offset in offsets]
    run.clients["other"] = reads
    assert run.broken() == {"misread"}
    reads.insert(-1, Sought(*PLACE, offsets[-1]))
    assert run.broken() == set()


@pytest.mark.parametrize("earlier", [Committed, FoundCommitted])
@pytest.mark.parametrize("found", [2, -1])
def test_a_committed_offset_never_goes_back(run, earlier, found):
    run.clients["group"] += [earlier(*PLACE, 3), FoundCommitted(*PLACE, found)]
    assert run.broken() == {"commit went back"}


def test_a_client_must_not_give_up(run):
    run.clients["reader"].append(Failed(*PLACE, "offset out of range"))
    assert run.broken() == {"failed"}


@pytest.mark.parametrize(
    ("leader", "time", "is_excused"),
    [(2, 10.5, True), (1, 10.5, False), (-1, 10.5, False), (2, 5.0, False), (2, 20.0, False)],
)
def test_acks_1_loses_a_record_only_when_the_leader_changes(run, leader, time, is_excused):
    run.clients["weak"] = [AckedByLeader(*PLACE, 4, "weak:0:null:1", 10.0, 10.1)]
    run.store(4, "weak:1:null:1")
    run.clients["reader"].append(Read(*PLACE, 4, "weak:1:null:1", 11.0))
    run.clients["watcher"] += [Led(*PLACE, node, leader, time) for node in (1, 2, 3)]
    assert run.broken() == (set() if is_excused else {"lost under one leader"})


def test_retention_takes_only_a_replicas_oldest_records(run):
    run.keeps = Keeps.RECENT
    run.remove(0)
    run.remove(1, nodes=[2])
    assert run.broken() == set()
    run.remove(2, nodes=[1])
    assert run.broken() == {"lost", "replicas differ"}


def test_compaction_keeps_the_last_record_of_a_key(run):
    run.keeps = Keeps.LATEST
    run.remove(0, 1, 3, nodes=[1, 2])
    assert run.broken() == set()
    run.remove(2)
    assert run.broken() >= {"lost"}


def test_a_deleted_key_stays_deleted(run):
    run.keeps = Keeps.LATEST
    run.remove(3, nodes=[2])
    assert run.broken() == {"replicas differ"}
    run.remove(3, nodes=[1, 3])
    assert run.broken() == {"revived"}


def test_a_history_is_followed_in_whole_lines(run, tmp_path):
    events = [each for events in run.clients.values() for each in events]
    events.append(Failed(*PLACE, "many words"))
    text = "".join(map(line, events))
    history = History()
    for length in (10, len(text) // 2, len(text)):
        (tmp_path / "client.history").write_text(text[:length])
        history.follow(tmp_path)
    assert list(map(repr, history.clients["client"])) == list(map(repr, events))
