//! Durations, counted in fixed buckets by the one shard that owns them.

use std::time::Duration;

/// The upper bounds: from a drive with a protected cache to a client's patience. They are labels of
/// metrics, so none may change.
pub const LATENCY_BOUNDS_SECONDS: &[f64] = &[
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0,
];

#[derive(Clone, Debug, Default)]
pub struct Latencies {
    /// Each duration is in the first bucket whose bound it does not exceed. The last has no bound.
    pub counts: [u64; LATENCY_BOUNDS_SECONDS.len() + 1],
    pub total: Duration,
}

impl Latencies {
    pub fn record(&mut self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.counts[LATENCY_BOUNDS_SECONDS.partition_point(|&bound| bound < seconds)] += 1;
        self.total += duration;
    }

    pub fn absorb(&mut self, other: &Latencies) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.total += other.total;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket_and_the_last_bucket_has_none() {
        let mut latencies = Latencies::default();
        for micros in [0, 50, 51, 10_000_000, 10_000_001] {
            latencies.record(Duration::from_micros(micros));
        }
        assert_eq!(
            (&latencies.counts[..3], &latencies.counts[16..]),
            (&[2, 1, 0][..], &[1, 1][..])
        );
    }
}
