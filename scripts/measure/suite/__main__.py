"""Runs the benchmark workloads on corelog and on Kafka, and prints Markdown tables.

The broker, or a cluster's three nodes, has one CPU and corelog-bench has the others. The brokers
take turns, and every run is checked. Each workload's tables are printed as it ends, and a summary
of all at the end. All take 55 to 85 minutes, so they can be run in parts, which --merge then joins.
docs/benchmarks.md gives the method.
"""

import argparse
import sys
import time
from pathlib import Path

from measure import machine, options
from measure.rounds import print_runs
from measure.session import open_session
from measure.suite import disk, failover, lifecycle, replicated, security, summary, traffic
from measure.suite.arena import Arena
from measure.suite.results import EXTRAS, ORDER, PLOT, PLOTTED, Entry, Results
from measure.suite.trial import Trial, Workload
from measure.tables import print_table
from testbed.node import copy_binary
from testbed.server import REPOSITORY

# In this order, so that many small requests have had Kafka compile its code before `bulk`, and it
# has had thousands of partitions only after its other runs.
WORKLOADS = {
    workload.name: workload
    for workload in (
        *(traffic.SMALL, traffic.KEYED, traffic.BULK, traffic.LATENCY),
        *(disk.BACKLOG, disk.RETENTION, traffic.FANOUT),
        *(lifecycle.PARTITIONS, lifecycle.RECOVERY, lifecycle.FOOTPRINT),
        *(replicated.KEYED, replicated.BULK, failover.FAILOVER),
        *security.WORKLOADS,
    )
}
GROUPS = {"replicated": [replicated.KEYED.name, replicated.BULK.name], "security": EXTRAS}


def parse_arguments() -> argparse.Namespace:
    parser = options.new_comparing_parser("scripts/compare", __doc__, "one short, small round")
    names = ", ".join([*WORKLOADS, *GROUPS])
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"of {names} (all but security)"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=REPOSITORY / "target/compare" / time.strftime("%Y-%m-%d-%H%M%S"),
        metavar="DIR",
        help="a new or empty directory for results and reports (under target/compare)",
    )
    parser.add_argument(
        "--merge",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="run nothing, and make one summary of these outputs; later ones replace earlier",
    )
    arguments = parser.parse_args()
    if arguments.merge and arguments.workloads:
        parser.error("--merge runs no workloads")
    arguments.workloads = [it for name in arguments.workloads for it in GROUPS.get(name, [name])]
    for name in set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {name!r}; choose from {names}")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output: {error}")
    if any(arguments.output.iterdir()):
        parser.error(f"--output {arguments.output} is not empty")
    if arguments.quick:
        arguments.rounds = 1
    return arguments


def run(workload: Workload, trial: Trial) -> list[list[str]]:
    """Prints the workload's tables, and returns its rows of the summary."""
    began = time.monotonic()
    with trial.surviving("The workload"), trial.stack:
        workload.run(trial)
    if trial.runs:
        print_runs(f"{workload.name}: {trial.shape}", trial.runs)
        with trial.surviving("The report"):
            trial.save(workload.goals[0].figure)
            if workload.name == PLOTTED:
                trial.plot(workload.goals[0].figure, trial.directory.with_name(PLOT))
    rows = summary.rows(workload, trial)
    print_table(f"{workload.name}: goals", summary.HEADER, rows)
    print()
    for note in (*trial.notes, f"It took {time.monotonic() - began:.0f} s."):
        print(f"- {note}", flush=True)
    return rows


def describe(arguments: argparse.Namespace) -> str:
    flags = ["--quick" if arguments.quick else f"--rounds {arguments.rounds}"]
    flags += [f"--set {key}={value}" for key, value in arguments.set]
    where = machine.describe(arguments.data_dir)
    return f"{time.strftime('%Y-%m-%d %H:%M')}, `{' '.join(flags)}`, {where}"


def run_all(arguments: argparse.Namespace, results: Results) -> list[str]:
    """Returns the workloads in which something failed."""
    failed = []
    with open_session(arguments) as session, Arena(session) as arena:
        invocation = describe(arguments)
        bench = copy_binary(session.directory, "corelog-bench")
        for name, workload in WORKLOADS.items():
            if name not in (arguments.workloads or ORDER):
                continue
            trial = Trial(workload, arena, bench, arguments)
            rows = run(workload, trial)
            remarks = [f"{it} did not keep up with the fixed rate." for it in sorted(trial.behind)]
            results.entries[name] = Entry(rows, invocation, remarks)
            results.save()
            if trial.failed:
                failed.append(name)
    return failed


def main() -> None:
    arguments = parse_arguments()
    results = Results(arguments.output)
    for directory in arguments.merge or ():
        results.take_from(directory)
    failed = [] if arguments.merge else run_all(arguments, results)
    results.save()
    results.print()
    print(f"Results and reports are in {arguments.output}", file=sys.stderr)
    if failed:
        sys.exit(f"Runs failed, and have no figures, in: {', '.join(failed)}")


options.run_interruptibly(main)
