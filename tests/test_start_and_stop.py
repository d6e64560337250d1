"""A start that cannot work says why in one message, and a signal stops the node cleanly."""

import re
import signal
import socket

import pytest

from ledger import Ledger
from testbed.mounts import ramfs
from testbed.raw_client import RawClient
from testbed.server import HOST


def refusal(node):
    """The one message of a start that must fail."""
    process = node.spawn()
    assert process.wait() > 0, "the node should exit by itself, with an error status"
    assert "ready:" not in process.log()
    lines = process.log().splitlines()
    messages = [line for line in lines if not re.search(r"\b(INFO|WARN)\b", line)]
    assert len(messages) == 1
    assert "panicked" not in messages[0]
    return messages[0]


def test_a_port_in_use_is_named(node):
    with socket.create_server((HOST, 0)) as occupant:
        node.port = occupant.getsockname()[1]
        message = refusal(node)
    assert node.address in message
    assert "--listen" in message


def test_a_second_node_is_kept_out_of_a_directory_in_use(node, new_node, cleanup):
    ledger = Ledger(node.start().address, 2)
    assert not ledger.write(100)

    second = new_node(cleanup)
    second.data_dir = node.data_dir
    message = refusal(second)
    assert str(node.data_dir) in message
    assert re.search("lock|in use", message.replace(str(node.data_dir), ""))

    assert not ledger.write(100)
    node.kill()
    node.start()
    ledger.check()


def test_an_unwritable_directory_is_named(node):
    node.data_dir.mkdir(mode=0o555)
    message = refusal(node)
    assert str(node.data_dir) in message
    assert re.search("writ|permission", message, re.IGNORECASE)


def test_a_file_system_without_o_direct_is_named(scratch, new_node, cleanup):
    data_dir = cleanup.enter_context(ramfs(scratch)) / "data"
    node = new_node(cleanup)
    node.data_dir = data_dir
    message = refusal(node)
    assert str(data_dir) in message
    assert "O_DIRECT" in message


@pytest.mark.parametrize("error", ["EPERM", "ENOSYS"])
def test_io_uring_being_refused_is_explained(node, error):
    inject = f"--inject=io_uring_setup:error={error}"
    node.wrapper = ["strace", "-D", "-f", "--output=/dev/null", "--trace=io_uring_setup", inject]
    message = refusal(node)
    assert "io_uring" in message
    assert re.search("seccomp|io_uring_disabled|kernel|Linux", message)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT], ids=lambda s: s.name)
def test_a_signal_stops_the_node_cleanly_with_a_client_connected(node, stop_signal):
    ledger = Ledger(node.start().address, 4)
    assert not ledger.write(100)
    with RawClient(node.address) as client:
        assert client.end_offsets(ledger.topic, [0]) == {0: 1}
        node.stop(stop_signal)
    assert "ERROR" not in node.process.log()

    node.start()
    ledger.check()
