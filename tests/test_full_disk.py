"""A full disk refuses produces and nothing else, loses nothing, and is survived by a restart."""

import errno
import os
import shutil
import signal

import pytest
from confluent_kafka import KafkaException

from ledger import Ledger
from testbed import topics
from testbed.mounts import loop_file_system
from testbed.raw_client import KAFKA_STORAGE_ERROR
from testbed.units import KIB, MIB
from testbed.waiting import attempts, wait_for

# mkfs.xfs makes nothing smaller than 300 MiB.
DISK_BYTES = 320 * MIB
JOURNALS_BYTES = 2 * 4 * MIB
RESERVE_BYTES = 64 * MIB
PARTITIONS = 32
SMALL_VALUE_BYTES = 3000


@pytest.fixture(params=["ext4", "xfs"])
def disk(request, scratch, cleanup):
    return cleanup.enter_context(loop_file_system(request.param, DISK_BYTES, scratch))


@pytest.fixture
def node(disk, new_node, cleanup):
    settings = {"journal.bytes": JOURNALS_BYTES // 2, "disk.reserve.bytes": RESERVE_BYTES}
    node = new_node(cleanup, settings)
    node.data_dir = disk / "data"
    return node.start()


@pytest.fixture
def small(node):
    """The topic of small records, which reach the disk through the journals."""
    return Ledger(node.address, PARTITIONS)


@pytest.fixture
def spare_topic(node):
    """A topic to delete, too small for that to make room."""
    ledger = Ledger(node.address, 2)
    assert not ledger.write(SMALL_VALUE_BYTES)
    return ledger.topic


def free_bytes(disk):
    return shutil.disk_usage(disk).free


def fill_journals(small):
    """Goes round the journals, which leaves them as full as checkpoints let them get."""
    for _ in range(3 * JOURNALS_BYTES // 2 // (PARTITIONS * SMALL_VALUE_BYTES)):
        assert not small.write(SMALL_VALUE_BYTES)


def fill_with_another_file(disk):
    filler = disk / "filler"
    length, step = 0, 64 * MIB
    with filler.open("xb") as file:
        while step >= 4 * KIB:
            try:
                os.posix_fallocate(file.fileno(), length, step)
                length += step
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                step //= 2
    # XFS counts as free the few blocks that it wants at hand for any allocation.
    assert free_bytes(disk) <= 64 * KIB
    return filler


def write_until_refused(small):
    for _ in attempts("a produce to be refused"):
        if errors := small.write(SMALL_VALUE_BYTES):
            assert errors == {KAFKA_STORAGE_ERROR}
            return


def check_life_on_a_full_disk(node, small, spare_topic):
    write_until_refused(small)
    small.check()
    topics.delete(node.address, spare_topic)

    node.kill()
    node.start()
    small.check()
    assert spare_topic not in topics.names(node.address)
    write_until_refused(small)


def check_writing_resumes(node, small):
    wait_for("produces to be accepted again", lambda: not small.write(SMALL_VALUE_BYTES))
    fill_journals(small)
    small.check()
    node.kill()
    node.start()
    small.check()


def test_a_disk_filled_by_produces(disk, node, small, spare_topic):
    large = Ledger(node.address, 2)
    while free_bytes(disk) > RESERVE_BYTES + 3 * JOURNALS_BYTES:
        assert not large.write(900 * KIB)

    write_until_refused(small)
    assert sum(map(len, small.acknowledged)) * SMALL_VALUE_BYTES > JOURNALS_BYTES / 2
    check_life_on_a_full_disk(node, small, spare_topic)
    large.check()

    topics.delete(node.address, large.topic)
    check_writing_resumes(node, small)


def test_a_disk_filled_by_another_file(disk, node, small, spare_topic):
    fill_journals(small)
    # Frozen, the node first sees the disk with no byte free and its journals still full.
    node.process.send(signal.SIGSTOP)
    filler = fill_with_another_file(disk)
    node.process.send(signal.SIGCONT)

    check_life_on_a_full_disk(node, small, spare_topic)
    filler.unlink()
    check_writing_resumes(node, small)


def test_a_disk_filled_between_a_kill_and_the_start(disk, node, small, spare_topic):
    fill_journals(small)
    node.kill()
    filler = fill_with_another_file(disk)
    node.start()

    check_life_on_a_full_disk(node, small, spare_topic)
    filler.unlink()
    check_writing_resumes(node, small)


def test_a_topic_that_the_metadata_has_no_room_for_is_refused_until_there_is(disk, node):
    filler = fill_with_another_file(disk)
    with pytest.raises(KafkaException, match="no room for the metadata log"):
        topics.create(node.address, "large", 5000)
    assert not topics.names(node.address)
    filler.unlink()
    topics.create(node.address, "large", 5000)
