"""scripts/growth: quick runs of the whole script."""

import subprocess

import pytest

from testbed.server import REPOSITORY


def growth(scratch, *arguments):
    """The process, and the cells of its table's rows."""
    command = [REPOSITORY / "scripts/growth", *arguments, "--quick", "--data-dir", scratch]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if line.startswith("|")][2:]
    return done, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_a_quick_run_gives_the_cost_at_both_sizes_and_their_ratio(scratch):
    done, rows = growth(scratch, "connections", "shards-gzip")
    assert done.returncode == 0, done.stderr
    assert [row[1:3] for row in rows] == [["50", "500"], ["1", "2"]]
    for row in rows:
        small, large, ratio = (float(cell.replace(",", "")) for cell in row[3:6])
        assert ratio == pytest.approx(large / small, rel=0.05, abs=0.01)
    assert not any(scratch.iterdir())


def test_batches_that_the_node_refuses_leave_no_figures(scratch):
    done, (row,) = growth(scratch, "shards-gzip", "--set", "message.max.bytes=100")
    assert done.returncode == 1
    assert "each partition was sent" in done.stderr
    assert set(row[3:]) == {"failed"}
