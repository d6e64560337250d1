//! Carries out a plan, a few partitions at a time. Only the cluster remembers a move that has begun,
//! and it completes that move whatever becomes of this process.

use std::collections::{BTreeMap, VecDeque};

use corelog_client::admin::{Admin, ReplicaCount};
use corelog_client::{ErrorKind, TopicPartition};
use kafka_protocol::ResponseError::{InvalidReplicationFactor, UnknownTopicOrPartition};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::progress::Progress;
use super::survey::{Survey, Targets, find_node};
use crate::cli::failure::Failure;
use crate::cli::report::{Report, Table};
use crate::limits::{METADATA_LAG, MOVE_CHECK_INTERVAL};

pub struct Move {
    pub partition: TopicPartition,
    from: Vec<i32>,
    to: Vec<i32>,
    count: ReplicaCount,
    /// The size of one replica when the plan was made.
    pub replica_bytes: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    /// It was under way when the plan was made.
    Found,
    /// It replaces one that is under way.
    Redirected,
    Planned,
    /// With when it was last seen under way.
    Begun(Instant),
}

impl Move {
    /// The moves that lead to `targets`, those that are under way first.
    pub async fn all(admin: &Admin, survey: &Survey, targets: Targets) -> Vec<Move> {
        let sizes = if targets.is_empty() { BTreeMap::new() } else { survey.sizes(admin).await };
        let moves = targets.into_iter().filter_map(|(partition, to)| {
            let mut from = survey.partitions[&partition].replicas.clone();
            let moving = survey.moving.get(&partition);
            let state = match moving {
                Some(moving) if moving.target == to => State::Found,
                Some(_) => State::Redirected,
                None if from == to => return None,
                None => State::Planned,
            };
            let is_kept = to.len() == moving.map_or(from.len(), |moving| moving.target.len());
            let count = if is_kept { ReplicaCount::Kept } else { ReplicaCount::MayChange };
            from.retain(|node| moving.is_none_or(|moving| !moving.adding.contains(node)));
            let held = sizes.values().filter_map(|held| held.get(&partition).copied());
            let replica_bytes = held.max().unwrap_or(0);
            Some(Move { partition, from, to, count, replica_bytes, state })
        });
        let mut moves = Vec::from_iter(moves);
        moves.sort_by_key(|it| it.state);
        moves
    }

    /// The nodes that get a copy.
    pub fn added(&self) -> impl Iterator<Item = i32> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }

    pub fn bytes(&self) -> u64 {
        self.replica_bytes * self.added().count() as u64
    }

    /// It only changes the preferred leader, and is done as soon as it is asked for.
    fn is_instant(&self) -> bool {
        self.state == State::Planned && self.added().next().is_none()
    }
}

pub fn preview(moves: &[Move]) -> Report {
    let bytes: u64 = moves.iter().map(Move::bytes).sum();
    let rows = moves.iter().map(|it| {
        let (topic, number) = (json!(it.partition.topic()), json!(it.partition.partition()));
        let status = if it.state == State::Found { "moving" } else { "planned" };
        [topic, number, json!(it.from), json!(it.to), json!(it.bytes()), json!(status)]
    });
    let table = Table::new(["topic", "partition", "from", "to", "bytes", "status"], rows);
    let facts = vec![("partitions", json!(moves.len())), ("bytes", json!(bytes))];
    Report::Description(facts, vec![("moves", table)])
}

pub struct Mover<'a> {
    admin: &'a Admin,
    at_once: usize,
    /// The node that is being emptied. The work ends if its cordon is lifted.
    leaving: Option<i32>,
    pub progress: Progress,
}

impl Mover<'_> {
    pub fn new(admin: &Admin, at_once: usize, leaving: Option<i32>) -> Mover<'_> {
        Mover { admin, at_once, leaving, progress: Progress::default() }
    }

    /// Returns when the moves are done, or the cluster has changed so that it needs a new plan.
    pub async fn run(&mut self, moves: Vec<Move>) -> Result<(), Failure> {
        self.progress.expect(&moves);
        let (mut instant, copying): (Vec<_>, Vec<_>) =
            moves.into_iter().partition(Move::is_instant);
        let (mut moving, waiting): (Vec<_>, Vec<_>) =
            copying.into_iter().partition(|it| it.state == State::Found);
        let mut waiting = VecDeque::from(waiting);
        if !self.begin(&mut instant).await? {
            return Ok(());
        }
        instant.iter().for_each(|it| self.progress.complete(it));
        while !(moving.is_empty() && waiting.is_empty()) {
            let room = self.at_once.saturating_sub(moving.len()).min(waiting.len());
            let mut next = Vec::from_iter(waiting.drain(..room));
            if !self.begin(&mut next).await? {
                return Ok(());
            }
            moving.append(&mut next);
            self.progress.show_if_due(self.admin, &moving).await?;
            sleep(MOVE_CHECK_INTERVAL).await;
            moving = self.unfinished(moving).await?;
        }
        self.progress.show(self.admin, &[]).await
    }

    /// Returns false if the plan is out of date.
    async fn begin(&self, moves: &mut [Move]) -> Result<bool, Failure> {
        if !moves.is_empty() {
            self.check_still_wanted().await?;
        }
        let outdated =
            [UnknownTopicOrPartition, InvalidReplicationFactor].map(|it| Some(it.code()));
        for count in [ReplicaCount::Kept, ReplicaCount::MayChange] {
            let alike = moves.iter().filter(|it| it.count == count);
            let targets = Vec::from_iter(alike.map(|it| (it.partition.clone(), it.to.clone())));
            match self.admin.reassign(&targets, count).await {
                Err(error) if outdated.contains(&error.code()) => {
                    sleep(MOVE_CHECK_INTERVAL).await;
                    return Ok(false);
                }
                begun => begun?,
            }
        }
        moves.iter_mut().for_each(|it| it.state = State::Begun(Instant::now()));
        Ok(true)
    }

    /// A move that is not listed has ended, unless the node that was asked has yet to hear of it.
    async fn unfinished(&mut self, moves: Vec<Move>) -> Result<Vec<Move>, Failure> {
        let (listed, mut unfinished) = (self.admin.list_reassignments().await?, Vec::new());
        for mut one in moves {
            match one.state {
                State::Begun(_) if listed.contains_key(&one.partition) => {
                    one.state = State::Begun(Instant::now());
                }
                _ if listed.contains_key(&one.partition) => {}
                _ if self.has_arrived(&one).await? => {
                    self.progress.complete(&one);
                    continue;
                }
                State::Begun(seen) if seen.elapsed() < METADATA_LAG => {
                    self.check_still_wanted().await?;
                }
                State::Begun(_) => {
                    let text = "was cancelled or changed by someone else";
                    return Err(Failure::Failed(format!("the move of {} {text}", one.partition)));
                }
                _ => one.state = State::Begun(Instant::now()),
            }
            unfinished.push(one);
        }
        Ok(unfinished)
    }

    /// Also true if the topic has been deleted.
    async fn has_arrived(&self, one: &Move) -> Result<bool, Failure> {
        match self.admin.describe_topic(one.partition.topic()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
            topic => {
                let partitions = topic?.partitions;
                let now = partitions.get(one.partition.partition() as usize);
                Ok(now.is_none_or(|now| now.replicas == one.to))
            }
        }
    }

    pub async fn check_still_wanted(&self) -> Result<(), Failure> {
        let Some(node) = self.leaving else { return Ok(()) };
        let deadline = Instant::now() + METADATA_LAG;
        while !find_node(&self.admin.list_brokers().await?, node)?.cordoned {
            if Instant::now() >= deadline {
                let text = format!("the decommissioning of node {node} was cancelled");
                return Err(Failure::Failed(text));
            }
            sleep(MOVE_CHECK_INTERVAL).await;
        }
        Ok(())
    }
}
