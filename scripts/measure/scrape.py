"""Measures produce latency at a fixed rate, with and without a scrape of /metrics every second.

The node has one CPU for all its threads, 10,000 partitions, and 11 groups with 15,000 offsets. The
load goes to 16 further partitions: spread over all, its checkpoints would hide what a scrape costs.
Each round also runs twice without scrapes, which shows the noise. It takes about 3 minutes.
"""

import argparse
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from measure import options
from measure.brokers import Broker
from measure.machine import Machine, describe
from measure.ratios import by_round
from measure.rounds import BROKER_BUSY, CORELOG, Figure, Figures, InvalidRunError, values_of
from measure.session import Session
from measure.suite import load
from measure.suite.arena import Arena
from measure.suite.trial import Keys, Trial, Workload
from measure.tables import print_table, spread
from testbed import scraping, topics
from testbed.node import admin_address_of, copy_binary, scratch_directory
from testbed.units import MB

PARTITIONS, QUICK_PARTITIONS = 10_000, 200
# One group reads every partition, and each of these reads a twentieth.
SMALL_GROUPS, SMALL_GROUP_DIVISOR = 10, 20
COMMITTED_OFFSET = 1_000_000
# Light, so that the p99 is not that of checkpoints, which would hide a scrape's cost.
RECORDS_PER_SECOND = 1_000
ROUNDS = 5
LEAD_IN_SECONDS, RUN_SECONDS, QUICK_SECONDS = 1.0, 8.0, 0.5
SCRAPE_SECONDS = 1.0

QUIET, SCRAPED, QUIET_AGAIN = "no scrapes", "a scrape every second", "no scrapes, again"
LATENCIES = {
    Figure(f"produce {name}, ms", 2, min): f"{name.replace('.', '')}_ms"
    for name in ("p50", "p99", "p99.9")
}
SCRAPE_TIME, SCRAPE_SIZE = Figure("a scrape takes, ms", 0), Figure("a scrape's MB", 2)


@dataclass(frozen=True)
class Watched:
    trial: Trial
    broker: Broker
    partitions: int
    rate: int

    def quiet(self) -> Figures:
        quick = self.trial.quick
        keys: Keys = {
            "rate": self.rate,
            "linger": "0s",
            "consumers": 0,
            "warm_up": load.as_time(QUICK_SECONDS if quick else LEAD_IN_SECONDS),
            "duration": load.as_time(QUICK_SECONDS if quick else RUN_SECONDS),
        }
        outcome = self.trial.run(self.broker, "latency", keys)
        self.broker.wait_for_deletions()
        if not outcome["pace"]["kept_up"] and not quick:
            raise InvalidRunError(f"the node did not keep up with {keys['rate']} records/s")
        latencies = {figure: outcome["produce_latency"][key] for figure, key in LATENCIES.items()}
        return {**latencies, BROKER_BUSY: load.usage(outcome)[BROKER_BUSY]}

    def scraped(self) -> Figures:
        is_over = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            scrapes = pool.submit(self._scrape_until, is_over)
            try:
                figures = self.quiet()
            finally:
                is_over.set()
            return {**figures, **scrapes.result()}

    def _scrape_until(self, is_over: threading.Event) -> Figures:
        # This thread shares the generator's CPU, whose delays would count as the node's.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        address = admin_address_of(self.broker.lives[-1])
        times: list[float] = []
        while True:
            began = time.monotonic()
            text = scraping.scrape(address)
            times.append(time.monotonic() - began)
            for name in ("partition_high_watermark", "group_committed_offset"):
                if text.count(f"\ncorelog_{name}{{".encode()) < self.partitions:
                    raise InvalidRunError(f"a scrape lacks series of corelog_{name}")
            if is_over.wait(began + SCRAPE_SECONDS - time.monotonic()):
                return {SCRAPE_TIME: 1000 * statistics.median(times), SCRAPE_SIZE: len(text) / MB}


def fill(address: str, partitions: int) -> None:
    topic = topics.create(address, "resting", partitions)
    scraping.commit(address, "whole", topic, dict.fromkeys(range(partitions), COMMITTED_OFFSET))
    for number in range(SMALL_GROUPS):
        share = dict.fromkeys(range(number, partitions, SMALL_GROUP_DIVISOR), COMMITTED_OFFSET)
        scraping.commit(address, f"part-{number}", topic, share)


def run(rate: int, trial: Trial) -> None:
    partitions = QUICK_PARTITIONS if trial.quick else PARTITIONS
    with trial.arena.session.broker(CORELOG, {}) as broker:
        fill(broker.address, partitions)
        node = Watched(trial, broker, partitions, rate)
        # It pays for the first touch of the node's memory.
        node.scraped()
        trial.take_turns({QUIET: node.quiet, SCRAPED: node.scraped, QUIET_AGAIN: node.quiet})


def row(trial: Trial, figure: Figure) -> list[str]:
    values = values_of(figure, trial.runs)
    cells = [spread(values.get(column, []), figure.decimals) for column in trial.runs]
    if not figure.best:
        return [figure.title, *cells, "", ""]
    ratios = (by_round(values[column], values[QUIET]) for column in (SCRAPED, QUIET_AGAIN))
    return [figure.title, *cells, *(spread(each, 2) for each in ratios)]


def parse_arguments() -> argparse.Namespace:
    parser = options.new_parser("scripts/scrape", __doc__)
    parser.set_defaults(rounds=ROUNDS)
    parser.add_argument(
        "--rate",
        type=options.positive,
        default=RECORDS_PER_SECOND,
        help="records a second (%(default)s)",
    )
    parser.add_argument("--quick", action="store_true", help="one short, small round; no result")
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.rounds = 1
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cpu, _ = options.split_cpus()
    with scratch_directory(arguments.data_dir) as directory:
        machine = Machine(directory, cpu, arguments.quick)
        arena = Arena(Session(directory, cpu, [CORELOG], dict(arguments.set), machine))
        bench, arguments.output = copy_binary(directory, "corelog-bench"), directory
        trial = Trial(
            Workload("scrape", partial(run, arguments.rate), goals=[]), arena, bench, arguments
        )
        run(arguments.rate, trial)
        if trial.failed:
            sys.exit(f"Runs failed, and there are no figures: {', '.join(sorted(trial.failed))}")
        header = ["median (range)", *trial.runs, "scraped / not", "not / not"]
        figures = [*LATENCIES, BROKER_BUSY, SCRAPE_TIME, SCRAPE_SIZE]
        print_table(describe(directory), header, (row(trial, figure) for figure in figures))


if __name__ == "__main__":
    options.run_interruptibly(main)
