"""scripts/soak: the judging of flatness."""

import random
import statistics
from collections import Counter

import pytest

from measure.rounds import InvalidRunError
from measure.soak.flatness import DESCRIPTORS, DISK, MEMORY, by_part, latency
from measure.soak.histograms import p99_ms

SECONDS = 1800


def sixths(level, rise_per_second):
    """Of a figure that climbs in the warm-up, and then has a sawtooth and noise of a tenth."""
    chance = random.Random(0)

    def value(at):
        ripple = (at % 20 / 20 + chance.random()) * level / 10
        return level * min(1 + at / 60, 1) + ripple + rise_per_second * at

    samples = [(at, value(at)) for at in range(-60, SECONDS + 5)]
    return [statistics.median(part) for part in by_part(samples, SECONDS)]


@pytest.mark.parametrize(
    ("rule", "level", "leak_per_second"),
    [(MEMORY, 300, 1 / 60), (DESCRIPTORS, 400, 1 / 20), (DISK, 1500, 0.2), (latency("a"), 5, 0.01)],
    ids=["1 MiB a minute", "3 descriptors a minute", "12 MiB of disk a minute", "p99"],
)
def test_a_slow_leak_is_not_flat_and_the_same_series_without_it_is(rule, level, leak_per_second):
    assert rule.is_flat(sixths(level, 0))
    assert not rule.is_flat(sixths(level, leak_per_second))


def test_one_bad_sixth_counts_against_memory_but_not_against_a_latency():
    assert not MEMORY.is_flat([100, 100, 100, 200, 100, 100])
    assert not MEMORY.is_flat([100, 100, 100, 100, 100, 200])
    assert latency("a").is_flat([5, 5, 5, 5, 5, 50])
    assert not latency("a").is_flat([5, 5, 5, 5, 50, 50])


def test_a_sixth_without_samples_is_no_result():
    with pytest.raises(InvalidRunError, match="sixth 6 "):
        by_part([(at, 1) for at in range(50)], 60)


def test_a_p99_counts_every_record_once():
    assert p99_ms(Counter({1_000_000: 990, 9_000_000: 10})) == 1
    assert p99_ms(Counter({1_000_000: 989, 9_000_000: 11})) == 9
