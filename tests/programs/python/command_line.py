"""What the Python programs share. The command line is described in ../__init__.py."""

import os
import sys
import threading
from dataclasses import dataclass

SESSION_MS = 6000
HEARTBEAT_MS = 200
COMMIT_MS = 100
POLL_MS = 100
CA, IDENTITY, MECHANISM, USER, SECRET = (
    os.environ.get(f"CLIENT_{name}") for name in ("CA", "IDENTITY", "MECHANISM", "USER", "SECRET")
)
ISOLATION = os.environ.get("CLIENT_ISOLATION")


@dataclass(frozen=True)
class Member:
    group: str
    protocol: str
    name: str
    _input_reader: threading.Thread

    @property
    def should_stay(self):
        return self._input_reader.is_alive()

    def report(self, *words):
        os.write(sys.stdout.fileno(), (" ".join(map(str, (self.name, *words))) + "\n").encode())

    def report_partitions(self, event, partitions):
        self.report(event, *(each.partition for each in partitions))


def run(produce, consume, transact=None):
    command, address, topic, *rest = sys.argv[1:]
    if command == "produce":
        lines = map(bytes.split, sys.stdin.buffer)
        produce(address, topic, [(int(partition), value) for partition, value in lines])
    elif command == "transact":
        transact(address, topic, map(str.split, sys.stdin))
    else:
        reader = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1), daemon=True)
        reader.start()
        consume(address, topic, Member(*rest, reader))
