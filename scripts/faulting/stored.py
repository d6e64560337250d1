"""What `corelog log` finds in the directory of a node that is not running."""

import json
import subprocess
import sys
from base64 import b64decode
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from faulting import history
from faulting.check import Log
from faulting.history import Place

# Bits of a batch's attributes, and the key of a marker that commits.
_TRANSACTIONAL = 0x10
_CONTROL = 0x20
_COMMIT = b"\0\0\0\1"


def damage(binary: Path, data_dir: Path) -> str | None:
    """The words of `log verify`, if it fails."""
    ended = subprocess.run([binary, "log", "verify", data_dir], capture_output=True, text=True)
    return (
        f"{ended.stdout}{ended.stderr}exit status {ended.returncode}" if ended.returncode else None
    )


def to_bytes(data: Any) -> bytes | None:
    """A key or a value, from the form that it has in JSON."""
    if data is None:
        return None
    return data.encode() if isinstance(data, str) else b64decode(data["base64"])


def _label(record: Any) -> str:
    """An internal record has no header, and a key that is not text."""
    key, value = to_bytes(record["key"]), to_bytes(record["value"])
    if record["headers"]:
        return history.label(to_bytes(record["headers"][0]["value"]) or b"", key, value)
    return history.label(b"node:0", (key or b"").hex().encode(), value)


def parse(lines: Iterable[str | bytes], compacted: Container[str]) -> dict[Place, Log]:
    """Every record's label. Of a compacted topic, only those that are committed.

    Each replica removes aborted records and markers in its own time. It clears the transactional
    bit of a committed batch before the marker goes.
    """
    found: dict[Place, Log] = defaultdict(dict)
    undecided: dict[tuple[Place, int], Log] = defaultdict(dict)
    attributes, producer = 0, -1
    for line in map(json.loads, lines):
        if line.get("type") == "batch":
            attributes = line["attributes"] if line["topic"] in compacted else 0
            producer = line["producer_id"]
        elif line.get("type") == "record":
            place = line["topic"], line["partition"]
            if attributes & _CONTROL:
                decided = undecided.pop((place, producer), {})
                if to_bytes(line["key"]) == _COMMIT:
                    found[place] |= decided
            else:
                log = undecided[place, producer] if attributes & _TRANSACTIONAL else found[place]
                log[line["offset"]] = sys.intern(_label(line))
    return found


def logs(binary: Path, data_dir: Path, compacted: Container[str]) -> dict[Place, Log]:
    command: list[str | Path] = [binary, "log", "dump", data_dir, "--records", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
        found = parse(dump.stdout or (), compacted)
    if dump.returncode:
        raise RuntimeError(f"`corelog log dump {data_dir}` ended with status {dump.returncode}")
    return found
