//! Finds the leader and the first offset of each partition that lacks one, and starts a fetcher for
//! each leader.
//!
//! A lookup's result is dropped if the partition has been sought or given up meanwhile.

use std::convert::Infallible;
use std::sync::Arc;

use corelog_wire::NodeId;
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::limits::{MAX_LOOKUPS, OVERDUE_FETCH};
use super::progress::{NO_EPOCH, Next, Place, Stamp};
use super::state::{Shared, State};
use super::{commits, fetcher};
use crate::cluster::{IfMissing, Topic, no_partition};
use crate::{Error, ErrorKind, Position, TopicPartition};

/// Returns only if one of its tasks has ended that should not.
pub(super) async fn run(shared: Arc<Shared>) {
    let mut plan = shared.lock().plan.subscribe();
    let (mut lookups, mut fetchers) = (JoinSet::new(), JoinSet::new());
    let mut leaders = HashSet::default();
    loop {
        let now = Instant::now();
        plan.mark_unchanged();
        let alarm = {
            let partitions = &mut shared.lock().partitions;
            for node in partitions.values().filter_map(|progress| progress.leader.node) {
                if leaders.insert(node) {
                    fetchers.spawn(fetcher::run(shared.clone(), node));
                }
            }
            let waiting = partitions.values().filter(|progress| progress.needs_lookup());
            let due = waiting.map(|progress| progress.not_before.unwrap_or(now)).min();
            let mut due = due.filter(|_| lookups.len() < MAX_LOOKUPS);
            // All go with the first that is due, so an outage costs one lookup for each pause.
            if due.take_if(|due| *due <= now).is_some() {
                let waiting = partitions.iter_mut().filter(|(_, it)| it.needs_lookup());
                let asked = waiting.map(|(partition, progress)| {
                    progress.is_looked_up = true;
                    (partition.clone(), progress.stamp)
                });
                lookups.spawn(
                    Lookup { shared: shared.clone(), asked: asked.collect(), began: now }.run(),
                );
            }
            due
        };
        tokio::select! {
            _ = plan.changed() => {}
            () = sleep_until(alarm.unwrap_or(now)), if alarm.is_some() => {}
            Some(ended) = lookups.join_next() => if ended.is_err() { return },
            Some(_) = fetchers.join_next() => return,
        }
    }
}

/// Runs beside a fetch from `node`. Once that is overdue, it moves the partitions that have a newer
/// leader: a frozen broker would not say so.
pub(super) async fn watch_for_successors(shared: &Shared, node: NodeId) -> Infallible {
    let mut pause = shared.settings.fetch_wait + OVERDUE_FETCH;
    loop {
        sleep(std::mem::replace(&mut pause, OVERDUE_FETCH)).await;
        let mut names: Vec<_> = (shared.lock().partitions.iter())
            .filter(|(_, progress)| progress.leader.node == Some(node))
            .map(|(partition, _)| partition.topic.clone())
            .collect();
        names.dedup();
        if names.is_empty() {
            continue;
        }
        let asked = shared.cluster.topics(&names, IfMissing::Report, shared.cluster.deadline());
        let Ok(topics) = asked.await else { continue };
        let (mut state, mut has_moved) = (shared.lock(), false);
        for (partition, progress) in &mut state.partitions {
            if let Ok(index) = names.binary_search(&partition.topic)
                && let Ok(topic) = &topics[index]
                && let Some(&leader) = topic.leaders.get(partition.partition as usize)
                && topic.id == progress.topic_id
                && leader.epoch > progress.leader.epoch
            {
                (progress.leader, has_moved) = (leader, true);
            }
        }
        if has_moved {
            state.replan();
        }
    }
}

struct Lookup {
    shared: Arc<Shared>,
    /// In order. A partition is dropped from here once it is done, has failed or has a new stamp.
    asked: Vec<(TopicPartition, Stamp)>,
    began: Instant,
}

impl Lookup {
    async fn run(mut self) {
        let shared = self.shared.clone();
        let (cluster, deadline) = (&shared.cluster, shared.cluster.deadline());

        let mut names: Vec<_> = self.asked.iter().map(|(it, _)| it.topic.clone()).collect();
        names.dedup();
        let topics = cluster.topics(&names, IfMissing::Report, deadline).await;
        let wanted = self.apply(|state, partition| {
            let index = names.binary_search(&partition.topic).expect("it was asked for");
            let topic = topics.as_ref().map_err(Error::clone)?[index].as_ref();
            set_leader(&shared, state, partition, topic.map_err(Error::clone)?)
        });

        let from_group = wanted.iter().filter(|(_, position)| *position == Position::Committed);
        let from_group: Vec<_> = from_group.map(|(partition, _)| partition).collect();
        let committed = match from_group.is_empty() {
            true => Ok(Default::default()),
            false => commits::committed(&shared, &from_group, deadline).await,
        };
        let wanted = self.apply(|state, partition| {
            let progress = state.partitions.get_mut(partition).expect("it is current");
            if progress.next == Next::Find(Position::Committed) {
                progress.committed =
                    committed.as_ref().map_err(Error::clone)?.get(partition).copied();
                match (progress.committed, shared.settings.start_at.position()) {
                    // This leader is older than the record that was read last, and may lack it.
                    (Some(place), _) if (0..place.epoch.0).contains(&progress.leader.epoch.0) => {
                        progress.leader.epoch = place.epoch;
                        state.found(partition, place);
                        return Err(Error::refusal(
                            ResponseError::LeaderNotAvailable,
                            None,
                            partition,
                        ));
                    }
                    (Some(place), _) => state.found(partition, place),
                    (None, Some(position)) => progress.next = Next::Find(position),
                    (None, None) => {
                        let text = format!("{partition}: the group has committed no offset");
                        return Err(Error::new(ErrorKind::OffsetOutOfRange, text));
                    }
                }
            }
            Ok(())
        });

        // Each leader's partitions start as soon as it has answered, whatever the others do.
        let mut shares = HashMap::<_, (Vec<_>, Vec<_>)>::default();
        for (asked, wanted) in self.asked.into_iter().zip(wanted) {
            let leader = shared.lock().partitions.get(&asked.0).and_then(|it| it.leader.node);
            let share = shares.entry(leader).or_default();
            share.0.push(asked);
            share.1.push(wanted);
        }
        let lookups = shares.into_values().map(|(asked, wanted)| {
            Lookup { shared: shared.clone(), asked, began: self.began }
                .find_offsets(wanted, deadline)
        });
        join_all(lookups).await;
    }

    async fn find_offsets(mut self, wanted: Vec<(TopicPartition, Position)>, deadline: Instant) {
        let end_at = self.shared.settings.end_at;
        let found = self.shared.cluster.offsets(&wanted, end_at, deadline).await;
        self.apply(|state, partition| {
            let index = wanted.binary_search_by(|(it, _)| it.cmp(partition));
            // Its epoch is that of the record at the offset, not of the one before.
            let offset = found[index.expect("it was asked for")].clone()?.offset;
            state.found(partition, Place::at(offset));
            Ok(())
        });
    }

    /// Takes one stage's results into the state. Returns the positions that are still to be found.
    fn apply(
        &mut self,
        mut stage: impl FnMut(&mut State, &TopicPartition) -> Result<(), Error>,
    ) -> Vec<(TopicPartition, Position)> {
        let (mut state, mut wanted) = (self.shared.lock(), Vec::new());
        if !self.asked.is_empty() {
            state.replan();
        }
        self.asked.retain(|(partition, stamp)| {
            if state.current(partition, *stamp).is_none() {
                return false;
            }
            let result = stage(&mut state, partition);
            let Some(progress) = state.current(partition, *stamp) else { return false };
            if let (Ok(()), Next::Find(position)) = (&result, progress.next) {
                wanted.push((partition.clone(), position));
                return true;
            }
            progress.is_looked_up = false;
            if let Err(error) = result {
                self.shared.fail(&mut state, partition, error, self.began);
            }
            false
        });
        wanted
    }
}

fn set_leader(
    shared: &Shared,
    state: &mut State,
    partition: &TopicPartition,
    topic: &Topic,
) -> Result<(), Error> {
    let progress = state.partitions.get_mut(partition).expect("it is current");
    let name = &topic.name;
    let missing = || no_partition(name, partition.partition, topic.leaders.len());
    let &leader = topic.leaders.get(partition.partition as usize).ok_or_else(missing)?;
    let known_id = std::mem::replace(&mut progress.topic_id, topic.id);
    if known_id != topic.id && !known_id.is_nil() && !topic.id.is_nil() {
        progress.leader.epoch = NO_EPOCH;
        progress.committed = None;
        if progress.given.is_some() {
            progress.seek(Position::Start);
            let text = format!("topic {name:?} was deleted and created again: reading it anew");
            state.error = Some(Error::new(ErrorKind::Recreated, text));
            shared.attention.store(true, std::sync::atomic::Ordering::Relaxed);
            state.wake();
            return Ok(());
        }
    }
    // An older epoch comes from a broker that lags. If it lasts, the cluster itself has gone back.
    let lasting = progress.trouble.as_ref().map(|trouble| trouble.since.elapsed());
    let is_stale = (0..progress.leader.epoch.0).contains(&leader.epoch.0)
        && lasting.is_none_or(|lasting| lasting < shared.cluster.request_timeout());
    if leader.node.is_none() || is_stale {
        return Err(Error::refusal(ResponseError::LeaderNotAvailable, None, partition));
    }
    progress.leader = leader;
    Ok(())
}
