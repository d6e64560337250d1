"""Speaking as a chosen producer, which no real client can do after its process has ended."""

import socket
import struct

from crc32c import crc32c

from testbed import batches
from testbed.waiting import DEADLINE_SECONDS

_INIT_PRODUCER_ID, _END_TXN = 22, 26
# The places in a batch of its CRC, and of its timestamps, producer and sequence.
_CRC_AT, _TIMESTAMPS_AT = 17, 27


def _call(address: str, api: int, body: bytes) -> bytes:
    """In version 0. Returns what follows the answer's error code."""
    host, _, port = address.rpartition(":")
    request = struct.pack(">hhih", api, 0, 0, -1) + body
    with socket.create_connection((host, int(port)), DEADLINE_SECONDS) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as replies:
            reply = replies.read(int.from_bytes(replies.read(4)))
    _correlation_id, _throttle, error = struct.unpack_from(">iih", reply)
    if error:
        raise RuntimeError(f"a request of API {api} failed with error {error}")
    return reply[10:]


def new_id(address: str) -> int:
    """Its epoch is 0."""
    return int.from_bytes(_call(address, _INIT_PRODUCER_ID, struct.pack(">hi", -1, 0))[:8])


def commit(address: str, transactional_id: str, producer_id: int, epoch: int) -> None:
    name = transactional_id.encode()
    _call(
        address,
        _END_TXN,
        struct.pack(f">h{len(name)}sqh?", len(name), name, producer_id, epoch, True),
    )


def batch(producer_id: int, sequence: int, value: str, timestamp: int) -> bytes:
    data = bytearray(batches.encode([value.encode()]))
    struct.pack_into(">qqqhi", data, _TIMESTAMPS_AT, timestamp, timestamp, producer_id, 0, sequence)
    struct.pack_into(">I", data, _CRC_AT, crc32c(batches.checksummed_part(bytes(data))))
    return bytes(data)
