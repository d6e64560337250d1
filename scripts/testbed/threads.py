"""Holding one thread of a node still, as a debugger would, while the others run."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed import procfs
from testbed.node import Node

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_ANY_THREAD = 0x40000000


def _ptrace(request: int, thread: int) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def stopped_thread(node: Node, name: str) -> Iterator[None]:
    """The oldest thread whose name begins so."""
    tasks = Path(f"/proc/{node.process.pid}/task").iterdir()
    thread = min(int(task.name) for task in tasks if procfs.thread_name(task).startswith(name))
    _ptrace(_PTRACE_SEIZE, thread)
    _ptrace(_PTRACE_INTERRUPT, thread)
    os.waitpid(thread, _WAIT_FOR_ANY_THREAD)
    try:
        yield
    finally:
        _ptrace(_PTRACE_DETACH, thread)
