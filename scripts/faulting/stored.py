"""What `corelog log` finds in the directory of a node that is not running."""

import json
import subprocess
import sys
from base64 import b64decode
from collections import defaultdict
from pathlib import Path
from typing import Any

from faulting import history
from faulting.check import Log
from faulting.history import Place


def damage(binary: Path, data_dir: Path) -> str | None:
    """The words of `log verify`, if it fails."""
    ended = subprocess.run([binary, "log", "verify", data_dir], capture_output=True, text=True)
    return (
        f"{ended.stdout}{ended.stderr}exit status {ended.returncode}" if ended.returncode else None
    )


def _bytes(data: Any) -> bytes | None:
    if data is None:
        return None
    return data.encode() if isinstance(data, str) else b64decode(data["base64"])


def logs(binary: Path, data_dir: Path) -> dict[Place, Log]:
    """Every record's label. An internal record has no header, and a key that is not text."""
    found: dict[Place, Log] = defaultdict(dict)
    command: list[str | Path] = [binary, "log", "dump", data_dir, "--records", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
        for line in dump.stdout or ():
            if not line.startswith(b'{"type":"record"'):
                continue
            record = json.loads(line)
            key, value = _bytes(record["key"]), _bytes(record["value"])
            if record["headers"]:
                label = history.label(record["headers"][0]["value"].encode(), key, value)
            else:
                label = history.label(b"node:0", (key or b"").hex().encode(), value)
            found[record["topic"], record["partition"]][record["offset"]] = sys.intern(label)
    if dump.returncode:
        raise RuntimeError(f"`corelog log dump {data_dir}` ended with status {dump.returncode}")
    return found
