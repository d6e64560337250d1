"""Reads the HdrHistogram interval logs of corelog-bench. Percentiles of seconds do not add up."""

import base64
import math
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

# Cookie, length, index offset, significant digits, lowest and highest value, conversion ratio.
_HEADER = struct.Struct(">iiiiqqd")
_BYTES_BEFORE_DEFLATE = 8

# How many records took each number of nanoseconds, rounded down to the histogram's precision.
Histogram = Counter[int]


def intervals(log: str, tag: str) -> Iterator[tuple[float, str]]:
    """The seconds at which each interval with that tag began, and its encoded histogram."""
    for line in log.splitlines():
        if line.startswith(f"Tag={tag},"):
            _tag, start, _length, _largest, encoded = line.split(",")
            yield float(start), encoded


def _numbers(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield (number >> 1) ^ -(number & 1)
            number = shift = 0


def add_up(encoded: Iterable[str]) -> Histogram:
    total: Histogram = Counter()
    for text in encoded:
        data = zlib.decompress(base64.b64decode(text)[_BYTES_BEFORE_DEFLATE:])
        _, _, _, digits, lowest, _, _ = _HEADER.unpack_from(data)
        steps_per_doubling = 1 << math.ceil(math.log2(10**digits))
        index = 0
        for count in _numbers(data[_HEADER.size :]):
            if count > 0:
                doublings = max(index // steps_per_doubling - 1, 0)
                steps = index - doublings * steps_per_doubling
                total[steps << (doublings + lowest.bit_length() - 1)] += count
            # A negative number stands for that many empty places.
            index += max(-count, 1)
    return total


def p99_ms(histogram: Histogram) -> float:
    left = math.ceil(0.99 * histogram.total())
    for nanoseconds, count in sorted(histogram.items()):
        if (left := left - count) <= 0:
            return nanoseconds / 1e6
    # Nothing came for a whole part of the run.
    return math.inf
