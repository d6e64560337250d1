"""Several corelog nodes as one cluster, and what they say about it."""

import os
import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from testbed.node import Node
from testbed.ports import lasting_ports
from testbed.raw_client import Metadata, Quorum, RawClient
from testbed.waiting import DEADLINE_SECONDS, wait_for

# A node that has not answered by then is frozen or cut off, and another is asked.
ANSWER_SECONDS = 2.0


class Member(Node):
    """A node of a cluster. Like a node's other attributes, these are read at each start."""

    def __init__(
        self,
        node_id: int,
        ports: range,
        binary: Path,
        directory: Path,
        settings: Mapping[str, object],
    ) -> None:
        super().__init__(binary, directory, settings)
        self.id = node_id
        self.port, self.peer_port = ports
        self.voters: list[Member] = []
        self.is_frozen = False

    @property
    def peer_address(self) -> str:
        return f"{self.host}:{self.peer_port}"

    @property
    def is_running(self) -> bool:
        return bool(self.lives) and self.process.is_running()

    def flags(self) -> list[str]:
        voters = ",".join(f"{voter.id}@{voter.peer_address}" for voter in self.voters)
        own = ["--node-id", str(self.id), "--peer-listen", self.peer_address, "--voters", voters]
        return [*super().flags(), *own]

    def freeze(self) -> None:
        self.process.send(signal.SIGSTOP)
        self.is_frozen = True

    def thaw(self) -> None:
        self.process.send(signal.SIGCONT)
        self.is_frozen = False

    def kill(self) -> None:
        super().kill()
        self.is_frozen = False

    def restart(self) -> None:
        """SIGTERM, then a start. Returns once the node is ready, which is before it is in sync."""
        self.stop()
        self.start()

    def metadata(self) -> Metadata:
        with RawClient(self.address, ANSWER_SECONDS) as client:
            return client.metadata()


class Cluster:
    """Nodes 1 to `size`, all voters, not yet started. Leaving the `with` block kills them.

    `cluster[2]` is node 2: set its `cores` or `settings`, and kill, stop, freeze or start it.
    """

    def __init__(
        self, binary: Path, directory: Path, size: int, settings: Mapping[str, object] | None = None
    ) -> None:
        self.binary = binary
        self._directory = directory
        self._settings = dict(settings or {})
        self._members: dict[int, Member] = {}
        self._voters: list[Member] = []
        self._stack = ExitStack()
        self._voters += [self.add() for _ in range(size)]

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __getitem__(self, node_id: int) -> Member:
        return self._members[node_id]

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members.values())

    @property
    def bootstrap(self) -> str:
        return ",".join(member.address for member in self)

    def add(self) -> Member:
        """One more node, not yet started. It is outside the list of voters, so only a broker."""
        node_id = len(self._members) + 1
        directory = self._directory / f"node-{node_id}"
        directory.mkdir()
        owner = self._directory.stat()
        os.chown(directory, owner.st_uid, owner.st_gid)
        ports = lasting_ports(self._stack, 2)
        member = Member(node_id, ports, self.binary, directory, self._settings)
        member.voters = self._voters
        self._stack.enter_context(member)
        self._members[node_id] = member
        return member

    def start(self, members: Iterable[Member] | None = None) -> "Cluster":
        """Starts these nodes together, or all that are down, and returns once they are ready."""
        starting = [member for member in members or self if not member.is_running]
        for member in starting:
            member.spawn()
        for member in starting:
            member.wait_until_ready()
        return self

    def stop(self) -> None:
        """SIGTERM to all at once. Raises unless each stops cleanly."""
        running = [member for member in self if member.is_running]
        for member in running:
            member.process.send(signal.SIGTERM)
        for member in running:
            member.wait_until_stopped()

    def kill(self) -> None:
        """kill -9 to all at once."""
        self.check_running()
        for member in self:
            member.process.send(signal.SIGKILL)
        for member in self:
            member.process.wait()
            member.is_frozen = False

    def check_running(self) -> None:
        for member in self:
            if not member.is_running:
                raise RuntimeError(f"node {member.id} has died: see {member.process.log_path}")

    def views(self) -> Iterator[Metadata]:
        """The metadata of each node that answers."""
        for member in self._awake():
            with suppress(OSError):
                yield member.metadata()

    def metadata(self) -> Metadata:
        return wait_for("a node to answer", lambda: next(self.views(), None))

    def quorum(self) -> Quorum:
        """Waits until a node can ask a controller that is running."""

        def ask() -> Quorum | None:
            for member in self._awake():
                with suppress(OSError), RawClient(member.address, ANSWER_SECONDS) as client:
                    if (quorum := client.quorum()) and self[quorum.leader] in self._awake():
                        return quorum
            return None

        return wait_for("a controller", ask)

    def controller(self) -> Member:
        return self[self.quorum().leader]

    def wait_until_all_vote(self) -> None:
        """A wiped voter is an observer until it has taken the seat of its former self."""
        seats = {voter.id for voter in self._voters}

        def is_seated() -> bool:
            quorum = self.quorum()
            return seats <= set(quorum.voters) - set(quorum.observers)

        wait_for("every voter to have its seat", is_seated)

    def is_in_sync(self) -> bool:
        """Whether each running node is listed, and sees every partition led and in sync."""
        awake = {member.id for member in self._awake()}
        views = list(self.views())
        return len(views) == len(awake) and all(
            awake <= view.brokers.keys() and all(each.is_in_sync for each in view.partitions)
            for view in views
        )

    def wait_until_in_sync(self, seconds: float = DEADLINE_SECONDS) -> None:
        try:
            wait_for("every replica to be in sync", self.is_in_sync, seconds)
        except TimeoutError as timeout:
            for view in self.views():
                behind = [each for each in view.partitions if not each.is_in_sync]
                timeout.add_note(f"brokers {sorted(view.brokers)}, behind: {behind[:5]}")
            raise

    def _awake(self) -> list[Member]:
        return [member for member in self if member.is_running and not member.is_frozen]
