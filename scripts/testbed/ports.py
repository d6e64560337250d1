"""Ports that stay free while their server is down."""

import fcntl
import os
import random
import socket
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from testbed.server import HOST
from testbed.waiting import wait_for

_LOWEST_PORT = 10_000


def lasting_ports(stack: ExitStack, count: int) -> range:
    """Ports in a row that no other test or outgoing connection takes until `stack` closes."""
    ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])

    def attempt() -> range | None:
        first = random.SystemRandom().randrange(
            min(_LOWEST_PORT, ephemeral // 2), ephemeral - count
        )
        return reserve(stack, range(first, first + count))

    return wait_for(f"{count} free ports", attempt)


def reserve(stack: ExitStack, ports: range) -> range | None:
    """None if one of them is in use or reserved. The Rust tests take the same locks."""
    locks = Path(tempfile.gettempdir()) / f"corelog-test-ports-{os.getuid()}"
    locks.mkdir(exist_ok=True)
    with suppress(OSError), ExitStack() as held:
        for port in ports:
            lock = held.enter_context((locks / str(port)).open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            socket.create_server((HOST, port)).close()
        stack.enter_context(held.pop_all())
        return ports
    return None
