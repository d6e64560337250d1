"""Options, and the fixtures that give a test its node or cluster."""

import itertools
from contextlib import ExitStack
from pathlib import Path

import pytest

from commands import CommandLine
from group import QUICK_GROUPS
from log_tool import LogTool
from secured import Estate
from testbed.cluster import Cluster
from testbed.node import DEFAULT_SCRATCH, Node, copy_binary, scratch_directory
from testbed.units import MIB

# Small, so that every test goes round the journal.
JOURNAL_BYTES = 4 * MIB
LOG_LINES_SHOWN = 40


def pytest_addoption(parser):
    group = parser.getgroup("corelog")
    group.addoption("--long", action="store_true", help="add the long runs")
    group.addoption(
        "--broker",
        metavar="HOST:PORT",
        help="run only the tests that need no control of the process, against this broker",
    )
    group.addoption(
        "--scratch",
        type=Path,
        default=DEFAULT_SCRATCH,
        metavar="DIR",
        help="where data goes: on a disk, and open to every user (%(default)s)",
    )
    group.addoption(
        "--text-file",
        type=Path,
        metavar="FILE",
        help="the text for the long kcat test (sources and documents found on this machine)",
    )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("long") and not config.option.long:
            return False
        return not config.option.broker or item.get_closest_marker("any_broker")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


_NODES = pytest.StashKey[list[Node]]()
_CLUSTERS = pytest.StashKey[list[Cluster]]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Shows the logs of the nodes beside a failure."""
    report = yield
    if report.failed:
        stash = item.config.stash
        for node in itertools.chain(stash.get(_NODES, []), *stash.get(_CLUSTERS, [])):
            for life in node.lives:
                tail = "\n".join(life.log().splitlines()[-LOG_LINES_SHOWN:])
                report.sections.append((str(life.log_path), tail))
    return report


@pytest.fixture(scope="session")
def session_scratch(pytestconfig):
    with scratch_directory(pytestconfig.option.scratch) as directory:
        yield directory


@pytest.fixture
def scratch(session_scratch):
    with scratch_directory(session_scratch) as directory:
        yield directory


@pytest.fixture(scope="session")
def corelog_binary(session_scratch):
    return copy_binary(session_scratch)


@pytest.fixture(scope="session")
def new_node(pytestconfig, session_scratch, corelog_binary):
    """Makes a node of two shards, not yet started, that lasts until the given stack closes."""
    nodes = pytestconfig.stash.setdefault(_NODES, [])

    def make(stack, settings=None):
        directory = stack.enter_context(scratch_directory(session_scratch))
        settings = {"journal.bytes": JOURNAL_BYTES, **(settings or {})}
        node = stack.enter_context(Node(corelog_binary, directory, settings))
        nodes.append(node)
        stack.callback(nodes.remove, node)
        return node

    return make


@pytest.fixture
def cleanup(scratch):
    """Closes after the test, last in first out: mount first, and make the node after."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def node(new_node, cleanup):
    """A node of two shards, not yet started."""
    return new_node(cleanup)


@pytest.fixture(scope="session")
def new_cluster(pytestconfig, session_scratch, corelog_binary):
    """Makes a cluster, not yet started, that lasts until the given stack closes."""
    clusters = pytestconfig.stash.setdefault(_CLUSTERS, [])

    def make(stack, settings=None, size=3):
        directory = stack.enter_context(scratch_directory(session_scratch))
        settings = {"journal.bytes": JOURNAL_BYTES, **(settings or {})}
        cluster = stack.enter_context(Cluster(corelog_binary, directory, size, settings))
        clusters.append(cluster)
        stack.callback(clusters.remove, cluster)
        return cluster

    return make


@pytest.fixture
def cluster(new_cluster, cleanup):
    """Three nodes of two shards each, not yet started."""
    return new_cluster(cleanup)


@pytest.fixture(scope="session")
def any_broker(pytestconfig, new_node):
    """Gives the address of --broker, or else of a new running node with the given settings."""

    def address(stack, settings=None):
        return pytestconfig.option.broker or new_node(stack, settings).start().address

    return address


@pytest.fixture(scope="module")
def address(any_broker):
    """That of a broker with quick groups, which the tests of one file share."""
    with ExitStack() as stack:
        yield any_broker(stack, QUICK_GROUPS)


@pytest.fixture(scope="module")
def corelog(any_broker, corelog_binary):
    """The command line, pointed at a broker that the tests of one file share."""
    with ExitStack() as stack:
        settings = {"group.initial.rebalance.delay.ms": 0}
        yield CommandLine(corelog_binary, any_broker(stack, settings))


@pytest.fixture(scope="session")
def log(corelog_binary):
    return LogTool(corelog_binary)


@pytest.fixture(scope="session")
def estate(session_scratch):
    with scratch_directory(session_scratch) as directory:
        yield Estate(directory)
