"""Kafka Streams keeps its promise of exactly once on a cluster."""

from collections import Counter

import programs
from flow import PARTITIONS, QUICK_ABORTS, Flow
from testbed import topics

SETTINGS = {
    **QUICK_ABORTS,
    "broker.session.timeout.ms": 2000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 3,
    # So that one node coordinates the transactions of both instances.
    "transaction.state.log.num.partitions": 1,
}


def test_counts_are_exact_after_a_node_and_an_instance_are_killed(new_cluster, cleanup, scratch):
    counting = programs.java("Counting")
    cluster = new_cluster(cleanup, SETTINGS).start()
    address = cluster.bootstrap
    words, counts = (topics.create(address, it, PARTITIONS, replicas=3) for it in ("in", "out"))

    def start(name):
        command = [*counting, address, words, counts, scratch / name]
        return cleanup.enter_context(programs.running(command, scratch / f"{name}.log"))

    def check_running():
        assert all(each.is_running() for each in instances), "an instance has exited"

    instances = [start("first"), start("second")]
    flow = Flow(cleanup, (address, words), (address, counts), check_running)
    flow.run_until("both to count", lambda: all("\ncounting\n" in it.log() for it in instances))
    flow.catch_up()

    [state] = cluster.metadata().of("__transaction_state")
    cluster[state.leader].kill()
    flow.catch_up()
    instances.pop().kill()
    cluster.start()
    flow.catch_up()
    flow.finish()

    cluster.check_running()
    seen = Counter()
    for message in flow.arrived:
        seen[message.key()] += 1
        assert int(message.value().split()[0]) == seen[message.key()], message.key()
    assert seen == Counter(message.key() for message in flow.sent)
