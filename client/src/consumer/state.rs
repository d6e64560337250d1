//! What the application's side of a consumer and its background tasks share.
//!
//! Everything for the application goes through one queue in order, so an error or a jump comes after
//! the records before it. The lock is taken once for a run of records, and never across an await.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, watch};
use tokio::time::Instant;

use super::aborted::Aborted;
use super::builder::Settings;
use super::commits::Queued;
use super::invalid;
use super::limits::MISSING_TOPIC_GRACE;
use super::progress::{Next, Phase, Place, Progress, Stamp, Trouble};
use super::rebalance::RebalanceKind;
use crate::cluster::{Backoff, Cluster};
use crate::{Error, ErrorKind, Position, TopicPartition};

pub(super) struct Shared {
    pub cluster: Cluster,
    pub settings: Settings,
    pub commits: mpsc::Sender<Queued>,
    /// Has the application look at the state before its next record.
    pub attention: AtomicBool,
    /// Tells the member that a step has been finished or the subscription has changed.
    pub member: Notify,
    /// Has the member leave, because the listener has failed.
    pub resign: Notify,
    state: Mutex<State>,
}

/// Consecutive whole batches of one partition. With no bytes it only moves the position.
pub(super) struct Run {
    pub from: Place,
    pub bytes: Bytes,
    pub aborted: Aborted,
    /// Shared by the runs of one response. The leader is asked for more when the last is dropped.
    pub _room: Option<Arc<OwnedSemaphorePermit>>,
}

pub(super) enum Item {
    Run(Run),
    /// The partition's trouble, if it still has it by then.
    Trouble,
    /// The log is not what it was: reading goes on at this place.
    Break(Error, Place),
}

/// The member's side of the state.
#[derive(Default)]
pub(super) struct Membership {
    /// The generation or member epoch, and the member id. `None` while not in the group.
    pub identity: Option<(i32, Arc<str>)>,
    /// Sorted. Empty unless the consumer has subscribed.
    pub topics: Arc<[Arc<str>]>,
    /// The member adds none while any is open, but for a loss, which replaces them.
    pub steps: VecDeque<(RebalanceKind, Vec<TopicPartition>)>,
    /// Names the step that has begun and not finished.
    pub running: Option<Stamp>,
    /// From a loss until a poll has seen its step finish. No commit succeeds meanwhile.
    pub is_lost: bool,
    /// When the member first asked for a poll that has not come yet.
    pub unpolled_since: Option<Instant>,
}

impl Membership {
    pub fn has_open_steps(&self) -> bool {
        self.running.is_some() || !self.steps.is_empty()
    }

    /// Refuses a `Rebalance` that has outlived its step: the partitions may have changed hands since.
    pub fn check_running(&self, step: Stamp) -> Result<(), Error> {
        match self.running == Some(step) {
            true => Ok(()),
            false => Err(invalid("a Rebalance cannot be used after its listener has finished")),
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub partitions: BTreeMap<TopicPartition, Progress>,
    /// Bounded by the responses that each leader may have out, and one trouble for each partition.
    pub queue: VecDeque<(TopicPartition, Stamp, Item)>,
    pub group: Membership,
    pub is_commit_due: bool,
    /// The latest error that concerns no one partition. The next poll reports it.
    pub error: Option<Error>,
    /// Every poll reports it.
    pub fatal: Option<Error>,
    pub waker: Option<Waker>,
    /// Marked whenever what is to be fetched or looked up changes, other than by a fetch's records.
    pub plan: watch::Sender<()>,
}

impl Shared {
    pub fn new(cluster: Cluster, settings: Settings, commits: mpsc::Sender<Queued>) -> Shared {
        let (attention, member, resign, state) = Default::default();
        Shared { cluster, settings, commits, attention, member, resign, state }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Changes the state, and has the application look at it before its next record.
    pub fn alert<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state);
        self.attention.store(true, Ordering::Relaxed);
        state.wake();
        result
    }

    pub fn group(&self) -> Result<&Arc<str>, Error> {
        self.settings.group.as_ref().ok_or_else(|| invalid("the consumer has no group"))
    }

    pub fn check_position(&self, named: &TopicPartition, position: Position) -> Result<(), Error> {
        match position {
            Position::Offset(offset @ ..0) => {
                Err(invalid(format_args!("{named}: the offset {offset} is negative")))
            }
            Position::Committed => self.group().map(drop).map_err(|error| error.context(named)),
            _ => Ok(()),
        }
    }

    pub fn seek(&self, partition: &TopicPartition, position: Position) -> Result<(), Error> {
        self.check_position(partition, position)?;
        self.change(partition, |progress| progress.seek(position))
    }

    /// Changes a partition that the application owns.
    pub fn change(
        &self,
        partition: &TopicPartition,
        change: impl FnOnce(&mut Progress),
    ) -> Result<(), Error> {
        self.alert(|state| {
            change(state.owned(partition)?);
            state.replan();
            Ok(())
        })
    }

    /// How long failures like this one are retried before the application hears of them.
    pub fn patience(&self, error: &Error) -> Duration {
        match error.kind() {
            ErrorKind::NotFound => MISSING_TOPIC_GRACE,
            _ if error.is_retriable() => self.cluster.request_timeout(),
            _ => Duration::ZERO,
        }
    }

    /// Notes the failure of an attempt that began at `began`. The partition is looked up again
    /// after a pause.
    pub fn fail(&self, state: &mut State, named: &TopicPartition, error: Error, began: Instant) {
        let Some(progress) = state.partitions.get_mut(named) else { return };
        tracing::debug!("{named}: {error}");
        let (now, patience) = (Instant::now(), self.patience(&error));
        let trouble = progress.trouble.get_or_insert_with(|| Trouble {
            error: error.clone(),
            since: began,
            untold_since: began,
            is_queued: false,
            backoff: Backoff::default(),
        });
        trouble.error = error;
        progress.leader.node = None;
        let retry_at = *progress.not_before.insert(now + trouble.backoff.next_pause());
        if !trouble.is_queued && retry_at >= trouble.untold_since + patience {
            trouble.is_queued = true;
            state.push(named, Item::Trouble);
        }
        state.replan();
    }
}

impl State {
    pub fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn listener_failure(&self) -> Option<&Error> {
        self.fatal.as_ref().filter(|error| error.kind() == ErrorKind::Listener)
    }

    pub fn replan(&self) {
        self.plan.send_replace(());
    }

    pub fn current(&mut self, partition: &TopicPartition, stamp: Stamp) -> Option<&mut Progress> {
        self.partitions.get_mut(partition).filter(|progress| progress.stamp == stamp)
    }

    pub fn owned(&mut self, partition: &TopicPartition) -> Result<&mut Progress, Error> {
        let kind = match self.group.topics.is_empty() {
            true => ErrorKind::InvalidInput,
            false => ErrorKind::Rebalanced,
        };
        let progress = self.partitions.get_mut(partition);
        progress.filter(|progress| progress.phase != Phase::Offered).ok_or_else(|| {
            Error::new(kind, format_args!("{partition} is not assigned to this consumer"))
        })
    }

    pub fn push(&mut self, partition: &TopicPartition, item: Item) {
        self.queue.push_back((partition.clone(), self.partitions[partition].stamp, item));
        self.wake();
    }

    /// Sets where fetching goes on, once a lookup has found it.
    pub fn found(&mut self, partition: &TopicPartition, from: Place) {
        let progress = self.partitions.get_mut(partition).expect("the caller has seen it");
        progress.next = Next::At(from);
        match progress.given {
            None => progress.given = Some(from),
            Some(_) => {
                let (bytes, aborted) = (Bytes::new(), Aborted::default());
                self.push(partition, Item::Run(Run { from, bytes, aborted, _room: None }));
            }
        }
        self.wake();
    }

    /// Whether [`pop`](Self::pop) would begin with a run.
    pub fn has_run_next(&self) -> bool {
        self.queue.front().is_some_and(|(partition, stamp, item)| {
            let is_current = self.partitions.get(partition).is_some_and(|it| it.stamp == *stamp);
            is_current && matches!(item, Item::Run(_))
        })
    }

    /// The next run or error in the queue that still counts.
    pub fn pop(&mut self) -> Result<Option<(TopicPartition, Stamp, Run)>, Error> {
        while let Some((partition, stamp, item)) = self.queue.pop_front() {
            let Some(progress) = self.current(&partition, stamp) else { continue };
            match item {
                Item::Run(run) => return Ok(Some((partition, stamp, run))),
                Item::Trouble => self.report_trouble(&partition)?,
                Item::Break(error, place) => {
                    progress.given = Some(place);
                    return Err(error);
                }
            }
        }
        Ok(None)
    }

    /// Fails with the partition's trouble, if that is still to be told. An outage is told once, not
    /// once for each partition.
    pub fn report_trouble(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        let trouble = self.partitions.get_mut(partition).and_then(|it| it.trouble.as_mut());
        let Some(trouble) = trouble.filter(|trouble| trouble.is_queued) else { return Ok(()) };
        let (error, now) = (trouble.error.clone(), Instant::now());
        let tell = |trouble: &mut Trouble| (trouble.is_queued, trouble.untold_since) = (false, now);
        tell(trouble);
        if error.is_retriable() {
            let troubles = self.partitions.values_mut().filter_map(|it| it.trouble.as_mut());
            troubles.filter(|trouble| trouble.error.is_retriable()).for_each(tell);
        }
        Err(error)
    }

    pub fn is_fetched_to_end(&self) -> bool {
        let is_done = |progress: &Progress| progress.is_paused || progress.is_fetched_to_end();
        !self.partitions.is_empty() && self.partitions.values().all(is_done)
    }
}
