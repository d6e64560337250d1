"""Runs three nodes and their clients under faults, and checks what the clients saw."""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from faulting import stored
from faulting.check import Keeps, Log, violations
from faulting.copying import Copying
from faulting.faults import KINDS, Faults
from faulting.history import AckedByLeader, Place
from faulting.load import Load, Topic, java_client, python_client
from faulting.network import Network, host
from testbed import topics
from testbed.cluster import Cluster
from testbed.node import DEFAULT_SCRATCH, USER, copy_binary, cores_for
from testbed.units import GIB, KIB, MIB

NODES = (1, 2, 3)
INTERNAL_TOPICS = ("__consumer_offsets", "__transaction_state")
COPIERS = ("java", "librdkafka")
# Small and quick, so that a short run has rolls, checkpoints, cleaning and reads from disk.
NODE_SETTINGS = {
    "broker.session.timeout.ms": 700,
    "journal.bytes": MIB,
    "journal.crossover.bytes": 16 * KIB,
    "tail.cache.bytes": 256 * KIB,
    "log.segment.bytes": MIB,
    "log.roll.ms": 5000,
    "log.retention.check.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.min.cleanable.ratio": 0.1,
    "log.cleaner.delete.retention.ms": 1000,
    "log.scrub.interval.ms": 2000,
    "log.scrub.bytes.per.second": GIB,
    "offsets.topic.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.min.session.timeout.ms": 1000,
    "transaction.state.log.num.partitions": 3,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
# The clients never give up a record, and try again soon.
_EAGER = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200}
LIBRDKAFKA = _EAGER | {"socket.connection.setup.timeout.ms": 1000}
LIBRDKAFKA_PRODUCER = LIBRDKAFKA | {"message.timeout.ms": 0, "linger.ms": 0}
LIBRDKAFKA_CONSUMER = LIBRDKAFKA | {"fetch.error.backoff.ms": 50, "fetch.queue.backoff.ms": 50}
JAVA = _EAGER | {"socket.connection.setup.timeout.ms": 1000, "delivery.timeout.ms": 3_600_000}

# So many faults begin before the cluster has got over the one before.
OVERLAPPING_SHARE = 0.3
# With fewer answers than this for each fault, a client has shown too little.
LEAST_ANSWERS_PER_FAULT = 2
VIOLATIONS_SHOWN_PER_RULE = 5


def say(text: str) -> None:
    """With the time of the nodes' logs, and that of the history."""
    print(f"{datetime.now(UTC):%T.%f}"[:-3], f"{time.monotonic():.3f}", text, flush=True)


def start_clients(
    load: Load, bootstrap: str, java: list[str], copiers: list[str]
) -> tuple[list[Topic], Copying]:
    def create(stem: str, partitions: int, keeps: Keeps, settings: Mapping[str, object]) -> Topic:
        name = topics.create(bootstrap, stem, partitions, settings, replicas=len(NODES))
        return Topic(name, partitions, keeps)

    plain = create("plain", 6, Keeps.ALL, {})
    compacted = create("compacted", 3, Keeps.LATEST, {"cleanup.policy": "compact"})
    trimmed = create("trimmed", 3, Keeps.RECENT, {"retention.bytes": 16 * KIB, "segment.ms": 1000})
    source = create("source", 3, Keeps.ALL, {})
    python = python_client()
    load.start("watcher", python, "watch", [plain])
    load.start("java", java, "produce", [plain], JAVA)
    load.start("java-follower", java, "follow", [plain], JAVA)
    load.start("idempotent", python, "produce", [plain, trimmed, source], LIBRDKAFKA_PRODUCER)
    load.start("keyed", python, "produce-keyed", [compacted], LIBRDKAFKA_PRODUCER)
    load.start("acks-1", python, "produce-to-leader", [plain], LIBRDKAFKA_PRODUCER)
    load.start("follower", python, "follow", [plain, compacted], LIBRDKAFKA_CONSUMER)
    load.start("rereader", python, "reread", [plain, compacted], LIBRDKAFKA_CONSUMER)
    for protocol in ("classic", "consumer"):
        settings = LIBRDKAFKA_CONSUMER | {"group.protocol": protocol}
        load.start(f"{protocol}-group", python, "commit", [plain], settings)
    copying = Copying(load, source, LIBRDKAFKA_CONSUMER)
    programs = {
        "java": (java, JAVA),
        "librdkafka": (python_client("faulting.copier"), LIBRDKAFKA_CONSUMER),
    }
    for client, (program, tuning) in programs.items():
        if client in copiers:
            target = create(f"{client}-copy", source.partitions, Keeps.TRANSACTIONS, {})
            copying.start_copier(f"{client}-copier", program, target, tuning)
    copying.start_follower()
    return [plain, compacted, trimmed, source, *copying.targets], copying


def schedule(kinds: list[str], chance: random.Random) -> Iterator[str]:
    """Every kind once, in a new order each time round."""
    while True:
        yield from chance.sample(kinds, len(kinds))


def inject(
    arguments: argparse.Namespace, cluster: Cluster, faults: Faults, load: Load, copying: Copying
) -> None:
    kinds = schedule(arguments.kinds, random.Random(arguments.seed))
    for number in range(1, arguments.faults + 1):
        if killed := copying.kill_if_due(number, random.Random(f"{arguments.seed} kill {number}")):
            say(f"killed {killed}")
        # A fault's choices do not depend on how many an earlier one made.
        faults.chance.seed(f"{arguments.seed} {number}")
        is_overlapped = faults.chance.random() < OVERLAPPING_SHARE
        say(f"fault {number}")
        faults.strike(next(kinds))
        if not is_overlapped:
            load.wait_for_writes()
    say("the faults are over")
    load.wait_for_writes()
    load.wait_for_all()
    faults.heal()
    load.stop_writing()
    cluster.wait_until_in_sync()
    cluster.wait_until_all_vote()
    copying.finish()
    load.finish()
    cluster.wait_until_in_sync()
    cluster.check_running()
    cluster.stop()


def judge(
    cluster: Cluster, load: Load, copying: Copying, used: list[Topic], faults: int
) -> Iterator[str]:
    """Everything that is wrong, once the nodes have stopped."""
    keeps = dict.fromkeys(INTERNAL_TOPICS, Keeps.LATEST) | {each.name: each.keeps for each in used}
    compacted = {name for name, kept in keeps.items() if kept is Keeps.LATEST}
    logs: dict[Place, dict[int, Log]] = defaultdict(lambda: {node: {} for node in NODES})
    for node in cluster:
        for life in node.lives:
            if "panicked" in life.log():
                yield f"a panic: see {life.log_path}"
        if found := stored.damage(cluster.binary, node.data_dir):
            yield f"node {node.id} is damaged: {found}"
            return
        for place, log in stored.logs(cluster.binary, node.data_dir, compacted).items():
            logs[place][node.id] = log

    broken: Counter[str] = Counter()
    wrong = chain(violations(load.history, logs, keeps), copying.violations(logs))
    for rule, (topic, partition), detail in wrong:
        broken[rule] += 1
        if broken[rule] <= VIOLATIONS_SHOWN_PER_RULE:
            yield f"{rule}: {topic}-{partition}: {detail}"
    if broken:
        yield f"violations in all: {dict(broken)}"
    for client, count in load.counts.items():
        if client != "watcher" and count < LEAST_ANSWERS_PER_FAULT * faults:
            yield f"too little progress: {client} got {count} answers"

    weakly_acked = load.history.all(AckedByLeader)
    lost = sum(logs[each[:2]][NODES[0]].get(each.offset) != each.label for each in weakly_acked)
    say(f"answers: {dict(load.counts)}; records lost with acks=1: {lost}")


def run(arguments: argparse.Namespace, directory: Path) -> list[str]:
    java = java_client()
    network = Network(NODES)
    settings = NODE_SETTINGS | dict(arguments.set)
    with Cluster(copy_binary(directory), directory, len(NODES), settings) as cluster:
        for node in cluster:
            node.host, node.wrapper = host(node.id), network.wrapper(node.id)
            node.cores = cores_for(node.id)
            node.settings.setdefault("fetch.splice.enable", "false" if node.id == 2 else "true")
        cluster.start()
        faults = Faults(cluster, network, int(settings["broker.session.timeout.ms"]) / 1000, say)
        with Load(cluster.bootstrap, directory, cluster.check_running) as load:
            used, copying = start_clients(load, cluster.bootstrap, java, arguments.copiers)
            load.wait_for_writes()
            load.wait_for_all()
            inject(arguments, cluster, faults, load, copying)
        return list(judge(cluster, load, copying, used, arguments.faults))


def parse_arguments() -> argparse.Namespace:
    def pair(text: str) -> tuple[str, str]:
        key, value = text.split("=", 1)
        return key, value

    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=len(KINDS), metavar="N", help="one of each kind by default")
    add("--seed", type=int, default=random.randrange(10**6), help="chooses the faults")
    add(
        "--kinds", nargs="+", choices=KINDS, default=[*KINDS], metavar="KIND", help=", ".join(KINDS)
    )
    add("--copiers", nargs="*", choices=COPIERS, default=[*COPIERS], help="both by default")
    add("--set", type=pair, action="append", default=[], metavar="KEY=VALUE", help="for the nodes")
    add("--scratch", type=Path, default=DEFAULT_SCRATCH, metavar="DIR", help="where data goes")
    arguments = parser.parse_args()
    if arguments.faults < 1:
        parser.error("--faults must be at least 1")
    if not arguments.scratch.is_dir():
        parser.error(f"--scratch: {arguments.scratch} is not a directory")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if os.geteuid() != 0:
        kept = ("PATH", "PYTHONPATH", "HOME", "XDG_CACHE_HOME", "CORELOG_BIN")
        variables = [f"{name}={os.environ[name]}" for name in kept if name in os.environ]
        os.execvp("sudo", ["sudo", "env", *variables, sys.executable, *sys.orig_argv[1:]])

    directory = Path(tempfile.mkdtemp(prefix="corelog-faults-", dir=arguments.scratch.resolve()))
    os.chown(directory, USER.pw_uid, USER.pw_gid)
    directory.chmod(0o755)
    say(f"seed {arguments.seed}, in {directory}")
    try:
        wrong = run(arguments, directory)
    except (Exception, KeyboardInterrupt):
        wrong = [traceback.format_exc()]
    if not wrong:
        shutil.rmtree(directory)
        say(f"passed: {arguments.faults} faults")
        return 0
    print(*wrong, sep="\n")
    say(f"FAILED with seed {arguments.seed}. The logs, the history and the data are in {directory}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
