"""What the clients wrote into a sample. Nothing here is read back from the node."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ARCHIVE, CONTENTS, RECORDS = "data.tar.gz", "contents.json", "records.jsonl"
_MAX_SHOWN_BYTES = 100


@dataclass
class Record:
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: str | None
    value: str | None
    headers: list[list[str | None]]
    # "committed", "aborted" or "open", if it is in one.
    transaction: str | None = None


@dataclass
class Contents:
    # By name: its own settings, and each partition's start and end offset.
    topics: dict[str, dict[str, Any]] = field(default_factory=dict)
    # For each partition of the topic "codecs".
    codecs: list[str] = field(default_factory=list)
    # By id: protocol, members, offsets, and the offsets that wait for the open transaction.
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)
    # By transactional id: its producer and state.
    transactions: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The last batch of each idempotent producer.
    producers: list[dict[str, Any]] = field(default_factory=list)
    users: list[dict[str, Any]] = field(default_factory=list)
    acls: list[list[str]] = field(default_factory=list)
    quotas: list[dict[str, Any]] = field(default_factory=list)
    # The value of a record that no segment or checkpoint has.
    only_in_a_journal: str = ""
    records: list[Record] = field(default_factory=list)

    def save(self, directory: Path) -> None:
        rest = asdict(self)
        lines = [json.dumps(record) + "\n" for record in rest.pop("records")]
        (directory / RECORDS).write_text("".join(lines))
        (directory / CONTENTS).write_text(json.dumps(rest, indent=2) + "\n")

    @staticmethod
    def load(directory: Path) -> "Contents":
        lines = (directory / RECORDS).read_text().splitlines()
        records = [Record(**json.loads(line)) for line in lines]
        return Contents(**json.loads((directory / CONTENTS).read_text()), records=records)


def shown(data: bytes | None) -> str | None:
    """Short text as it is, and the rest by its digest."""
    if data is None:
        return None
    if len(data) <= _MAX_SHOWN_BYTES and data.isascii():
        return data.decode()
    return f"{len(data)} bytes with SHA-256 {hashlib.sha256(data).hexdigest()}"


def is_only_in_a_journal(data_dir: Path, value: str) -> bool:
    files = filter(Path.is_file, data_dir.rglob("*"))
    return {file.suffix for file in files if value.encode() in file.read_bytes()} == {".journal"}
