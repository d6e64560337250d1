"""Three nodes of corelog or of Kafka, all voters, which share one CPU and one disk."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from measure import brokers
from measure.brokers import SLOW_SECONDS, Broker
from testbed import procfs, topics
from testbed.cluster import Cluster
from testbed.node import copy_binary, scratch_directory
from testbed.ports import lasting_ports
from testbed.raw_client import RawClient
from testbed.server import HOST, Server
from testbed.waiting import attempts, wait_for

NODES = 3
KAFKA_CLUSTER_ID = "corelogMeasuredKafka0A"
# A look at thousands of partitions takes CPU from the nodes.
LOOK_PAUSE_SECONDS = 0.2
# Thawed voters elect a controller anew. Twice corelog's session, and more than Kafka's election.
THAW_SECONDS = 1.5


@dataclass
class Trio:
    nodes: Mapping[int, Broker]
    # The id of the active controller.
    controller: Callable[[], int]
    cpu: int
    # Only for Kafka, which may use them while nothing is measured. Its compilers always run there:
    # among three nodes' threads on one CPU they would get too little time ever to finish.
    spare_cpus: Sequence[int] = ()
    # The shapes of load that it has been warmed with.
    warmed: set[str] = field(default_factory=set)
    _is_frozen: bool = False

    @property
    def address(self) -> str:
        return ",".join(node.address for node in self.nodes.values())

    @property
    def pids(self) -> list[int]:
        return [node.pid for node in self.nodes.values()]

    def log_tail(self) -> str:
        return "\n".join(f"node {number}:\n{it.log_tail()}" for number, it in self.nodes.items())

    def is_running(self) -> bool:
        return all(node.lives[-1].is_running() for node in self.nodes.values())

    def freeze(self) -> None:
        for node in self.nodes.values():
            node.freeze()
        self._is_frozen = True

    def thaw(self) -> None:
        if self._is_frozen:
            for node in self.nodes.values():
                node.thaw()
            self._is_frozen = False
            time.sleep(THAW_SECONDS)
            self.heal()

    def heal(self) -> None:
        """Returns once every node sees all in sync, and each partition led by its first replica."""
        for _ in attempts("every replica to be in sync, and every leader back", SLOW_SECONDS):
            if not self.is_running():
                raise RuntimeError(f"a node has exited:\n{self.log_tail()}")
            views = []
            for node in self.nodes.values():
                with suppress(OSError), RawClient(node.address) as client:
                    views.append(client.metadata())
            partitions = [partition for view in views for partition in view.partitions]
            is_whole = [len(view.brokers) for view in views] == [NODES] * NODES
            if is_whole and all(it.is_in_sync for it in partitions):
                if all(it.leader == it.replicas[0] for it in partitions):
                    return
                with suppress(OSError), RawClient(self.nodes[1].address) as client:
                    client.elect_preferred_leaders()
            time.sleep(LOOK_PAUSE_SECONDS)

    def delete_topics(self) -> None:
        for name in topics.names(self.address):
            topics.delete(self.address, name)
        for node in self.nodes.values():
            node.wait_for_deletions()

    @contextmanager
    def unmeasured(self) -> Iterator[None]:
        self._move_to({self.cpu, *self.spare_cpus})
        try:
            yield
        finally:
            self._move_to({self.cpu})

    def compiling_seconds(self) -> float:
        """The CPU time of the JVMs' compilers so far."""
        return sum(procfs.thread_cpu_seconds(it) for it in self._threads() if _is_compiler(it))

    def _threads(self) -> Iterator[Path]:
        return (thread for pid in self.pids for thread in Path(f"/proc/{pid}").glob("task/*"))

    def _move_to(self, cpus: set[int]) -> None:
        def have_all_moved() -> bool:
            """A thread that has not moved yet may start another meanwhile."""
            have_moved = True
            for thread in self._threads():
                wanted = set(self.spare_cpus) if _is_compiler(thread) else cpus
                with suppress(ProcessLookupError):
                    if os.sched_getaffinity(int(thread.name)) != wanted:
                        os.sched_setaffinity(int(thread.name), wanted)
                        have_moved = False
            return have_moved

        if self.spare_cpus:
            wait_for(f"every thread to be on the CPUs {cpus}", have_all_moved)


def _is_compiler(thread: Path) -> bool:
    return procfs.thread_name(thread).startswith(("C1 Compiler", "C2 Compiler"))


@contextmanager
def corelog(parent: Path, cpu: int, settings: Mapping[str, object]) -> Iterator[Trio]:
    with (
        scratch_directory(parent) as directory,
        Cluster(copy_binary(directory), directory, NODES, settings) as cluster,
    ):
        for node in cluster:
            brokers.confine(node, cpu)
        cluster.start()
        files = brokers.CORELOG_FILES
        nodes = {
            it.id: Broker(it.address, it.lives, it.data_dir, files, it.start) for it in cluster
        }
        trio = Trio(nodes, lambda: cluster.controller().id, cpu)
        trio.heal()
        yield trio


def _kafka_controller(nodes: Mapping[int, Broker]) -> int:
    """Kafka's metadata names any broker as the controller, so the voters' files are read."""

    def agreed() -> int | None:
        files = (it.data_dir / "__cluster_metadata-0/quorum-state" for it in nodes.values())
        named = [json.loads(file.read_text())["leaderId"] for file in files]
        return next((number for number in nodes if named.count(number) > NODES // 2), None)

    return wait_for("Kafka's controller", agreed)


@contextmanager
def kafka(
    parent: Path, cpu: int, settings: Mapping[str, object], environment: Sequence[str]
) -> Iterator[Trio]:
    """In KRaft's combined mode. A node starts on the spare CPUs too, but sized for one."""
    spare_cpus = sorted(os.sched_getaffinity(0))
    environment = [
        *environment,
        f"KAFKA_CLUSTER_ID={KAFKA_CLUSTER_ID}",
        "JDK_JAVA_OPTIONS=-XX:ActiveProcessorCount=1",
    ]
    with scratch_directory(parent) as directory, ExitStack() as stack:
        ports = iter(lasting_ports(stack, 2 * NODES))
        pairs = {number: (next(ports), next(ports)) for number in range(1, NODES + 1)}
        voters = ",".join(f"{number}@{HOST}:{port}" for number, (_, port) in pairs.items())

        def spawn(number: int) -> None:
            own = {"node.id": number, "controller.quorum.voters": voters, **settings}
            home, lives = directory / f"node-{number}", nodes[number].lives
            command = brokers.kafka_command(
                home, [cpu, *spare_cpus], pairs[number], own, environment
            )
            log = directory / f"node-{number}-start-{len(lives) + 1}.log"
            lives.append(stack.enter_context(Server(command, log)))

        def start(number: int) -> None:
            spawn(number)
            nodes[number].lives[-1].wait_for_line(brokers.KAFKA_READY, SLOW_SECONDS)

        nodes: dict[int, Broker] = {}
        for number, (port, _) in pairs.items():
            logs, files = directory / f"node-{number}/logs", brokers.KAFKA_FILES
            nodes[number] = Broker(f"{HOST}:{port}", [], logs, files, partial(start, number))
            spawn(number)
        trio = Trio(nodes, partial(_kafka_controller, nodes), cpu, spare_cpus)
        try:
            for node in nodes.values():
                node.lives[-1].wait_for_line(brokers.KAFKA_READY, SLOW_SECONDS)
        except TimeoutError as timeout:
            timeout.add_note(trio.log_tail())
            raise
        with trio.unmeasured():
            trio.heal()
        yield trio
