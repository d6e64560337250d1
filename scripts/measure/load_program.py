"""Running the generator in load/, whose main.go describes the commands."""

import functools
import json
import subprocess

from measure.brokers import Broker
from measure.rounds import InvalidRunError
from testbed import procfs
from testbed.building import built


@functools.cache
def build() -> str:
    return f"{built('load')}/program"


def _command(broker: Broker, name: str, arguments: tuple[object, ...]) -> list[str]:
    return [build(), name, broker.address, *map(str, arguments)]


def _figures(name: str, status: int, line: str) -> dict[str, float]:
    if status != 0:
        raise InvalidRunError(f"the generator's {name} failed, for the reason above")
    return dict(json.loads(line))


def run(broker: Broker, name: str, *arguments: object) -> dict[str, float]:
    done = subprocess.run(_command(broker, name, arguments), stdout=subprocess.PIPE, text=True)
    return _figures(name, done.returncode, done.stdout)


def run_timed(broker: Broker, name: str, *arguments: object) -> dict[str, float]:
    """Adds `broker_cpu`, `generator_cpu` and `machine_cpu`: seconds within the timed part."""
    with subprocess.Popen(
        _command(broker, name, arguments), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin
        assert process.stdout

        def counters() -> dict[str, float]:
            return {
                "broker_cpu": procfs.cpu_seconds(broker.pid),
                "generator_cpu": procfs.cpu_seconds(process.pid),
                "machine_cpu": procfs.machine_cpu_seconds(),
            }

        if not process.stdout.readline():
            raise InvalidRunError(f"the generator's {name} could not start, for the reason above")
        before = counters()
        print(file=process.stdin, flush=True)
        line = process.stdout.readline()
        spent = {key: value - before[key] for key, value in counters().items()}
        process.communicate("\n")
    return _figures(name, process.returncode, line) | spent
