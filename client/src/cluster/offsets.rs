//! Turning positions into offsets, and asking each leader once about all of its partitions.
//!
//! A partition that has its answer is not asked about again when another needs a retry.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use corelog_wire::{LeaderEpoch, NodeId};
use foldhash::HashMap;
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest};
use tokio::time::Instant;

use super::{Cluster, Connection, IfMissing, Leader, Target, no_partition, topic_name};
use crate::{Error, ErrorKind, Position, TopicPartition};

const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// What counts as the end of a partition. The values are the protocol's isolation levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndAt {
    HighWatermark = 0,
    /// Before the first open transaction.
    LastStable = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: i64,
    /// -1 if it is not known.
    pub epoch: LeaderEpoch,
}

/// An outcome for each partition.
pub type Answers<T> = HashMap<TopicPartition, Result<T, Error>>;

/// One leader's share of a request, by topic: each partition's number, leader epoch and argument.
pub(crate) type Share = BTreeMap<Arc<str>, Vec<(i32, LeaderEpoch, i64)>>;

impl Cluster {
    /// The offset of each position, in the order of `wanted`, where a partition may be named once.
    /// It retries until the deadline. `Offset` is itself, and is not checked. `Committed` is refused.
    pub async fn offsets(
        &self,
        wanted: &[(TopicPartition, Position)],
        end_at: EndAt,
        deadline: Instant,
    ) -> Vec<Result<Found, Error>> {
        let list = |timestamp_of: fn(Position) -> Option<i64>| {
            let asked = wanted.iter().filter_map(|(partition, position)| {
                Some((partition.clone(), timestamp_of(*position)?))
            });
            let ask = move |leader, share| list_offsets(leader, share, end_at, deadline);
            self.ask_leaders(asked.collect(), deadline, ask)
        };
        // The end stands in for a time that no record has reached. It is asked for first, so that a
        // record which arrives between the two questions is not skipped.
        let edges = list(|position| match position {
            Position::Start => Some(EARLIEST),
            Position::End | Position::Time(_) => Some(LATEST),
            Position::Offset(_) | Position::Committed => None,
        });
        let edges = edges.await;
        let times = list(|position| match position {
            Position::Time(time) => Some(time.max(0)),
            _ => None,
        });
        let times = times.await;
        let answer = |(partition, position): &(TopicPartition, Position)| match *position {
            Position::Start | Position::End => edges[partition].clone(),
            Position::Time(_) => match times[partition].clone()? {
                found if found.offset >= 0 => Ok(found),
                _ => edges[partition].clone(),
            },
            Position::Offset(offset) => Ok(Found { offset, epoch: LeaderEpoch(-1) }),
            Position::Committed => {
                let text = format!("{partition}: only a group has a committed offset");
                Err(Error::new(ErrorKind::InvalidInput, text))
            }
        };
        wanted.iter().map(answer).collect()
    }

    /// Has `ask` put each leader's share of `asked` to it, and again with fresh leaders what failed
    /// in a retriable way. Every partition gets an outcome.
    pub(crate) async fn ask_leaders<T, F: Future<Output = Result<Answers<T>, Error>>>(
        &self,
        asked: Vec<(TopicPartition, i64)>,
        deadline: Instant,
        ask: impl Fn(Connection, Share) -> F,
    ) -> Answers<T> {
        let answers = Mutex::new(Answers::default());
        let lock = || answers.lock().expect("nothing panics while it holds the answers");
        let is_open = |answer: Option<&Result<T, Error>>| {
            answer.is_none_or(|answer| answer.as_ref().is_err_and(Error::is_retriable))
        };
        let attempt = || async {
            let open = asked.iter().filter(|(partition, _)| is_open(lock().get(partition)));
            let open: Vec<_> = open.collect();
            let round = self.ask_leaders_once(&open, deadline, &ask).await;
            let failures = round.values().filter_map(|answer| answer.as_ref().err());
            let again = failures.into_iter().find(|error| error.is_retriable()).cloned();
            lock().extend(round);
            again.map_or(Ok(()), Err)
        };
        if !asked.is_empty() {
            // The error is among the answers too.
            _ = self.retry(deadline, attempt).await;
        }
        std::mem::take(&mut *lock())
    }

    async fn ask_leaders_once<T, F: Future<Output = Result<Answers<T>, Error>>>(
        &self,
        asked: &[&(TopicPartition, i64)],
        deadline: Instant,
        ask: &impl Fn(Connection, Share) -> F,
    ) -> Answers<T> {
        let mut names: Vec<_> = asked.iter().map(|(named, _)| named.topic.clone()).collect();
        names.sort();
        names.dedup();
        let topics = self.topics(&names, IfMissing::Report, deadline).await;
        let leader_of = |partition: &TopicPartition| {
            let index = names.binary_search(&partition.topic).expect("it was asked for");
            let topic = topics.as_ref().map_err(Error::clone)?[index].as_ref();
            let leaders = &topic.map_err(Error::clone)?.leaders;
            match leaders.get(partition.partition as usize) {
                Some(&Leader { node: Some(node), epoch }) => Ok((node, epoch)),
                Some(_) => Err(Error::refusal(ResponseError::LeaderNotAvailable, None, partition)),
                None => Err(no_partition(&partition.topic, partition.partition, leaders.len())),
            }
        };

        let mut answers = Answers::default();
        let mut shares = HashMap::<NodeId, (Share, Vec<TopicPartition>)>::default();
        for (partition, argument) in asked {
            match leader_of(partition) {
                Ok((node, epoch)) => {
                    let (share, partitions) = shares.entry(node).or_default();
                    let entry = (partition.partition, epoch, *argument);
                    share.entry(partition.topic.clone()).or_default().push(entry);
                    partitions.push(partition.clone());
                }
                Err(error) => _ = answers.insert(partition.clone(), Err(error)),
            }
        }
        let replies = shares.into_iter().map(|(node, (share, partitions))| async move {
            let reply = async { ask(self.route(Target::Node(node), deadline).await?, share).await };
            (partitions, reply.await)
        });
        for (partitions, mut reply) in join_all(replies).await {
            for partition in partitions {
                let answer = reply.as_mut().map_err(|error| error.clone()).and_then(|reply| {
                    reply.remove(&partition).unwrap_or_else(|| {
                        let text = format!("the broker's answer lacks {partition}");
                        Err(Error::new(ErrorKind::Corrupt, text))
                    })
                });
                answers.insert(partition, answer);
            }
        }
        answers
    }
}

/// A leader's answer about one partition. A leader that does not know the partition may only be
/// behind, so that is worth a retry, whose metadata decides.
pub(crate) fn leader_answer<T>(
    topic: &str,
    partition: i32,
    code: i16,
    value: T,
) -> (TopicPartition, Result<T, Error>) {
    let partition = TopicPartition::new(topic, partition);
    let unknown = code == ResponseError::UnknownTopicOrPartition.code();
    let code = if unknown { ResponseError::NotLeaderOrFollower.code() } else { code };
    let answer = Error::check(code, None, &partition).map(|()| value);
    (partition, answer)
}

async fn list_offsets(
    leader: Connection,
    share: Share,
    end_at: EndAt,
    deadline: Instant,
) -> Result<Answers<Found>, Error> {
    let version = leader.version::<ListOffsetsRequest>(2..=7)?;
    let partition = |(index, epoch, timestamp): (i32, LeaderEpoch, i64)| {
        ListOffsetsPartition::default()
            .with_partition_index(index)
            .with_current_leader_epoch(if version >= 4 { epoch.0 } else { -1 })
            .with_timestamp(timestamp)
    };
    let topics = share.into_iter().map(|(name, partitions)| {
        ListOffsetsTopic::default()
            .with_name(topic_name(&name))
            .with_partitions(partitions.into_iter().map(partition).collect())
    });
    let request = ListOffsetsRequest::default()
        .with_replica_id(BrokerId(-1))
        .with_isolation_level(end_at as i8)
        .with_topics(topics.collect());
    let response = leader.send(version, &request, deadline).await?;
    let answers = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|told| {
            let found = Found { offset: told.offset, epoch: LeaderEpoch(told.leader_epoch) };
            leader_answer(&topic.name, told.partition_index, told.error_code, found)
        })
    });
    Ok(answers.collect())
}
