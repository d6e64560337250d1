"""Restarting each node in turn with SIGTERM is hidden from clients that have default settings."""

from faulting.check import Keeps, violations
from faulting.clients import read_event
from faulting.history import Acked, Read
from faulting.load import Load, Topic, java_client, python_client
from testbed import topics
from testbed.consuming import read_all

PARTITIONS = 6


def test_no_send_fails_and_consumers_get_every_record(cluster, scratch):
    programs = {"java": java_client(), "librdkafka": python_client()}
    cluster.start()
    name = topics.create(cluster.bootstrap, "rolled", PARTITIONS, replicas=3)
    topic = Topic(name, PARTITIONS, Keeps.ALL)

    with Load(cluster.bootstrap, scratch, cluster.check_running) as load:
        for family, program in programs.items():
            load.start(f"{family}-producer", program, "produce", [topic])
            load.start(f"{family}-consumer", program, "follow", [topic])
        load.wait_for_writes()
        load.wait_for_all()
        for node in cluster:
            node.restart()
            cluster.wait_until_in_sync()
            load.wait_for_writes()
        load.stop_writing()
        load.finish()

    logs = {place: {1: {}} for place in topic.places}
    for record in map(read_event, read_all(cluster.bootstrap, name, PARTITIONS)):
        logs[name, record.partition][1][record.offset] = record.label
    assert list(violations(load.history, logs, {name: Keeps.ALL})) == []
    acked = {event.label for event in load.history.all(Acked)}
    for family in programs:
        events = load.history.clients[f"{family}-consumer"]
        assert {event.label for event in events if isinstance(event, Read)} == acked
