"""The workloads about a node and not its traffic: many partitions, a crash, and an empty start."""

import json
import os
import random
import signal
import time
from dataclasses import dataclass, field
from functools import partial

from measure.brokers import Broker
from measure.figures import RECORD_RATE
from measure.ratios import AtLeast, Under
from measure.rounds import CORELOG, KAFKA, Figure, Figures, InvalidRunError
from measure.suite import limits
from measure.suite.load import LAPS_MARGIN, Load, cpu_seconds, lap_bytes, usage
from measure.suite.trial import SYNCED_TOPIC, Goal, Keys, Outcome, Trial, Workload
from testbed import batches, procfs, topics
from testbed.raw_client import RawClient
from testbed.units import GIB, KIB, MIB

CREATION = Figure("seconds to create", 2, min)
IDLE_MEMORY = Figure("idle KiB a partition", 1, min)
IDLE_CPU = Figure("idle CPU, %", 1, min)

# Bytes and partitions.
STORED, QUICK_STORED = (10 * GIB, 1000), (64 * MIB, 50)
# For each partition before each kill. Over 1,000 it is about one lap of corelog's journal.
FRESH_RECORDS, FRESH_RECORD_BYTES = 128, KIB
WRITABLE = Figure("seconds until every partition accepts a write", 2, min)

FIRST_START = Figure("ms to ready, new directory", 0, min)
NEXT_START = Figure("ms to ready, after a clean stop", 0, min)
RESIDENT = Figure("resident MiB", 1, min)
SETTLE_SECONDS = 1


def _at_rest(outcome: Outcome) -> Figures:
    idle, partitions = outcome["idle"], int(outcome["workload"]["partitions"])
    grown = idle["after"]["resident_bytes"] - idle["before"]["resident_bytes"]
    return {
        CREATION: outcome["creation_seconds"],
        IDLE_MEMORY: grown / KIB / partitions,
        IDLE_CPU: 100 * cpu_seconds(idle["after"]) / idle["seconds"],
        RECORD_RATE: outcome["produced"]["records_per_second"],
        **usage(outcome),
    }


def _partitions(trial: Trial) -> None:
    Load(trial, "keyed").warm_kafka()
    keys = {"partitions": 200, "idle": "500ms"} if trial.quick else {"idle": "2s"}
    load = Load(trial, "partitions", _at_rest, keys)
    # Checkpoints of so many partitions are long and few, so corelog's run is of whole laps of its
    # journal. Kafka's lead-in is for its first write to each partition, which opens files.
    lengths: dict[str, Keys] = {
        CORELOG: {"warm_up": "0s", "total": int(LAPS_MARGIN * lap_bytes(trial))},
        KAFKA: {"warm_up": "5s", "duration": "5s"},
    }

    def measure(column: str, more: Keys) -> Figures:
        broker = trial.brokers[column]
        if broker.restart:
            # Or the last run's freed memory would hide what the partitions take.
            broker.thaw()
            broker.restart()
        return load.measure(column, more if trial.quick else {**lengths[column], **more})

    if KAFKA in trial.brokers:
        trial.note("Kafka's memory is what it takes beyond its heap, which is resident throughout.")
    trial.take_turns({column: partial(measure, column, {}) for column in trial.brokers})
    trial.add_synced_round(partial(measure, KAFKA, SYNCED_TOPIC))


@dataclass
class _Crashing:
    """A loaded broker. It is dead except during its own turn."""

    trial: Trial
    column: str
    broker: Broker
    partitions: int
    topic: str = ""
    # The offsets of the batch that each partition took last.
    _offsets: dict[int, int] = field(default_factory=dict)
    _batch: bytes = b""
    _recoveries: int = 0

    @property
    def _ledger(self) -> str:
        return str(self.broker.data_dir.with_name("ledger.json"))

    def fill(self, size: int) -> None:
        keys = {"total": size, "partitions": self.partitions}
        self.trial.run(self.broker, "recovery", keys, "--ledger", self._ledger, label=self.column)
        (self.topic,) = topics.names(self.broker.address)
        self._write_and_kill()

    def _write_and_kill(self) -> None:
        values = [random.randbytes(FRESH_RECORD_BYTES) for _ in range(FRESH_RECORDS)]
        self._batch = batches.encode(values)
        with RawClient(self.broker.address) as client:
            for index in range(self.partitions):
                if (answer := client.produce(self.topic, {index: self._batch})[index]).error:
                    raise InvalidRunError(f"partition {index} refused a write: {answer}")
                self._offsets[index] = answer.base_offset
        self.broker.lives[-1].kill()

    def _check_last_writes(self) -> None:
        written = batches.checksummed_part(self._batch)
        with RawClient(self.broker.address) as client:
            for index, offset in self._offsets.items():
                found = client.fetch(self.topic, {index: offset})[index][:1]
                stored = [(it.base_offset, batches.checksummed_part(it.data)) for it in found]
                if stored != [(offset, written)]:
                    raise InvalidRunError(f"partition {index} lost its last write, at {offset}")

    def recover(self) -> Figures:
        command = ["verify", self._ledger, "--keep-topic", "--allow-later-writes"]
        # Or what the other broker left in the page cache would be written during this start.
        os.sync()
        try:
            with self.trial.running(self.broker, f"{self.column}, verify", command) as result:
                began = time.time()
                self.broker.start()
            self._check_last_writes()
            self._recoveries += 1
            if self.column == KAFKA and self._recoveries == self.trial.rounds:
                # For the synced round. The next write to each partition syncs all that it holds.
                topics.alter(self.broker.address, self.topic, {"flush.messages": 1})
            self._write_and_kill()
        finally:
            self.broker.lives[-1].kill()
        return {WRITABLE: json.loads(result.read_text())["writable_unix_ms"] / 1000 - began}


def _recovery(trial: Trial) -> None:
    size, partitions = QUICK_STORED if trial.quick else STORED
    session = trial.arena.session
    trial.arena.require_room(size, copies=len(session.columns))
    trial.shape = f"kill -9 with {size / GIB:g} GiB in {partitions:,} partitions"
    columns = {}
    for column in session.columns:
        broker = trial.stack.enter_context(session.broker(column, {}))
        crashing = _Crashing(trial, column, broker, partitions)
        crashing.fill(size)
        columns[column] = crashing.recover
    trial.take_turns(columns)
    trial.add_synced_round(lambda: columns[KAFKA]())


def _start_empty(trial: Trial, column: str, settings: Keys) -> Figures:
    # Kafka's own heap, and not touched in advance.
    with trial.arena.session.broker(column, settings, kafka_environment=()) as broker:
        first = time.monotonic() - broker.lives[-1].began
        time.sleep(SETTLE_SECONDS)
        resident = procfs.resident_bytes(broker.pid)
        broker.lives[-1].send(signal.SIGTERM)
        broker.lives[-1].wait()
        broker.start()
        second = time.monotonic() - broker.lives[-1].began
    return {FIRST_START: 1000 * first, NEXT_START: 1000 * second, RESIDENT: resident / MIB}


def _footprint(trial: Trial) -> None:
    trial.shape = "an empty node"
    columns = trial.arena.session.columns
    trial.take_turns({column: partial(_start_empty, trial, column, {}) for column in columns})
    trial.add_synced_round(partial(_start_empty, trial, KAFKA, {"log.flush.interval.messages": 1}))


PARTITIONS = Workload(
    "partitions",
    _partitions,
    [
        Goal(CREATION, "a tenth", Under(0.1)),
        Goal(IDLE_MEMORY, "under 50 KiB", value=Under(50)),
        Goal(IDLE_CPU),
        Goal(RECORD_RATE, "2x", AtLeast(2), limits=limits.written_and_sent(KIB)),
    ],
)
RECOVERY = Workload(
    "recovery",
    _recovery,
    [Goal(WRITABLE, "under 2 s", value=Under(2)), Goal(WRITABLE, "a tenth", Under(0.1))],
)
FOOTPRINT = Workload(
    "footprint",
    _footprint,
    [
        Goal(FIRST_START, "under 100 ms", value=Under(100)),
        Goal(NEXT_START, "under 100 ms", value=Under(100)),
        Goal(RESIDENT, "under 50 MiB", value=Under(50)),
    ],
)
