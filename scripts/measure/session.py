"""What every comparison begins with: a CPU for each side, a directory, and the machine's limits."""

import argparse
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import brokers, clusters, options
from measure.brokers import Broker
from measure.clusters import Trio
from measure.machine import Machine, describe
from measure.rounds import CORELOG, KAFKA
from testbed.building import KAFKA_SCRIPT
from testbed.node import scratch_directory

COLUMNS = {"corelog": CORELOG, "kafka": KAFKA}


@dataclass(frozen=True)
class Session:
    directory: Path
    broker_cpu: int
    # CORELOG, KAFKA or both.
    columns: Sequence[str]
    corelog_settings: Mapping[str, str]
    machine: Machine

    def broker(
        self,
        column: str,
        settings: Mapping[str, object],
        kafka_environment: Sequence[str] = brokers.KAFKA_ENVIRONMENT,
    ) -> AbstractContextManager[Broker]:
        if column == CORELOG:
            settings = {**settings, **self.corelog_settings}
            return brokers.corelog(self.directory, self.broker_cpu, settings)
        return brokers.kafka(self.directory, self.broker_cpu, settings, kafka_environment)

    def cluster(
        self,
        column: str,
        settings: Mapping[str, object],
        kafka_environment: Sequence[str] = brokers.KAFKA_ENVIRONMENT,
    ) -> AbstractContextManager[Trio]:
        if column == CORELOG:
            settings = {**settings, **self.corelog_settings}
            return clusters.corelog(self.directory, self.broker_cpu, settings)
        return clusters.kafka(self.directory, self.broker_cpu, settings, kafka_environment)

    @contextmanager
    def brokers(self, settings: Mapping[str, object]) -> Iterator[dict[str, Broker]]:
        with ExitStack() as stack:
            yield {name: stack.enter_context(self.broker(name, settings)) for name in self.columns}


@contextmanager
def open_session(arguments: argparse.Namespace) -> Iterator[Session]:
    """Takes the options of `options.new_comparing_parser`, and prints what is measured where."""
    broker_cpu, generator_cpus = options.split_cpus()
    with scratch_directory(arguments.data_dir) as directory:
        version = subprocess.check_output([KAFKA_SCRIPT, "version"], text=True).strip()
        print(f"{describe(directory)}. Kafka is version {version}.")
        print(f"The broker is on CPU {broker_cpu}, and the generator on {generator_cpus}.")
        machine = Machine(directory, broker_cpu, arguments.quick)
        if arguments.quick:
            print("A quick run: too short, and Kafka too cold, for its figures to be published.")
        else:
            machine.print_limits()
        columns = [column for name, column in COLUMNS.items() if name in arguments.brokers]
        yield Session(directory, broker_cpu, columns, dict(arguments.set), machine)
