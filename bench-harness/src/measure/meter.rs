//! What has been acknowledged and read since the last sample.
//!
//! A latency runs from the time that a record was due, and each record counts once. Only records
//! that were due within the window count, however late they arrive.

use hdrhistogram::Histogram;

use crate::clock::{Due, Nanos};
use crate::limits::LATENCY_GROUPS;

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub records: u64,
    pub batches: u64,
}

pub struct Tally {
    pub produced: Count,
    pub consumed: Count,
    pub produce_latency: Histogram<u64>,
    pub end_to_end_latency: Histogram<u64>,
    pub retries: u64,
    /// Due within the window, and never sent.
    pub unsent_records: u64,
}

impl Default for Tally {
    fn default() -> Tally {
        let histogram = || Histogram::new(3).expect("three digits are a valid precision");
        Tally {
            produced: Count::default(),
            consumed: Count::default(),
            produce_latency: histogram(),
            end_to_end_latency: histogram(),
            retries: 0,
            unsent_records: 0,
        }
    }
}

#[derive(Default)]
pub struct Meter {
    tally: Tally,
    window_start: Nanos,
    /// By partition, since the window began.
    longest_gaps: Vec<Nanos>,
}

impl Meter {
    pub fn restart(&mut self, window_start: Nanos) {
        *self = Meter { window_start, ..Meter::default() };
    }

    pub fn take(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    pub fn acknowledged(&mut self, due: Due, at: Nanos) {
        let tally = &mut self.tally;
        tally.produced.records += due.records;
        tally.produced.batches += 1;
        record(&mut tally.produce_latency, due, self.window_start, at);
    }

    /// The partition had a batch waiting, and no acknowledgement, from `since` until `at`.
    pub fn waited(&mut self, partition: usize, since: Nanos, at: Nanos) {
        if self.longest_gaps.len() <= partition {
            self.longest_gaps.resize(partition + 1, 0);
        }
        let longest = &mut self.longest_gaps[partition];
        *longest = (at - since.max(self.window_start)).max(*longest);
    }

    pub fn longest_gaps(&self, partitions: usize) -> Vec<Nanos> {
        (0..partitions).map(|index| self.longest_gaps.get(index).copied().unwrap_or(0)).collect()
    }

    pub fn consumed(&mut self, records: u64) {
        self.tally.consumed.records += records;
        self.tally.consumed.batches += 1;
    }

    pub fn delivered(&mut self, due: Due, at: Nanos) {
        record(&mut self.tally.end_to_end_latency, due, self.window_start, at);
    }

    pub fn retried(&mut self, batches: usize) {
        self.tally.retries += batches as u64;
    }

    /// Records that will never be sent count with what they have waited, the least that they would take.
    pub fn given_up(&mut self, due: Due, at: Nanos) {
        self.tally.unsent_records += due.records - due.before(self.window_start);
        record(&mut self.tally.produce_latency, due, self.window_start, at);
        self.delivered(due, at);
    }
}

fn record(histogram: &mut Histogram<u64>, due: Due, window_start: Nanos, at: Nanos) {
    let mut next = due.before(window_start);
    let group =
        if due.step_nanos == 0.0 { due.records } else { due.records.div_ceil(LATENCY_GROUPS) };
    // The oldest record is a group of its own, so that the maximum is exact.
    let mut records = 1;
    while next < due.records {
        let latency = at.saturating_sub(due.of(next + records / 2));
        histogram.record_n(latency, records).expect("the histogram grows as needed");
        next += records;
        records = group.min(due.records - next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_counts_from_its_own_time_unless_it_was_due_in_the_warm_up() {
        let mut meter = Meter::default();
        meter.restart(200_000);
        meter.acknowledged(Due { first: 0, step_nanos: 1000.0, records: 1000 }, 1_000_000);
        let latency = meter.take().produce_latency;
        assert_eq!(latency.len(), 800);
        assert!(latency.equivalent(latency.max(), 800_000));
        assert!(latency.value_at_quantile(0.5).abs_diff(400_000) < 20_000);
    }
}
