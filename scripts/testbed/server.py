"""A child process that logs to a file, says when it is ready, and never outlives its owner."""

import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed.waiting import DEADLINE_SECONDS, wait_for

REPOSITORY = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"


def set_flags(settings: Mapping[str, object]) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


class Server:
    """One life of a process. Leaving its `with` block kills it."""

    def __init__(self, command: Sequence[str], log_path: Path) -> None:
        self.log_path = log_path
        self.began = time.monotonic()
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=log_path.parent
            )

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_running(self) -> bool:
        return self._process.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_line(self, pattern: str, seconds: float = DEADLINE_SECONDS) -> re.Match[str]:
        def probe() -> re.Match[str] | None:
            status = self._process.poll()
            found = re.search(pattern, self.log())
            if not found and status is not None:
                raise RuntimeError(f"exit status {status} before {pattern!r}:\n{self.log()}")
            return found

        return wait_for(f"{pattern!r} in {self.log_path}", probe, seconds)

    def wait(self, seconds: float = DEADLINE_SECONDS) -> int:
        return self._process.wait(seconds)

    def send(self, signal_number: signal.Signals) -> None:
        self._process.send_signal(signal_number)

    def kill(self) -> None:
        self._process.kill()
        self.wait()
