"""The part of the load that uses transactions: copiers, their topics and their readers."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence

from faulting.check import Log, Violation
from faulting.check_copies import Copy, copy_violations
from faulting.history import Place
from faulting.load import Load, Topic, python_client

# One reads all through the faults. The other begins when the copiers have ended.
READERS = ("copy-follower", "copy-auditor")
TIMEOUTS = {
    "transaction.timeout.ms": 4000,
    "session.timeout.ms": 2000,
    "heartbeat.interval.ms": 300,
}
# The copiers take turns to be killed, one before every so many faults.
FAULTS_PER_KILL = 4
# Longer than a transaction, so that a kill may come at any step of one.
KILL_WITHIN_SECONDS = 0.3


class Copying:
    def __init__(self, load: Load, source: Topic, reading: Mapping[str, object]) -> None:
        """`reading` has the settings of the readers, which are on librdkafka."""
        self.targets: list[Topic] = []
        self._load = load
        self._source = source
        self._reading = {
            **reading,
            "isolation.level": "read_committed",
            "enable.partition.eof": "true",
        }
        self._copies: list[Copy] = []

    def start_copier(
        self, name: str, program: Sequence[str], target: Topic, settings: Mapping[str, object]
    ) -> None:
        self._load.start(name, program, "copy", [self._source, target], {**settings, **TIMEOUTS})
        self._copies.append(Copy(name, self._source.name, target.name, target.partitions))
        self.targets.append(target)

    def start_follower(self) -> None:
        self._start_reader(READERS[0])

    def _start_reader(self, name: str) -> None:
        if self.targets:
            self._load.start(name, python_client(), "follow", self.targets, self._reading)

    def kill_if_due(self, fault: int, chance: random.Random) -> str | None:
        """Once all copiers are at work, kills one and starts it again. Returns its name."""
        turn, rest = divmod(fault, FAULTS_PER_KILL)
        if rest or not self._copies:
            return None
        self._load.wait_for_answers(["copy"])
        time.sleep(chance.uniform(0, KILL_WITHIN_SECONDS))
        name = self._copies[turn % len(self._copies)].copier
        self._load.restart(name)
        return name

    def finish(self) -> None:
        """Call it once the source has stopped growing, and before `Load.finish`."""
        if self._copies:
            self._load.drain_copiers(self._source)
            self._load.wait_until_stable(["__consumer_offsets", *(it.name for it in self.targets)])
            self._start_reader(READERS[1])

    def violations(self, logs: Mapping[Place, Mapping[int, Log]]) -> Iterator[Violation]:
        for copy in self._copies:
            yield from copy_violations(self._load.history, logs, copy, READERS)
