"""What the kernel has counted for a process or for the machine."""

import os
from contextlib import suppress
from pathlib import Path

from testbed.units import KIB

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread, past and present. io_uring's workers are threads."""
    return thread_cpu_seconds(Path(f"/proc/{pid}"))


def thread_cpu_seconds(directory: Path) -> float:
    """Of the thread, or the process, that has this directory under /proc."""
    after_name = (directory / "stat").read_text().rpartition(")")[2].split()
    return (int(after_name[11]) + int(after_name[12])) / TICKS_PER_SECOND


def wake_ups(pid: int) -> int:
    """How often the threads that are still there have gone to sleep."""
    count = 0
    for status in Path(f"/proc/{pid}/task").glob("*/status"):
        with suppress(FileNotFoundError, ProcessLookupError):
            count += int(status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return count


def thread_name(directory: Path) -> str:
    """Empty if the thread has ended, as io_uring's workers do at any time."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return (directory / "comm").read_text().strip()
    return ""


def machine_cpu_seconds() -> float:
    """Busy time of all CPUs, with kernel threads and interrupts."""
    user, nice, system, _idle, _iowait, irq, softirq = map(
        int, Path("/proc/stat").read_text().split()[1:8]
    )
    return (user + nice + system + irq + softirq) / TICKS_PER_SECOND


def disk_read_bytes(pid: int) -> int:
    """Bytes that the process made a block device read; the page cache's hits do not count."""
    return int(field(Path(f"/proc/{pid}/io"), "read_bytes"))


def peak_resident_bytes(pid: int) -> int:
    """The most memory that the process has had resident since it started."""
    return _size(Path(f"/proc/{pid}/status"), "VmHWM")


def resident_bytes(pid: int) -> int:
    return _size(Path(f"/proc/{pid}/status"), "VmRSS")


def descriptors(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def socket_queues(port: int) -> list[tuple[int, int]]:
    """For each IPv4 connection that was accepted at `port`: its unsent and its unread bytes."""
    established = "01"
    queues = []
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, _, state, sizes, *_ = line.split()
        if state == established and local.endswith(f":{port:04X}"):
            unsent, unread = sizes.split(":")
            queues.append((int(unsent, 16), int(unread, 16)))
    return queues


def available_memory_bytes() -> int:
    return _size(Path("/proc/meminfo"), "MemAvailable")


def _size(path: Path, name: str) -> int:
    return int(field(path, name).removesuffix("kB")) * KIB


def field(path: Path, name: str) -> str:
    """The first value of `name` in a file of `name: value` lines."""
    for line in path.read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    raise KeyError(f"{path} has no {name}")
