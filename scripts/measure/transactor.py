"""Running the generator of transactions, which java/Transactions.java describes."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from measure.brokers import Broker
from measure.rounds import BROKER_BUSY, GENERATOR_BUSY, PACED, Figure, Figures, InvalidRunError
from testbed import procfs
from testbed.building import built, classpath

PARTITIONS = 4
# Collections are few and short, and the heap's first touch is paid before the runs.
JVM = ("-Xms1g", "-Xmx1g", "-Xmn768m", "-XX:+UseSerialGC", "-XX:+AlwaysPreTouch")

RATE = Figure("commits/s", 0, max)
BROKER_CPU = Figure("broker CPU µs a commit", 0, min)
MACHINE_CPU = Figure("machine CPU µs a commit, less the generator", 0, min)
PERCENTILES = {"50": "p50", "99": "p99", "99.9": "p99.9", "100": "maximum"}
# By the generator's names.
LATENCIES = {
    f"{part} {percentile}": Figure(f"{part} {title}, ms", 2, min)
    for part in ("commit", "transaction")
    for percentile, title in PERCENTILES.items()
}


@dataclass(frozen=True)
class Load:
    producers: int
    seconds: int
    # Transactions a second, of all producers. With 0 they go as fast as they can.
    rate: int = 0


class Transactor:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def run(self, broker: Broker, topic: str, load: Load) -> Figures:
        words = (broker.address, topic, PARTITIONS, load.producers, load.rate, 1000 * load.seconds)
        print(*words, file=self._process.stdin, flush=True)
        self._next_line()
        before = self._counters(broker)
        self._next_line()
        elapsed, *spent = (
            now - then for now, then in zip(self._counters(broker), before, strict=True)
        )
        broker_busy, generator_busy, machine_busy = (cpu / elapsed for cpu in spent)
        result: dict[str, float] = json.loads(self._next_line())
        if not (rate := result["rate"]):
            raise InvalidRunError(f"nothing was committed in {load.seconds} s")
        return {
            **({PACED: PARTITIONS * load.rate} if load.rate else {}),
            RATE: rate,
            **{figure: result[name] / 1000 for name, figure in LATENCIES.items()},
            BROKER_CPU: 1e6 * broker_busy / rate,
            MACHINE_CPU: 1e6 * (machine_busy - generator_busy) / rate,
            BROKER_BUSY: 100 * broker_busy,
            GENERATOR_BUSY: 100 * generator_busy,
        }

    def _counters(self, broker: Broker) -> list[float]:
        processes = map(procfs.cpu_seconds, (broker.pid, self._process.pid))
        return [time.monotonic(), *processes, procfs.machine_cpu_seconds()]

    def _next_line(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise InvalidRunError("the generator failed, for the reason above")
        return line


@contextmanager
def transactor() -> Iterator[Transactor]:
    command = [
        *("setpriv", "--pdeathsig=KILL", "java", *JVM),
        # Kafka's CONCURRENT_TRANSACTIONS would have the generator log every retry.
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        *("-cp", classpath(built("transactions")), "Transactions"),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Transactor(process)
        finally:
            process.kill()
