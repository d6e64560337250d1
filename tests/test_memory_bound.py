"""The node's peak resident memory stays within `memory.bytes` and a fixed part.

The slow disk is a file system of the test's own, which is frozen while producers send far more
than the node can hold, and is then thawed. Each run prints its figures.
"""

import math
import resource
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest

from crowd import CONSUMER_SOCKET, Crowd, Shape
from testbed import mounts, procfs
from testbed.node import cores_for
from testbed.units import GIB, KIB, MIB
from testbed.waiting import attempts

# The allowance beside `memory.bytes`, as docs/architecture.md states it.
NODE_BYTES = 32 * MIB
SHARD_BYTES = 24 * MIB
CONNECTION_BYTES = 12 * KIB
PARTITION_BYTES = 4 * KIB

CONNECTIONS = 1000
DESCRIPTORS = 8192
LEAST_BUDGET = 32 * MIB
SMALL_BUDGET = 64 * MIB
# The node has stopped reading once its sockets have not changed for this long.
STILL_SECONDS = 0.2

SHAPES = {
    "one-batch": Shape(partitions=16, batches_per_request=1, value_bytes=100 * KIB),
    "bulk": Shape(partitions=16, batches_per_request=4, value_bytes=64 * KIB),
    "large-batches": Shape(partitions=4, batches_per_request=1, value_bytes=1000 * KIB),
    "huge-batches": Shape(partitions=4, batches_per_request=1, value_bytes=4 * MIB),
    "many-partitions": Shape(partitions=2000, batches_per_request=100, value_bytes=KIB),
    "tiny-requests": Shape(partitions=16, batches_per_request=1, value_bytes=100),
    "tiny-batches": Shape(partitions=500, batches_per_request=500, value_bytes=10),
    "compressed": Shape(16, batches_per_request=1, value_bytes=256 * KIB, padding_bytes=2 * MIB),
}
# More would only make the test's own bookkeeping slow.
MOST_BATCHES = 500_000
# What the node leaves unread waits in the kernel, which drops packets at a twentieth of its memory.
MOST_OFFERED_BYTES = 768 * MIB


@dataclass(frozen=True)
class Run:
    producers: int
    consumers: int
    disk_stops: bool
    shape: str = "bulk"
    shards: int = 1
    # None for the default.
    budget: int | None = SMALL_BUDGET


CASES = {
    "connections": Run(producers=CONNECTIONS, consumers=0, disk_stops=False),
    "stalled-consumers": Run(producers=4, consumers=CONNECTIONS, disk_stops=False),
    "slow-disk": Run(producers=32, consumers=0, disk_stops=True),
    "all": Run(producers=CONNECTIONS, consumers=CONNECTIONS, disk_stops=True),
}


def runs():
    crowds = {"stalled-consumers": {"consumers": 150}, "all": {"producers": 850, "consumers": 150}}
    for name, run in CASES.items():
        short = replace(run, shape="one-batch", budget=LEAST_BUDGET, **crowds.get(name, {}))
        yield pytest.param(short, id=name)
    for size, budget in [("small", SMALL_BUDGET), ("default", None)]:
        full = {name: replace(run, budget=budget) for name, run in CASES.items()}
        full |= {f"all-{shape}": replace(full["all"], shape=shape, shards=2) for shape in SHAPES}
        full["all-huge-batches"] = replace(full["all-huge-batches"], producers=100, consumers=100)
        for name, run in full.items():
            yield pytest.param(run, id=f"{size}-{name}", marks=pytest.mark.long)


@pytest.fixture
def _many_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], DESCRIPTORS), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def wait_for_push_back(node):
    """Returns the bytes that the node leaves unread in its sockets, once it has stopped reading."""
    before = None
    for _ in attempts("the node to leave requests unread"):
        unread = sum(unread for _, unread in procfs.socket_queues(node.port))
        if unread and unread == before:
            break
        before = unread
        time.sleep(STILL_SECONDS)
    return unread


@pytest.mark.usefixtures("_many_descriptors")
@pytest.mark.parametrize("run", list(runs()))
def test_peak_memory_stays_within_the_budget(run, new_node, cleanup, scratch, request, capsys):
    disk_bytes = {LEAST_BUDGET: GIB, SMALL_BUDGET: 6 * GIB, None: 10 * GIB}[run.budget]
    disk = cleanup.enter_context(mounts.loop_file_system("ext4", disk_bytes, scratch))
    node = new_node(cleanup, {"memory.bytes": run.budget or -1})
    del node.settings["journal.bytes"]
    node.data_dir, node.cores, node.descriptors = disk / "data", cores_for(run.shards), DESCRIPTORS
    node.start()
    budget = int(node.process.wait_for_line(r"memory.bytes is (\d+)")[1])
    assert budget == run.budget or not run.budget
    shape = SHAPES[run.shape]
    crowd = Crowd(node.address, shape, cleanup)
    producers = crowd.connect(run.producers)
    consumers = crowd.connect(run.consumers, CONSUMER_SOCKET)

    def requests_each(clients, total_bytes):
        requests = min(total_bytes / crowd.request_bytes, MOST_BATCHES / shape.batches_per_request)
        return math.ceil(requests / len(clients))

    # Every cache is full before the trouble begins.
    crowd.write(producers[:4], requests_each(producers[:4], budget))
    crowd.check()
    asked = crowd.stall(consumers)
    stalled = sum(unsent > 0 for unsent, _ in procfs.socket_queues(node.port))
    assert stalled >= run.consumers / 2, "the kernel has taken the responses off the node's hands"
    each, unread = requests_each(producers, min(3 * budget, MOST_OFFERED_BYTES)), 0
    if run.disk_stops:
        acknowledged = crowd.acknowledged()
        with ExitStack() as freeze:
            freeze.enter_context(mounts.frozen(disk))
            with crowd.producing(producers, each), freeze:
                unread = wait_for_push_back(node)
                assert crowd.acknowledged() == acknowledged, "the disk has not stopped"
    else:
        crowd.write(producers, each)
    if asked:
        crowd.resume(asked)
    crowd.check()

    peak = procfs.peak_resident_bytes(node.process.pid)
    fixed = NODE_BYTES + run.shards * SHARD_BYTES + shape.partitions * PARTITION_BYTES
    fixed += (run.producers + run.consumers) * CONNECTION_BYTES
    with capsys.disabled():
        print(
            f"\n{request.node.callspec.id}: peak {peak / MIB:.0f} MiB of {budget / MIB:.0f}"
            f" + {fixed / MIB:.0f}; {stalled} consumers stalled;"
            f" {each * run.producers * crowd.request_bytes / MIB:.0f} MiB offered,"
            f" {unread / MIB:.0f} MiB left unread in the node's sockets"
        )
    assert peak <= budget + fixed
