"""Measures flushes of each size through the journal and straight to the segment.

One shard has one CPU. Each of 16 partitions has its own connection with one produce in flight, so
one produce is one flush. The size at which the segment wins is the best journal.crossover.bytes.
"""

import argparse
import random
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

from measure import brokers, machine, options
from measure.brokers import Broker
from measure.tables import print_table, spread
from testbed import batches, mounts, procfs
from testbed.node import scratch_directory
from testbed.raw_client import Produced, RawClient, produce_request
from testbed.units import GB, GIB, KIB, MB, MIB

PARTITIONS = 16
FLUSH_KIB = (32, 64, 128, 256, 512, 1024)
# The journal.crossover.bytes that sends every one of those sizes down each path.
PATHS = {"journal": 2 * MIB, "segment": 4 * KIB}
# Five times round the default journal, so that the checkpoints are in the figure.
RUN_BYTES = 700 * MB
LOOP_DISK_BYTES = 4 * GIB
# A record takes 9 bytes more than its value, or 10 from the 65th of a batch on.
VALUE_BYTES = KIB - 10


@dataclass(frozen=True)
class Run:
    mb_per_second: float
    cpu_per_gb: float


def parse_arguments() -> argparse.Namespace:
    parser = options.new_parser("scripts/crossover", __doc__)
    parser.add_argument(
        "--loop",
        choices=mounts.MKFS,
        help="measure a new file system, on a direct-I/O loop device in the data directory",
    )
    return parser.parse_args()


def measure(broker: Broker, flush_kib: int) -> Run:
    batch = batches.encode([random.randbytes(VALUE_BYTES) for _ in range(flush_kib)])
    flushes_each = RUN_BYTES // (len(batch) * PARTITIONS) + 1
    with broker.topic(PARTITIONS, {}) as topic, ExitStack() as stack:
        clients = [stack.enter_context(RawClient(broker.address)) for _ in range(PARTITIONS)]
        frames = [produce_request(topic, {index: batch}) for index in range(PARTITIONS)]
        cpu_before, began = procfs.cpu_seconds(broker.pid), time.monotonic()
        for client, frame in zip(clients, frames, strict=True):
            client.send(frame)
        for flush in range(flushes_each):
            for index, client in enumerate(clients):
                if (answer := client.receive_produced()[index]) != Produced(0, flush * flush_kib):
                    raise RuntimeError(f"flush {flush} of partition {index} was answered {answer}")
                if flush + 1 < flushes_each:
                    client.send(frames[index])
        seconds = time.monotonic() - began
        cpu_seconds = procfs.cpu_seconds(broker.pid) - cpu_before
    written = flushes_each * PARTITIONS * len(batch)
    return Run(written / MB / seconds, cpu_seconds / (written / GB))


def row(flush_kib: int, runs: dict[str, list[Run]]) -> list[str]:
    rates = {path: [run.mb_per_second for run in runs[path]] for path in PATHS}
    return [
        f"{flush_kib} KiB",
        *(spread(rates[path], 0) for path in PATHS),
        *(spread((run.cpu_per_gb for run in runs[path]), 2) for path in PATHS),
        max(PATHS, key=lambda path: statistics.median(rates[path])),
    ]


def main() -> None:
    arguments = parse_arguments()
    broker_cpu, _ = options.split_cpus()
    runs: dict[int, dict[str, list[Run]]] = {size: defaultdict(list) for size in FLUSH_KIB}
    with ExitStack() as stack:
        directory = stack.enter_context(scratch_directory(arguments.data_dir))
        if arguments.loop:
            disk = mounts.loop_file_system(arguments.loop, LOOP_DISK_BYTES, directory)
            directory = stack.enter_context(disk)
        title = machine.describe(directory) + (" on a loop device" if arguments.loop else "")
        for number in range(1, arguments.rounds + 1):
            for path, crossover_bytes in PATHS.items():
                settings = {**dict(arguments.set), "journal.crossover.bytes": crossover_bytes}
                with brokers.corelog(directory, broker_cpu, settings) as broker:
                    for size in FLUSH_KIB:
                        run = measure(broker, size)
                        runs[size][path].append(run)
                        figures = f"{run.mb_per_second:.0f} MB/s, {run.cpu_per_gb:.2f} s/GB"
                        print(f"round {number}, {path}, {size} KiB: {figures}", file=sys.stderr)

    header = [f"{path} {unit}" for unit in ("MB/s", "CPU s/GB") for path in PATHS]
    print_table(title, ["flush", *header, "faster"], (row(size, runs[size]) for size in FLUSH_KIB))


if __name__ == "__main__":
    options.run_interruptibly(main)
