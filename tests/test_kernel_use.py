"""Seen from outside, the node uses O_DIRECT, io_uring and splice, and sleeps when idle."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest

from ledger import Ledger
from testbed import procfs
from testbed.consuming import assigned_consumer, take
from testbed.raw_client import RawClient
from testbed.units import KIB, MIB
from testbed.waiting import wait_for

PARTITIONS = 2
WRITES = 8
VALUE_BYTES = 500 * KIB
STORED_BYTES = PARTITIONS * WRITES * VALUE_BYTES

# The kernel reports CPU time in hundredths of a second, so 1% of this is five of them.
IDLE_SECONDS = 5


def write_some(node):
    ledger = Ledger(node.address, PARTITIONS)
    for _ in range(WRITES):
        assert not ledger.write(VALUE_BYTES)
        assert not ledger.write(100)
    return ledger


def files_open_for_writing(pid):
    """Paths and flags. Opens go through the ring, where strace cannot see them."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It was closed meanwhile.
            flags = int(procfs.field(Path(f"/proc/{pid}/fdinfo/{link.name}"), "flags"), 8)
            if flags & os.O_ACCMODE != os.O_RDONLY:
                yield link.readlink(), flags


def test_segments_and_journals_are_written_with_o_direct(node):
    write_some(node.start())
    is_direct = {"topics": set(), "journals": set()}
    for path, flags in files_open_for_writing(node.process.pid):
        for folder, found in is_direct.items():
            if path.is_relative_to(node.data_dir / folder):
                found.add(bool(flags & os.O_DIRECT))
    assert is_direct == {"topics": {True}, "journals": {True}}


def test_recent_records_are_served_from_memory(node):
    node.settings["tail.cache.bytes"] = 32 * MIB
    ledger = write_some(node.start())
    before = procfs.disk_read_bytes(node.process.pid)
    ledger.check()
    assert procfs.disk_read_bytes(node.process.pid) - before < VALUE_BYTES


def test_a_full_fetch_reads_nothing_for_the_partitions_that_it_leaves_out(node):
    partitions, limit_bytes = 64, 2 * MIB
    node.settings |= {"fetch.max.bytes": limit_bytes, "fetch.splice.enable": "false"}
    ledger = Ledger(node.start().address, partitions)
    assert not ledger.write(VALUE_BYTES)
    node.stop()
    node.start()
    before = procfs.disk_read_bytes(node.process.pid)
    with RawClient(node.address) as client:
        fetched = client.fetch(ledger.topic, dict.fromkeys(range(partitions), 0))
    assert sum(map(len, fetched.values())) >= limit_bytes // VALUE_BYTES - 1
    assert procfs.disk_read_bytes(node.process.pid) - before < 4 * limit_bytes


@pytest.mark.parametrize("splice", ["true", "false"], ids=["splice", "read"])
def test_strace_shows_io_uring_and_splice_as_the_setting_asks(node, scratch, splice):
    ledger = write_some(node.start())
    node.stop()

    trace = scratch / "trace"
    calls = "--trace=io_uring_enter,splice"
    node.wrapper = ["strace", "-D", "-f", "--successful-only", calls, f"--output={trace}"]
    node.settings["fetch.splice.enable"] = splice
    node.start()
    ledger.check()
    read_bytes = procfs.disk_read_bytes(node.process.pid)
    node.stop()
    last_line = re.compile(rf"^{node.process.pid} +\+\+\+ exited", re.MULTILINE)
    wait_for("strace to finish", lambda: last_line.search(trace.read_text()))

    text = trace.read_text()
    assert "io_uring_enter(" in text
    assert read_bytes > STORED_BYTES / 2
    spliced_bytes = sum(map(int, re.findall(r"splice.*= (\d+)$", text, re.MULTILINE)))
    if splice == "true":
        assert spliced_bytes > STORED_BYTES / 2
    else:
        assert spliced_bytes == 0


def calms_down(node, share, wake_ups):
    """To this share of a core, and so many wake-ups a second. A checkpoint may come first."""
    pid, seen = node.process.pid, []
    for _ in range(3):
        before = procfs.cpu_seconds(pid), procfs.wake_ups(pid)
        time.sleep(IDLE_SECONDS)
        after = procfs.cpu_seconds(pid), procfs.wake_ups(pid)
        seen.append([(now - then) / IDLE_SECONDS for now, then in zip(after, before, strict=True)])
        if seen[-1][0] < share and seen[-1][1] < wake_ups:
            return
    pytest.fail(f"shares of a core, and wake-ups a second: {seen}")


def test_an_idle_node_sleeps_and_uses_under_one_percent_of_a_core(node):
    ledger = write_some(node.start())
    starts = dict.fromkeys(range(PARTITIONS), 0)
    with assigned_consumer(
        node.address, ledger.topic, starts, {"fetch.wait.max.ms": 500}
    ) as reader:
        assert len(list(take(reader, PARTITIONS * WRITES * 2))) == PARTITIONS * WRITES * 2
        # A waiting consumer takes about 60 wake-ups a second, and a beat that stayed quick 300.
        # What each costs is up to the machine and the build, so the share only rules out a spin.
        calms_down(node, share=0.05, wake_ups=100)
    calms_down(node, share=0.01, wake_ups=30)
