"""A record, in terms that belong to no client."""

from dataclasses import dataclass

CREATE_TIME = "CreateTime"
LOG_APPEND_TIME = "LogAppendTime"


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]
    # None leaves the timestamp to the client's clock.
    timestamp_ms: int | None
    # Known once the record has been read.
    timestamp_type: str | None = None
    offset: int | None = None
