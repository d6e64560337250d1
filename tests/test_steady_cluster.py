"""Without a fault, a cluster sleeps when idle and keeps its leaders under load."""

import subprocess
import time

import pytest

from testbed import procfs, topics
from testbed.node import copy_binary
from testbed.server import set_flags
from testbed.units import MIB
from testbed.waiting import DEADLINE_SECONDS

pytestmark = pytest.mark.long

IDLE_PARTITIONS = 10_000
# Two rounds of the controller's look for preferred leaders.
IDLE_SECONDS = 10
LOAD_SECONDS = 600


def leaderships(cluster):
    """A change of the controller or of a leader shows in these, also if it was undone."""
    partitions = cluster.metadata().partitions
    epochs = {(each.topic, each.index): (each.leader, each.leader_epoch) for each in partitions}
    return cluster.quorum().epoch, epochs


def test_an_idle_node_with_ten_thousand_replicas_uses_under_two_percent_of_a_core(cluster):
    cluster.start()
    topics.create(cluster.bootstrap, "idle", IDLE_PARTITIONS, replicas=3)
    cluster.wait_until_in_sync()

    def cpu_seconds():
        return [procfs.cpu_seconds(node.process.pid) for node in cluster]

    # The first windows may hold the end of the topic's creation.
    for _ in range(3):
        before = cpu_seconds()
        time.sleep(IDLE_SECONDS)
        shares = [
            (now - then) / IDLE_SECONDS for now, then in zip(cpu_seconds(), before, strict=True)
        ]
        print("shares of a core:", shares)
        if max(shares) < 0.02:
            break
    assert max(shares) < 0.02
    assert cluster.is_in_sync()


@pytest.mark.timeout(LOAD_SECONDS + 300)
def test_ten_minutes_of_full_load_cause_no_election(cluster, scratch):
    for node in cluster:
        del node.settings["journal.bytes"]
        node.settings["log.retention.check.interval.ms"] = 1000
    cluster.start()
    # Each node leads one of these, so that an election shows even before the load has a topic.
    topics.create(cluster.bootstrap, "witness", 3, replicas=3)
    term, epochs = leaderships(cluster)

    workload = {
        "replicas": 3,
        "duration": f"{LOAD_SECONDS}s",
        "topic.segment.bytes": 32 * MIB,
        "topic.retention.bytes": 64 * MIB,
    }
    command = [copy_binary(scratch, "corelog-bench"), "run", "bulk", "-b", cluster.bootstrap]
    command += ["--keep-topic", *set_flags(workload)]
    subprocess.run(command, check=True, timeout=LOAD_SECONDS + 2 * DEADLINE_SECONDS)

    later_term, later_epochs = leaderships(cluster)
    assert later_term == term
    assert later_epochs.items() > epochs.items()
    assert {epoch for _, epoch in later_epochs.values()} == {epoch for _, epoch in epochs.values()}
