"""Measures corelog's CPU for each record at one and at ten times a size, and on one and two shards.

The sizes take turns, each on a new node, and every run is checked. All take about 8 minutes.
docs/benchmarks.md gives the method.
"""

import argparse
import sys
import time

from measure import options
from measure.growth import shards, sizes
from measure.growth.comparison import HEADER
from measure.machine import Machine, describe
from measure.rounds import CORELOG
from measure.session import Session
from measure.suite.arena import Arena
from measure.suite.trial import Trial, Workload
from measure.tables import print_table
from testbed.node import copy_binary, scratch_directory

COMPARISONS = {it.name: it for it in (*sizes.COMPARISONS, *shards.COMPARISONS)}


def parse_arguments() -> argparse.Namespace:
    parser = options.new_parser("scripts/growth", __doc__)
    names = ", ".join(COMPARISONS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {names} (all)")
    parser.add_argument("--quick", action="store_true", help="one short, small round; no result")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(COMPARISONS):
        parser.error(f"there is no comparison {name!r}; choose from {names}")
    if arguments.quick:
        arguments.rounds = 1
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cpu, _ = options.split_cpus()
    rows, failed = [], []
    with scratch_directory(arguments.data_dir) as directory:
        machine = Machine(directory, cpu, arguments.quick)
        arena = Arena(Session(directory, cpu, [CORELOG], dict(arguments.set), machine))
        bench, arguments.output = copy_binary(directory, "corelog-bench"), directory
        for name, comparison in COMPARISONS.items():
            if name in (arguments.names or COMPARISONS):
                trial = Trial(Workload(name, comparison.run, goals=[]), arena, bench, arguments)
                began = time.monotonic()
                comparison.run(trial)
                print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
                rows.append(comparison.row(trial))
                failed += [name] if trial.failed else []
        print_table(describe(directory), HEADER, rows)
    if failed:
        sys.exit(f"Runs failed, and have no figures, in: {', '.join(failed)}")


options.run_interruptibly(main)
