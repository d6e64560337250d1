"""Records per CPU second of the client's whole process, for the SDK and for rdkafka.

Each writes 100 B records to a corelog node that has another CPU, and reads them back. A ratio is
the SDK's slower interface against rdkafka's faster one, round by round.
"""

import os
import subprocess
from collections import defaultdict
from pathlib import Path

from measure import brokers
from measure.options import new_parser, positive, run_interruptibly, split_cpus
from measure.ratios import by_round
from measure.rounds import turns
from measure.tables import print_table, spread
from testbed.server import REPOSITORY

PARTITIONS = 16
RUN_SECONDS = 300
PRODUCING = {
    "sdk-produce": "SDK, `enqueue`",
    "rdkafka-callbacks": "rdkafka, `BaseProducer`",
    "rdkafka-futures": "rdkafka, `FutureProducer`",
}
CONSUMING = {
    "sdk-poll": "SDK, `poll`",
    "sdk-recv": "SDK, `recv`",
    "rdkafka-poll": "rdkafka, `BaseConsumer`",
    "rdkafka-recv": "rdkafka, `StreamConsumer`",
}


def build() -> Path:
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "beside-rdkafka"
    command = ["cargo", "build", "--release", "--target-dir", str(target)]
    subprocess.run(command, cwd=REPOSITORY / "client/beside-rdkafka", check=True)
    return target / "release/beside-rdkafka"


def main() -> None:
    parser = new_parser("scripts/beside-rdkafka", __doc__)
    parser.add_argument("--records", type=positive, default=5_000_000, help="(%(default)s)")
    arguments = parser.parse_args()
    program = build()
    broker_cpu, _ = split_cpus()
    per_cpu_second: dict[str, list[float]] = defaultdict(list)
    per_second: dict[str, list[float]] = defaultdict(list)

    def run(way: str, address: str, topic: str) -> None:
        command = [str(program), way, address, topic, str(PARTITIONS), str(arguments.records)]
        output = subprocess.check_output(command, text=True, timeout=RUN_SECONDS)
        cpu_seconds, seconds = map(float, output.split())
        per_cpu_second[way].append(arguments.records / cpu_seconds)
        per_second[way].append(arguments.records / seconds)

    with brokers.corelog(arguments.data_dir, broker_cpu, dict(arguments.set)) as broker:
        for number in range(arguments.rounds):
            for way in turns(PRODUCING, number):
                with broker.topic(PARTITIONS, {}) as topic:
                    run(way, broker.address, topic)
                    # All read the same batches.
                    for reader in turns(CONSUMING, number) if way == "sdk-produce" else []:
                        run(reader, broker.address, topic)

    for title, ways in [("Producing", PRODUCING), ("Consuming", CONSUMING)]:
        ours = [per_cpu_second[way] for way in ways if way.startswith("sdk")]
        theirs = [per_cpu_second[way] for way in ways if way.startswith("rdkafka")]
        ratios = by_round(
            [min(each) for each in zip(*ours, strict=True)],
            [max(each) for each in zip(*theirs, strict=True)],
        )
        rows = [
            [name, spread(per_cpu_second[way], 0), spread(per_second[way], 0)]
            for way, name in ways.items()
        ]
        header = ["median (range)", "records per CPU second", "records/s"]
        print_table(title, header, [*rows, ["SDK / rdkafka", spread(ratios, 1), ""]])


if __name__ == "__main__":
    run_interruptibly(main)
