//! Decides what becomes of one batch when its turn has come: it enters the log, is known as a retry,
//! or is refused. Offsets and leader epochs never go back along a log.

use corelog_wire::Offset;
use corelog_wire::batch::{BatchHeader, Marker};

use super::append::{Ack, Append, AppendError, Appended, Placement, Ticket, Waiter};
use super::partition::Partition;
use crate::log::producers::Remembered;

impl Append {
    /// A follower takes what its leader took, whatever the setting is now.
    fn is_larger_than_segment(&self) -> bool {
        matches!(self.placement, Placement::Next(_))
            && self.batch.header.size_bytes as u64 > self.rules.segment_bytes
    }
}

impl Partition {
    /// Refuses an append for a reason that may pass.
    pub(super) fn turn_away(&mut self, append: &Append, ticket: Ticket, error: AppendError) {
        if matches!(append.placement, Placement::Next(_)) {
            self.turned_away.note(&append.batch.header, error);
        }
        ticket.answer(Err(error));
    }

    pub(super) fn must_roll_for(&self, append: &Append, now_ms: i64) -> bool {
        let (size, rules) = (self.log.end().position, &append.rules);
        size > 0
            && !append.is_larger_than_segment()
            && (size + append.batch.header.size_bytes as u64 > rules.segment_bytes
                || now_ms.saturating_sub(self.log.first_append_ms) > rules.segment_ms)
    }

    pub(super) fn admit(&mut self, append: Append, ticket: Ticket, now_ms: i64) {
        let (ack, flush_messages) = (append.ack, append.rules.flush_messages);
        let is_copy = matches!(append.placement, Placement::AsGiven);
        self.note_progress();
        let (end, appended) = match self.place(append, now_ms) {
            Ok(placed) => placed,
            Err(error) => {
                if is_copy {
                    self.note_refusal();
                }
                return ticket.answer(Err(error));
            }
        };
        let bounds = self.bounds();
        let is_relaxed = ((end - bounds.durable_end).max(0) as u64) < flush_messages
            && (ack == Ack::Synced || self.replicated.is_none());
        // With no replica to wait for, the append still waits for any that joins before its sync.
        let (waiters, reached) = match ack {
            Ack::Replicated => (&mut self.awaiting_replicas, bounds.high_watermark),
            Ack::Synced => (&mut self.awaiting_sync, bounds.durable_end),
        };
        if is_relaxed || end <= reached {
            ticket.answer(Ok(appended));
        } else {
            // Only a retry can end before a batch that is waiting already.
            let place = waiters.partition_point(|waiter| waiter.end <= end);
            waiters.insert(place, Waiter { end, ticket, appended });
        }
    }

    /// The original, if the batch is a retry.
    fn check_records(
        &mut self,
        batch: &BatchHeader,
        transaction: Option<u64>,
    ) -> Result<Option<Remembered>, AppendError> {
        let (log, log_end) = (&self.log, self.log.end().offset);
        log.transactions.check_epoch(batch)?;
        self.turned_away.check(batch, || log.producers.follows_on(batch, log_end))?;
        let original = log.producers.check(batch, log_end);
        if !matches!(original, Ok(Some(_)))
            && let Err(error) = log.transactions.check(batch, transaction)
        {
            self.turned_away.note(batch, error.into());
            return Err(error.into());
        }
        Ok(original?)
    }

    /// Puts the batch in the log, or finds its original. Returns the offset after it.
    fn place(&mut self, append: Append, now_ms: i64) -> Result<(Offset, Appended), AppendError> {
        if append.is_larger_than_segment() {
            return Err(AppendError::LargerThanSegment);
        }
        let Append { mut batch, placement, transaction, .. } = append;
        let (header, log_start, log_end) =
            (&mut batch.header, self.log.start(), self.log.end().offset);
        if let Placement::Next(epoch) = placement {
            if let Some(marker) = Marker::parse(header, &batch.body) {
                // The one that is there may not be replicated yet.
                if !self.log.transactions.wants(&marker)? {
                    let appended = Appended { base_offset: log_end, max_timestamp: -1, log_start };
                    return Ok((log_end, appended));
                }
            } else if let Some(original) = self.check_records(header, transaction)? {
                let (base_offset, max_timestamp) = (original.base_offset, original.max_timestamp);
                return Ok((
                    original.end_offset(),
                    Appended { base_offset, max_timestamp, log_start },
                ));
            }
            (header.base_offset, header.leader_epoch) = (log_end, epoch);
        } else if self.following.has_refused {
            return Err(AppendError::BehindLog);
        }
        if header.base_offset < log_end || Some(header.leader_epoch) < self.log.epochs.latest() {
            return Err(AppendError::BehindLog);
        }
        self.log.apply(header, &batch.body, now_ms);
        let (base_offset, max_timestamp) = (header.base_offset, header.max_timestamp);
        self.tail.push(batch);
        Ok((self.log.end().offset, Appended { base_offset, max_timestamp, log_start }))
    }
}
