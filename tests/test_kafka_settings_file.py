"""The settings of Kafka's sample `server.properties` start a node, however the file was saved."""

import pytest

from commands import CommandLine, numbers
from testbed.node import as_node_user
from testbed.ports import lasting_ports
from testbed.server import HOST, Server

WITHOUT_EFFECT = {
    "num.network.threads": 3,
    "num.io.threads": 8,
    "socket.send.buffer.bytes": 102400,
    "socket.receive.buffer.bytes": 102400,
    "num.recovery.threads.per.data.dir": 2,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]


def sample(data_dir, port, controller):
    """The names and values of Kafka 4's sample, but for the ports and the directory."""
    protocols = ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in PROTOCOLS)]
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.bootstrap.servers": f"localhost:{controller}",
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:{controller}",
        "inter.broker.listener.name": "PLAINTEXT",
        "advertised.listeners": f"PLAINTEXT://localhost:{port},CONTROLLER://localhost:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": ",".join(protocols),
        "socket.request.max.bytes": 104857600,
        "log.dirs": data_dir,
        "num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "log.retention.hours": 168,
        "log.segment.bytes": 1073741824,
        "log.retention.check.interval.ms": 300000,
        **WITHOUT_EFFECT,
    }


@pytest.fixture
def serve(corelog_binary, scratch, cleanup):
    """Starts a node on the sample with these changes, and gives it and its port."""

    def start(changes, **how_saved):
        port, controller = lasting_ports(cleanup, 2)
        settings = {**sample(scratch / "data", port, controller), **changes}
        lines = [f"# About {name}\n{name}={value}\n\n" for name, value in settings.items()]
        (scratch / "server.properties").write_text("".join(lines), **how_saved)
        command = [*as_node_user(), str(corelog_binary), "serve", "--config", "server.properties"]
        command += ["--admin-listen", f"{HOST}:0", "--set", "journal.bytes=1048576"]
        return cleanup.enter_context(Server(command, scratch / "node.log")), port

    return start


@pytest.mark.parametrize(
    "how_saved",
    [{}, {"newline": "\r\n"}, {"newline": "\r\n", "encoding": "utf-8-sig"}],
    ids=["plain", "crlf", "bom"],
)
def test_the_sample_starts_a_node_that_names_what_has_no_effect(
    corelog_binary, serve, scratch, how_saved
):
    server, port = serve({}, **how_saved)
    server.wait_for_line("ready: listening")
    corelog = CommandLine(corelog_binary, f"{HOST}:{port}")
    assert corelog("consume", corelog.new_topic(lines=3), "-e") == numbers(0, 3)
    assert (scratch / "data/identity").exists()

    named = server.wait_for_line(r"have no effect in corelog: (.*)\n")[1]
    assert set(named.split(", ")) == set(WITHOUT_EFFECT)
    assert f":{port + 1} is not opened" in server.log()
    assert "is not a setting" not in server.log()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        # As in Kafka's broker.properties and controller.properties.
        ("process.roles", "broker"),
        ("process.roles", "controller"),
        ("log.dirs", "one,two"),
        ("zookeeper.connect", "localhost:2181"),
        ("create.topic.policy.class.name", "com.example.Policy"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_the_start_by_name(serve, scratch, name, value):
    server, _ = serve({name: value})
    assert server.wait() == 1
    [message] = server.log().splitlines()
    lines = (scratch / "server.properties").read_text().splitlines()
    assert name in message
    assert f"server.properties, line {lines.index(f'{name}={value}') + 1}" in message
    assert not (scratch / "data").exists()
