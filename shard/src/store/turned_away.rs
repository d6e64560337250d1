//! Holds back what an idempotent producer had in flight behind a batch that was turned away.
//!
//! A refusal may end between two batches of one pipeline: a lease is renewed, or a replica begins
//! to lead. The second batch must not be taken, as that of an unknown producer would be, since the
//! first could then never be stored. Nor may it be called out of order: librdkafka then moves to a
//! new epoch, and so doubles the unanswered batches of all its partitions. It gets the first one's
//! error, and so does each later one until the producer goes back to try again.

use std::collections::BTreeMap;

use corelog_wire::ProducerId;
use corelog_wire::batch::{BatchHeader, sequence_after};

use crate::AppendError;
use crate::limits::TURNED_AWAY_PRODUCERS;

#[derive(Default)]
pub(super) struct TurnedAway(BTreeMap<ProducerId, Last>);

struct Last {
    epoch: i16,
    sequence: i32,
    error: AppendError,
}

impl TurnedAway {
    pub fn note(&mut self, batch: &BatchHeader, error: AppendError) {
        if batch.producer_id.0 < 0 || batch.is_control() {
            return;
        }
        let last = Last { epoch: batch.producer_epoch, sequence: batch.base_sequence, error };
        self.0.insert(batch.producer_id, last);
        if self.0.len() > TURNED_AWAY_PRODUCERS {
            self.0.pop_first();
        }
    }

    /// `fits` tells whether the log shows that no batch is missing before this one, as it does
    /// once another leader has taken those that were turned away here.
    pub fn check(
        &mut self,
        batch: &BatchHeader,
        fits: impl FnOnce() -> bool,
    ) -> Result<(), AppendError> {
        let Some(last) = self.0.remove(&batch.producer_id) else { return Ok(()) };
        let ahead = sequence_after(batch.base_sequence, last.sequence.wrapping_neg());
        if batch.producer_epoch != last.epoch || !(1..i32::MAX / 2).contains(&ahead) || fits() {
            return Ok(());
        }
        self.note(batch, last.error);
        Err(last.error)
    }
}

#[cfg(test)]
mod tests {
    use corelog_wire::batch::{Batch, BatchBuilder};
    use corelog_wire::compression::Compression;

    use super::*;

    const REFUSED: Result<(), AppendError> = Err(AppendError::DiskFull);

    fn batch(producer: i64, epoch: i16, sequence: i32) -> BatchHeader {
        let mut builder =
            BatchBuilder::new(Compression::None).producer(ProducerId(producer), epoch, sequence);
        builder.push(0, None, None, &[]);
        Batch::parse(builder.finish()).unwrap().header
    }

    fn after(sequence: i32) -> TurnedAway {
        let mut turned_away = TurnedAway::default();
        turned_away.note(&batch(1, 0, sequence), AppendError::DiskFull);
        turned_away
    }

    #[test]
    fn later_batches_are_refused_until_the_producer_goes_back() {
        for first in [0, 7, i32::MAX - 1] {
            let mut turned_away = after(first);
            let outcomes = [1, 2, 0, 1, 2]
                .map(|n| turned_away.check(&batch(1, 0, sequence_after(first, n)), || false));
            assert_eq!(outcomes, [REFUSED, REFUSED, Ok(()), Ok(()), Ok(())]);
        }
    }

    #[test]
    fn a_true_gap_is_hidden_for_one_try_only() {
        let mut turned_away = after(7);
        assert_eq!([9, 9].map(|n| turned_away.check(&batch(1, 0, n), || false)), [REFUSED, Ok(())]);
    }

    #[test]
    fn other_producers_new_epochs_and_batches_that_fit_pass() {
        assert_eq!(after(7).check(&batch(2, 0, 8), || false), Ok(()));
        assert_eq!(after(7).check(&batch(1, 1, 8), || false), Ok(()));
        assert_eq!(after(7).check(&batch(1, 0, 8), || true), Ok(()));
    }

    #[test]
    fn the_oldest_producers_are_forgotten_first() {
        let (mut turned_away, newest) = (after(0), TURNED_AWAY_PRODUCERS as i64 + 1);
        (2..=newest).for_each(|id| turned_away.note(&batch(id, 0, 0), AppendError::DiskFull));
        let outcomes = [1, 2, newest].map(|id| turned_away.check(&batch(id, 0, 1), || false));
        assert_eq!(outcomes, [Ok(()), REFUSED, REFUSED]);
    }
}
