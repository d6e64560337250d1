"""The brokers that workloads take turns on. Each is frozen except during its own turn.

One Kafka serves every workload, since it takes minutes to warm, and so does one cluster of them.
corelog is new for each.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from measure import brokers
from measure.brokers import Broker
from measure.clusters import Trio
from measure.rounds import CORELOG, KAFKA, InvalidRunError
from measure.session import Session
from testbed import procfs
from testbed.units import GIB

DAY_MS = 24 * 3600 * 1000
SETTINGS = {
    CORELOG: {"log.retention.check.interval.ms": brokers.RETENTION_CHECK_MS},
    # Or its controller would take a thawed broker for a dead one, and move its leaders.
    KAFKA: {"broker.session.timeout.ms": DAY_MS},
}
# Left to the machine, of its memory and of its disk, whatever a run writes.
SPARE_BYTES = 4 * GIB


class Arena(ExitStack):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        # The shapes of load that the shared Kafka has been warmed with.
        self.warmed: set[str] = set()
        self._kafka: Broker | None = None
        self._kafka_cluster: Trio | None = None

    def frozen(self, column: str, stack: ExitStack) -> Broker:
        """The shared Kafka, which is replaced if it has died, or a corelog that `stack` ends."""
        if column == KAFKA and self._kafka and self._kafka.lives[-1].is_running():
            return self._kafka
        if column == KAFKA:
            self.close()
            self.warmed.clear()
            broker = self._kafka = self.enter_context(self.session.broker(KAFKA, SETTINGS[KAFKA]))
        else:
            broker = stack.enter_context(self.session.broker(column, SETTINGS[column]))
        broker.freeze()
        return broker

    def frozen_cluster(self, column: str, stack: ExitStack) -> Trio:
        """The same for three nodes, which are frozen again when `stack` ends."""
        starting = self.session.cluster(column, SETTINGS[column])
        if column != KAFKA:
            cluster = stack.enter_context(starting)
        elif self._kafka_cluster and self._kafka_cluster.is_running():
            cluster = self._kafka_cluster
        else:
            # Which also frees the memory of the single Kafka.
            self.close()
            cluster = self._kafka_cluster = self.enter_context(starting)
        cluster.freeze()
        stack.callback(cluster.freeze)
        return cluster

    def room_bytes(self) -> int:
        """What one run may write. Kafka keeps all of it in the page cache."""
        return min(procfs.available_memory_bytes() - SPARE_BYTES, self._disk_room_bytes())

    def require_room(self, run_bytes: int, copies: int = 1) -> None:
        if run_bytes > self.room_bytes() or run_bytes * copies > self._disk_room_bytes():
            raise InvalidRunError(
                f"it needs {(run_bytes + SPARE_BYTES) / GIB:.0f} GiB of available memory, and"
                f" {(run_bytes * copies + SPARE_BYTES) / GIB:.0f} GiB free under --data-dir;"
                f" there are {procfs.available_memory_bytes() / GIB:.1f} and"
                f" {(self._disk_room_bytes() + SPARE_BYTES) / GIB:.1f}"
            )

    def _disk_room_bytes(self) -> int:
        return shutil.disk_usage(self.session.directory).free - SPARE_BYTES


@contextmanager
def turn(broker: Broker) -> Iterator[None]:
    """The turn lasts until the broker has removed the files of the topics deleted in it."""
    broker.thaw()
    try:
        yield
        broker.wait_for_deletions()
    finally:
        broker.freeze()
