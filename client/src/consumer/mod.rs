//! The consumer. Background tasks look up, fetch, commit and keep the membership; the application's
//! polls decode records and run the steps of rebalances. They meet in `state`.

mod aborted;
mod builder;
mod commits;
mod fetcher;
mod group;
mod limits;
mod lookup;
mod polling;
mod progress;
mod reader;
mod rebalance;
mod received;
mod session;
mod state;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use builder::Settings;
pub use builder::{Assignor, Commits, ConsumerBuilder, GroupProtocol, Isolation, StartAt};
pub use commits::Commit;
use limits::{MAX_QUEUED_COMMITS, MAX_TOPIC_NAME_BYTES};
pub use polling::Records;
use polling::{AtEnd, Poller};
use progress::{Phase, Progress};
use rebalance::Listener;
pub use rebalance::{Rebalance, RebalanceKind};
pub use received::Received;
use state::Shared;

use crate::cluster::Cluster;
use crate::{Error, ErrorKind, Position, TopicPartition};

/// Reads records from the partitions that it is [assigned](Self::assign), or that its group gives it
/// after it has [subscribed](Self::subscribe).
///
/// Every `async` method but `close` is safe to cancel, and the consumer stays usable after an error
/// of any kind but `Fenced`, `Listener` and `Closed`.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// # use corelog_client::*;
/// # let client = Client::connect(corelog_testbed::shared(corelog_testbed::Kind::Corelog).address()).await?;
/// # client.admin().create_topic(admin::NewTopic::new("orders").partitions(1)).await?;
/// # client.producer().build()?.send(Record::new("orders", "two teas")).await?;
/// let mut consumer = client.consumer().group("kitchen").build()?;
/// consumer.subscribe(["orders"])?;
/// for record in consumer.poll().await? {
///     assert_eq!(record.value_as::<String>()?, "two teas");
/// }
/// // Commits what has been read, and leaves the group.
/// consumer.close().await?;
/// # Ok::<(), BoxError>(()) }).unwrap();
/// ```
pub struct Consumer {
    poller: Poller,
    source: Source,
    /// Dropping it ends them.
    _tasks: JoinSet<()>,
}

/// Where the partitions come from.
enum Source {
    Undecided,
    Application,
    /// The member leaves when the sender is dropped.
    Group(oneshot::Sender<()>, JoinHandle<()>),
}

impl Consumer {
    fn start(
        cluster: Cluster,
        settings: Settings,
        listener: Option<Listener>,
        runtime: Handle,
    ) -> Consumer {
        let (commits, queue) = mpsc::channel(MAX_QUEUED_COMMITS);
        let shared = Arc::new(Shared::new(cluster, settings, commits));
        let mut tasks = JoinSet::new();
        tasks.spawn_on(vital(&shared, lookup::run(shared.clone())), &runtime);
        if let Some(group) = shared.settings.group.clone() {
            tasks.spawn_on(vital(&shared, commits::run(shared.clone(), group, queue)), &runtime);
        }
        let poller = Poller::new(shared, listener, runtime);
        Consumer { poller, source: Source::Undecided, _tasks: tasks }
    }

    /// The shared state, with the position of the record given last.
    fn settled(&mut self) -> &Shared {
        self.poller.settle();
        &self.poller.shared
    }

    /// Joins the group, to read a share of these topics. A later call replaces the topics.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Error> {
        let shared = &self.poller.shared;
        let group = shared.group()?.clone();
        if matches!(self.source, Source::Application) {
            return Err(invalid("a consumer that has been assigned partitions cannot subscribe"));
        }
        let topics: BTreeSet<Arc<str>> = topics.into_iter().map(|it| it.as_ref().into()).collect();
        if topics.is_empty() {
            return Err(invalid("a subscription needs at least one topic"));
        }
        topics.iter().try_for_each(|topic| check_topic(topic))?;
        shared.lock().group.topics = topics.into_iter().collect();
        shared.member.notify_one();
        if matches!(self.source, Source::Undecided) {
            let (stay, leave) = oneshot::channel();
            let member = vital(shared, group::run(shared.clone(), group, leave));
            self.source = Source::Group(stay, self.poller.runtime.spawn(member));
        }
        Ok(())
    }

    /// Reads these partitions from these positions, in place of any others, without joining a group.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # use corelog_client::*;
    /// # let client = Client::connect(corelog_testbed::shared(corelog_testbed::Kind::Corelog).address()).await?;
    /// # client.admin().create_topic(admin::NewTopic::new("letters").partitions(1)).await?;
    /// # let producer = client.producer().build()?;
    /// # for value in ["a", "b", "c"] { producer.send(Record::new("letters", value)).await?; }
    /// let mut consumer = client.consumer().build()?;
    /// consumer.assign([(TopicPartition::new("letters", 0), Position::Offset(1))])?;
    /// let mut offsets = Vec::new();
    /// while let Some(records) = consumer.poll_to_end().await? {
    ///     offsets.extend(records.map(|record| record.offset()));
    /// }
    /// assert_eq!(offsets, [1, 2]);
    /// # Ok::<(), BoxError>(()) }).unwrap();
    /// ```
    pub fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> Result<(), Error> {
        if matches!(self.source, Source::Group(..)) {
            return Err(invalid("a consumer that has subscribed cannot be assigned partitions"));
        }
        let (shared, mut assigned) = (&self.poller.shared, BTreeMap::new());
        for (partition, position) in partitions {
            check_topic(&partition.topic)?;
            shared.check_position(&partition, position)?;
            if assigned.insert(partition.clone(), Progress::new(position, Phase::Owned)).is_some() {
                return Err(invalid(format_args!("{partition} is named twice")));
            }
        }
        shared.alert(|state| {
            state.partitions = assigned;
            state.queue.clear();
            state.replan();
        });
        self.source = Source::Application;
        Ok(())
    }

    fn poll_record(&mut self, context: &mut Context, at_end: AtEnd) -> Poll<Result<bool, Error>> {
        if matches!(self.source, Source::Undecided) {
            return Poll::Ready(Err(invalid("the consumer must first subscribe or be assigned")));
        }
        self.poller.poll_record(context, at_end)
    }

    #[inline]
    fn poll_one(&mut self, context: &mut Context) -> Poll<Result<Received, Error>> {
        if let Some(record) = self.poller.take_at_once() {
            return Poll::Ready(Ok(record));
        }
        ready!(self.poll_record(context, AtEnd::Wait))?;
        Poll::Ready(Ok(self.poller.take().expect("a record is ready")))
    }

    /// Waits until there are records.
    pub async fn poll(&mut self) -> Result<Records<'_>, Error> {
        poll_fn(|context| self.poll_record(context, AtEnd::Wait)).await?;
        Ok(Records::new(&mut self.poller))
    }

    /// As [`poll`](Self::poll), but `None` once every partition that is not paused has been read to
    /// its end, as of the latest fetch. A consumer that has no partitions waits for some.
    pub async fn poll_to_end(&mut self) -> Result<Option<Records<'_>>, Error> {
        let has_record = poll_fn(|context| self.poll_record(context, AtEnd::Return)).await?;
        Ok(has_record.then(|| Records::new(&mut self.poller)))
    }

    /// Waits for one record. It costs no more for each record than [`poll`](Self::poll).
    pub async fn recv(&mut self) -> Result<Received, Error> {
        poll_fn(|context| self.poll_one(context)).await
    }

    /// What [`recv`](Self::recv) gives. It ends only after an error that ends the consumer: one of
    /// the kinds `Fenced`, `Listener` and `Closed`.
    ///
    /// Asking for a record tells automatic commits that the ones before it are processed. With an
    /// adapter that reads ahead, such as `buffered`, use [`Commits::Manual`].
    pub fn stream(&mut self) -> impl Stream<Item = Result<Received, Error>> + Send + Unpin + '_ {
        let mut has_ended = false;
        futures_util::stream::poll_fn(move |context| {
            use ErrorKind::{Closed, Fenced, Listener};
            if has_ended {
                return Poll::Ready(None);
            }
            let result = ready!(self.poll_one(context));
            has_ended =
                result.as_ref().is_err_and(|it| matches!(it.kind(), Fenced | Listener | Closed));
            Poll::Ready(Some(result))
        })
    }

    /// Makes the next record of this partition the one at `position`.
    pub fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<(), Error> {
        self.settled().seek(partition, position)
    }

    /// Stops the records of this partition until it is resumed, or assigned anew.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.settled().change(partition, |progress| {
            progress.is_paused = true;
            progress.rewind();
        })
    }

    /// Goes on after the last record that was given of a paused partition.
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.settled().change(partition, |progress| progress.is_paused = false)
    }

    /// The partitions that this consumer reads, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        let state = self.poller.shared.lock();
        let known = state.partitions.iter().filter(|(_, it)| it.phase != Phase::Offered);
        known.map(|(partition, _)| partition.clone()).collect()
    }

    /// The offset from which this partition is read on. After a seek it waits for the lookup.
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<i64, Error> {
        poll_fn(|context| {
            // A partition is not looked up before its listener has finished.
            ready!(self.poller.poll_step(context)).or_else(commits::excuse)?;
            let mut state = self.settled().lock();
            if let Some(place) = state.owned(partition)?.given {
                return Poll::Ready(Ok(place.offset));
            }
            state.report_trouble(partition)?;
            state.fatal.clone().map_or(Ok(()), Err)?;
            state.waker = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Commits the position of every partition, and so all the records that have been given.
    ///
    /// If it is cancelled, the commit may still be made, but never after a later one.
    pub async fn commit(&mut self) -> Result<(), Error> {
        commits::commit_given(self.settled(), None).await
    }

    /// Makes these [`Commit`]s. Of several for one partition, the last counts.
    /// A member of a group can commit only the partitions that it owns.
    pub async fn commit_offsets(
        &mut self,
        offsets: impl IntoIterator<Item: Into<Commit>>,
    ) -> Result<(), Error> {
        commits::commit_places(self.settled(), None, commits::places(offsets)).await
    }

    /// Revokes the partitions, makes the last automatic commit, and leaves the group. The error is
    /// that of the commit.
    ///
    /// A consumer that is only dropped commits nothing more, and leaves if its runtime lives on.
    pub async fn close(mut self) -> Result<(), Error> {
        let Source::Group(stay, member) = self.source else {
            self.poller.settle();
            return commits::finish(&self.poller.shared).await;
        };
        let result = self.poller.give_up_all().await;
        drop(stay);
        _ = member.await;
        result
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = &self.poller.shared.settings.group;
        f.debug_struct("Consumer").field("group", group).finish_non_exhaustive()
    }
}

/// Wraps a task, so that polls fail once it has ended, whether by a panic or with its runtime.
fn vital<F: Future<Output = ()>>(
    shared: &Arc<Shared>,
    task: F,
) -> impl Future<Output = ()> + use<F> {
    struct Knell(Arc<Shared>);

    impl Drop for Knell {
        fn drop(&mut self) {
            self.0.alert(|state| _ = state.fatal.get_or_insert_with(closed));
        }
    }

    let knell = Knell(shared.clone());
    async move {
        task.await;
        drop(knell);
    }
}

fn invalid(text: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, text)
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the consumer's background tasks have ended")
}

/// The broker judges the rest. A name that no request can carry would fail those for other topics.
fn check_topic(name: &str) -> Result<(), Error> {
    match name.len() {
        1..=MAX_TOPIC_NAME_BYTES => Ok(()),
        bytes => Err(invalid(format_args!(
            "a topic's name must have 1 to {MAX_TOPIC_NAME_BYTES} bytes, not {bytes}"
        ))),
    }
}

/// Gathers neighbours of the same topic, as requests list them.
fn by_topic<K: PartialEq, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut topics: Vec<(K, Vec<T>)> = Vec::new();
    for (topic, item) in items {
        match topics.last_mut() {
            Some((last, items)) if *last == topic => items.push(item),
            _ => topics.push((topic, vec![item])),
        }
    }
    topics
}
