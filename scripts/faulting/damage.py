"""What a failing disk does to one file of a data directory."""

import os
import random
import struct
from collections import defaultdict
from pathlib import Path

# A batch's CRC leaves out its first bytes: the base offset, length, leader epoch and magic.
_UNCHECKED_BYTES = 17
_LENGTH = struct.Struct(">8xi")


def choose_file(data_dir: Path, chance: random.Random) -> Path:
    """Each kind of file has the same chance, however many there are. Segments have three times."""
    kinds = defaultdict(list)
    for folder, _, names in os.walk(data_dir):
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix != ".reserve":
                kinds[path.suffix or "metadata"].append(path)
    return chance.choice(
        kinds[chance.choice([*sorted(kinds), ".log", ".log"])] or kinds["metadata"]
    )


def _written(path: Path) -> bytes:
    """Without the zeros that a file is filled with in advance."""
    return path.read_bytes().rstrip(b"\0")


def _unchecked(segment: bytes) -> set[int]:
    positions: set[int] = set()
    start = 0
    while start + _LENGTH.size <= len(segment):
        positions.update(range(start, start + _UNCHECKED_BYTES))
        start += _LENGTH.size + max(*_LENGTH.unpack_from(segment, start), 0)
    return positions


def flip(path: Path, chance: random.Random, is_spliced: bool) -> str | None:
    """Flips a few bits, and says which. None if the file is empty.

    A client cannot notice damage that a CRC leaves out, so a node that splices is spared that.
    """
    data = _written(path)
    spared = _unchecked(data) if is_spliced and path.suffix == ".log" else set()
    # Most of a journal's or a checkpoint's blocks are padding, where a flip would test nothing.
    drawn = chance.sample(range(len(data)), min(len(data), 1000))
    positions = [at for at in drawn if data[at] and at not in spared][: chance.randint(1, 3)]
    with path.open("r+b", buffering=0) as file:
        for position in positions:
            byte = os.pread(file.fileno(), 1, position) or b"\0"
            os.pwrite(file.fileno(), bytes([byte[0] ^ 1 << chance.randrange(8)]), position)
        os.fsync(file.fileno())
    return f"flipped bits in bytes {positions} of {path}" if positions else None


def cut(path: Path, chance: random.Random) -> str | None:
    """Cuts the file short, and says where. None if it is empty."""
    if not (size := len(_written(path))):
        return None
    length = chance.choice([0, chance.randrange(size), max(size - chance.randint(1, 500), 0)])
    os.truncate(path, length)
    return f"cut {path} from {size} to {length} bytes"
