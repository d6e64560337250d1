"""A workload's rows of the summary: one for each goal, with its verdict."""

import statistics
from collections.abc import Mapping, Sequence

from measure.ratios import AtLeast, Verdict, by_round, judge_ratio, judge_value, own_spread
from measure.rounds import (
    BROKER_BUSY,
    CORELOG,
    KAFKA,
    KAFKA_AGAIN,
    KAFKA_SYNCED,
    PACED,
    Runs,
    best_kafka,
    limit,
    values_of,
)
from measure.suite.limits import reached
from measure.suite.trial import Goal, Trial, Workload
from measure.tables import spread

HEADER = [
    *("workload", "figure", "corelog", "Kafka", "Kafka synced", "corelog / Kafka (range)"),
    *("Kafka's own spread", "goal", "verdict", "the machine's limit", "corelog's share of it, %"),
    "held back by: corelog; Kafka",
]
LEAST_ROUNDS = 3

# By column, then by round.
Values = Mapping[str, Sequence[float]]


def _ratios(goal: Goal, values: Values) -> list[float]:
    peer = goal.peer or best_kafka(goal.figure, values) or KAFKA
    return by_round(values.get(CORELOG, []), values.get(peer, []))


def _shown_ratios(goal: Goal, values: Values) -> list[float]:
    """Where Kafka ran fewer rounds, each of corelog's is set against their median."""
    ours, theirs = values.get(CORELOG, []), values.get(KAFKA, [])
    if 0 < len(theirs) < len(ours):
        return by_round(ours, [statistics.median(theirs)] * len(ours))
    return _ratios(goal, values)


def _own_spread(values: Values) -> float | None:
    return own_spread(values.get(KAFKA, []), values.get(KAFKA_AGAIN, []))


def judge(goal: Goal, values: Values, shares: Sequence[float] = ()) -> Verdict:
    """`shares` are corelog's of the machine's limit, by round."""
    ours = values.get(CORELOG, [])
    if len(ours) < LEAST_ROUNDS:
        return Verdict.NO_RESULT
    verdicts = []
    if goal.ratio:
        verdicts.append(judge_ratio(_ratios(goal, values), _own_spread(values), goal.ratio))
    if goal.value:
        verdicts.append(judge_value(ours, goal.value))
    if goal.least_share and shares:
        verdicts.append(judge_value(shares, AtLeast(goal.least_share)))
    return min(verdicts, key=[Verdict.MET, Verdict.NO_RESULT, Verdict.MISSED].index)


def _held_back_by(runs: Runs, column: str) -> str:
    if column not in runs or BROKER_BUSY not in runs[column][0]:
        return ""
    return "fixed rate" if PACED in runs[column][0] else limit(runs[column])


def _row(goal: Goal, trial: Trial) -> list[str]:
    values = values_of(goal.figure, trial.runs)
    kafka = best_kafka(goal.figure, values) or KAFKA

    def median(column: str) -> str:
        if column in values:
            shown = spread([statistics.median(values[column])], goal.figure.decimals)
            return shown + (" (1 round)" if len(values[column]) == 1 < trial.rounds else "")
        return "failed" if column in trial.failed or not trial.runs else "not run"

    nearest = reached(goal.figure, goal.limits, trial.runs.get(CORELOG, []))
    shares = [it.share for it in nearest]
    machine_limit = ""
    if nearest:
        bound = spread([statistics.median(it.limit for it in nearest)], goal.figure.decimals)
        machine_limit = f"{bound}: {' or '.join(sorted({it.name for it in nearest}))}"
    verdict = judge(goal, values, shares).value if goal.ratio or goal.value else ""
    held_back = (_held_back_by(trial.runs, it) for it in (CORELOG, goal.peer or kafka))
    own = _own_spread(values)
    return [
        *(goal.figure.title, median(CORELOG), median(kafka), median(KAFKA_SYNCED)),
        spread(ratios := _shown_ratios(goal, values), 3 if ratios and min(ratios) < 0.1 else 2),
        f"{1 / own:.2f}-{own:.2f}" if own else "",
        *(goal.text, verdict, machine_limit, spread((100 * it for it in shares), 0)),
        "; ".join(filter(None, held_back)),
    ]


def rows(workload: Workload, trial: Trial) -> list[list[str]]:
    return [[workload.name, *_row(goal, trial)] for goal in workload.goals]
