"""scripts/compare: the arithmetic of its verdicts, and quick runs of the whole script."""

import json
import subprocess

import pytest

from measure import machine
from measure.ratios import AtLeast, Under, Verdict, by_round, judge_ratio, own_spread
from measure.rounds import CORELOG, KAFKA, KAFKA_AGAIN, KAFKA_REUSING, KAFKA_SYNCED, Figure
from measure.suite import limits
from measure.suite.disk import unevenness
from measure.suite.failover import FAULTS
from measure.suite.summary import HEADER, judge
from measure.suite.trial import Goal
from testbed.server import REPOSITORY

RATE = Figure("MB/s", 0, max)
COST = Figure("s/GB", 0, min)


def test_a_ratio_is_of_two_figures_from_one_round():
    assert by_round([2, 30, 8], [1, 10, 16]) == [2, 3, 0.5]
    assert by_round([2, 30], [1, 0]) == by_round([2, 30], []) == by_round([], [1]) == []
    assert by_round([2, 30, 8], [1]) == []


def test_the_spread_is_the_largest_factor_either_way():
    assert own_spread([100, 200, 100], [110, 160, 100]) == 1.25
    assert own_spread([100, 200, 150], []) == 2
    assert own_spread([100], []) is own_spread([], []) is own_spread([0, 1], []) is None


@pytest.mark.parametrize(
    ("ratios", "spread", "goal", "verdict"),
    [
        ([1.4, 1.5, 9], 1.1, AtLeast(1.5), Verdict.MET),
        ([1.3, 1.4, 9], 1.1, AtLeast(1.5), Verdict.MISSED),
        ([1.6, 1.6, 1.6], 1.7, AtLeast(1.5), Verdict.NO_RESULT),
        ([1.2, 1.2, 1.2], 1.3, AtLeast(1.5), Verdict.NO_RESULT),
        ([1.0, 1.0, 1.0], 1.1, AtLeast(1.5), Verdict.MISSED),
        ([0.95, 0.95, 0.95], 1.1, Under(1), Verdict.NO_RESULT),
        ([1.05, 1.05, 1.05], 1.1, Under(1), Verdict.NO_RESULT),
        ([0.8, 0.8, 0.8], 1.1, Under(1), Verdict.MET),
        ([1.2, 1.2, 1.2], 1.1, Under(1), Verdict.MISSED),
        ([9, 9, 9], None, AtLeast(1.5), Verdict.NO_RESULT),
    ],
)
def test_a_ratio_is_judged_by_its_median_and_kafkas_spread(ratios, spread, goal, verdict):
    assert judge_ratio(ratios, spread, goal) == verdict


def test_a_goal_is_judged_against_the_best_kafka_that_does_not_sync():
    figures = {CORELOG: 160, KAFKA: 100, KAFKA_AGAIN: 101, KAFKA_REUSING: 120, KAFKA_SYNCED: 10}
    values = {column: [figure] * 3 for column, figure in figures.items()}
    assert judge(Goal(RATE, ratio=AtLeast(1.3)), values) == Verdict.MET
    assert judge(Goal(RATE, ratio=AtLeast(1.5)), values) == Verdict.MISSED
    assert judge(Goal(COST, ratio=Under(1.5)), values) == Verdict.MISSED
    assert judge(Goal(RATE, ratio=AtLeast(10), peer=KAFKA_SYNCED), values) == Verdict.MET

    either = Goal(RATE, ratio=AtLeast(1.5), least_share=0.85)
    assert judge(either, values, [0.5, 0.85, 0.9]) == Verdict.MET
    assert judge(either, values, [0.5, 0.84, 0.9]) == Verdict.MISSED


def test_a_share_is_of_the_nearest_limit_in_the_same_round():
    runs = [
        {RATE: 600, machine.WRITE_RATE: 750, machine.SEND_RATE: 2000},
        {RATE: 1000, machine.WRITE_RATE: 3000, machine.SEND_RATE: 2000},
    ]
    assert limits.reached(RATE, limits.written_and_sent(), runs) == [
        limits.Reached("disk writes", 750, 0.8),
        limits.Reached("loopback", 2000, 0.5),
    ]
    assert [it.limit for it in limits.reached(RATE, [limits.disk_writes(3)], runs)] == [250, 1000]
    (cost,) = limits.reached(COST, [limits.LOOPBACK_CPU], [{COST: 2, machine.SEND_CPU: 0.5}])
    assert cost.share == 0.25
    assert limits.reached(RATE, [], runs) == []


def test_fewer_than_three_rounds_are_no_result():
    goal = Goal(COST, value=Under(2))
    assert judge(goal, {CORELOG: [1, 1, 5]}) == Verdict.MET
    assert judge(goal, {CORELOG: [1, 1]}) == Verdict.NO_RESULT


def test_one_bad_stretch_makes_a_run_uneven():
    assert unevenness([2] * 50) == 1
    assert unevenness([2] * 49 + [42]) == 3


def compare(scratch, *arguments, output="out"):
    """The process, and the rows of its summary by workload and figure."""
    command = [REPOSITORY / "scripts/compare", *arguments, "--quick", "--brokers", "corelog"]
    command += ["--data-dir", scratch, "--output", scratch / output]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stdout.partition("### Summary")[2].strip().partition("\n\n")[0].splitlines()[2:]
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return done, {(row[0], row[1]): dict(zip(HEADER, row, strict=True)) for row in cells}


def test_a_quick_run_gives_a_table_results_and_a_report(scratch):
    done, rows = compare(scratch, "bulk", "recovery")
    assert done.returncode == 0, done.stderr
    assert {workload for workload, _ in rows} == {"bulk", "recovery"}
    row = rows["bulk", "MB/s"]
    assert (row["Kafka"], row["verdict"]) == ("not run", "no result")

    (result,) = (scratch / "out/bulk").glob("*round-1.json")
    outcome = json.loads(result.read_text())
    assert row["corelog"] == f"{outcome['produced']['megabytes_per_second']:,.1f}"
    assert outcome["check"]["verified_records"] > 0
    (probed,) = json.loads((scratch / "out/bulk.json").read_text())[CORELOG]
    limit = min(probed[machine.WRITE_RATE.title], probed[machine.SEND_RATE.title])
    assert row["the machine's limit"].startswith(f"{limit:,.1f}: ")
    assert row["corelog's share of it, %"] == f"{100 * probed['MB/s'] / limit:,.0f}"
    assert "<svg" in (scratch / "out/bulk.html").read_text()
    assert float(rows["recovery", "seconds until every partition accepts a write"]["corelog"]) > 0
    assert (scratch / "out/summary.md").read_text() in done.stdout
    assert [path.name for path in scratch.iterdir()] == ["out"]


def test_a_failed_workload_has_no_figures_and_does_not_stop_the_next(scratch):
    done, rows = compare(scratch, "bulk", "footprint", "--set", "message.max.bytes=100")
    assert done.returncode == 1
    assert "have no figures, in: bulk\n" in done.stderr
    assert rows["bulk", "MB/s"]["corelog"] == "failed"
    assert float(rows["footprint", "resident MiB"]["corelog"]) > 0


def test_outputs_merge_into_one_table_in_which_later_workloads_replace_earlier(scratch):
    _, first = compare(scratch, "latency", "footprint", output="first")
    _, second = compare(scratch, "latency", "--set", "message.max.bytes=100", output="second")
    assert second["latency", "end-to-end p99, ms"]["corelog"] == "failed"

    done, rows = compare(scratch, "--merge", scratch / "second", scratch / "first")
    assert (done.returncode, rows) == (0, first), done.stderr
    assert "corelog (synced), round 1" in (scratch / "out/latency.svg").read_text()
    assert "- Not run: `bulk`, `small`, `keyed`, `backlog`, " in done.stdout

    _, rows = compare(scratch, "--merge", scratch / "out", scratch / "second", output="again")
    assert rows == first | second
    assert not (scratch / "again/latency.svg").exists()

    done, _ = compare(scratch, "--merge", scratch, output="none")
    assert done.returncode == 1
    assert f"{scratch}/summary.json is not from scripts/compare" in done.stderr


def test_an_unknown_workload_is_refused_by_name(scratch):
    done, _ = compare(scratch, "bulky")
    assert done.returncode == 2
    assert "no workload 'bulky'" in done.stderr


def test_a_quick_run_on_three_nodes_gives_rates_and_the_time_of_each_failover(scratch):
    done, rows = compare(scratch, "replicated-bulk", "failover")
    assert done.returncode == 0, done.stderr
    fast, steady = (
        json.loads(path.read_text())
        for path in sorted((scratch / "out/replicated-bulk").glob("*round-1*.json"))
    )
    assert (fast["workload"]["replicas"], fast["pace"]) == ("3", None)
    assert steady["workload"]["topic.min.insync.replicas"] == "2"
    p99 = rows["replicated-bulk", "end-to-end p99, ms"]["corelog"]
    assert p99 == f"{steady['end_to_end_latency']['p99_ms']:,.2f}"

    results = sorted((scratch / "out/failover").glob("*round-1*.json"))
    for fault, result in zip(FAULTS, results, strict=True):
        outcome = json.loads(result.read_text())
        seconds = outcome["failover"]["all_writable_ms"] / 1000
        assert rows["failover", fault.writable.title]["corelog"] == f"{seconds:.2f}"
        assert outcome["check"]["verified_records"] == outcome["check"]["acknowledged_records"]
    assert [path.name for path in scratch.iterdir()] == ["out"]
