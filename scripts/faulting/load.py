"""Topics, and the client processes that use them while their history is followed."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from faulting.check import Keeps
from faulting.history import Acked, AckedByLeader, Committed, History, Led, Place, Reached, Read
from testbed import topics
from testbed.building import QUICK_JVM, built, classpath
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
    "copy": Committed,
    "watch": Led,
}


class Topic(NamedTuple):
    name: str
    partitions: int
    keeps: Keeps

    @property
    def places(self) -> list[Place]:
        return [(self.name, index) for index in range(self.partitions)]


def python_client(module: str = "faulting.clients") -> list[str]:
    return ["env", f"PYTHONPATH={REPOSITORY / 'scripts'}", sys.executable, "-m", module]


def java_client() -> list[str]:
    """Builds it if need be."""
    options = [*QUICK_JVM, "-Dorg.slf4j.simpleLogger.showDateTime=true"]
    return ["java", *options, "-cp", classpath(built("faults")), "Client"]


class _Client(NamedTuple):
    role: str
    places: list[Place]
    command: list[str]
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
        self._restarts: Counter[str] = Counter()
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
        places = [at for each in used for at in each.places]
        self._clients[name] = _Client(role, places, command, process)
        self.counts[name] = 0

    def restart(self, name: str) -> None:
        """After kill -9. The new process adds to the same history, and has a log of its own."""
        self._follow()
        client = self._clients[name]
        client.process.kill()
        self._restarts[name] += 1
        log_path = self._directory / f"{name}.{self._restarts[name]}.log"
        process = self._stack.enter_context(Server(client.command, log_path))
        self._clients[name] = client._replace(process=process)

    def wait_for_writes(self) -> None:
        """Until each producer has an answer from each of its partitions, to a record sent later."""
        now = time.monotonic()
        self._wait(
            "writes",
            PRODUCER_ROLES,
            lambda name, place: self._last_sent.get((name, place), 0) > now,
        )

    def wait_for_all(self) -> None:
        self.wait_for_answers((*PRODUCER_ROLES, "follow", "reread", "commit", "copy"))

    def wait_for_answers(self, roles: Sequence[str]) -> None:
        """Until every client in these roles has got one more answer."""
        self._follow()
        before = self.counts.copy()
        self._wait("an answer", roles, lambda name, _: self.counts[name] > before[name])

    def stop_writing(self) -> None:
        """Returns once all that was sent has been answered."""
        self._stop(PRODUCER_ROLES)

    def drain_copiers(self, source: Topic) -> None:
        """Lets them commit all of their source, and stops them."""
        ends = self._offsets([source.name], RawClient.end_offsets)
        self._wait(
            "copies to the end",
            ("copy",),
            lambda name, place: self._reached.get((name, place), 0) >= ends.get(place, 0),
        )
        self._stop(("copy",))

    def wait_until_stable(self, names: Sequence[str]) -> None:
        """Until each last stable offset in these topics has reached the present high watermark."""
        ends = self._offsets(names, RawClient.end_offsets)
        behind: dict[Place, tuple[int, int]] = {}

        def probe() -> bool:
            self._follow()
            stable = self._offsets(names, RawClient.stable_offsets)
            behind.clear()
            behind.update({at: (stable[at], end) for at, end in ends.items() if stable[at] < end})
            return not behind

        try:
            wait_for("every transaction to end", probe)
        except TimeoutError as timeout:
            timeout.add_note(f"last stable offsets and high watermarks: {behind}")
            raise

    def finish(self) -> None:
        """Lets the consumers read to the end, and stops the clients."""
        names = {topic for each in self._clients.values() for topic, _ in each.places}
        ends = self._offsets(names, RawClient.end_offsets)
        self._wait(
            "reads to the end",
            ("follow", "commit"),
            lambda name, place: self._reached.get((name, place), 0) >= ends[place],
        )
        self._stop([client.role for client in self._clients.values()])

    def _offsets(
        self, names: Iterable[str], ask: Callable[[RawClient, str, list[int]], dict[int, int]]
    ) -> dict[Place, int]:
        def probe() -> dict[Place, int] | None:
            try:
                return {
                    (topic, index): offset
                    for topic in names
                    for index, offset in topics.offsets(self._bootstrap, topic, ask).items()
                }
            except PartitionError:
                return None

        return wait_for("the partitions' offsets", probe)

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
        for name, (_, _, _, process) in self._clients.items():
            if not process.is_running() and (process.wait() != 0 or name not in self._stopping):
                raise RuntimeError(f"the client {name} has exited: see {process.log_path}")
        for name, event in self.history.follow(self._directory):
            key, role = (name, (event.topic, event.partition)), self._clients[name].role
            if isinstance(event, Acked):
                self._last_sent[key] = event.sent
            elif isinstance(event, Read):
                self._reached[key] = event.offset + 1
            elif isinstance(event, Reached | Committed) and role != "commit":
                self._reached[key] = event.offset
            self.counts[name] += type(event) is _PROGRESS[role]
