"""Runs Kafka's ProducerPerformance against corelog and Kafka, and prints Markdown tables.

The broker has one CPU and the generator has the others. Kafka is warmed until its CPU per record
stops falling. Then the columns take turns, each run on a new topic that is read back and deleted.
Kafka as shipped runs three times a round: twice alike, which shows the method's own spread, and
once with short retention, so that its page cache is reused. Ratios take its best figure.
Each run is reported on standard error as it ends.
"""

import argparse
from collections.abc import Mapping
from functools import partial

from measure import figures, options
from measure.brokers import Broker
from measure.generator import Generator
from measure.rounds import (
    CORELOG,
    KAFKA,
    KAFKA_AGAIN,
    KAFKA_REUSING,
    KAFKA_SYNCED,
    Figures,
    Measurement,
    compare,
    run_once,
    warm_up,
)
from measure.session import open_session
from measure.workloads import WORKLOADS, Workload

WARM_UP_SECONDS = 240
QUICK_DIVISOR = 5


def parse_arguments() -> argparse.Namespace:
    quick = "one round with a fifth of the records"
    parser = options.new_comparing_parser("scripts/producer-performance", __doc__, quick)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--producer",
        type=options.setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for the producer, over the workload's",
    )
    return parser.parse_args()


def columns_for(
    generator: Generator, workload: Workload, running: Mapping[str, Broker], divisor: int
) -> dict[str, Measurement]:
    def measure(broker: Broker, records: int, settings: Mapping[str, object]) -> Figures:
        with broker.topic(workload.partitions, settings) as topic:
            run = generator.run(broker, topic, workload, records // divisor)
            if "retention.bytes" in settings:
                broker.wait_for_retention(topic, workload.partitions)
            generator.check(broker, topic, workload, records // divisor)
        return run

    columns: dict[str, Measurement] = {
        name: partial(measure, broker, workload.records, {}) for name, broker in running.items()
    }
    if kafka := running.get(KAFKA):
        short = dict.fromkeys(["segment.bytes", "retention.bytes"], workload.small_segment_bytes)
        synced = {"flush.messages": 1}
        columns[KAFKA_AGAIN] = columns[KAFKA]
        columns[KAFKA_REUSING] = partial(measure, kafka, workload.records, short)
        columns[KAFKA_SYNCED] = partial(measure, kafka, workload.synced_kafka_records, synced)
    return columns


def main() -> None:
    arguments = parse_arguments()
    divisor, rounds = (QUICK_DIVISOR, 1) if arguments.quick else (1, arguments.rounds)
    with open_session(arguments) as session, session.brokers({}) as running:
        generator = Generator(session.directory, dict(arguments.producer))
        for workload in (WORKLOADS[name] for name in arguments.workloads):
            columns = columns_for(generator, workload, running, divisor)
            if KAFKA in columns and not arguments.quick:
                warm_up(workload.name, columns[KAFKA], figures.BROKER_CPU, WARM_UP_SECONDS)
            if CORELOG in columns and not arguments.quick:
                # Its first run also pays for the first touch of its caches' memory.
                run_once(f"{workload.name}, warming corelog", columns[CORELOG])
            compare(workload.name, workload.shape, columns, rounds)


if __name__ == "__main__":
    options.run_interruptibly(main)
