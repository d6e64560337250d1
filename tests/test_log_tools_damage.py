"""`corelog log` on copies of one killed node's directory, whole and with each kind of damage."""

import os
import random
import struct
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from log_tool import copy_tree, dumped, objects
from testbed import batches, mounts, topics
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB
from testbed.waiting import DEADLINE_SECONDS, wait_for

BLOCK_BYTES = 4 * KIB
BATCH_VALUE_BYTES = 10 * KIB
ONLY_IN_THE_JOURNAL = b"a record that no segment has yet"


@dataclass
class Killed:
    """Partition 0 has sealed segments, 1 less than a block, and 2 a record only in the journal."""

    data_dir: Path
    topic: str
    records: int

    def partition(self, index):
        (directory,) = self.data_dir.glob(f"topics/*/{index}")
        return directory

    def segments(self, index=0):
        return sorted(self.partition(index).glob("*.log"))

    def in_journal(self, content):
        found = ((path, path.read_bytes().find(content)) for path in self.journals())
        return next(((path, at) for path, at in found if at >= 0), None)

    def journals(self):
        return sorted(self.data_dir.glob("journals/*.journal"))


@pytest.fixture(scope="module")
def original(new_node):
    with ExitStack() as stack:
        node = new_node(stack).start()
        topic = topics.create(node.address, "damaged", 3, {"segment.bytes": MIB})
        chance, count = random.Random(2), 250
        with RawClient(node.address) as client:
            for _ in range(count):
                batch = batches.encode([chance.randbytes(BATCH_VALUE_BYTES)])
                assert not client.produce(topic, {0: batch})[0].error
            for index in (1, 2):
                assert not client.produce(topic, {index: batches.encode([b"small"])})[index].error
        node.stop()
        with RawClient(node.start().address) as client:
            assert not client.produce(topic, {2: batches.encode([ONLY_IN_THE_JOURNAL])})[2].error
        killed = Killed(node.data_dir, topic, count + 3)
        journal, at = killed.in_journal(ONLY_IN_THE_JOURNAL)
        frame = at - at % BLOCK_BYTES

        def is_sealed():
            # The next frame repeats the salt, and has the next sequence.
            ring = journal.read_bytes()
            salt, sequence = struct.unpack_from("<QQ", ring, frame)
            return struct.pack("<QQ", salt, sequence + 1) in ring

        wait_for("the journal's seal", is_sealed)
        node.kill()
        yield killed


@pytest.fixture
def killed(original, scratch):
    copy_tree(original.data_dir, scratch / "copy")
    return Killed(scratch / "copy", original.topic, original.records)


def flip(path, position):
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, position)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), position)


def damage(log, killed):
    """The findings, by file. `dump` must fail too, and the plain report must name each."""
    found = objects(log("verify", "--json", killed.data_dir, status=1), "damage")
    report = log("verify", killed.data_dir, status=1).stdout.decode()
    complaint = log("dump", killed.data_dir, status=1).stderr.decode()
    for finding in found:
        place = f"{finding['file']}, byte {finding['position']}"
        assert place in report
        assert place in complaint
    return {Path(finding["file"]): finding for finding in found}


def test_a_read_only_copy_without_direct_io_is_read_whole(original, scratch, log):
    with mounts.ramfs(scratch) as point:
        copy_tree(original.data_dir, point / "copy")
        subprocess.run(["chmod", "-R", "a-w", point / "copy"], check=True)
        (summary,) = objects(log("verify", "--json", point / "copy"), "summary")
        assert (summary["records"], summary["damage"], summary["notes"]) == (original.records, 0, 0)
        assert dumped(log, point / "copy")[-1][4] == ONLY_IN_THE_JOURNAL
    assert ONLY_IN_THE_JOURNAL not in original.segments(2)[0].read_bytes()


def test_one_partition_is_chosen_by_flags_or_by_its_directory(killed, scratch, log):
    whole = dumped(log, killed.data_dir, "--topic", killed.topic, "--partition", "2")
    assert [record[4] for record in whole] == [b"small", ONLY_IN_THE_JOURNAL]
    assert dumped(log, killed.partition(2)) == whole
    copy_tree(killed.partition(2), scratch / "alone")
    assert dumped(log, scratch / "alone") == whole[:1]
    assert "journal" in log("verify", scratch / "alone").stdout.decode()
    refusal = log("dump", killed.data_dir, "--topic", killed.topic, "--partition", "3", status=1)
    assert "partition 3" in refusal.stderr.decode()


# In a batch: its base offset and its epoch, which its CRC leaves out; its length; a record.
@pytest.mark.parametrize("within", [7, 15, 9, 500])
@pytest.mark.parametrize("number", [41, 245], ids=["sealed", "active"])
def test_a_flipped_bit_in_a_segment_costs_only_its_interval(killed, log, number, within):
    batch = objects(log("dump", "--json", killed.partition(0)), "batch")[number]
    flip(Path(batch["file"]), batch["position"] + within)

    ((file, finding),) = damage(log, killed).items()
    assert file == Path(batch["file"])
    assert 0 <= batch["position"] - finding["position"] <= 32 * KIB
    lost = range(finding["first_offset"], finding["last_offset"] + 1)
    assert number in lost
    assert len(lost) <= 4
    shown = [record[1] for record in dumped(log, killed.partition(0), status=1)]
    assert shown == [offset for offset in range(250) if offset not in lost]


@pytest.mark.parametrize("which", [0, -1], ids=["sealed", "active"])
@pytest.mark.parametrize("length", [100 * KIB, None], ids=["cut", "missing"])
def test_a_cut_or_missing_segment_is_damage(killed, log, which, length):
    segment = killed.segments()[which]
    if length:
        os.truncate(segment, length)
    else:
        segment.unlink()
    ((file, finding),) = damage(log, killed).items()
    assert (file, finding["position"]) == (segment, length or 0)
    assert finding["first_offset"] <= int(segment.name[:20]) + 20 <= finding["last_offset"]


@pytest.mark.parametrize(
    ("pattern", "position"),
    [
        ("topics/*/0/0.checkpoint", 30),
        ("topics/*/0/1.checkpoint", 30),
        ("topics/*/1/*.log", 30),
        ("journals/0.journal", 30),
        ("metadata/marks", BLOCK_BYTES + 26),
        ("metadata/log-1", BLOCK_BYTES + 30),
        ("identity", 10),
    ],
)
def test_a_flipped_bit_elsewhere_is_named_and_hides_no_record(killed, log, pattern, position):
    (path,) = killed.data_dir.glob(pattern)
    flip(path, position)
    ((file, finding),) = damage(log, killed).items()
    assert file == path
    assert 0 <= position - finding["position"] < BLOCK_BYTES
    assert len(dumped(log, killed.data_dir, status=1)) == killed.records


def test_two_bad_checkpoints_take_only_their_partition(killed, log):
    for copy in killed.partition(0).glob("*.checkpoint"):
        flip(copy, 30)
    (finding,) = damage(log, killed).values()
    assert "offline" in finding["effect"]
    assert {record[0] for record in dumped(log, killed.data_dir, status=1)} == {1, 2}


def test_a_flipped_bit_in_a_sealed_journal_entry_is_damage_also_once_it_is_held(killed, node, log):
    journal, position = killed.in_journal(ONLY_IN_THE_JOURNAL)
    flip(journal, position)
    found = damage(log, killed)
    assert found[journal]["position"] == position - position % BLOCK_BYTES
    assert found[killed.segments(2)[0]]["last_offset"] == 1

    node.data_dir = killed.data_dir
    node.start().stop()
    assert list(damage(log, killed)) == killed.segments(2)


def test_a_damaged_index_is_said_to_be_rebuildable(killed, log):
    first, second, *_ = indexes = sorted(killed.partition(0).glob("*.index"))
    flip(first, 30)
    second.unlink()
    notes = objects(log("verify", "--json", killed.data_dir), "note")
    assert [Path(note["file"]) for note in notes] == indexes[:2]
    assert all("rebuildable" in note["effect"] for note in notes)
    assert len(dumped(log, killed.data_dir)) == killed.records


def test_a_closed_pipe_ends_a_dump_quietly(original, log):
    arguments = log.command("dump", "--records", original.data_dir)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as dump:
        assert dump.stdout
        assert dump.stderr
        assert original.topic.encode() in dump.stdout.readline()
        dump.stdout.close()
        assert (dump.wait(DEADLINE_SECONDS), dump.stderr.read()) == (0, b"")
