"""`scripts/cluster` runs three nodes, keeps their data, and stops them all."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from commands import CommandLine, numbers
from testbed.node import copy_binary
from testbed.ports import lasting_ports
from testbed.server import HOST, REPOSITORY, Server

SCRIPT = str(REPOSITORY / "scripts/cluster")


@contextmanager
def script(scratch, port):
    """In a process group of its own, as a shell would run it."""
    command = [
        "setsid",
        "env",
        "--default-signal=INT",
        f"CORELOG_BIN={scratch / 'corelog'}",
        SCRIPT,
    ]
    command += ["--port", str(port), "--", "--set", "journal.bytes=1048576"]
    with Server(command, scratch / "cluster.log") as server:
        try:
            yield server
        finally:
            print(server.log())
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def nodes_of(server):
    return [int(pid) for pid in re.search(r"processes are ([\d ]+),", server.log())[1].split()]


def test_data_outlasts_ctrl_c_and_the_cluster_outlasts_a_node(scratch, cleanup):
    binary, port = copy_binary(scratch), lasting_ports(cleanup, 9)[0]
    with script(scratch, port) as server:
        corelog = CommandLine(binary, server.wait_for_line(r"bootstrap: (\S+)\n")[1])
        assert corelog.address == ",".join(f"{HOST}:{port + n}" for n in range(3))
        assert set(re.findall(r"^\[(\d)\] .*ready:", server.log(), re.MULTILINE)) == set("123")
        topic = corelog.new_topic("-r", 3, lines=10)
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait() == 0
        assert not any(Path(f"/proc/{pid}").exists() for pid in nodes_of(server))
        assert "ERROR" not in server.log()

    with script(scratch, port) as server:
        server.wait_for_line("bootstrap: ")
        os.kill(nodes_of(server)[2], signal.SIGKILL)
        assert corelog("consume", topic, "-e") == numbers(0, 10)
        server.send(signal.SIGTERM)
        assert server.wait() == 0
        assert not any(Path(f"/proc/{pid}").exists() for pid in nodes_of(server))


def test_a_node_that_cannot_start_ends_the_others(scratch, cleanup):
    copy_binary(scratch)
    port = lasting_ports(cleanup, 9)[0]
    with socket.create_server((HOST, port + 1)), script(scratch, port) as server:
        assert server.wait() == 1
        server.wait_for_line(rf"\[2\] .*{HOST}:{port + 1}")
        assert "a node did not start" in server.log()
        socket.create_server((HOST, port)).close()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["--port"], 2, "Usage"), (["--nodes", "5"], 2, "Usage"), (["--port", "x"], 1, "--port must")],
)
def test_wrong_arguments_are_refused(arguments, status, message):
    ended = subprocess.run([SCRIPT, *arguments], capture_output=True, text=True)
    assert (ended.returncode, message in ended.stderr) == (status, True)
