//! The transactional producer: a producer whose batches carry the coordinator's id and epoch.
//!
//! A transaction ends only when all its batches are settled, and the next has a new epoch. Once a
//! commit may have reached the coordinator, no abort is sent unless it has refused that commit.

mod coordinator;

use std::fmt;
use std::sync::atomic::AtomicU32;

use kafka_protocol::ResponseError;

pub(super) use coordinator::FIRST_PRODUCE_VERSION;
use coordinator::{Coordinator, Outcome};

use super::sequencer::Stamp;
use super::{Delivery, Producer, Record, SendError, Sent};
use crate::{Commit, Consumer, Encode, Error, ErrorKind};

/// What the driver knows of the transaction that is open, or that comes next.
#[derive(Clone)]
pub(super) struct Transaction {
    /// The stamp of its first batch in each partition.
    pub first: Stamp,
    /// Why it cannot be committed. Nothing more of it is sent then.
    pub failure: Option<Error>,
}

impl Transaction {
    /// Rules out a commit, and returns the first reason for that.
    pub fn fail(&mut self, cause: &Error) -> Error {
        let kind = match cause.kind() {
            ErrorKind::Fenced => ErrorKind::Fenced,
            _ => ErrorKind::Abortable,
        };
        let failure = || Error::new(kind, format!("the transaction cannot be committed: {cause}"));
        self.failure.get_or_insert_with(failure).clone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    Open,
    /// Another call sees this only if `add_offsets` was cancelled.
    AddingOffsets,
    Committing,
    Aborting,
}

/// Writes records and a group's offsets in transactions, one at a time. Consumers with
/// [`Isolation::ReadCommitted`](crate::Isolation::ReadCommitted) get all of a transaction or none.
///
/// A transaction that is open when this is dropped is aborted at its timeout, or when the next
/// producer with the same transactional id is built.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// # use corelog_client::*;
/// # let client = Client::connect(corelog_testbed::shared(corelog_testbed::Kind::Corelog).address()).await?;
/// # client.admin().create_topic(admin::NewTopic::new("transfers")).await?;
/// let mut producer = client.producer().build_transactional("teller-1").await?;
/// producer.begin()?;
/// producer.enqueue(Record::new("transfers", "-5").key("ann")).await?;
/// producer.enqueue(Record::new("transfers", "+5").key("bob")).await?;
/// producer.commit().await?;
/// # Ok::<(), corelog_client::Error>(()) }).unwrap();
/// ```
pub struct TransactionalProducer {
    producer: Producer,
    coordinator: Coordinator,
    phase: Phase,
    /// The number that this transaction's first batch has, if there is one.
    first_batch: u64,
    has_offsets: bool,
}

impl TransactionalProducer {
    pub(super) async fn start(producer: Producer, id: &str) -> Result<Self, Error> {
        let intake = producer.intake();
        let coordinator = Coordinator::new(intake.cluster.clone(), id);
        coordinator.check_support().await?;
        let first = coordinator.init(intake.settings.transaction_timeout).await?;
        intake.lock().batches.transaction = Some(Transaction { first, failure: None });
        Ok(Self { producer, coordinator, phase: Phase::Idle, first_batch: 0, has_offsets: false })
    }

    /// Opens a transaction. The broker hears of it with its first record or offset.
    pub fn begin(&mut self) -> Result<(), Error> {
        if self.phase != Phase::Idle {
            return Err(self.out_of_turn());
        }
        self.phase = Phase::Open;
        Ok(())
    }

    /// As [`Producer::enqueue`]. If the record fails, now or later, so does the commit.
    pub async fn enqueue<'a, K: Encode, V: Encode>(
        &self,
        mut record: Record<'a, K, V>,
    ) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        let enqueued = self.admit(&mut record).await;
        enqueued.map_err(|failure| SendError::new(failure, record))
    }

    /// As [`Producer::send`]. If the record fails, so does the commit.
    pub async fn send<'a, K: Encode, V: Encode>(
        &self,
        mut record: Record<'a, K, V>,
    ) -> Result<Sent, SendError<Record<'a, K, V>>> {
        let outcome = match self.admit(&mut record).await {
            Ok(delivery) => delivery.outcome().await,
            Err(failure) => Err(failure),
        };
        outcome.map_err(|failure| SendError::new(failure, record))
    }

    /// Has the transaction make these [`Commit`]s for the consumer's group. The consumer must have
    /// [`Commits::Manual`](crate::Commits::Manual), and a member must still own the partitions.
    ///
    /// If it fails or is cancelled, the transaction can only be aborted.
    pub async fn add_offsets(
        &mut self,
        consumer: &mut Consumer,
        offsets: impl IntoIterator<Item: Into<Commit>>,
    ) -> Result<(), Error> {
        self.check_open()?;
        let request = consumer.commit_in_transaction(offsets);
        let request = request.inspect_err(|cause| _ = self.fail(cause))?;
        if request.topics.is_empty() {
            return Ok(());
        }
        (self.phase, self.has_offsets) = (Phase::AddingOffsets, true);
        let first = self.with_transaction(|transaction| transaction.first);
        let added = self.coordinator.add_offsets(first, request).await;
        self.phase = Phase::Open;
        added.inspect_err(|cause| _ = self.fail(cause))
    }

    /// Waits for the transaction's records, and returns once its commit is durable.
    ///
    /// After [`ErrorKind::Abortable`], call [`abort`](Self::abort). After an error that
    /// [is retriable](Error::is_retriable), or if it is cancelled, the outcome is unknown: call it again.
    pub async fn commit(&mut self) -> Result<(), Error> {
        let is_repeated = self.phase == Phase::Committing;
        if !is_repeated {
            self.check_open()?;
            // The transaction has every failure, also those that a flush leaves to deliveries.
            _ = self.producer.flush().await;
            self.check_open()?;
            self.phase = Phase::Committing;
        }
        let attempts = AtomicU32::new(u32::from(is_repeated));
        let Err(error) = self.end(Outcome::Commit, &attempts).await else { return Ok(()) };

        use ErrorKind::{Abortable, Denied, Fenced};
        let is_aborted = matches!(error.response_error(), Some(ResponseError::InvalidTxnState));
        // These say nothing of what an earlier attempt did.
        let is_refused = matches!(error.kind(), Abortable | Denied | Fenced);
        if is_aborted || (is_refused && attempts.into_inner() <= 1) {
            self.phase = Phase::Open;
            return Err(self.fail(&error));
        }
        let error = error.context("the transaction may have been committed");
        Err(if error.is_retriable() { error } else { error.in_doubt() })
    }

    /// Fails the records that are not sent yet, and returns once the abort is durable. It can be
    /// called again after an error. It is refused while the outcome of a commit is unknown.
    pub async fn abort(&mut self) -> Result<(), Error> {
        if matches!(self.phase, Phase::Idle | Phase::Committing) {
            return Err(self.out_of_turn());
        }
        self.phase = Phase::Aborting;
        self.fail(&Error::new(ErrorKind::Abortable, "it is being aborted"));
        _ = self.producer.flush().await;
        self.end(Outcome::Abort, &AtomicU32::new(0)).await
    }

    async fn admit<K: Encode, V: Encode>(
        &self,
        record: &mut Record<'_, K, V>,
    ) -> Result<Delivery, Error> {
        self.check_open()?;
        let enqueued = self.producer.intake().enqueue(record).await;
        enqueued.map_err(Error::from).inspect_err(|cause| _ = self.fail(cause))
    }

    async fn end(&mut self, outcome: Outcome, attempts: &AtomicU32) -> Result<(), Error> {
        let opened = self.producer.intake().lock().batches.opened;
        let mut first = self.with_transaction(|transaction| transaction.first);
        // A coordinator refuses to commit a transaction that it has never heard of.
        if self.has_offsets || opened > self.first_batch {
            first = self.coordinator.end(first, outcome, attempts).await?;
        }
        self.with_transaction(|transaction| *transaction = Transaction { first, failure: None });
        (self.phase, self.first_batch, self.has_offsets) = (Phase::Idle, opened, false);
        Ok(())
    }

    fn with_transaction<T>(&self, act: impl FnOnce(&mut Transaction) -> T) -> T {
        let mut accumulator = self.producer.intake().lock();
        act(accumulator.batches.transaction.as_mut().expect("it was set at the start"))
    }

    fn fail(&self, cause: &Error) -> Error {
        self.with_transaction(|transaction| transaction.fail(cause))
    }

    fn check_open(&self) -> Result<(), Error> {
        match self.phase {
            Phase::Open => self.with_transaction(|it| it.failure.clone()).map_or(Ok(()), Err),
            Phase::AddingOffsets => {
                Err(self.fail(&Error::new(ErrorKind::Abortable, "add_offsets was cancelled")))
            }
            Phase::Idle | Phase::Committing | Phase::Aborting => Err(self.out_of_turn()),
        }
    }

    fn out_of_turn(&self) -> Error {
        let text = match self.phase {
            Phase::Idle => "no transaction is open: call begin first",
            Phase::Open | Phase::AddingOffsets => "a transaction is open: commit or abort it first",
            Phase::Committing => "the transaction may have been committed: call commit again",
            Phase::Aborting => "the transaction's abort has not finished: call abort again",
        };
        Error::new(ErrorKind::InvalidInput, text)
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer")
            .field("settings", &self.producer.intake().settings)
            .field("phase", &self.phase)
            .finish_non_exhaustive()
    }
}
