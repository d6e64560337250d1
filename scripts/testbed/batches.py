"""Kafka's v2 record batches: encoding simple ones, and reading the headers of any."""

import gzip
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass

from crc32c import crc32c

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

# Base offset, length, leader epoch, magic, CRC.
_PREFIX = struct.Struct(">qiibI")
# Attributes, last offset delta, first and largest timestamp, producer id, epoch, sequence, count.
_HEADER = struct.Struct(">hiqqqhii")
_BYTES_BEFORE_LENGTH_COUNTS = 12


@dataclass(frozen=True)
class Batch:
    base_offset: int
    codec: str
    records: int
    data: bytes


def checksummed_part(batch: bytes) -> bytes:
    """What a broker must store unchanged, unless the topic has LogAppendTime."""
    return batch[_PREFIX.size :]


def _varint(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def encode(values: Sequence[bytes], *, gzipped: bool = False) -> bytes:
    """A batch of records without keys, from no producer in particular."""
    now = time.time_ns() // 1_000_000
    codec = CODECS.index("gzip" if gzipped else "none")
    header = _HEADER.pack(codec, len(values) - 1, now, now, -1, -1, -1, len(values))
    parts = []
    for delta, value in enumerate(values):
        record = b"\0\0" + _varint(delta) + _varint(-1) + _varint(len(value)) + value + b"\0"
        parts += [_varint(len(record)), record]
    records = b"".join(parts)
    body = header + (gzip.compress(records) if gzipped else records)
    length = _PREFIX.size - _BYTES_BEFORE_LENGTH_COUNTS + len(body)
    return _PREFIX.pack(0, length, -1, 2, crc32c(body)) + body


def split(records: bytes) -> list[Batch]:
    """The whole batches of a fetch answer, which may end in part of one. Checks their CRCs."""
    batches = []
    start = 0
    while start + _PREFIX.size <= len(records):
        base_offset, length, _epoch, magic, crc = _PREFIX.unpack_from(records, start)
        end = start + _BYTES_BEFORE_LENGTH_COUNTS + length
        if end > len(records):
            break
        data = records[start:end]
        if magic != 2 or crc32c(checksummed_part(data)) != crc:
            raise ValueError(f"the batch at offset {base_offset} is damaged")
        attributes, *_, count = _HEADER.unpack_from(data, _PREFIX.size)
        batches.append(Batch(base_offset, CODECS[attributes & 7], count, data))
        start = end
    return batches
