//! How far a log has been compacted, and since when its tombstones have stood alone.
//!
//! A tombstone may go only after a whole pass has removed the earlier records of its key. Otherwise
//! one of them could outlive it.

use corelog_wire::Offset;
use serde::{Deserialize, Serialize};

use crate::limits::TOMBSTONE_AGES;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// No key has two records below this.
    pub clean_end: Offset,
    /// The tombstones below this have been removed.
    swept_end: Offset,
    /// Oldest first.
    tombstones: Vec<Tombstones>,
}

/// Those below `end` that were first kept by the passes which ended between two times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Tombstones {
    end: Offset,
    first_ms: i64,
    last_ms: i64,
}

/// What one finished pass over a log did.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub clean_end: Offset,
    /// It removed the tombstones below this.
    pub expired_end: Offset,
    pub left_new_tombstones: bool,
    pub ended_ms: i64,
}

impl Progress {
    /// The offset, at most `floor`, below which tombstones have been kept for `retention_ms`, if
    /// there may be any such.
    pub fn expired_end(&self, retention_ms: i64, now_ms: i64, floor: Offset) -> Option<Offset> {
        let is_expired = |some: &&Tombstones| now_ms.saturating_sub(some.last_ms) >= retention_ms;
        let end = self.tombstones.iter().take_while(is_expired).last()?.end.min(floor);
        (end > self.swept_end).then_some(end)
    }

    pub fn record(&mut self, pass: Pass) {
        self.clean_end = self.clean_end.max(pass.clean_end);
        self.forget_below(pass.expired_end);
        let all = &mut self.tombstones;
        if pass.left_new_tombstones {
            let (end, first_ms, last_ms) = (pass.clean_end, pass.ended_ms, pass.ended_ms);
            all.push(Tombstones { end, first_ms, last_ms });
        }
        if all.len() > TOMBSTONE_AGES {
            // The two neighbours that together cover the least time become one.
            let span = |&at: &usize| all[at + 1].last_ms.abs_diff(all[at].first_ms);
            let at = (0..TOMBSTONE_AGES).min_by_key(span).expect("there are pairs");
            let older = all.remove(at);
            all[at].first_ms = older.first_ms;
            all[at].last_ms = older.last_ms.max(all[at].last_ms);
        }
    }

    pub fn forget_below(&mut self, start: Offset) {
        self.swept_end = self.swept_end.max(start);
        self.tombstones.retain(|some| some.end > start);
    }

    pub fn truncate(&mut self, end: Offset) {
        (self.clean_end, self.swept_end) = (self.clean_end.min(end), self.swept_end.min(end));
        self.tombstones.iter_mut().for_each(|some| some.end = some.end.min(end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_bounded_and_makes_no_tombstone_expire_early() {
        let mut progress = Progress::default();
        for n in 1..=1000 {
            let (clean_end, expired_end) = (Offset(n), Offset(0));
            progress.record(Pass {
                clean_end,
                expired_end,
                left_new_tombstones: true,
                ended_ms: n,
            });
            assert!(progress.tombstones.len() <= TOMBSTONE_AGES);
        }
        for retention_ms in 0..900 {
            let expired_end = progress.expired_end(retention_ms, 1000, Offset(1000)).unwrap();
            let late_by = 1000 - retention_ms - expired_end.0;
            assert!((0..100).contains(&late_by), "{late_by} ms late");
        }
    }
}
