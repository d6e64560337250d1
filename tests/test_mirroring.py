"""Kafka Connect and MirrorMaker 2 keep their state in corelog, and copy a real Kafka's topic."""

import http.client
import json
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus

import pytest

import programs
from flow import PARTITIONS, QUICK_ABORTS, Flow
from group import QUICK_GROUPS
from testbed import topics
from testbed.building import KAFKA_SCRIPT, QUICK_JVM
from testbed.certificates import write_properties
from testbed.consuming import read_all
from testbed.node import scratch_directory
from testbed.ports import lasting_ports
from testbed.server import HOST
from testbed.waiting import DEADLINE_SECONDS, wait_for

pytestmark = pytest.mark.long

BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
STORES = ("config", "offset", "status")
ONE_REPLICA = {
    f"{prefix}replication.factor": "1"
    for prefix in (
        "",
        *(f"{store}.storage." for store in STORES),
        *(f"{topic}.topic." for topic in ("offset-syncs", "checkpoints", "heartbeats")),
    )
}


@pytest.fixture(scope="module")
def kafka(session_scratch):
    with scratch_directory(session_scratch) as directory, ExitStack() as stack:
        port, controller_port = lasting_ports(stack, 2)
        command = [
            *("env", f"JAVA_TOOL_OPTIONS={QUICK_JVM[0]}", KAFKA_SCRIPT),
            *("start", "--data-dir", directory),
            *("--port", port, "--controller-port", controller_port),
        ]
        with programs.running(command, directory / "kafka.log") as server:
            server.wait_for_line("Kafka Server started")
            yield f"{HOST}:{port}"


@pytest.fixture
def target(new_node, cleanup):
    return new_node(cleanup, QUICK_GROUPS | QUICK_ABORTS).start().address


@pytest.fixture
def topic(kafka):
    return topics.create(kafka, "mirrored", PARTITIONS)


def mirrored_flow(stack, kafka, target, topic, lives):
    """`lives` are the processes that copy, the running one last."""

    def check_running():
        assert lives[-1].is_running(), "the mirror has exited"

    def is_created():
        check_running()
        return f"kafka.{topic}" in topics.names(target)

    wait_for("the mirror's topic", is_created)
    return Flow(stack, (kafka, topic), (target, f"kafka.{topic}"), check_running)


def contents(messages):
    return [
        (each.partition(), each.key(), each.value(), each.headers(), each.timestamp())
        for each in sorted(messages, key=lambda message: message.partition())
    ]


def put_connector(port, settings):
    """Whether the worker took it. One that is still starting does not."""
    connection = http.client.HTTPConnection(HOST, port, timeout=DEADLINE_SECONDS)
    with suppress(ConnectionError), closing(connection):
        headers = {"Content-Type": "application/json"}
        connection.request("PUT", "/connectors/mirror/config", json.dumps(settings), headers)
        answer = connection.getresponse()
        assert answer.status != HTTPStatus.BAD_REQUEST, answer.read()
        return answer.status in (HTTPStatus.OK, HTTPStatus.CREATED)
    return False


def test_a_connect_worker_that_is_killed_copies_each_record_once(
    kafka, target, topic, cleanup, scratch
):
    [port] = lasting_ports(cleanup, 1)
    worker = {
        **ONE_REPLICA,
        **{f"{store}.storage.topic": f"connect-{store}" for store in STORES},
        "bootstrap.servers": target,
        "group.id": "connect",
        "listeners": f"http://{HOST}:{port}",
        "exactly.once.source.support": "enabled",
        "key.converter": BYTES,
        "value.converter": BYTES,
        "header.converter": BYTES,
        "plugin.discovery": "service_load",
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
        "scheduled.rebalance.max.delay.ms": 0,
        "producer.transaction.timeout.ms": 10_000,
    }
    connector = {
        **ONE_REPLICA,
        "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
        "exactly.once.support": "required",
        "consumer.isolation.level": "read_committed",
        "tasks.max": "2",
        "topics": topic,
        "source.cluster.alias": "kafka",
        "source.cluster.bootstrap.servers": kafka,
        "target.cluster.alias": "corelog",
        "target.cluster.bootstrap.servers": target,
    }
    file = write_properties(scratch / "worker.properties", worker)
    command = [*programs.connect("cli.ConnectDistributed"), file]
    lives = [cleanup.enter_context(programs.running(command, scratch / "first.log"))]
    wait_for("the worker to take the connector", lambda: put_connector(port, connector))
    flow = mirrored_flow(cleanup, kafka, target, topic, lives)
    flow.catch_up()

    lives[-1].kill()
    lives.append(cleanup.enter_context(programs.running(command, scratch / "second.log")))
    flow.catch_up()
    flow.finish()

    assert contents(flow.arrived) == contents(read_all(kafka, topic, PARTITIONS))
    listed = programs.kafka_tool(target, "TransactionsCommand", "list").split()
    assert {"connect-mirror-0", "connect-mirror-1"} <= set(listed)


def test_the_dedicated_mirror_maker_copies_a_topic(kafka, target, topic, cleanup, scratch):
    settings = {
        **ONE_REPLICA,
        "clusters": "kafka,corelog",
        "kafka.bootstrap.servers": kafka,
        "corelog.bootstrap.servers": target,
        "corelog.plugin.discovery": "service_load",
        "kafka->corelog.enabled": "true",
        "kafka->corelog.topics": topic,
    }
    file = write_properties(scratch / "mirror.properties", settings)
    command = [*programs.connect("mirror.MirrorMaker"), file, "--clusters", "corelog"]
    mirror = cleanup.enter_context(programs.running(command, scratch / "mirror.log"))
    flow = mirrored_flow(cleanup, kafka, target, topic, [mirror])
    flow.catch_up()
    flow.finish()

    assert contents(flow.arrived) == contents(read_all(kafka, topic, PARTITIONS))
