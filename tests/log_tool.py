"""Runs `corelog log` as the node's user, and reads its JSON."""

import json
import subprocess

from faulting.stored import to_bytes
from testbed.node import as_node_user
from testbed.waiting import DEADLINE_SECONDS


class LogTool:
    def __init__(self, binary):
        self._binary = binary

    def command(self, *arguments):
        return [*as_node_user(), self._binary, "log", *arguments]

    def __call__(self, *arguments, status=0):
        command = self.command(*arguments)
        done = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS)
        assert done.returncode == status, (done.stdout[-2000:], done.stderr)
        return done


def objects(done, kind):
    return [line for line in map(json.loads, done.stdout.splitlines()) if line["type"] == kind]


def dumped(log, *arguments, status=0):
    done = log("dump", "--records", "--json", *arguments, status=status)
    return [
        (
            *(record[name] for name in ("partition", "offset", "timestamp")),
            *(to_bytes(record[name]) for name in ("key", "value")),
            [(header["name"], to_bytes(header["value"])) for header in record["headers"]],
        )
        for record in objects(done, "record")
    ]


def copy_tree(source, target):
    """With the files' owners, which `shutil` would not keep."""
    subprocess.run(["cp", "-a", source, target], check=True)
