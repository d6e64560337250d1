"""The shapes of load that ProducerPerformance is told to make."""

from collections.abc import Mapping
from dataclasses import dataclass

from testbed.units import KIB, MIB

VALUE_BYTES = KIB


@dataclass(frozen=True)
class Workload:
    name: str
    shape: str
    partitions: int
    # At least 700 MB: five times round corelog's default journal.
    records: int
    # Fewer where Kafka with flush.messages=1 would need minutes for the same number.
    synced_kafka_records: int
    # What the mean must be, or the run did not have this shape.
    records_per_batch: tuple[float, float]
    # With these, Kafka deletes segments during a run and reuses their pages.
    small_segment_bytes: int
    producer: Mapping[str, object]


BULK = Workload(
    name="bulk",
    shape="1 KiB records, 16 partitions, full batches of 512 KiB",
    partitions=16,
    records=1_500_000,
    synced_kafka_records=1_500_000,
    records_per_batch=(250, 512),
    small_segment_bytes=16 * MIB,
    producer={
        "batch.size": 512 * KIB,
        "linger.ms": 100,
        # Keys only number the records here: one batch is filled before the next is begun.
        "partitioner.ignore.keys": "true",
        "partitioner.adaptive.partitioning.enable": "false",
    },
)

KEYED = Workload(
    name="keyed",
    shape="1 KiB keyed records, 288 partitions, one record a batch",
    partitions=288,
    records=700_000,
    synced_kafka_records=25_000,
    records_per_batch=(1, 1),
    small_segment_bytes=MIB,
    # Room for one record and not for two.
    producer={"batch.size": 1200, "linger.ms": 0},
)

WORKLOADS = {workload.name: workload for workload in (BULK, KEYED)}
