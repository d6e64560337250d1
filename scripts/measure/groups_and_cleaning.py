"""Measures compaction, commits and rebalances on corelog and Kafka, and prints Markdown tables.

The broker has one CPU and the generator has the others. Kafka is warmed for each measurement, and
then the columns take turns. A run whose result is wrong ends the measurement. Each run is reported
on standard error as it ends. With the defaults it all takes five to six minutes.
"""

import argparse
import os
from collections.abc import Callable, Mapping
from functools import partial

from measure import compaction, load_program, options
from measure.brokers import Broker
from measure.rounds import (
    BROKER_BUSY,
    GENERATOR_BUSY,
    KAFKA,
    KAFKA_AGAIN,
    KAFKA_SYNCED,
    Figure,
    Figures,
    Measurement,
    compare,
    warm_up,
)
from measure.session import open_session
from testbed import topics

HEARTBEAT_MS = 100
# For both brokers. With the defaults, fixed waits of seconds would be all that is measured.
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.heartbeat.interval.ms": HEARTBEAT_MS,
    "group.consumer.min.heartbeat.interval.ms": HEARTBEAT_MS,
    "log.cleaner.backoff.ms": 100,
}

COMMIT_RUN_MS = 2000
COMMIT_WARM_UP_SECONDS = 40
COMMIT_RATE = Figure("commits/s", 0, max)
COMMIT_BROKER_CPU = Figure("broker CPU µs a commit", 1, min)
COMMIT_MACHINE_CPU = Figure("machine CPU µs a commit, less the generator", 1, min)

PARTITIONS_EACH = 2
# One group costs too few of the kernel's 10 ms ticks.
GROUPS_A_RUN = 2
SETTLE_WARM_UP_SECONDS = 8
SETTLE_TIME = Figure("ms to settle", 0, min)
SETTLE_CPU = Figure("broker CPU ms", 0, min)

COMPACTION_WARM_UP_DIVISOR = 10


def parse_arguments() -> argparse.Namespace:
    parser = options.new_comparing_parser("scripts/groups-and-cleaning", __doc__, "one round")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    for name, default, meaning in [
        ("--keys", 10_000_000, "distinct keys to compact"),
        ("--groups", 256, "groups that commit, each on its own connection"),
        ("--members", 100, "members of the group that settles"),
    ]:
        parser.add_argument(
            name, type=options.positive, default=default, help=f"{meaning} (%(default)s)"
        )
    parser.add_argument(
        "--compaction-seconds",
        type=options.positive,
        default=200,
        help="begin no round of compaction that would end later than this (%(default)s)",
    )
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.rounds = 1
    return arguments


def measure_compaction(running: Mapping[str, Broker], arguments: argparse.Namespace) -> None:
    if KAFKA in running and not arguments.quick:
        compaction.measure(running[KAFKA], 1 + arguments.keys // COMPACTION_WARM_UP_DIVISOR)
    shape = f"{arguments.keys:,} keys of 16 B with values of 16 B, a fifth of them written twice"
    columns = {
        name: partial(compaction.measure, broker, arguments.keys)
        for name, broker in running.items()
    }
    compare("compaction", shape, columns, arguments.rounds, arguments.compaction_seconds)
    print(
        "\nKafka reads from its page cache, which its memory does not count, and its heap is fixed"
        " at 2 GiB. corelog is restarted before each run, and reads from the disk."
    )


def commit(broker: Broker, topic: str, groups: int) -> Figures:
    os.sync()
    run = load_program.run_timed(broker, "commit", topic, groups, COMMIT_RUN_MS)
    return {
        COMMIT_RATE: run["commits"] / run["seconds"],
        COMMIT_BROKER_CPU: 1e6 * run["broker_cpu"] / run["commits"],
        COMMIT_MACHINE_CPU: 1e6 * (run["machine_cpu"] - run["generator_cpu"]) / run["commits"],
        BROKER_BUSY: 100 * run["broker_cpu"] / run["seconds"],
        GENERATOR_BUSY: 100 * run["generator_cpu"] / run["seconds"],
    }


def with_synced_offsets(kafka: Broker, measurement: Measurement) -> Figures:
    topics.alter(kafka.address, "__consumer_offsets", {"flush.messages": 1})
    figures = measurement()
    topics.alter(kafka.address, "__consumer_offsets", {"flush.messages": 2**63 - 1})
    return figures


def compare_groups(
    name: str,
    shape: str,
    running: Mapping[str, Broker],
    columns: dict[str, Measurement],
    rounds: int,
) -> None:
    """Adds Kafka's other two columns."""
    if KAFKA in columns:
        columns[KAFKA_AGAIN] = columns[KAFKA]
        columns[KAFKA_SYNCED] = partial(with_synced_offsets, running[KAFKA], columns[KAFKA])
    compare(name, shape, columns, rounds)


def measure_commits(running: Mapping[str, Broker], arguments: argparse.Namespace) -> None:
    columns: dict[str, Measurement] = {
        name: partial(commit, broker, topics.create(broker.address, "read", 1), arguments.groups)
        for name, broker in running.items()
    }
    if KAFKA in columns and not arguments.quick:
        warm_up("commits", columns[KAFKA], COMMIT_BROKER_CPU, COMMIT_WARM_UP_SECONDS)
    shape = f"{arguments.groups} groups and connections, each with one commit in flight"
    compare_groups("commits", shape, running, columns, arguments.rounds)


def settle(broker: Broker, topic: str, protocol: str, members: int) -> Figures:
    shape = (protocol, members, members * PARTITIONS_EACH, HEARTBEAT_MS)
    runs = [load_program.run_timed(broker, "settle", topic, *shape) for _ in range(GROUPS_A_RUN)]
    return {
        SETTLE_TIME: 1000 * sum(run["seconds"] for run in runs) / len(runs),
        SETTLE_CPU: 1000 * sum(run["broker_cpu"] for run in runs) / len(runs),
    }


def measure_settling(running: Mapping[str, Broker], arguments: argparse.Namespace) -> None:
    partitions = arguments.members * PARTITIONS_EACH
    shape = (
        f"{arguments.members} members start at once on {partitions} partitions,"
        f" with a heartbeat every {HEARTBEAT_MS} ms and no initial delay"
    )
    shared = {
        name: topics.create(broker.address, "shared", partitions)
        for name, broker in running.items()
    }
    for protocol in ("classic", "consumer"):
        title = f"settling, {protocol} protocol"
        columns: dict[str, Measurement] = {
            name: partial(settle, broker, shared[name], protocol, arguments.members)
            for name, broker in running.items()
        }
        if KAFKA in columns and not arguments.quick:
            warm_up(title, columns[KAFKA], SETTLE_CPU, SETTLE_WARM_UP_SECONDS)
        compare_groups(title, shape, running, columns, arguments.rounds)


# Compaction goes first, while the cleaners have no offsets topic to attend to.
WORKLOADS: dict[str, Callable[[Mapping[str, Broker], argparse.Namespace], None]] = {
    "compaction": measure_compaction,
    "commits": measure_commits,
    "settling": measure_settling,
}


def main() -> None:
    arguments = parse_arguments()
    load_program.build()
    with open_session(arguments) as session, session.brokers(SETTINGS) as running:
        for name, workload in WORKLOADS.items():
            if name in arguments.workloads:
                workload(running, arguments)


if __name__ == "__main__":
    options.run_interruptibly(main)
