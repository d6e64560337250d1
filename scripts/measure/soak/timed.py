"""The two loads whose latency is measured. corelog-bench reads back and checks every record."""

import json
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from measure.rounds import InvalidRunError
from measure.soak import flatness, histograms
from testbed import topics
from testbed.raw_client import RawClient
from testbed.server import Server, set_flags
from testbed.units import MIB
from testbed.waiting import wait_for

# The decoded log and the generator's own figure differ by the width of a histogram's step.
P99_TOLERANCE = 0.02


@dataclass(frozen=True)
class Shape:
    # A built-in workload, and the keys that differ from it.
    workload: str
    keys: Mapping[str, object]


BULK_PARTITIONS = 8
BULK = Shape(
    "bulk",
    {
        "rate": "30MB/s",
        "partitions": BULK_PARTITIONS,
        "topic.segment.bytes": 16 * MIB,
        "topic.retention.bytes": 128 * MIB,
    },
)
KEYED = Shape(
    "keyed",
    {"rate": 2000, "producers": 10, "topic.segment.ms": 20_000, "topic.retention.ms": 20_000},
)


class TimedLoad:
    def __init__(self, address: str, shape: Shape, directory: Path) -> None:
        self._address, self._shape = address, shape
        self._files = directory / shape.workload

    def start(self, bench: Path, warm_up_seconds: int, seconds: int, stack: ExitStack) -> None:
        """Returns once it has made its `topic`. Nothing else may make one meanwhile."""
        keys = {"warm_up": f"{warm_up_seconds}s", "duration": f"{seconds}s", **self._shape.keys}
        command = [
            *("setpriv", "--pdeathsig=KILL", str(bench), "run", self._shape.workload),
            *("--brokers", self._address, "--keep-topic", *set_flags(keys)),
            *("--json", f"{self._files}.json", "--hdr", f"{self._files}.hdr"),
        ]
        before = topics.names(self._address)
        self._bench = stack.enter_context(Server(command, self._files.with_suffix(".log")))

        def made() -> set[str] | None:
            return topics.names(self._address) - before if self.is_running() else None

        (self.topic,) = wait_for(f"the topic of {self._shape.workload}", made)

    def is_running(self) -> bool:
        """Raises if it has failed."""
        if self._bench.is_running():
            return True
        if (status := self._bench.wait()) != 0:
            raise InvalidRunError(
                f"exit status {status} of corelog-bench:\n{self._bench.log()[-2000:]}"
            )
        return False

    def check(self) -> str:
        """Once it has ended. Returns what it did, as a sentence."""
        name, outcome = self._shape.workload, json.loads(Path(f"{self._files}.json").read_text())
        acknowledged = outcome["check"]["acknowledged_records"]
        if not 0 < acknowledged <= outcome["check"]["verified_records"]:
            raise InvalidRunError(f"{name} did not read back all of {acknowledged} records")
        if not outcome["pace"]["kept_up"]:
            raise InvalidRunError(f"{name} did not keep up with its rate")
        starts = topics.offsets(self._address, self.topic, RawClient.start_offsets)
        if untouched := [index for index, start in starts.items() if start == 0]:
            raise InvalidRunError(f"retention removed nothing from {name}'s partitions {untouched}")
        whole = histograms.add_up(encoded for _, encoded in self._intervals("produce"))
        decoded, reported = histograms.p99_ms(whole), outcome["produce_latency"]["p99_ms"]
        if not math.isclose(decoded, reported, rel_tol=P99_TOLERANCE, abs_tol=0.01):
            raise InvalidRunError(f"{name}'s log has a p99 of {decoded}, its result {reported}")
        return " ".join(
            [
                f"{name}: {acknowledged:,} records were acknowledged and read back, and retention"
                f" removed {sum(starts.values()):,}.",
                *outcome["warnings"],
            ]
        )

    def latencies(self, seconds: int) -> dict[flatness.Rule, list[float]]:
        return {
            flatness.latency(f"{self._shape.workload} {tag}"): [
                histograms.p99_ms(histograms.add_up(part))
                for part in flatness.by_part(self._intervals(tag), seconds)
            ]
            for tag in ("produce", "end-to-end")
        }

    def _intervals(self, tag: str) -> list[tuple[float, str]]:
        return list(histograms.intervals(Path(f"{self._files}.hdr").read_text(), tag))
