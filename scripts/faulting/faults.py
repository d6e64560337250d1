"""The kinds of fault. Each begins with every node running, and undoes itself before it returns.

Only damage to files outlasts its fault. It is on one node at a time: the cluster promises no more.
"""

import random
import re
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from faulting import damage, stored
from faulting.network import CLIENTS, Cut, Network
from testbed.cluster import Cluster, Member
from testbed.waiting import attempts, wait_for

# A fault lasts for up to so many sessions, so some end before the cluster has noticed them.
LONGEST_SESSIONS = 3.0
# How long the scrub is left in peace to find a damaged file, before the node is stopped again.
SCRUB_SECONDS = 15


def _wait_until_replaced(path: Path) -> None:
    """A mended segment has a new name. A file that is written again in place keeps its own."""
    with suppress(TimeoutError):
        seconds = SCRUB_SECONDS if path.suffix == ".log" else SCRUB_SECONDS / 5
        wait_for(f"{path} to go", lambda: not path.exists(), seconds)


class Faults:
    def __init__(
        self, cluster: Cluster, network: Network, session_seconds: float, say: Callable[[str], None]
    ) -> None:
        self.chance = random.Random()
        self._cluster = cluster
        self._network = network
        self._session_seconds = session_seconds
        self._say = say
        self._damaged: Member | None = None
        self._has_destroyed = False

    def strike(self, kind: str) -> None:
        """The controller is the victim more often than the others."""
        self._cluster.check_running()
        node = self.chance.choice(list(self._cluster))
        controller = self._cluster.controller()
        if self.chance.random() < 0.2:
            node = controller
        self._say(f"{kind}: node {node.id}; node {controller.id} is the controller")
        KINDS[kind](self, node)

    def heal(self) -> None:
        """Returns once the last damage is gone. A damaged node is stopped for `log verify`."""
        found = None
        try:
            for _ in attempts("the damage to heal"):
                if self._has_destroyed:
                    self._cluster.wait_until_in_sync()
                    self._cluster.wait_until_all_vote()
                if not (node := self._damaged):
                    return
                node.stop()
                if found := stored.damage(self._cluster.binary, node.data_dir):
                    self._say(f"node {node.id} has not healed yet: {found.splitlines()[0]}")
                else:
                    self._damaged, self._has_destroyed = None, False
                node.start()
                if found and (named := re.match(r"damage: ([^,:]+)", found)):
                    _wait_until_replaced(Path(named[1]))
        except TimeoutError as timeout:
            timeout.add_note(found or "")
            raise

    def _peers(self, node: Member) -> list[int]:
        return [peer.id for peer in self._cluster if peer is not node]

    def _last(self) -> None:
        time.sleep(self.chance.uniform(0, LONGEST_SESSIONS * self._session_seconds))

    def _down(self, end: Callable[[], None], node: Member) -> None:
        end()
        self._last()
        # Two nodes swap their shard counts at their next starts.
        other = self.chance.choice(list(self._cluster))
        node.cores, other.cores = other.cores, node.cores
        self._cluster.start()

    def kill(self, node: Member) -> None:
        self._down(node.kill, node)

    def kill_all(self, node: Member) -> None:
        self._down(self._cluster.kill, node)

    def stop(self, node: Member) -> None:
        self._down(node.stop, node)

    def freeze(self, node: Member) -> None:
        node.freeze()
        self._last()
        node.thaw()

    def _cut(self, cuts: Iterable[Cut]) -> None:
        with self._network.without(cuts):
            self._last()

    def _part(self, node: Member, others: Iterable[int]) -> None:
        self._cut(cut for other in others for cut in (Cut(node.id, other), Cut(other, node.id)))

    def isolate(self, node: Member) -> None:
        self._part(node, [CLIENTS, *self._peers(node)])

    def part_from_peers(self, node: Member) -> None:
        self._part(node, self._peers(node))

    def cut_link(self, node: Member) -> None:
        self._part(node, [self.chance.choice(self._peers(node))])

    def one_way(self, node: Member) -> None:
        """To the node or from it: every packet, or those of the connections opened that way."""
        pairs = [(node.id, peer) for peer in self._peers(node)]
        if self.chance.random() < 0.5:
            pairs = [(target, source) for source, target in pairs]
        is_total = self.chance.random() < 0.5
        cuts = [Cut(a, b, None if is_total else self._cluster[b].peer_port) for a, b in pairs]
        self._say(f"without {cuts}")
        self._cut(cuts)

    def _destroy(self, end: Callable[[], None] | None, harm: Callable[[], None]) -> None:
        self.heal()
        self._cluster.check_running()
        self._has_destroyed = True
        if end:
            end()
        harm()
        self._cluster.start()

    def wipe(self, node: Member) -> None:
        end = self.chance.choice([node.kill, self._cluster.kill])
        self._say(f"after {end.__qualname__}")
        self._destroy(end, partial(shutil.rmtree, node.data_dir))

    def flip(self, node: Member) -> None:
        is_spliced = node.settings["fetch.splice.enable"] == "true"
        self._damage(partial(damage.flip, is_spliced=is_spliced), node)

    def cut_file(self, node: Member) -> None:
        self._damage(damage.cut, node)

    def _damage(self, harm: Callable[[Path, random.Random], str | None], node: Member) -> None:
        end = self.chance.choice([None, None, node.stop, node.kill, self._cluster.kill])

        def attempt() -> str | None:
            with suppress(FileNotFoundError):  # A running node may remove the file.
                return harm(damage.choose_file(node.data_dir, self.chance), self.chance)
            return None

        when = f"after {end.__qualname__}" if end else "while it runs"
        self._destroy(end, lambda: self._say(f"{wait_for('a file', attempt)}, {when}"))
        self._damaged = node


KINDS: dict[str, Callable[[Faults, Member], None]] = {
    "kill": Faults.kill,
    "kill-all": Faults.kill_all,
    "stop": Faults.stop,
    "freeze": Faults.freeze,
    "isolate": Faults.isolate,
    "part-from-peers": Faults.part_from_peers,
    "cut-link": Faults.cut_link,
    "one-way": Faults.one_way,
    "wipe": Faults.wipe,
    "flip": Faults.flip,
    "cut-file": Faults.cut_file,
}
