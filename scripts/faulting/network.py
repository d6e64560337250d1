"""A network of its own for the test, whose links can be cut. It needs root.

The calling process, each node and a router between them each get a network namespace. None has a
name or a link to the machine's own, so they go with the process, however it ends.
"""

import ctypes
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# The place of the calling process and its children. A node's place is its id.
CLIENTS = 0

_CLONE_NEWNET = 0x4000_0000


class Cut(NamedTuple):
    """Packets from one place to another vanish: all, or those for one TCP port."""

    source: int
    target: int
    port: int | None = None


def _enter_new_namespace() -> str:
    """Moves this thread. The path names the namespace for as long as the process lives."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        cause = os.strerror(ctypes.get_errno())
        raise RuntimeError(f"a network namespace could not be made: {cause}")
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/thread-self/ns/net', os.O_RDONLY)}"


def _ip(namespace: str, *commands: str) -> None:
    command = ["nsenter", f"--net={namespace}", "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(commands), text=True, check=True)


def host(place: int) -> str:
    return f"10.0.{place}.2"


class Network:
    """Make it before any thread or socket: the caller stays in the clients' namespace for good."""

    def __init__(self, nodes: Iterable[int]) -> None:
        self._router = _enter_new_namespace()
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self._places = {place: _enter_new_namespace() for place in (*nodes, CLIENTS)}
        for place, namespace in self._places.items():
            gateway = f"10.0.{place}.1"
            _ip(
                self._router,
                f"link add to{place} type veth peer name eth0 netns {namespace}",
                f"address add {gateway}/24 dev to{place}",
                f"link set to{place} up",
            )
            _ip(
                namespace,
                f"address add {host(place)}/24 dev eth0",
                "link set lo up",
                "link set eth0 up",
                f"route add default via {gateway}",
            )

    def wrapper(self, place: int) -> list[str]:
        """The start of a command that runs there."""
        return ["nsenter", f"--net={self._places[place]}"]

    @contextmanager
    def without(self, cuts: Iterable[Cut]) -> Iterator[None]:
        """The router drops the packets, so that neither end is told."""
        rules = [
            f"from {host(source)} to {host(target)} "
            + (f"ipproto {socket.IPPROTO_TCP} dport {port} " if port else "")
            + "blackhole"
            for source, target, port in cuts
        ]
        _ip(self._router, *(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            _ip(self._router, *(f"rule delete {rule}" for rule in rules))
