"""The one table of all workloads, as an output directory keeps it.

A workload's rows all come from one invocation, so directories are merged by whole workloads.
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field
from pathlib import Path

from measure.suite.summary import HEADER
from measure.tables import print_table

SAVED, TABLE, PLOT = "summary.json", "summary.md", "latency.svg"
PLOTTED = "latency"
ORDER = [
    *("bulk", "small", "keyed", "latency", "backlog", "retention", "fanout", "partitions"),
    *("replicated-bulk", "replicated-keyed", "failover", "recovery", "footprint"),
]
# These run only if they are named.
EXTRAS = ["tls", "acls", "quotas"]


@dataclass(frozen=True)
class Entry:
    rows: list[list[str]]
    # When, where and with which options it ran.
    invocation: str
    # What a reader of the rows must know.
    remarks: list[str]


@dataclass
class Results:
    directory: Path
    entries: dict[str, Entry] = field(default_factory=dict)

    def take_from(self, other: Path) -> None:
        """Its workloads replace those of the same name."""
        try:
            saved = json.loads((other / SAVED).read_bytes())
            entries = {name: Entry(**entry) for name, entry in saved.items()}
            widths = {len(row) for entry in entries.values() for row in entry.rows}
            if entries.keys() - ORDER - set(EXTRAS) or widths != {len(HEADER)}:
                raise ValueError("it has other workloads or columns")
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise SystemExit(f"{other / SAVED} is not from scripts/compare: {error}") from None
        self.entries |= entries
        if PLOTTED in entries:
            (self.directory / PLOT).unlink(missing_ok=True)
            if (other / PLOT).exists():
                shutil.copyfile(other / PLOT, self.directory / PLOT)

    def save(self) -> None:
        saved = {name: asdict(entry) for name, entry in self.entries.items()}
        (self.directory / SAVED).write_text(json.dumps(saved, indent=2))
        with (self.directory / TABLE).open("w") as file, redirect_stdout(file):
            self.print()

    def print(self) -> None:
        entries = {
            name: self.entries[name] for name in sorted(self.entries, key=(ORDER + EXTRAS).index)
        }
        print_table("Summary", HEADER, (row for entry in entries.values() for row in entry.rows))
        print()
        for invocation in dict.fromkeys(entry.invocation for entry in entries.values()):
            names = (name for name, entry in entries.items() if entry.invocation == invocation)
            print(f"- {_listed(names)}: {invocation}.")
        for name, entry in entries.items():
            for remark in entry.remarks:
                print(f"- `{name}`: {remark}")
        if missing := [name for name in ORDER if name not in entries]:
            print(f"- Not run: {_listed(missing)}.")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
