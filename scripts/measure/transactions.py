"""Measures transactions of Kafka's Java client on corelog and Kafka, and prints Markdown tables.

The broker has one CPU and the generator has the others. Kafka is warmed, and then the columns take
turns. Each run is read back with read_committed, and one whose result is wrong ends the
measurement. With the defaults it takes about six minutes. docs/benchmarks.md gives the method.
"""

import argparse
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from measure import options
from measure.brokers import Broker
from measure.rounds import (
    CORELOG,
    KAFKA,
    KAFKA_AGAIN,
    KAFKA_SYNCED,
    Figures,
    Measurement,
    compare,
    run_once,
    values_of,
    warm_up,
)
from measure.session import open_session
from measure.suite.arena import SETTINGS, turn
from measure.transactor import BROKER_CPU, PARTITIONS, RATE, Load, Transactor, transactor
from testbed import topics

STATE_TOPIC = "__transaction_state"
SYNCED, UNSYNCED = {"flush.messages": 1}, {"flush.messages": 2**63 - 1}
WARM_UP_RUN_SECONDS = 6
# A cold Kafka's cost falls in steps, so a few equal runs prove nothing.
FIRST_WARM_UP_RUNS, LATER_WARM_UP_RUNS = 8, 3
LATER_WARM_UP_DIVISOR = 6


def parse_arguments() -> argparse.Namespace:
    parser = options.new_comparing_parser("scripts/transactions", __doc__, "one round")
    parser.add_argument(
        "--producers",
        type=options.positive,
        nargs="+",
        default=[32, 1],
        help="a table for each; many come first, since they warm Kafka sooner (32 1)",
    )
    for name, default, meaning in [
        ("--seconds", 3, "the measured part of a run"),
        ("--warm-up-seconds", 90, "the limit of Kafka's first warm-up"),
    ]:
        parser.add_argument(
            name, type=options.positive, default=default, help=f"{meaning} (%(default)s)"
        )
    parser.add_argument(
        "--kafka-set",
        type=options.setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for Kafka",
    )
    return parser.parse_args()


def measure(generator: Transactor, broker: Broker, load: Load) -> Figures:
    with turn(broker), broker.topic(PARTITIONS, {}) as topic:
        return generator.run(broker, topic, load)


def measure_synced(generator: Transactor, kafka: Broker, load: Load) -> Figures:
    """An earlier run must have made Kafka create its topic of transactions."""
    with turn(kafka), kafka.topic(PARTITIONS, SYNCED) as topic:
        topics.alter(kafka.address, STATE_TOPIC, SYNCED)
        figures = generator.run(kafka, topic, load)
        topics.alter(kafka.address, STATE_TOPIC, UNSYNCED)
    return figures


def columns_of(
    generator: Transactor, running: Mapping[str, Broker], load: Load
) -> dict[str, Measurement]:
    """All columns but that of a Kafka that syncs."""
    columns: dict[str, Measurement] = {
        column: partial(measure, generator, broker, load) for column, broker in running.items()
    }
    if KAFKA in columns:
        columns[KAFKA_AGAIN] = columns[KAFKA]
    return columns


def compare_all(
    generator: Transactor, running: Mapping[str, Broker], arguments: argparse.Namespace
) -> None:
    shape = f"each transaction has a record of 1 KiB for each of {PARTITIONS} partitions"
    for number, producers in enumerate(arguments.producers):
        name = f"{producers} producer{'s' if producers > 1 else ''}"
        load = Load(producers, arguments.seconds)
        columns = columns_of(generator, running, load)
        if kafka := running.get(KAFKA):
            columns[KAFKA_SYNCED] = partial(measure_synced, generator, kafka, load)
        if kafka and not arguments.quick:
            if number == 0:
                longer = partial(measure, generator, kafka, Load(producers, WARM_UP_RUN_SECONDS))
                warm_up(name, longer, BROKER_CPU, arguments.warm_up_seconds, FIRST_WARM_UP_RUNS)
            else:
                seconds = arguments.warm_up_seconds / LATER_WARM_UP_DIVISOR
                warm_up(name, columns[KAFKA], BROKER_CPU, seconds, LATER_WARM_UP_RUNS)
        if CORELOG in columns and not arguments.quick:
            run_once(f"{name}, warming corelog", columns[CORELOG])
        rounds = 1 if arguments.quick else arguments.rounds
        rates = values_of(RATE, compare(name, shape, columns, rounds))
        # A lone producer has no others to wait behind, at any rate.
        if producers > 1:
            slower = min(statistics.median(rates[column]) for column in running)
            paced = columns_of(generator, running, replace(load, rate=round(slower / 2)))
            compare(f"{name} at half of the slower broker's rate", shape, paced, rounds)


def main() -> None:
    arguments = parse_arguments()
    with open_session(arguments) as session, transactor() as generator, ExitStack() as stack:
        running: dict[str, Broker] = {}
        for column in session.columns:
            settings: dict[str, object] = {**SETTINGS[column]}
            if column == KAFKA:
                settings.update(arguments.kafka_set)
            running[column] = stack.enter_context(session.broker(column, settings))
            running[column].freeze()
        compare_all(generator, running, arguments)


if __name__ == "__main__":
    options.run_interruptibly(main)
