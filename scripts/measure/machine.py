"""The machine's own limits, by fio and iperf3, to print beside a broker's figures."""

import json
import os
import platform
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure.options import pinned
from measure.rounds import Figure, Figures
from measure.tables import print_table, spread
from testbed import mounts, procfs
from testbed.ports import lasting_ports
from testbed.server import HOST, Server
from testbed.units import GB, GIB, MB, MIB

SECONDS_EACH, QUICK_SECONDS_EACH = 2.0, 0.1
FILE_BYTES, QUICK_FILE_BYTES = GIB, 16 * MIB
BULK_IO = ("--bs=1m", "--iodepth=8")
# A log is written to blocks that were free, and a disk's cache takes unsynced writes far faster.
LOG_IO = ("--bs=4m", "--iodepth=4", "--sync=dsync", "--unlink=1")
# The whole latency: a write may be over before its submission returns.
SYNCED_IO = ("--bs=4k", "--iodepth=1", "--sync=dsync", "--lat_percentiles=1")

WRITE_RATE = Figure("the disk: O_DSYNC writes of 4 MiB to a new file, 4 in flight, MB/s", 0)
CACHED_WRITE_RATE = Figure("the disk: unsynced O_DIRECT writes of 1 MiB, 8 in flight, MB/s", 0)
READ_RATE = Figure("the disk: O_DIRECT reads of 1 MiB, 8 in flight, MB/s", 0)
SYNCED_WRITE = {
    percentile: Figure(f"the disk: one O_DSYNC write of 4 KiB, p{percentile:g}, ms", 2)
    for percentile in (50, 99, 99.9)
}
SEND_RATE = Figure("loopback: sending from the broker's CPU, MB/s", 0)
SEND_CPU = Figure("loopback: the sender's CPU s/GB", 2)
SENDFILE_RATE = Figure("loopback: the same without a copy, by sendfile, MB/s", 0)


@dataclass(frozen=True)
class Machine:
    directory: Path
    broker_cpu: int
    quick: bool

    def measure(self, wanted: Iterable[Figure]) -> Figures:
        """Runs only the probes that these need."""
        found: dict[Figure, float] = {}
        for figure in (wanted := list(wanted)):
            if figure not in found:
                found |= self._probe(figure)
        return {figure: found[figure] for figure in wanted}

    def print_limits(self) -> None:
        disk = [WRITE_RATE, CACHED_WRITE_RATE, READ_RATE, *SYNCED_WRITE.values()]
        found = self.measure([*disk, SEND_RATE, SEND_CPU, SENDFILE_RATE]).items()
        rows = ([figure.title, spread([value], figure.decimals)] for figure, value in found)
        print_table("The machine's limits", ["what", "figure"], rows)

    def _probe(self, figure: Figure) -> Figures:
        if figure == WRITE_RATE:
            return {figure: self._fio("new", "write", *LOG_IO)["bw_bytes"] / MB}
        if figure in (CACHED_WRITE_RATE, READ_RATE):
            direction = "read" if figure == READ_RATE else "write"
            return {figure: self._on_written_file(direction, *BULK_IO)["bw_bytes"] / MB}
        if figure in SYNCED_WRITE.values():
            nanoseconds = self._on_written_file("write", *SYNCED_IO)["lat_ns"]["percentile"]
            return {it: nanoseconds[f"{at:.6f}"] / 1e6 for at, it in SYNCED_WRITE.items()}
        if figure == SENDFILE_RATE:
            return {figure: self._iperf3("--zerocopy")[SEND_RATE]}
        return self._iperf3()

    def _on_written_file(self, direction: str, *options: str) -> Any:
        if not (self.directory / "written").exists():
            # A block that was never written is read without the disk.
            self._fio("written", "write", *BULK_IO)
        milliseconds = 1000 * (QUICK_SECONDS_EACH if self.quick else SECONDS_EACH)
        timed = (f"--runtime={milliseconds:.0f}ms", "--time_based")
        return self._fio("written", direction, *timed, *options)

    def _fio(self, name: str, direction: str, *options: str) -> Any:
        size = QUICK_FILE_BYTES if self.quick else FILE_BYTES
        command = [
            # The node's buffers are huge pages too. With small ones a disk can be half as fast.
            *("env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"),
            *(
                *pinned(self.broker_cpu),
                "fio",
                "--name=limit",
                f"--filename={self.directory / name}",
            ),
            *(f"--size={size}", "--output-format=json", "--ioengine=io_uring", "--direct=1"),
            *(f"--rw={direction}", *options),
        ]
        return json.loads(subprocess.check_output(command))["jobs"][0][direction]

    def _iperf3(self, *options: str) -> Figures:
        # It takes only whole seconds.
        length = ["--bytes", "64M"] if self.quick else ["--time", f"{SECONDS_EACH:.0f}"]
        with ExitStack() as stack:
            port = ["--port", str(lasting_ports(stack, 1)[0])]
            send = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", HOST, *port]
            receive = ["iperf3", "--client", HOST, *port, "--reverse", "--json", *length, *options]
            sender = Server([*pinned(self.broker_cpu), *send], self.directory / "iperf3.log")
            stack.enter_context(sender).wait_for_line("Server listening")
            end = json.loads(subprocess.check_output(receive))["end"]
        bytes_per_second = end["sum_received"]["bits_per_second"] / 8
        busy = end["cpu_utilization_percent"]["remote_total"] / 100
        return {SEND_RATE: bytes_per_second / MB, SEND_CPU: busy / (bytes_per_second / GB)}


def describe(directory: Path) -> str:
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cpus = Path("/proc/cpuinfo")
    model = procfs.field(cpus, "model name") if "model name" in cpus.read_text() else "CPU"
    return (
        f"{os.cpu_count()} x {model} ({platform.machine()}), {memory_bytes / GIB:.0f} GiB,"
        f" Linux {platform.release()}, {mounts.describe(directory)}"
    )
