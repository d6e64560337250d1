"""A start after kill -9 reads a bounded amount, however much is stored."""

import random

import pytest

from measure.suite.evict import evict
from testbed import batches, procfs, topics
from testbed.node import cores_for
from testbed.raw_client import Produced, RawClient
from testbed.units import GIB, KIB, MIB

PARTITIONS = 16
JOURNAL_BYTES = 16 * MIB
# For one shard with that journal. Fixed here, so that the node cannot pass by raising its own.
MAX_READ_BYTES = 384 * MIB


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("stored_gib", [1, pytest.param(10, marks=pytest.mark.long)])
def test_bytes_read_at_start_stay_under_the_bound(node, stored_gib, capsys):
    node.settings["journal.bytes"] = JOURNAL_BYTES
    node.cores = cores_for(1)
    node.start()
    topic = topics.create(node.address, "stored", PARTITIONS)
    large, small = (batches.encode([random.randbytes(size)]) for size in (500 * KIB, 3 * KIB))
    rounds = stored_gib * GIB // (PARTITIONS * (len(large) + len(small))) + 1

    def append_to_all(client, batch, offset):
        answers = client.produce(topic, dict.fromkeys(range(PARTITIONS), batch))
        assert answers == dict.fromkeys(range(PARTITIONS), Produced(0, offset))

    with RawClient(node.address) as client:
        for offset, batch in enumerate([large, small] * rounds):
            append_to_all(client, batch, offset)
    node.kill()
    # Otherwise a buffered read would not be counted.
    evict(node.data_dir)

    node.start()
    with RawClient(node.address) as client:
        # Counted until every partition has taken a write, so that work put off is counted too.
        append_to_all(client, small, 2 * rounds)
        read_bytes = procfs.disk_read_bytes(node.process.pid)
        for offset in (0, 2 * rounds - 2):
            fetched = client.fetch(topic, {0: offset})[0][0]
            assert fetched.base_offset == offset
            assert batches.checksummed_part(fetched.data) == batches.checksummed_part(large)

    logged = node.process.wait_for_line(r"recovered: read (\d+) bytes, bound (\d+) bytes")
    logged_bytes, logged_bound = map(int, logged.groups())
    with capsys.disabled():
        print(
            f"\n{stored_gib} GiB stored: the start read {read_bytes / MIB:.1f} MiB;"
            f" the node counted {logged_bytes / MIB:.1f} MiB, bound {logged_bound / MIB:.1f} MiB"
        )
    assert 0 < read_bytes <= logged_bound <= MAX_READ_BYTES
    assert logged_bytes <= logged_bound
