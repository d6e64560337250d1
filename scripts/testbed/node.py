"""A corelog node as a real process, with no more rights than an ordinary user has."""

import os
import pwd
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from testbed.server import HOST, REPOSITORY, Server, set_flags
from testbed.units import MIB

LOCKED_MEMORY_BYTES = 8 * MIB
DESCRIPTORS = 1024

USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())

# Not /tmp, which is often a tmpfs.
DEFAULT_SCRATCH = Path("/var/tmp")


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    """A temporary directory that the node's user owns."""
    with tempfile.TemporaryDirectory(prefix="corelog-", dir=parent.resolve()) as name:
        os.chown(name, USER.pw_uid, USER.pw_gid)
        yield Path(name)


def copy_binary(directory: Path, name: str = "corelog") -> Path:
    """The node's user may not reach the build, and a rebuild must not change a run halfway."""
    variable = f"{name.upper().replace('-', '_')}_BIN"
    built = Path(os.environ.get(variable, REPOSITORY / "target/release" / name))
    if not built.is_file():
        raise FileNotFoundError(f"{built}: run `cargo build --release`, or set {variable}")
    copy = Path(shutil.copyfile(built, directory / name))
    copy.chmod(0o755)
    return copy


def cores_for(shards: int) -> list[int]:
    """Repeats CPUs where there are fewer of them than shards."""
    allowed = sorted(os.sched_getaffinity(0))
    return [allowed[shard % len(allowed)] for shard in range(shards)]


def as_node_user(descriptors: int = DESCRIPTORS) -> list[str]:
    """The start of a command that runs with a node's rights and limits."""
    limits = ["prlimit", f"--memlock={LOCKED_MEMORY_BYTES}", f"--nofile={descriptors}"]
    user = [f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
    return [*limits, "setpriv", *(user if os.geteuid() == 0 else []), "--pdeathsig=KILL"]


def admin_address_of(life: Server) -> str:
    return life.wait_for_line(r"health probes are at https?://([^/]+)/")[1]


class Node:
    """A data directory and a port, and the processes that serve them one after another.

    The attributes are read at each start. `wrapper` is a command that must exec the node.
    """

    def __init__(self, binary: Path, directory: Path, settings: Mapping[str, object]) -> None:
        self.data_dir = directory / "data"
        self.settings = dict(settings)
        self.cores = cores_for(2)
        self.descriptors = DESCRIPTORS
        self.host = HOST
        self.port = 0
        # Beside the plaintext listener, as NAME://HOST:PORT.
        self.listeners: list[str] = []
        self.wrapper: Sequence[str] = ()
        self.lives: list[Server] = []
        self.binary = binary
        self._log_dir = directory

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        for life in self.lives:
            life.kill()

    @property
    def process(self) -> Server:
        return self.lives[-1]

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def admin_address(self) -> str:
        """That of the running node's health probes, metrics and console."""
        return admin_address_of(self.process)

    def listener(self, name: str) -> str:
        """The address of one of the running node's `listeners`."""
        return self.process.wait_for_line(rf"listener {name} is at (\S+)\n")[1]

    def flags(self) -> list[str]:
        listeners = ",".join([f"PLAINTEXT://{self.address}", *self.listeners])
        return [
            *("--data-dir", str(self.data_dir)),
            *("--listen", listeners, "--admin-listen", f"{HOST}:0"),
            *("--cores", ",".join(map(str, self.cores))),
            *set_flags(self.settings),
        ]

    def spawn(self) -> Server:
        program = [*self.wrapper, *as_node_user(self.descriptors), str(self.binary)]
        command = [*program, "serve", *self.flags()]
        self.lives.append(Server(command, self._log_dir / f"start-{len(self.lives) + 1}.log"))
        return self.process

    def start(self) -> "Node":
        """Returns once the node is ready. Later starts keep the port, so that clients reconnect."""
        self.spawn()
        self.wait_until_ready()
        return self

    def wait_until_ready(self) -> None:
        self.port = int(self.process.wait_for_line(r"ready: listening on [\d.]+:(\d+)\D")[1])

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> None:
        """Stops the node, and raises unless it stopped cleanly."""
        self.process.send(signal_number)
        self.wait_until_stopped()

    def wait_until_stopped(self) -> None:
        if (status := self.process.wait()) != 0:
            raise RuntimeError(f"exit status {status} at a clean stop:\n{self.process.log()}")

    def kill(self) -> None:
        """kill -9. Raises if the node had died by itself, which a restart would hide."""
        if not self.process.is_running():
            raise RuntimeError(f"the node had already exited:\n{self.process.log()}")
        self.process.kill()
