"""What the machine allows for a figure, and the share of it that corelog reached.

The machine is probed right after each of corelog's turns, since a disk's rate can change
severalfold within minutes. So a share, like a ratio, is of figures from one round.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from measure import machine
from measure.rounds import Figure, Figures
from testbed.units import GB, MB


@dataclass(frozen=True)
class Limit:
    name: str
    probe: Figure
    # From the probe's unit to that of the figure.
    convert: Callable[[float], float] = float


@dataclass(frozen=True)
class Reached:
    """In one round."""

    name: str
    limit: float
    share: float


DISK_READS = Limit("disk reads", machine.READ_RATE)
LOOPBACK = Limit("loopback", machine.SEND_RATE)
LOOPBACK_CPU = Limit("loopback's sender", machine.SEND_CPU)


def disk_writes(replicas: int) -> Limit:
    return Limit(f"disk writes / {replicas}", machine.WRITE_RATE, lambda rate: rate / replicas)


def written_and_sent(unit_bytes: int = MB) -> list[Limit]:
    """For so many units a second, on one node with one consumer."""
    probes = {"disk writes": machine.WRITE_RATE, LOOPBACK.name: LOOPBACK.probe}
    return [Limit(name, it, lambda rate: rate * MB / unit_bytes) for name, it in probes.items()]


def sent_per_cpu_second(record_bytes: int) -> Limit:
    return Limit(LOOPBACK_CPU.name, LOOPBACK_CPU.probe, lambda cost: GB / cost / record_bytes)


def synced_write(percentile: float) -> Limit:
    return Limit("one synced write", machine.SYNCED_WRITE[percentile])


def reached(figure: Figure, limits: Sequence[Limit], runs: Sequence[Figures]) -> list[Reached]:
    """The nearest limit in each round. Where less is better, the share is the limit over ours."""

    def against(limit: Limit, run: Figures) -> Reached:
        bound, ours = limit.convert(run[limit.probe]), run[figure]
        part, whole = (bound, ours) if figure.best is min else (ours, bound)
        return Reached(limit.name, bound, part / whole if whole else 0)

    rounds = ([against(limit, run) for limit in limits] for run in runs)
    return [max(each, key=lambda it: it.share) for each in rounds if each]
