"""corelog and Kafka, each held to one CPU."""

import glob
import os
import re
import resource
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure.options import pinned
from testbed import topics
from testbed.building import KAFKA_SCRIPT
from testbed.node import Node, copy_binary, scratch_directory
from testbed.ports import lasting_ports
from testbed.raw_client import RawClient
from testbed.server import HOST, Server, set_flags
from testbed.waiting import attempts, wait_for

# For a start of Kafka that reads every log, or its deletion of thousands of partitions.
SLOW_SECONDS = 300
RETENTION_CHECK_MS = 1000
KAFKA_READY = "Kafka Server started"
# For `Broker.topic_files`.
CORELOG_FILES, KAFKA_FILES = "topics/*/*/*.log", "[!_]*-[0-9]*"
LOG_TAIL_CHARACTERS = 2000
KAFKA_ENVIRONMENT = [
    "KAFKA_HEAP=2g",
    # The heap's first touch is paid before the run, and a 1 MiB request is no humongous object.
    "JAVA_TOOL_OPTIONS=-XX:+AlwaysPreTouch -XX:G1HeapRegionSize=16m",
]
# Only how soon deleted data goes, so that it is gone before the next run.
KAFKA_SETTINGS = {
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": RETENTION_CHECK_MS,
    "log.segment.delete.delay.ms": 200,
}


@dataclass(frozen=True)
class Broker:
    address: str
    # Its processes, the running one last.
    lives: list[Server]
    data_dir: Path
    # A pattern for what a topic, other than an internal one, has in it until its deletion is over.
    topic_files: str
    # Begins its next life, and returns once that is ready.
    start: Callable[[], object]
    # None for Kafka, which would be cold afterwards.
    restart: Callable[[], None] | None = None

    @property
    def pid(self) -> int:
        return self.lives[-1].pid

    @property
    def pids(self) -> list[int]:
        return [self.pid]

    def log_tail(self) -> str:
        return self.lives[-1].log()[-LOG_TAIL_CHARACTERS:]

    def freeze(self) -> None:
        """It keeps its memory and its compiled code, and takes no CPU from the other broker."""
        self.lives[-1].send(signal.SIGSTOP)

    def thaw(self) -> None:
        self.lives[-1].send(signal.SIGCONT)

    @contextmanager
    def topic(self, partitions: int, settings: Mapping[str, object]) -> Iterator[str]:
        """A new topic. The work of making it and of removing it falls outside the block."""
        name = topics.create(self.address, "measured", partitions, settings)
        os.sync()
        yield name
        topics.delete(self.address, name)
        self.wait_for_deletions()

    def wait_for_deletions(self) -> None:
        # corelog names a topic's directory by its id.
        logs = "".join(life.log() for life in self.lives)
        internal = re.findall(r"created topic __\S+ id=(\S+)", logs)

        def are_gone() -> bool:
            # Path.glob raises if a directory goes while it looks.
            files = glob.iglob(self.topic_files, root_dir=self.data_dir)  # noqa: PTH207
            return all(any(each in file for each in internal) for file in files)

        wait_for("the files of deleted topics to go", are_gone, SLOW_SECONDS)
        os.sync()

    def wait_for_retention(self, topic: str, partitions: int) -> None:
        """Returns once a retention check has deleted nothing, so that a reader is not overtaken."""
        with RawClient(self.address) as client:
            for _ in attempts(f"retention to be done with {topic}"):
                before = client.start_offsets(topic, range(partitions))
                time.sleep(2 * RETENTION_CHECK_MS / 1000)
                if client.start_offsets(topic, range(partitions)) == before:
                    return


def confine(node: Node, *cpus: int) -> None:
    node.cores = list(cpus)
    node.wrapper = pinned(*cpus)
    # As many as the JVM takes for itself.
    node.descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]


@contextmanager
def corelog(
    parent: Path, cpu: int, settings: Mapping[str, object], more_cpus: Sequence[int] = ()
) -> Iterator[Broker]:
    """It has a shard on each CPU."""
    with (
        scratch_directory(parent) as directory,
        Node(copy_binary(directory), directory, settings) as node,
    ):
        confine(node, cpu, *more_cpus)
        node.start()

        def restart() -> None:
            node.stop()
            node.start()

        broker = Broker(node.address, node.lives, node.data_dir, CORELOG_FILES, node.start, restart)
        try:
            yield broker
        except Exception as error:
            error.add_note(f"corelog's log:\n{node.process.log()}")
            raise
        if node.process.is_running():
            broker.thaw()
            node.stop()


def kafka_command(
    directory: Path,
    cpus: Sequence[int],
    ports: tuple[int, int],
    settings: Mapping[str, object],
    environment: Sequence[str],
) -> list[str]:
    """The ports are for clients and for the controller."""
    return [
        *("setpriv", "--pdeathsig=KILL", *pinned(*cpus), "env", *environment),
        *(KAFKA_SCRIPT, "start", "--data-dir", str(directory), "--port", str(ports[0])),
        *("--controller-port", str(ports[1]), *set_flags(KAFKA_SETTINGS), *set_flags(settings)),
    ]


@contextmanager
def kafka(
    parent: Path, cpu: int, settings: Mapping[str, object], environment: Sequence[str]
) -> Iterator[Broker]:
    with scratch_directory(parent) as directory, ExitStack() as stack:
        port, controller_port = lasting_ports(stack, 2)
        command = kafka_command(directory, [cpu], (port, controller_port), settings, environment)
        lives: list[Server] = []

        def start() -> None:
            log = directory / f"start-{len(lives) + 1}.log"
            lives.append(stack.enter_context(Server(command, log)))
            lives[-1].wait_for_line(KAFKA_READY, SLOW_SECONDS)

        start()
        yield Broker(f"{HOST}:{port}", lives, directory / "logs", KAFKA_FILES, start)
