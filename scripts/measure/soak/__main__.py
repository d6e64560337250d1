"""Runs a mixed load at fixed rates on one node, with retention and compaction, and prints Markdown.

The node has one CPU and the load has the others. A minute of warm-up comes first. The exit status
is 1 unless memory, descriptors, disk use and every p99 stay flat, retention and compaction have
run, and all that was acknowledged was read back.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

from measure import brokers, machine, options
from measure.brokers import Broker
from measure.rounds import InvalidRunError
from measure.soak import background, flatness
from measure.soak.flatness import DESCRIPTORS, DISK, MEMORY, PARTS, Rule
from measure.soak.timed import BULK, BULK_PARTITIONS, KEYED, TimedLoad
from measure.tables import print_table
from testbed import procfs
from testbed.node import copy_binary, scratch_directory
from testbed.units import GIB, MIB

# By then the caches are full, and every topic has reached the size that cleaning holds it to.
WARM_UP_SECONDS = 60
SAMPLE_SECONDS = 1
MAX_DISK_BYTES = 10 * GIB
SETTINGS = {
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "offsets.topic.segment.bytes": MIB,
    "group.initial.rebalance.delay.ms": 0,
}
# The untimed loads share a CPU with the timed ones, and must not hold them up.
BACKGROUND_NICENESS = 10

Samples = list[tuple[float, Mapping[Rule, float]]]


def parse_arguments() -> argparse.Namespace:
    parser = options.new_node_parser("scripts/soak", __doc__)
    parser.add_argument(
        "--minutes", type=options.positive, default=30, help="after the warm-up (%(default)s)"
    )
    return parser.parse_args()


def disk_bytes(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                total += 512 * Path(parent, name).stat().st_blocks
    return total


def watch(node: Broker, timed: Sequence[TimedLoad], others: Sequence[Future[str]]) -> Samples:
    """Samples the node until the timed loads have ended, or any load has failed."""
    began, samples = time.monotonic() + WARM_UP_SECONDS, Samples()
    while sum(load.is_running() for load in timed):
        for other in others:
            if other.done():
                other.result()
        if (used := disk_bytes(node.data_dir)) > MAX_DISK_BYTES:
            raise InvalidRunError(f"the node's files have grown to {used / GIB:.1f} GiB")
        figures = {
            MEMORY: procfs.resident_bytes(node.pid) / MIB,
            DESCRIPTORS: procfs.descriptors(node.pid),
            DISK: used / MIB,
        }
        samples.append((time.monotonic() - began, figures))
        if len(samples) % (60 // SAMPLE_SECONDS) == 0:
            shown = ", ".join(f"{value:,.0f} {rule.title}" for rule, value in figures.items())
            print(f"{samples[-1][0]:.0f} s: {shown}", file=sys.stderr)
        time.sleep(SAMPLE_SECONDS)
    return samples


def soak(node: Broker, directory: Path, seconds: int) -> tuple[dict[Rule, list[float]], list[str]]:
    """Returns each figure by sixth of the run, and what each load did."""
    bench, stop = copy_binary(directory, "corelog-bench"), Event()
    timed = [TimedLoad(node.address, shape, directory) for shape in (BULK, KEYED)]
    with ThreadPoolExecutor() as threads, ExitStack() as stack:
        stack.callback(stop.set)
        for load in timed:
            load.start(bench, WARM_UP_SECONDS, seconds, stack)
        os.nice(BACKGROUND_NICENESS)
        compacted = background.Compacted(node.address)
        others = [
            threads.submit(compacted.run, stop),
            threads.submit(background.lag, node.address, timed[0].topic, BULK_PARTITIONS, stop),
            threads.submit(background.churn, node.address, stop),
        ]
        samples = watch(node, timed, others)
    notes = [load.check() for load in timed] + [other.result() for other in others]
    if not (compactions := node.lives[-1].log().count(f"compacted {compacted.topic}-")):
        raise InvalidRunError("the node has logged no compaction")
    peak = procfs.peak_resident_bytes(node.pid)
    notes.append(
        f"The node logged {compactions:,} compactions, and peaked at {peak / MIB:.0f} MiB."
    )

    parts = flatness.by_part(samples, seconds)
    figures = {
        rule: [statistics.median(sample[rule] for sample in part) for part in parts]
        for rule in (MEMORY, DESCRIPTORS, DISK)
    }
    for load in timed:
        figures |= load.latencies(seconds)
    return figures, notes


def main() -> None:
    arguments = parse_arguments()
    node_cpu, load_cpus = options.split_cpus()
    with (
        scratch_directory(arguments.data_dir) as directory,
        brokers.corelog(directory, node_cpu, SETTINGS | dict(arguments.set)) as node,
    ):
        print(f"{machine.describe(directory)}.")
        print(f"The node is on CPU {node_cpu}, and the load on {load_cpus}.", flush=True)
        figures, notes = soak(node, directory, 60 * arguments.minutes)
    rows = [
        [
            rule.title,
            *(f"{value:,.{rule.decimals}f}" for value in [*parts, rule.limit(parts)]),
            "yes" if rule.is_flat(parts) else "NO",
        ]
        for rule, parts in figures.items()
    ]
    header = ["sixth", *(str(part + 1) for part in range(PARTS)), "limit", "flat"]
    print_table(f"{arguments.minutes} min of mixed load, after the warm-up", header, rows)
    print("", *(f"- {note}" for note in notes), sep="\n")
    if rising := [rule.title for rule, parts in figures.items() if not rule.is_flat(parts)]:
        sys.exit(f"Not flat: {'; '.join(rising)}")


if __name__ == "__main__":
    options.run_interruptibly(main)
