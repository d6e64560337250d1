"""One shard serves ten times more partitions than it may open files."""

from collections import Counter
from pathlib import Path

from ledger import Ledger
from testbed.consuming import read_all
from testbed.node import DESCRIPTORS, cores_for

PARTITIONS = 10_000
VALUE_BYTES = 300


def test_ten_thousand_partitions_keep_their_data_through_a_kill_and_a_clean_stop(node):
    node.cores = cores_for(1)
    node.start()
    ledger = Ledger(node.address, PARTITIONS)

    for end_life in (node.kill, node.stop):
        assert not ledger.write(VALUE_BYTES)
        ledger.check()
        end_life()
        node.start()
        ledger.check()
    assert not ledger.write(VALUE_BYTES)

    counts = Counter(
        record.partition() for record in read_all(node.address, ledger.topic, PARTITIONS)
    )
    assert counts == dict.fromkeys(range(PARTITIONS), 3)
    limits = Path(f"/proc/{node.process.pid}/limits").read_text()
    assert f"Max open files {DESCRIPTORS} {DESCRIPTORS} " in " ".join(limits.split())
    assert not any("Too many open files" in life.log() for life in node.lives)
