"""A node that leads 1,000 partitions is frozen or killed under load, as the controller and not.

Neither cluster could be frozen while it waits, so each runs all its rounds alone.
"""

import math
import signal
from dataclasses import dataclass
from functools import partial

from measure.clusters import NODES, Trio
from measure.ratios import Under
from measure.rounds import KAFKA, Figure, Figures, InvalidRunError
from measure.suite.load import cpu_seconds, shape_of
from measure.suite.trial import Goal, Keys, Trial, Workload
from testbed import topics

QUICK_KEYS = {"partitions": 30, "rate": 300, "warm_up": "100ms", "duration": "10ms"}
# Load before the first fault: every partition has been written to, and Kafka has compiled its code.
FIRST_LOAD = {"warm_up": "0s", "duration": "3s"}
KAFKA_FIRST_LOAD = {"warm_up": "0s", "duration": "20s", "timeout": "5m"}
# Kafka takes minutes over a round, and most of each figure is its fixed session of 9 s.
ROUNDS_PER_KAFKA_ROUND = 3


@dataclass(frozen=True)
class _Fault:
    signal: signal.Signals
    hits_controller: bool

    @property
    def name(self) -> str:
        verb = "kill -9" if self.signal == signal.SIGKILL else "freeze"
        return f"{verb} {'the controller' if self.hits_controller else 'a plain node'}"

    @property
    def writable(self) -> Figure:
        return Figure(f"{self.name}: seconds until all its partitions accept a write", 2, min)

    @property
    def gap(self) -> Figure:
        return Figure(f"{self.name}: producers' longest gap, s", 2, min)

    def goals(self) -> list[Goal]:
        seconds = 2 if self.hits_controller else 1
        return [Goal(self.writable, f"under {seconds} s", value=Under(seconds)), Goal(self.gap)]


# The kills come last, since a Kafka that has been restarted is cold.
FAULTS = [
    _Fault(number, hits_controller)
    for number in (signal.SIGSTOP, signal.SIGKILL)
    for hits_controller in (False, True)
]


def _heal(cluster: Trio, killed: set[int]) -> None:
    with cluster.unmeasured():
        while killed:
            cluster.nodes[killed.pop()].start()
        cluster.heal()


def _strike(trial: Trial, cluster: Trio, fault: _Fault, killed: set[int]) -> Figures:
    controller = cluster.controller()
    victim = controller if fault.hits_controller else min(cluster.nodes.keys() - {controller})
    node = cluster.nodes[victim]
    (topic,) = topics.names(cluster.address)
    command = f"kill -s {fault.signal.name.removeprefix('SIG')} {node.pid}"
    flags = ["--reuse-topic", topic, "--fault", command, "--fault-node", str(victim)]
    keys: Keys = QUICK_KEYS if trial.quick else {}
    # A killed node can still be watched: nothing reaps it before the run has ended.
    outcome = trial.run(cluster, "failover", keys, *flags, part=fault.name)
    if fault.signal == signal.SIGKILL:
        node.lives[-1].wait()
        killed.add(victim)
    node.thaw()
    if not fault.hits_controller and cluster.controller() != controller:
        trial.note(f"The controller changed around a fault that was not its own: {fault.name}.")

    failover, partitions = outcome["failover"], int(outcome["workload"]["partitions"])
    if failover["partitions"] != partitions // NODES:
        raise InvalidRunError(f"node {victim} led {failover['partitions']} of {partitions}")
    trial.shape = f"{NODES} nodes on one CPU, {NODES} replicas, {shape_of(outcome)}"
    others = {
        "seconds until one accepts a write": failover["first_writable_ms"] / 1000,
        "records/s acknowledged": outcome["produced"]["records_per_second"],
        "CPUs that the nodes used": cpu_seconds(outcome["watched"]) / outcome["measured_seconds"],
    }
    return {
        fault.writable: failover["all_writable_ms"] / 1000,
        fault.gap: outcome["longest_gap_ms"] / 1000,
        **{Figure(f"{fault.name}: {title}", 2): value for title, value in others.items()},
    }


def _round(trial: Trial, cluster: Trio, killed: set[int]) -> Figures:
    """`killed` has the nodes that are down. Each is started only when it is next needed."""
    figures: dict[Figure, float] = {}
    for fault in FAULTS:
        _heal(cluster, killed)
        figures |= _strike(trial, cluster, fault, killed)
    return figures


def _synced_round(trial: Trial, cluster: Trio, killed: set[int]) -> Figures:
    """Only the first fault, since each takes Kafka a minute or more."""
    _heal(cluster, killed)
    (topic,) = topics.names(cluster.address)
    with cluster.unmeasured():
        topics.alter(cluster.address, topic, {"flush.messages": 1})
    return _strike(trial, cluster, FAULTS[0], killed)


def _failover(trial: Trial) -> None:
    session = trial.arena.session
    for column in session.columns:
        is_kafka = column == KAFKA
        first = QUICK_KEYS if trial.quick else KAFKA_FIRST_LOAD if is_kafka else FIRST_LOAD
        rounds = math.ceil(trial.rounds / ROUNDS_PER_KAFKA_ROUND) if is_kafka else trial.rounds
        # Kafka's own heap, so that a restart does not wait for a larger one to be touched.
        with trial.surviving(column), session.cluster(column, {}, kafka_environment=()) as cluster:
            with cluster.unmeasured():
                trial.run(cluster, "failover", first, "--keep-topic")
            killed: set[int] = set()
            trial.take_turns({column: partial(_round, trial, cluster, killed)}, rounds)
            if is_kafka:
                trial.add_synced_round(partial(_synced_round, trial, cluster, killed))
    trial.note(
        "The producers look up the leaders after any error, or after 1 s of silence, and then"
        " every 35 ms. Their request timeout of 30 s plays no part."
    )


FAILOVER = Workload("failover", _failover, [goal for fault in FAULTS for goal in fault.goals()])
