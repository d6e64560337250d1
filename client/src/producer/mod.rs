//! The producer. Senders write records into open batches (`intake`, `accumulator`); one task
//! (`driver`) takes the batches to their leaders, in the order that each partition's `sequencer` allows.

mod accumulator;
mod batch;
mod delivery;
mod driver;
mod intake;
mod limits;
mod lines;
mod memory;
mod partitioning;
mod record;
mod sequencer;
mod settings;
mod transaction;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

pub use delivery::{Delivery, Sent};
use driver::Driver;
use intake::{Intake, Refusal};
pub use partitioning::{Partitioner, Partitioning, Placement};
pub use record::{RawRecord, Record, SendError};
use settings::Settings;
pub use settings::{Acks, Compression, ProducerBuilder};
pub use transaction::TransactionalProducer;

use crate::cluster::Cluster;
use crate::{Encode, Error};

/// Sends records. By default each is written once, and a partition's are written in the order in
/// which they were enqueued, through broken connections, restarts and changes of leader.
///
/// Clones share their batches, memory and connections. When the last is dropped, what was enqueued
/// is still sent while the runtime lives, but only [`close`](Self::close) waits for that.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// # let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
/// use corelog_client::{Client, Record};
///
/// let producer = Client::connect(address).await?.producer().create_topics(true).build()?;
/// let sent = producer.send(Record::new("greetings", "hello").key("ann")).await?;
/// assert_eq!(sent.offset(), Some(0));
/// producer.close().await?;
/// # Ok::<(), corelog_client::Error>(()) }).unwrap();
/// ```
pub struct Producer {
    handle: Arc<Handle>,
    /// The failed records that this clone's flushes need not report. Each clone has its own count,
    /// or one task's flush would take the error that another's is owed.
    seen_losses: AtomicU64,
}

impl Clone for Producer {
    fn clone(&self) -> Producer {
        let reported = self.intake().lock().batches.losses.reported;
        Producer { handle: self.handle.clone(), seen_losses: AtomicU64::new(reported) }
    }
}

/// Closes the intake when the last clone is dropped.
struct Handle(Arc<Intake>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Producer {
    fn start(cluster: Cluster, settings: Settings, runtime: &tokio::runtime::Handle) -> Producer {
        let intake = Arc::new(Intake::new(cluster, settings));
        runtime.spawn(Driver::new(intake.clone()).run());
        Producer { handle: Arc::new(Handle(intake)), seen_losses: AtomicU64::new(0) }
    }

    fn intake(&self) -> &Intake {
        &self.handle.0
    }

    /// Adds a record to its partition's batch. It waits only for memory, and for the metadata of a
    /// topic that is new to the producer. If it is cancelled, the record has not been added.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
    /// # let client = corelog_client::Client::connect(address).await?;
    /// # let producer = client.producer().create_topics(true).build()?;
    /// use corelog_client::{ErrorKind, Record};
    ///
    /// let first = producer.enqueue(Record::new("steps", "one").partition(0)).await?;
    /// let second = producer.enqueue(Record::new("steps", "two").partition(0)).await?;
    /// assert_eq!((first.await?.offset(), second.await?.offset()), (Some(0), Some(1)));
    ///
    /// let refused = producer.enqueue(Record::new("steps", vec![0; 2 << 20])).await.unwrap_err();
    /// assert_eq!(refused.kind(), ErrorKind::TooLarge);
    /// assert_eq!(refused.into_record().value.len(), 2 << 20);
    /// # Ok::<(), corelog_client::Error>(()) }).unwrap();
    /// ```
    pub async fn enqueue<'a, K: Encode, V: Encode>(
        &self,
        mut record: Record<'a, K, V>,
    ) -> Result<Delivery, SendError<Record<'a, K, V>>> {
        let enqueued = self.intake().enqueue(&mut record).await;
        enqueued.map_err(|refusal| SendError::new(Error::from(refusal), record))
    }

    /// Enqueues a record and waits for its acknowledgement. If it is cancelled, the record may still be sent.
    pub async fn send<'a, K: Encode, V: Encode>(
        &self,
        mut record: Record<'a, K, V>,
    ) -> Result<Sent, SendError<Record<'a, K, V>>> {
        let outcome = match self.intake().enqueue(&mut record).await {
            Ok(delivery) => delivery.outcome().await,
            Err(refusal) => Err(Error::from(refusal)),
        };
        outcome.map_err(|failure| SendError::new(failure, record))
    }

    /// Enqueues the records in order, sends them without lingering, and returns the outcome of each.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
    /// # let client = corelog_client::Client::connect(address).await?;
    /// # let producer = client.producer().create_topics(true).build()?;
    /// use corelog_client::Record;
    ///
    /// let records = ["a", "b", "c"].map(|letter| Record::new("letters", letter).key("latin"));
    /// for (outcome, offset) in producer.send_all(records).await.into_iter().zip(0..) {
    ///     assert_eq!(outcome?.offset(), Some(offset));
    /// }
    /// # Ok::<(), corelog_client::Error>(()) }).unwrap();
    /// ```
    pub async fn send_all<'a, K: Encode, V: Encode>(
        &self,
        records: impl IntoIterator<Item = Record<'a, K, V>>,
    ) -> Vec<Result<Sent, SendError<Record<'a, K, V>>>> {
        let mut enqueued = Vec::new();
        let mut dead_ends: HashMap<_, Error> = HashMap::default();
        for mut record in records {
            let destination = |record: &Record<'a, K, V>| (record.topic.clone(), record.partition);
            let known = (!dead_ends.is_empty()).then(|| dead_ends.get(&destination(&record)));
            let delivery = match known.flatten() {
                Some(error) => Err(error.clone()),
                None => self.intake().enqueue(&mut record).await.map_err(|refusal| {
                    if let Refusal::Destination(error) = &refusal {
                        dead_ends.insert(destination(&record), error.clone());
                    }
                    Error::from(refusal)
                }),
            };
            enqueued.push((delivery, record));
        }
        self.intake().change(|accumulator| accumulator.batches.stop_lingering());
        let mut outcomes = Vec::with_capacity(enqueued.len());
        for (delivery, record) in enqueued {
            let outcome = match delivery {
                Ok(delivery) => delivery.outcome().await,
                Err(error) => Err(error),
            };
            outcomes.push(outcome.map_err(|failure| SendError::new(failure, record)));
        }
        outcomes
    }

    /// Sends what has been enqueued without lingering, and waits until all of it is acknowledged or
    /// has failed. It is an error if records have failed that neither a [`Delivery`] nor an earlier
    /// flush of this clone has reported, whichever clone enqueued them.
    pub async fn flush(&self) -> Result<(), Error> {
        let (intake, seen) = (self.intake(), self.seen_losses.load(Ordering::Relaxed));
        let opened = intake.change(|accumulator| {
            accumulator.batches.stop_lingering();
            accumulator.batches.opened
        });
        loop {
            let progress = intake.progress.notified();
            if intake.lock().batches.unsettled.first().is_none_or(|&oldest| oldest >= opened) {
                let losses = &mut intake.lock().batches.losses;
                let report = losses.report(seen);
                self.seen_losses.store(losses.reported, Ordering::Relaxed);
                return report;
            }
            progress.await;
        }
    }

    /// Refuses further records, from any clone, and [flushes](Self::flush).
    pub async fn close(&self) -> Result<(), Error> {
        self.intake().close();
        self.flush().await
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Producer").field(&self.intake().settings).finish()
    }
}
