"""Runs Kafka's ProducerPerformance against corelog and Kafka, and prints Markdown tables.

The broker has one CPU and the generator has the others. Kafka is warmed until its CPU per record
stops falling. Then the columns take turns, each run on a new topic that is read back and deleted.
Kafka as shipped runs three times a round: twice alike, which shows the method's own spread, and
once with short retention, so that its page cache is reused. Ratios take its best figure.
Each run is reported on standard error as it ends.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from operator import attrgetter

from measure import brokers, machine, options
from measure.brokers import Broker
from measure.generator import Generator, InvalidRunError, Run
from measure.tables import print_table, spread
from measure.workloads import WORKLOADS, Workload
from testbed.node import scratch_directory

CORELOG = "corelog (synced)"
KAFKA = "Kafka as shipped"
KAFKA_AGAIN = "Kafka as shipped, again"
KAFKA_REUSING = "Kafka, short retention"
KAFKA_SYNCED = "Kafka, flush.messages=1"
UNSYNCED_KAFKAS = (KAFKA, KAFKA_AGAIN, KAFKA_REUSING)

MAX_WARM_UP_RUNS = 8
# Kafka is warm after two runs in a row that beat its best by less than this.
WARM_UP_GAIN = 0.05
QUICK_DIVISOR = 5


@dataclass
class Column:
    broker: Broker
    records: int
    topic_settings: Mapping[str, object] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)

    def median(self, figure: Callable[[Run], float]) -> float:
        return statistics.median(map(figure, self.runs))


# Title, figure, decimals, and how to choose the better of several.
FIGURES: list[tuple[str, Callable[[Run], float], int, Callable[[list[float]], float]]] = [
    ("records/s", attrgetter("records_per_second"), 0, max),
    ("MB/s", attrgetter("mb_per_second"), 1, max),
    ("broker CPU s/GB", attrgetter("broker_cpu_per_gb"), 2, min),
    ("machine CPU s/GB, less the generator", attrgetter("machine_cpu_per_gb"), 2, min),
]


def parse_arguments() -> argparse.Namespace:
    parser = options.new_parser("scripts/producer-performance", __doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    both = ["corelog", "kafka"]
    parser.add_argument("--brokers", nargs="+", choices=both, default=both)
    parser.add_argument(
        "--producer",
        type=options.setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for the producer, over the workload's",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one round with a fifth of the records, a cold Kafka and no machine limits",
    )
    return parser.parse_args()


def columns_for(
    workload: Workload, running: Mapping[str, Broker], divisor: int
) -> dict[str, Column]:
    records = workload.records // divisor
    columns = {}
    if corelog := running.get("corelog"):
        columns[CORELOG] = Column(corelog, records)
    if kafka := running.get("kafka"):
        short = dict.fromkeys(["segment.bytes", "retention.bytes"], workload.small_segment_bytes)
        synced_records = workload.synced_kafka_records // divisor
        columns[KAFKA] = Column(kafka, records)
        columns[KAFKA_AGAIN] = Column(kafka, records)
        columns[KAFKA_REUSING] = Column(kafka, records, short)
        columns[KAFKA_SYNCED] = Column(kafka, synced_records, {"flush.messages": 1})
    return columns


def warm_up(generator: Generator, workload: Workload, kafka: Column) -> None:
    costs: list[float] = []
    while len(costs) < MAX_WARM_UP_RUNS:
        with kafka.broker.topic(workload.partitions, {}) as topic:
            run = generator.run(kafka.broker, topic, workload, kafka.records)
        print(f"{workload.name}, warming Kafka: {run}", file=sys.stderr)
        costs.append(run.broker_cpu_per_gb)
        if len(costs) > 2 and min(costs[-2:]) > min(costs[:-2]) * (1 - WARM_UP_GAIN):
            return
    print(f"\nKafka's cost for {workload.name} was still falling after {len(costs)} warm-up runs.")


def measure(generator: Generator, workload: Workload, column: Column) -> Run:
    broker = column.broker
    with broker.topic(workload.partitions, column.topic_settings) as topic:
        run = generator.run(broker, topic, workload, column.records)
        if "retention.bytes" in column.topic_settings:
            broker.wait_for_retention(topic, workload.partitions)
        generator.check(broker, topic, workload, column.records)
    return run


def report(workload: Workload, columns: Mapping[str, Column]) -> None:
    runs = [column.runs for column in columns.values()]
    rows = [
        [title, *(spread(map(figure, each), decimals) for each in runs)]
        for title, figure, decimals, _ in FIGURES
    ]
    rows.append(["records a run", *(f"{each[0].records:,}" for each in runs)])
    rows.append(["the limit", *(" / ".join(sorted({run.limit for run in each})) for each in runs)])
    print_table(f"{workload.name}: {workload.shape}", ["median (range)", *columns], rows)
    if KAFKA not in columns:
        return

    ratios: dict[str, list[str]] = {}
    for _, figure, _, best in FIGURES[1:]:
        pairs = zip(columns[KAFKA].runs, columns[KAFKA_AGAIN].runs, strict=True)
        itself = spread((figure(second) / figure(first) for first, second in pairs), 2)
        ratios.setdefault(
            "Kafka / itself, by round: a ratio in this range is no result", []
        ).append(itself)
        if CORELOG in columns:
            ours = columns[CORELOG].median(figure)
            unsynced = best([columns[name].median(figure) for name in UNSYNCED_KAFKAS])
            synced = columns[KAFKA_SYNCED].median(figure)
            ratios.setdefault("corelog / Kafka's best, not synced", []).append(
                f"{ours / unsynced:.2f}"
            )
            ratios.setdefault("corelog / Kafka synced", []).append(f"{ours / synced:.2f}")
    header = ["", *(title for title, *_ in FIGURES[1:])]
    print_table(f"{workload.name}: ratios", header, ([name, *row] for name, row in ratios.items()))


def compare(
    generator: Generator, workload: Workload, columns: Mapping[str, Column], rounds: int
) -> None:
    for number in range(rounds):
        # Every other round goes backwards, so that a drift favours no column.
        for name in list(columns)[:: -1 if number % 2 else 1]:
            run = measure(generator, workload, columns[name])
            columns[name].runs.append(run)
            print(f"{workload.name}, round {number + 1}, {name}: {run}", file=sys.stderr)
    report(workload, columns)


def main() -> None:
    arguments = parse_arguments()
    broker_cpu, generator_cpus = options.split_cpus()
    with ExitStack() as stack:
        directory = stack.enter_context(scratch_directory(arguments.data_dir))
        version = subprocess.check_output([brokers.KAFKA_SCRIPT, "version"], text=True).strip()
        print(f"{machine.describe(directory)}. Kafka and its tool are version {version}.")
        print(f"The broker is on CPU {broker_cpu}, and the generator on {generator_cpus}.")
        if arguments.quick:
            print("A quick run: too short, and Kafka too cold, for its figures to be published.")
        else:
            machine.print_limits(directory, broker_cpu)

        running = {}
        if "corelog" in arguments.brokers:
            node = brokers.corelog(directory, broker_cpu, dict(arguments.set))
            running["corelog"] = stack.enter_context(node)
        if "kafka" in arguments.brokers:
            running["kafka"] = stack.enter_context(brokers.kafka(directory, broker_cpu))
        generator = Generator(directory, dict(arguments.producer))

        for workload in (WORKLOADS[name] for name in arguments.workloads):
            columns = columns_for(workload, running, QUICK_DIVISOR if arguments.quick else 1)
            if KAFKA in columns and not arguments.quick:
                warm_up(generator, workload, columns[KAFKA])
            if CORELOG in columns and not arguments.quick:
                # Its first run also pays for the first touch of its caches' memory.
                run = measure(generator, workload, columns[CORELOG])
                print(f"{workload.name}, warming corelog: {run}", file=sys.stderr)
            compare(generator, workload, columns, 1 if arguments.quick else arguments.rounds)


if __name__ == "__main__":
    try:
        main()
    except InvalidRunError as error:
        sys.exit(f"This run has no figures: {error}")
