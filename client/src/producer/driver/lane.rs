//! What the driver keeps for one partition, and the words in which its failures are told.

use corelog_wire::NodeId;
use tokio::time::Instant;
use uuid::Uuid;

use crate::cluster::Backoff;
use crate::producer::batch::Batch;
use crate::producer::intake::Intake;
use crate::producer::sequencer::{Fate, Sequencer};
use crate::{Error, ErrorKind};

/// Which of the driver's lists has the lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaits {
    Nothing,
    Pause,
    Id,
    Leader,
}

/// A batch that has lingered enough, and may still be open.
#[derive(Clone, Copy)]
pub(super) struct Ripe {
    pub number: u64,
    pub deadline: Instant,
}

pub(super) struct Lane {
    pub sequencer: Sequencer<Batch>,
    pub ripe: Option<Ripe>,
    pub awaits: Awaits,
    /// Where its latest attempt went.
    pub node: Option<NodeId>,
    /// The number of that connection, among those to `node`.
    pub connection: u64,
    pub topic_id: Uuid,
    pub backoff: Backoff,
    /// The latest failure, with no success since.
    pub cause: Option<Error>,
    pub last_used: Instant,
}

impl Lane {
    pub fn new(intake: &Intake, now: Instant) -> Lane {
        Lane {
            sequencer: match intake.settings.is_idempotent() {
                true => Sequencer::idempotent(),
                false => Sequencer::unnumbered(),
            },
            ripe: None,
            awaits: Awaits::Nothing,
            node: None,
            connection: 0,
            topic_id: Uuid::nil(),
            backoff: Backoff::default(),
            cause: None,
            last_used: now,
        }
    }

    pub fn wants_to_send(&self, now: Instant) -> bool {
        self.sequencer.has_room(now) && (self.ripe.is_some() || self.sequencer.has_unsent())
    }

    pub fn is_idle(&self) -> bool {
        self.sequencer.is_empty()
            && !self.sequencer.has_in_flight()
            && self.ripe.is_none()
            && self.awaits == Awaits::Nothing
    }

    /// Notes which life of the topic its batches go to.
    pub fn aim_at(&mut self, topic_id: Uuid, intake: &Intake) {
        if std::mem::replace(&mut self.topic_id, topic_id) != topic_id {
            self.sequencer.change_log();
            self.settle(intake);
        }
    }

    /// Has its batches stamped for the producer's transaction, unless that can no longer commit.
    pub fn enter_transaction(&mut self, intake: &Intake) -> Result<(), Error> {
        let transaction = intake.lock().batches.transaction.clone();
        let transaction = transaction.expect("the producer is transactional");
        transaction.failure.map_or(Ok(()), Err)?;
        if self.sequencer.enter(transaction.first) {
            return Ok(());
        }
        let cause = self.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let text = format!("a partition has lost track of the transaction's records{cause}");
        Err(Error::new(ErrorKind::Abortable, text))
    }

    /// Settles what an answer has decided.
    pub fn settle(&mut self, intake: &Intake) {
        self.settle_with(intake, |batch| {
            let partition = &batch.origin.receipt.partition;
            let text = format!("{partition}: the broker can no longer tell whether a retry is new");
            Error::new(ErrorKind::Timeout, text)
        });
    }

    /// Fails the batches that have run out of time.
    pub fn expire(&mut self, now: Instant, intake: &Intake) {
        self.sequencer.give_up(|batch| batch.deadline <= now);
        let (timeout, cause) = (intake.settings.delivery_timeout, self.cause.clone());
        self.settle_with(intake, |batch| {
            let partition = &batch.origin.receipt.partition;
            let cause = cause.as_ref().map_or("no answer".to_owned(), Error::to_string);
            let text = format!("{partition}: not acknowledged within {timeout:?}: {cause}");
            Error::new(ErrorKind::Timeout, text)
        });
    }

    pub fn fail(&mut self, cause: &Error, intake: &Intake) {
        self.sequencer.give_up(|_| true);
        self.settle_with(intake, |_| cause.clone());
    }

    fn settle_with(&mut self, intake: &Intake, cause: impl Fn(&Batch) -> Error) {
        for (batch, fate) in self.sequencer.take_settled() {
            let outcome = match fate {
                Fate::Written(placed) => Ok(placed),
                Fate::Unwritten | Fate::Unknown => Err(failure(cause(&batch), fate)),
            };
            intake.settle(batch, outcome);
        }
    }
}

pub(super) fn failure(error: Error, fate: Fate) -> Error {
    match fate {
        Fate::Unwritten => error,
        _ => error.context("may have been written").in_doubt(),
    }
}
