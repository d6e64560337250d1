"""The options that every measurement takes, and where its two sides run."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from measure.rounds import InvalidRunError
from testbed.node import DEFAULT_SCRATCH


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} is not KEY=VALUE")
    return key, value


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text)


def new_node_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program, description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data-dir",
        type=directory,
        default=DEFAULT_SCRATCH,
        metavar="DIR",
        help="an existing directory on the disk to measure (%(default)s)",
    )
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for corelog",
    )
    return parser


def new_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = new_node_parser(program, description)
    parser.add_argument("--rounds", type=positive, default=3, help="(%(default)s)")
    return parser


def new_comparing_parser(
    program: str, description: str | None, quick: str
) -> argparse.ArgumentParser:
    """For a measurement of both brokers. `quick` says what --quick makes smaller."""
    parser = new_parser(program, description)
    both = ["corelog", "kafka"]
    parser.add_argument("--brokers", nargs="+", choices=both, default=both)
    parser.add_argument("--quick", action="store_true", help=f"{quick}, and a cold Kafka")
    return parser


def run_interruptibly(main: Callable[[], None]) -> None:
    """A signal ends it by an exception, so that brokers are stopped and their data is removed."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        main()
    except InvalidRunError as error:
        sys.exit(f"This run has no figures: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def split_cpus() -> tuple[int, list[int]]:
    """One CPU for the broker. This process, and all that it starts, move to the others."""
    *others, broker = sorted(os.sched_getaffinity(0))
    if not others:
        raise SystemExit("two CPUs are needed: one for the broker and one for the generator")
    os.sched_setaffinity(0, others)
    return broker, others


def pinned(*cpus: int) -> list[str]:
    """A command prefix. It holds every thread to the CPUs, helpers and collectors too."""
    return ["taskset", "--cpu-list", ",".join(map(str, cpus))]
