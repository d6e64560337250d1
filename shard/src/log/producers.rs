//! What a partition remembers of idempotent producers: enough to know a retry, and a gap.

use std::collections::BTreeMap;

use corelog_wire::batch::{BatchHeader, sequence_after};
use corelog_wire::{LeaderEpoch, Offset, ProducerId};
use serde::{Deserialize, Serialize};

use crate::limits::{PARTITION_PRODUCERS, PRODUCER_BATCHES, PRODUCER_LEADER_EPOCHS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("the producer's epoch is older than its latest, {latest}")]
    StaleEpoch { latest: i16 },
    #[error("the batch does not begin with the next sequence number, {expected}")]
    OutOfOrder { expected: i32 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Producers(BTreeMap<ProducerId, Producer>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    last_append_ms: i64,
    /// Oldest first: the last few of each of the last few leader epochs. Java's producer goes on with
    /// a new leader while it waits for the old one's answers, and retries those batches much later.
    batches: Vec<Remembered>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Remembered {
    base_sequence: i32,
    last_offset_delta: i32,
    leader_epoch: LeaderEpoch,
    /// The batch before it is no longer remembered.
    follows_forgotten: bool,
    pub base_offset: Offset,
    pub max_timestamp: i64,
}

/// A producer, as of its last batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: i64,
    /// That of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// Where its open transaction begins.
    pub open_since: Option<Offset>,
}

impl ActiveProducer {
    pub(crate) fn without_batches(id: ProducerId) -> ActiveProducer {
        ActiveProducer {
            id,
            epoch: -1,
            last_sequence: -1,
            last_timestamp: -1,
            coordinator_epoch: -1,
            open_since: None,
        }
    }
}

impl Remembered {
    fn last_sequence(&self) -> i32 {
        sequence_after(self.base_sequence, self.last_offset_delta)
    }

    fn next_sequence(&self) -> i32 {
        sequence_after(self.last_sequence(), 1)
    }

    pub fn end_offset(&self) -> Offset {
        self.base_offset + (i64::from(self.last_offset_delta) + 1)
    }
}

impl Producers {
    /// The original, if `batch` is a retry. `None` if it is new and next in its sequence.
    pub fn check(
        &self,
        batch: &BatchHeader,
        log_end: Offset,
    ) -> Result<Option<Remembered>, SequenceError> {
        if batch.producer_id.0 < 0 {
            return Ok(None);
        }
        let expected = match self.0.get(&batch.producer_id) {
            // No state can have expired in a log that never held a record, so a later sequence
            // means that the first batch went missing and will be retried.
            None if log_end == Offset(0) => 0,
            None => return Ok(None),
            Some(known) if batch.producer_epoch < known.epoch => {
                return Err(SequenceError::StaleEpoch { latest: known.epoch });
            }
            Some(known) if batch.producer_epoch > known.epoch => 0,
            Some(known) => {
                let original = known.batches.iter().find(|old| {
                    old.base_sequence == batch.base_sequence
                        && old.last_offset_delta == batch.last_offset_delta
                });
                if original.is_some() {
                    return Ok(original.copied());
                }
                known.batches.last().map_or(0, Remembered::next_sequence)
            }
        };
        if batch.base_sequence != expected {
            return Err(SequenceError::OutOfOrder { expected });
        }
        Ok(None)
    }

    /// Whether the producer is known, and the batch is its next or a retry.
    pub fn follows_on(&self, batch: &BatchHeader, log_end: Offset) -> bool {
        self.0.contains_key(&batch.producer_id) && self.check(batch, log_end).is_ok()
    }

    pub fn record(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.producer_id.0 < 0 || batch.is_control() {
            return;
        }
        if self.0.len() >= PARTITION_PRODUCERS && !self.0.contains_key(&batch.producer_id) {
            self.forget_idlest();
        }
        let producer = self.0.entry(batch.producer_id).or_default();
        if producer.epoch != batch.producer_epoch {
            producer.batches.clear();
        }
        let earlier = producer.batches.partition_point(|it| it.leader_epoch < batch.leader_epoch);
        if producer.batches.len() - earlier == PRODUCER_BATCHES {
            producer.batches.remove(earlier);
            producer.batches[earlier].follows_forgotten = true;
        } else if producer.batches.len() == PRODUCER_LEADER_EPOCHS * PRODUCER_BATCHES {
            producer.batches.remove(0);
        }
        producer.epoch = batch.producer_epoch;
        producer.last_append_ms = now_ms;
        producer.batches.push(Remembered {
            base_sequence: batch.base_sequence,
            last_offset_delta: batch.last_offset_delta,
            leader_epoch: batch.leader_epoch,
            follows_forgotten: false,
            base_offset: batch.base_offset,
            max_timestamp: batch.max_timestamp,
        });
    }

    /// Forgets an eighth at once, which keeps the cost per new producer constant.
    fn forget_idlest(&mut self) {
        let mut by_age: Vec<_> = (self.0.iter())
            .map(|(&id, producer)| (producer.batches.last().map(|last| last.base_offset), id))
            .collect();
        for (_, id) in by_age.select_nth_unstable(PARTITION_PRODUCERS / 8).0 {
            self.0.remove(id);
        }
    }

    pub fn active(&self) -> impl Iterator<Item = ActiveProducer> {
        self.0.iter().filter_map(|(&id, producer)| {
            let last = producer.batches.last()?;
            let last_sequence = last.last_sequence();
            let (epoch, last_timestamp) = (producer.epoch, last.max_timestamp);
            Some(ActiveProducer {
                epoch,
                last_sequence,
                last_timestamp,
                ..ActiveProducer::without_batches(id)
            })
        })
    }

    /// The base offset of each producer's last batch.
    pub fn last_batches(&self) -> impl Iterator<Item = Offset> {
        self.0.values().filter_map(|producer| Some(producer.batches.last()?.base_offset))
    }

    pub fn forget_idle_since(&mut self, cutoff_ms: i64) {
        self.0.retain(|_, producer| producer.last_append_ms >= cutoff_ms);
    }

    /// Rolls each producer back to before its first batch at or after `end`. One whose
    /// batch before that is not remembered is forgotten, since its true sequence is not known.
    pub fn truncate(&mut self, end: Offset) {
        self.0.retain(|_, producer| {
            let kept = producer.batches.partition_point(|batch| batch.base_offset < end);
            let first_cut = producer.batches.drain(kept..).next();
            kept > 0 && first_cut.is_none_or(|cut| !cut.follows_forgotten)
        });
    }
}

#[cfg(test)]
mod tests {
    use corelog_wire::batch::{Batch, BatchBuilder};
    use corelog_wire::compression::Compression;

    use super::*;

    fn batch(producer: i64, epoch: i16, sequence: i32, offset: i64) -> BatchHeader {
        let mut builder =
            BatchBuilder::new(Compression::None).producer(ProducerId(producer), epoch, sequence);
        builder.push(0, None, None, &[]);
        BatchHeader {
            base_offset: Offset(offset),
            ..Batch::parse(builder.finish()).unwrap().header
        }
    }

    fn original(producers: &Producers, sequence: i32) -> Result<Option<i64>, SequenceError> {
        let found = producers.check(&batch(1, 0, sequence, 0), Offset(100))?;
        Ok(found.map(|original| original.base_offset.0))
    }

    #[test]
    fn the_last_five_batches_are_known_again_and_truncation_rolls_them_back() {
        let mut producers = Producers::default();
        (0..6).for_each(|n| producers.record(&batch(1, 0, n, 10 + i64::from(n)), 0));
        assert_eq!(original(&producers, 0), Err(SequenceError::OutOfOrder { expected: 6 }));
        assert_eq!(original(&producers, 1), Ok(Some(11)));
        assert_eq!(original(&producers, 6), Ok(None));
        producers.truncate(Offset(14));
        assert_eq!(original(&producers, 3), Ok(Some(13)));
        assert_eq!(original(&producers, 4), Ok(None));
        assert_eq!(original(&producers, 5), Err(SequenceError::OutOfOrder { expected: 4 }));
    }

    #[test]
    fn after_a_truncation_the_next_sequence_follows_the_last_batch_that_was_kept() {
        let mut producers = Producers::default();
        // A follower can be given a log whose sequences have a gap.
        producers.record(&batch(1, 0, 3, 10), 0);
        producers.record(&batch(1, 0, 9, 11), 0);
        producers.truncate(Offset(11));
        assert_eq!(original(&producers, 9), Err(SequenceError::OutOfOrder { expected: 4 }));
    }

    #[test]
    fn the_last_batches_of_earlier_leaders_outlast_those_of_later_ones() {
        let mut producers = Producers::default();
        for n in 0..80 {
            let leader_epoch = LeaderEpoch(n / 20);
            producers.record(&BatchHeader { leader_epoch, ..batch(1, 0, n, n.into()) }, 0);
        }
        let known = (0..80).filter(|&n| original(&producers, n) == Ok(Some(n.into())));
        assert!(known.eq((35..40).chain(55..60).chain(75..80)));
        producers.truncate(Offset(58));
        assert_eq!(original(&producers, 59), Err(SequenceError::OutOfOrder { expected: 58 }));
        producers.truncate(Offset(50));
        assert!(producers.0.is_empty(), "it would expect sequence 40, and double what follows");
    }

    #[test]
    fn sequences_wrap_and_a_new_epoch_fences_the_old() {
        let mut producers = Producers::default();
        producers.record(&batch(1, 0, i32::MAX, 10), 0);
        assert_eq!(original(&producers, 0), Ok(None));
        producers.record(&batch(1, 1, 0, 11), 0);
        assert_eq!(original(&producers, 1), Err(SequenceError::StaleEpoch { latest: 1 }));
    }

    #[test]
    fn the_table_is_bounded_and_keeps_the_busy() {
        let mut producers = Producers::default();
        for n in 0..3 * PARTITION_PRODUCERS as i64 {
            producers.record(&batch(2 + n, 0, 0, 2 * n), n);
            producers.record(&batch(1, 0, n as i32, 2 * n + 1), n);
            assert!(producers.0.len() <= PARTITION_PRODUCERS);
            assert_eq!(producers.0[&ProducerId(1)].batches.len(), (n as usize + 1).min(5));
        }
        producers.forget_idle_since(3 * PARTITION_PRODUCERS as i64 - 1);
        assert_eq!(producers.0.len(), 2);
    }
}
