"""One run of Kafka's ProducerPerformance: its cost, and the check of what it wrote."""

import os
import random
import re
import resource
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from measure import figures
from measure.brokers import Broker
from measure.rounds import BROKER_BUSY, GENERATOR_BUSY, Figures, InvalidRunError
from measure.workloads import VALUE_BYTES, Workload
from testbed import procfs
from testbed.building import KAFKA_SCRIPT
from testbed.consuming import read_all
from testbed.raw_client import RawClient
from testbed.units import GB, MB

PAYLOADS = 4096
RUN_SECONDS = 600
# The generator's JVM is new in each run: it should not grow its heap while it is timed.
GENERATOR_JVM = "-XX:+UseSerialGC -Xms512m -Xmx512m -XX:+AlwaysPreTouch"


def _children_cpu_seconds() -> float:
    """Counts only children that have ended, so never a broker."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Generator:
    def __init__(self, directory: Path, producer_overrides: Mapping[str, str]) -> None:
        self._overrides = producer_overrides
        # The tool takes only lines of UTF-8, so these are random in 94 printable characters.
        # Nothing on the way compresses them: the producer has no codec.
        chance = random.Random(0)
        payloads = [bytes(chance.choices(range(33, 127), k=VALUE_BYTES)) for _ in range(PAYLOADS)]
        self._payloads = frozenset(payloads)
        self._payload_file = directory / "payloads"
        self._payload_file.write_bytes(b"\n".join(payloads))

    def run(self, broker: Broker, topic: str, workload: Workload, records: int) -> Figures:
        """The producer has its defaults, acks=all and idempotence among them, but for the shape."""
        producer = {**workload.producer, **self._overrides}
        command = [
            *("env", f"JAVA_TOOL_OPTIONS={GENERATOR_JVM}", KAFKA_SCRIPT, "tool"),
            *("ProducerPerformance", "--bootstrap-server", broker.address, "--topic", topic),
            *("--num-records", str(records), "--throughput", "-1"),
            *("--payload-file", str(self._payload_file)),
            *("--key-distribution", "range", "--record-key-range", str(records)),
            *("--command-property", *(f"{key}={value}" for key, value in producer.items())),
        ]
        broker_before = procfs.cpu_seconds(broker.pid)
        machine_before = procfs.machine_cpu_seconds()
        generator_before = _children_cpu_seconds()
        began = time.monotonic()
        tool = subprocess.run(command, capture_output=True, text=True, timeout=RUN_SECONDS)
        seconds = time.monotonic() - began
        broker_cpu = procfs.cpu_seconds(broker.pid) - broker_before
        generator_cpu = _children_cpu_seconds() - generator_before
        os.sync()
        machine_cpu = procfs.machine_cpu_seconds() - machine_before - generator_cpu

        summary = re.search(
            r"^(\d+) records sent, ([\d.]+) records/sec.*99\.9th", tool.stdout, re.M
        )
        if tool.returncode != 0 or not summary or int(summary[1]) != records:
            output = (tool.stdout + tool.stderr)[-4000:]
            raise InvalidRunError(f"not all of {records} records were acknowledged:\n{output}")
        rate, gigabytes = float(summary[2]), records * VALUE_BYTES / GB
        return {
            figures.RECORD_RATE: rate,
            figures.BYTE_RATE: rate * VALUE_BYTES / MB,
            figures.BROKER_CPU: broker_cpu / gigabytes,
            figures.MACHINE_CPU: machine_cpu / gigabytes,
            figures.WRITTEN: records * VALUE_BYTES / MB,
            BROKER_BUSY: 100 * broker_cpu * rate / records,
            GENERATOR_BUSY: 100 * generator_cpu / seconds,
        }

    def check(self, broker: Broker, topic: str, workload: Workload, records: int) -> None:
        """Every record is there once, whole and in order, but for what retention has deleted."""
        with RawClient(broker.address) as client:
            ends = client.end_offsets(topic, range(workload.partitions))
            starts = client.start_offsets(topic, range(workload.partitions))
            fetched = client.fetch(topic, {i: (starts[i] + ends[i]) // 2 for i in ends})
        if sum(ends.values()) != records or not all(ends.values()):
            raise InvalidRunError(f"{records} records should be spread over all of {ends}")

        sizes = [batch.records for batches in fetched.values() for batch in batches]
        least, most = workload.records_per_batch
        if not self._overrides and not least <= (mean := sum(sizes) / len(sizes)) <= most:
            raise InvalidRunError(f"{mean:.1f} records a batch is not the {workload.name} shape")

        seen = bytearray(records)
        last: dict[int | None, int] = {}
        for message in read_all(broker.address, topic, workload.partitions):
            number, partition = int(message.key() or b""), message.partition()
            if seen[number] or number < last.get(partition, 0):
                raise InvalidRunError(f"record {number} came twice or out of order")
            if message.value() not in self._payloads:
                raise InvalidRunError(f"record {number} came back with other bytes")
            seen[number], last[partition] = 1, number
