"""Topics, and the client processes that use them while their history is followed."""

import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from faulting.check import Keeps
from faulting.history import Acked, AckedByLeader, Committed, History, Led, Place, Read
from testbed import topics
from testbed.raw_client import PartitionError, RawClient
from testbed.server import REPOSITORY, Server
from testbed.waiting import wait_for

LOG_CHARACTERS_SHOWN = 2000
PRODUCER_ROLES = ("produce", "produce-keyed", "produce-to-leader")
# The event that shows that a client gets on.
_PROGRESS = {
    "produce": Acked,
    "produce-keyed": Acked,
    "produce-to-leader": AckedByLeader,
    "follow": Read,
    "reread": Read,
    "commit": Committed,
    "watch": Led,
}


class Topic(NamedTuple):
    name: str
    partitions: int
    keeps: Keeps

    @property
    def places(self) -> list[Place]:
        return [(self.name, index) for index in range(self.partitions)]


def python_client() -> list[str]:
    return ["env", f"PYTHONPATH={REPOSITORY / 'scripts'}", sys.executable, "-m", "faulting.clients"]


def java_client() -> list[str]:
    """Builds it if need be."""
    classpath = ":".join(
        subprocess.check_output([REPOSITORY / "scripts" / name, argument], text=True).strip()
        for name, argument in (("programs", "faults"), ("kafka", "classpath"))
    )
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return [
        "java",
        *quick,
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-cp",
        classpath,
        "Client",
    ]


class _Client(NamedTuple):
    role: str
    places: list[Place]
    process: Server


class Load:
    """Leaving its `with` block kills the clients. `guard` is called all through each wait."""

    def __init__(self, bootstrap: str, directory: Path, guard: Callable[[], None]) -> None:
        self.history = History()
        # For each client, how many records or commits were answered.
        self.counts: Counter[str] = Counter()
        self._bootstrap = bootstrap
        self._directory = directory
        self._guard = guard
        self._clients: dict[str, _Client] = {}
        self._stopping: set[str] = set()
        self._last_sent: dict[tuple[str, Place], float] = {}
        self._reached: dict[tuple[str, Place], int] = {}
        self._stack = ExitStack()

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(
        self,
        name: str,
        program: Sequence[str],
        role: str,
        used: Sequence[Topic],
        settings: Mapping[str, object] | None = None,
    ) -> None:
        command = [
            *("setpriv", "--pdeathsig=KILL", *program, role),
            *(str(self._directory / f"{name}.history"), self._bootstrap),
            ",".join(f"{topic.name}:{topic.partitions}" for topic in used),
            *(f"{key}={value}" for key, value in (settings or {}).items()),
        ]
        process = self._stack.enter_context(Server(command, self._directory / f"{name}.log"))
        self._clients[name] = _Client(role, [at for each in used for at in each.places], process)
        self.counts[name] = 0

    def wait_for_writes(self) -> None:
        """Until each producer has an answer from each of its partitions, to a record sent later."""
        now = time.monotonic()
        self._wait(
            "writes",
            PRODUCER_ROLES,
            lambda name, place: self._last_sent.get((name, place), 0) > now,
        )

    def wait_for_all(self) -> None:
        """Until every client has got one more answer."""
        self._follow()
        before = self.counts.copy()
        roles = (*PRODUCER_ROLES, "follow", "reread", "commit")
        self._wait("an answer", roles, lambda name, _: self.counts[name] > before[name])

    def stop_writing(self) -> None:
        """Returns once all that was sent has been answered."""
        self._stop(PRODUCER_ROLES)

    def finish(self) -> None:
        """Lets the consumers read to the end, and stops the clients."""
        ends: dict[Place, int] = {}

        def find_ends() -> bool:
            for topic in {topic for each in self._clients.values() for topic, _ in each.places}:
                try:
                    found = topics.offsets(self._bootstrap, topic, RawClient.end_offsets)
                except PartitionError:
                    return False
                ends.update({(topic, index): end for index, end in found.items()})
            return True

        wait_for("the end offsets", find_ends)
        self._wait(
            "reads to the end",
            ("follow", "commit"),
            lambda name, place: self._reached.get((name, place), 0) >= ends[place],
        )
        self._stop([client.role for client in self._clients.values()])

    def _stop(self, roles: Sequence[str]) -> None:
        for name, client in self._clients.items():
            if client.role in roles:
                self._stopping.add(name)
                client.process.send(signal.SIGTERM)
        self._wait("an exit", roles, lambda name, _: not self._clients[name].process.is_running())
        self._follow()

    def _wait(self, what: str, roles: Sequence[str], holds: Callable[[str, Place], bool]) -> None:
        clients = [(name, each) for name, each in self._clients.items() if each.role in roles]
        missing = [(name, place) for name, client in clients for place in client.places]

        def probe() -> bool:
            self._follow()
            missing[:] = (each for each in missing if not holds(*each))
            return not missing

        try:
            wait_for(what, probe)
        except TimeoutError as timeout:
            for name in {name for name, _ in missing}:
                timeout.add_note(f"{name}, in {[place for who, place in missing if who == name]}:")
                timeout.add_note(self._clients[name].process.log()[-LOG_CHARACTERS_SHOWN:])
            raise

    def _follow(self) -> None:
        self._guard()
        for name, (_, _, process) in self._clients.items():
            if not process.is_running() and (process.wait() != 0 or name not in self._stopping):
                raise RuntimeError(f"the client {name} has exited: see {process.log_path}")
        for name, event in self.history.follow(self._directory):
            key = name, (event.topic, event.partition)
            if isinstance(event, Acked):
                self._last_sent[key] = event.sent
            elif isinstance(event, Read):
                self._reached[key] = event.offset + 1
            self.counts[name] += type(event) is _PROGRESS[self._clients[name].role]
