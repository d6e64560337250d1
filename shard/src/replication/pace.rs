//! Bounds the rate at which a shard reads old records for followers that are out of sync.

use std::cell::Cell;
use std::time::Duration;

use crate::limits::{CATCH_UP_BURST, READ_BYTES};

pub(super) struct Pacer {
    bytes_per_second: f64,
    /// What may be read now. A read is paid for when it ends, so this goes below zero.
    allowance: Cell<f64>,
    counted_at: Cell<Duration>,
}

impl Pacer {
    pub fn new(bytes_per_second: u64) -> Pacer {
        let bytes_per_second = bytes_per_second.max(1) as f64;
        Pacer { bytes_per_second, allowance: 0.0.into(), counted_at: Duration::ZERO.into() }
    }

    /// How long until the next read may begin, unless more is granted meanwhile.
    pub fn wait(&self, now: Duration) -> Duration {
        let passed = now.saturating_sub(self.counted_at.replace(now));
        self.add(passed.as_secs_f64() * self.bytes_per_second);
        Duration::from_micros((-self.allowance.get() / self.bytes_per_second * 1e6) as u64)
    }

    /// What a follower's partition takes in comes on top of the rate, or it might never catch up.
    pub fn grant(&self, bytes: u64) {
        self.add(bytes as f64);
    }

    pub fn charge(&self, bytes: u64) {
        self.add(-(bytes as f64));
    }

    fn add(&self, bytes: f64) {
        let most = (CATCH_UP_BURST.as_secs_f64() * self.bytes_per_second).max(READ_BYTES as f64);
        self.allowance.set((self.allowance.get() + bytes).min(most));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catch_up_reads_at_its_rate_plus_what_its_partition_takes_in() {
        const MIB: u64 = 1 << 20;
        for (granted, seconds) in [(0, 99), (MIB / 2, 49)] {
            let (pacer, mut now) = (Pacer::new(10 * MIB), Duration::ZERO);
            for _ in 0..1000 {
                now += pacer.wait(now);
                pacer.charge(MIB);
                pacer.grant(granted);
            }
            assert_eq!(now.as_secs(), seconds);
        }
    }
}
