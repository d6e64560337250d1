"""Small file systems, mounted for the length of a `with` block. Uses sudo when not root."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.node import USER
from testbed.waiting import wait_for

MKFS = {
    # No blocks kept for root, so that full means the same for every user; no discard, which
    # would make the image sparse; no initialisation in the background during a measurement.
    "ext4": ["mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "nodiscard,lazy_itable_init=0"],
    "xfs": ["mkfs.xfs", "-q", "-K"],
}


def _as_root(*command: str | Path) -> list[str | Path]:
    return list(command) if os.geteuid() == 0 else ["sudo", *command]


@contextmanager
def _mounted(kind: str, source: str, point: Path) -> Iterator[Path]:
    point.mkdir()
    subprocess.run(_as_root("mount", "-t", kind, source, point), check=True)
    try:
        subprocess.run(_as_root("chown", f"{USER.pw_uid}:{USER.pw_gid}", point), check=True)
        yield point
    finally:
        # The kernel closes the files of a dead process's io_uring a moment after its death.
        unmount = _as_root("umount", "--quiet", point)
        wait_for(f"{point} to unmount", lambda: subprocess.run(unmount).returncode == 0)


@contextmanager
def loop_file_system(kind: str, size_bytes: int, directory: Path) -> Iterator[Path]:
    """A new ext4 or XFS on an image in `directory`, with no page cache between it and the disk."""
    image = directory / f"{kind}.img"
    with image.open("xb") as file:
        os.posix_fallocate(file.fileno(), 0, size_bytes)
    subprocess.run([*MKFS[kind], image], check=True)
    attach = _as_root("losetup", "--find", "--show", "--direct-io=on", image)
    device = subprocess.check_output(attach, text=True).strip()
    try:
        with _mounted(kind, device, directory / kind) as point:
            yield point
    finally:
        subprocess.run(_as_root("losetup", "--detach", device), check=True)
        image.unlink()


@contextmanager
def frozen(point: Path) -> Iterator[None]:
    """No write to one of the file systems above ends within the block. Reads go on."""
    if point == Path("/") or not point.is_mount():
        raise ValueError(f"{point} is not a file system of its own")
    # A process that waits for a frozen disk cannot be killed, so the thaw must outlive this one.
    script = 'fsfreeze --freeze "$0" || exit; trap "" PIPE; echo; read _; fsfreeze --unfreeze "$0"'
    with subprocess.Popen(
        _as_root("setsid", "--wait", "sh", "-c", script, point),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as freezer:
        if not (freezer.stdout and freezer.stdout.readline()):
            raise RuntimeError(f"cannot freeze {point}")
        yield


@contextmanager
def ramfs(directory: Path) -> Iterator[Path]:
    """A file system that refuses O_DIRECT."""
    with _mounted("ramfs", "ramfs", directory / "ramfs") as point:
        yield point


def describe(directory: Path) -> str:
    """The kind of file system that holds `directory`."""
    command = ["findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(directory)]
    return subprocess.check_output(command, text=True).split()[-1]
