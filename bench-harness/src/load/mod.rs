//! The producers and consumers, and the state that they share on the generator's one thread.
//!
//! No borrow of that state is held across an `await`. The first failure of any task ends the run.

mod batches;
mod consumer;
mod lane;
mod producer;
mod producers;
mod routes;
mod schedule;
mod takeover;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use corelog_client::Position;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use producers::{Pacing, Producers};
pub use takeover::Takeover;

use crate::check::Ledger;
use crate::clock::{Clock, nanos};
use crate::failure::Failure;
use crate::limits::{POLL, WATERMARK_WAIT};
use crate::measure::Meter;
use crate::outcome::Check;
use crate::topic::RunTopic;

pub struct Load {
    pub topic: RunTopic,
    pub clock: Clock,
    pub ledger: RefCell<Ledger>,
    pub meter: RefCell<Meter>,
    /// Whether records past the ledger's end may be another client's. A probe always may.
    pub allows_later_writes: Cell<bool>,
    /// Wakes consumers, which may be waiting for a leader that is frozen.
    pub leaders_moved: Rc<Notify>,
    failure: RefCell<Option<Failure>>,
    next_serial: Cell<u64>,
    is_consumed: Cell<bool>,
    /// Wakes producers that wait for the consumers.
    caught_up: Notify,
}

/// Dropping this stops the consumers.
pub struct Consumers {
    _tasks: JoinSet<()>,
}

impl Load {
    pub fn new(topic: RunTopic, ledger: Ledger) -> Rc<Load> {
        Rc::new(Load {
            topic,
            clock: Clock::start(),
            ledger: RefCell::new(ledger),
            meter: RefCell::default(),
            allows_later_writes: Cell::new(false),
            leaders_moved: Rc::default(),
            failure: RefCell::new(None),
            next_serial: Cell::new(0),
            is_consumed: Cell::new(false),
            caught_up: Notify::new(),
        })
    }

    fn fail(&self, failure: Failure) {
        self.failure.borrow_mut().get_or_insert(failure);
    }

    pub fn health(&self) -> Result<(), Failure> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Starts as many consumers as the ledger has readers.
    pub fn consume(self: &Rc<Load>, readers: usize) -> Consumers {
        self.is_consumed.set(true);
        let mut tasks = JoinSet::new();
        for reader in 0..readers {
            let load = self.clone();
            tasks.spawn_local(async move { load.fail(consumer::run(&load, reader).await) });
        }
        Consumers { _tasks: tasks }
    }

    /// With the producers stopped and the consumers running, waits until the whole log has been read,
    /// and gives the verdict.
    pub async fn settle(&self) -> Result<Check, Failure> {
        self.ledger.borrow().refuse_gaps(u64::MAX)?;
        let (topic, acknowledged) = (&self.topic, self.ledger.borrow().ends());
        let give_up = self.clock.now() + nanos(WATERMARK_WAIT.min(topic.patience.timeout));
        let ends = loop {
            let list = async || topic.offsets(0..topic.partitions, Position::End).await;
            let ends = topic.patience.retry(list).await?;
            self.health()?;
            match (0..ends.len()).find(|&index| ends[index] < acknowledged[index]) {
                None => break ends,
                Some(index) if self.clock.now() > give_up => {
                    return Err(log_ends_early(index, ends[index], acknowledged[index]));
                }
                Some(_) => tokio::time::sleep(topic.patience.pause).await,
            }
        };
        self.ledger.borrow_mut().expect_log_to(&ends);
        while !self.ledger.borrow().is_read_to(&ends) {
            self.health()?;
            tokio::time::sleep(POLL).await;
        }
        self.health()?;
        self.ledger.borrow().close()
    }
}

pub fn log_ends_early(partition: usize, end: i64, acknowledged_end: i64) -> Failure {
    let last = acknowledged_end - 1;
    let finding = format_args!("lost: the log ends there, but offset {last} was acknowledged");
    Failure::check(partition, end, finding)
}
