//! Three replicas, the links between them, and a controller that does as a story tells it.
//!
//! After every step it checks that no offset was committed with two values, and that every replica
//! which could be elected has all that was committed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use corelog_wire::peer::{InSyncChange, InSyncRefusal, InSyncRefused, ReplicationMessage};
use corelog_wire::{DirectoryId, LeaderEpoch, NodeEpoch, NodeId, Offset, PartitionId, TopicId};
use kafka_protocol::ResponseError;

use super::log::{Batch, Change, Content, Log};
use crate::metadata::{Node, NodeState, Partition};
use crate::replica::{Acks, Action, Config, Conflict, Link, Replica, Settings, Stream};

pub const A: NodeId = NodeId(0);
pub const B: NodeId = NodeId(1);
pub const C: NodeId = NodeId(2);
pub const NODES: [NodeId; 3] = [A, B, C];
pub const PARTITION: PartitionId = PartitionId { topic: TopicId(uuid::Uuid::nil()), index: 0 };
/// Longer than any retry, and shorter than the greatest lag.
pub const A_WHILE: Duration = Duration::from_secs(5);

pub struct Host {
    pub replica: Replica,
    pub log: Log,
    pub lease: Duration,
    /// Its disk neither syncs nor cuts.
    pub is_stalled: bool,
    /// It hears nothing of the metadata.
    pub is_deaf: bool,
    pub refuses_appends: bool,
    pub holds_reads: bool,
    pub reads: VecDeque<Stream>,
    incarnation: u64,
    waiting: Vec<Batch>,
}

pub struct Rig {
    pub now: Duration,
    pub settings: Settings,
    pub partition: Partition,
    pub holds_proposals: bool,
    pub proposals: VecDeque<InSyncChange>,
    pub committed: BTreeMap<Offset, Batch>,
    pub conflicts: Vec<(NodeId, Conflict)>,
    /// Counts of `acks=all` produces.
    pub acknowledged: usize,
    pub failed: usize,
    /// Everything that the replicas have asked for.
    pub history: Vec<(NodeId, Action)>,
    hosts: Vec<Host>,
    nodes: Vec<Node>,
    in_flight: VecDeque<(NodeId, NodeId, ReplicationMessage)>,
    held: BTreeSet<(NodeId, NodeId)>,
    last_id: u32,
}

impl Index<NodeId> for Rig {
    type Output = Host;

    fn index(&self, node: NodeId) -> &Host {
        &self.hosts[node.0 as usize]
    }
}

impl IndexMut<NodeId> for Rig {
    fn index_mut(&mut self, node: NodeId) -> &mut Host {
        &mut self.hosts[node.0 as usize]
    }
}

impl Host {
    fn start(node: NodeId, incarnation: u64, log: Log, settings: Settings) -> Host {
        let (partition, high_watermark) = (PARTITION, Offset(0));
        let config =
            Config { node, incarnation, partition, high_watermark, spent_epoch: None, settings };
        Host {
            replica: Replica::open(config, &log),
            log,
            lease: Duration::MAX,
            is_stalled: false,
            is_deaf: false,
            refuses_appends: false,
            holds_reads: false,
            reads: VecDeque::new(),
            incarnation,
            waiting: Vec::new(),
        }
    }
}

/// Time, and the replicas' calls and actions.
impl Rig {
    /// A leads, all are in sync, and two must be.
    pub fn new() -> Rig {
        Rig::with(Settings::default())
    }

    pub fn with(settings: Settings) -> Rig {
        let node = |id: NodeId| Node {
            id,
            epoch: NodeEpoch(1),
            directory: DirectoryId(1),
            incarnation: 0,
            client_address: String::new(),
            peer_address: String::new(),
            session: Default::default(),
            rack: None,
            state: NodeState::Active,
            draining: false,
            formats: corelog_wire::FormatRange::SUPPORTED,
        };
        let mut rig = Rig {
            now: Duration::ZERO,
            settings,
            partition: Partition::new(NODES.to_vec(), 2),
            holds_proposals: false,
            proposals: VecDeque::new(),
            committed: BTreeMap::new(),
            conflicts: Vec::new(),
            acknowledged: 0,
            failed: 0,
            history: Vec::new(),
            hosts: NODES.map(|id| Host::start(id, 0, Log::default(), settings)).into(),
            nodes: NODES.map(node).into(),
            in_flight: VecDeque::new(),
            held: BTreeSet::new(),
            last_id: 0,
        };
        rig.publish();
        rig
    }

    pub fn call(
        &mut self,
        node: NodeId,
        call: impl FnOnce(&mut Replica, Duration, &Log, &mut Vec<Action>),
    ) {
        let (now, host, mut actions) = (self.now, &mut self[node], Vec::new());
        call(&mut host.replica, now, &host.log, &mut actions);
        assert!(host.replica.next_deadline().is_none_or(|deadline| deadline > now));
        let is_refused = host.refuses_appends
            && actions.extract_if(.., |action| matches!(action, Action::Append(_))).count() > 0;
        for action in actions {
            self.history.push((node, action.clone()));
            self.carry_out(node, action);
        }
        if is_refused {
            self.call(node, Replica::on_append_failed);
        }
        self.check();
    }

    fn carry_out(&mut self, node: NodeId, action: Action) {
        let host = &mut self.hosts[node.0 as usize];
        match action {
            Action::Send { to, message } => self.in_flight.push_back((node, to, message)),
            Action::Stream(stream) => host.reads.push_back(stream),
            Action::Append(batches) => {
                for piece in &batches.pieces {
                    host.log.submit(Change::Append(Batch::parse(piece)));
                }
            }
            Action::Truncate(offset) => host.log.submit(Change::Truncate(offset)),
            Action::RestartAt(offset) => host.log.submit(Change::RestartAt(offset)),
            Action::MoveStart(offset) => {
                host.log.move_start(offset);
                self.call(node, Replica::on_log_changed);
            }
            Action::HighWatermark(offset) => {
                for batch in host.log.batches.iter().filter(|batch| batch.end <= offset) {
                    let first = self.committed.entry(batch.base).or_insert(*batch);
                    assert_eq!(first.id, batch.id, "two values at offset {}", batch.base);
                }
                for batch in host.waiting.extract_if(.., |batch| batch.end <= offset) {
                    assert!(host.log.batches.contains(&batch), "{batch:?} was acknowledged");
                    self.acknowledged += 1;
                }
            }
            Action::ProposeInSync(change) => self.proposals.push_back(change),
            Action::Leading(_) => {}
            Action::Resigned => self.failed += mem::take(&mut host.waiting).len(),
            Action::Refused(conflict) => self.conflicts.push((node, conflict)),
        }
    }

    fn check(&self) {
        for node in NODES.into_iter().filter(|&node| self.partition.is_complete_on(node)) {
            for batch in self.committed.values() {
                assert!(self[node].log.keeps(batch), "node {node} lacks the committed {batch:?}");
            }
        }
    }

    /// Does all that can be done while no time passes.
    pub fn run(&mut self) {
        for _ in 0..10_000 {
            if !self.take_step() {
                return;
            }
        }
        panic!("the replicas never come to rest");
    }

    fn take_step(&mut self) -> bool {
        if let Some(node) =
            NODES.into_iter().find(|&n| !self[n].holds_reads && !self[n].reads.is_empty())
        {
            let stream = self[node].reads.pop_front().unwrap();
            self.call(node, |replica, now, log, actions| {
                replica.on_streamed(now, log, stream, log.read(stream), actions);
            });
            return true;
        }
        let is_open = |&(from, to, _): &(_, _, _)| !self.held.contains(&(from, to));
        if let Some(place) = self.in_flight.iter().position(is_open) {
            let (from, to, message) = self.in_flight.remove(place).unwrap();
            self.receive(from, to, message);
            return true;
        }
        if !self.holds_proposals && !self.proposals.is_empty() {
            let change = self.proposals.pop_front().unwrap();
            self.decide(change);
            return true;
        }
        NODES.into_iter().any(|node| !self[node].is_stalled && self.work_disk(node))
    }

    fn work_disk(&mut self, node: NodeId) -> bool {
        let log = &mut self[node].log;
        match log.take_turn() {
            Some(Change::Truncate(_) | Change::RestartAt(_)) => {
                self.call(node, Replica::on_truncated);
            }
            Some(Change::Append(_)) => self.call(node, Replica::on_log_changed),
            None if log.durable_end == log.end => return false,
            None => self.sync(node, Offset(i64::MAX)),
        }
        true
    }

    pub fn sync(&mut self, node: NodeId, up_to: Offset) {
        self[node].log.durable_end = self[node].log.end.min(up_to);
        self.call(node, Replica::on_log_changed);
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            self.run();
            let deadline = |node| Some((self[node].replica.next_deadline()?, node));
            let next = NODES.into_iter().filter_map(deadline).min();
            let Some((at, node)) = next.filter(|&(at, _)| at <= end) else { break };
            self.now = at;
            self.call(node, Replica::tick);
        }
        self.now = end;
    }

    /// Ends every fault, and checks that all replicas come to rest, in sync, with one log.
    pub fn heal(&mut self) {
        self.held.clear();
        self.holds_proposals = false;
        for node in NODES {
            let host = &mut self[node];
            (host.is_stalled, host.is_deaf) = (false, false);
            (host.refuses_appends, host.holds_reads) = (false, false);
            self.nodes[node.0 as usize].state = NodeState::Active;
        }
        self.publish();
        self.pass(A_WHILE);
        let leader = &self[self.partition.leader.unwrap()].log;
        for node in NODES {
            let Host { replica, log, .. } = &self[node];
            assert!(self.partition.in_sync.contains(&node), "node {node} is not in sync");
            assert_eq!((log.start, log.end), (leader.start, leader.end), "node {node}");
            assert_eq!(log.live_keys(), leader.live_keys(), "node {node}");
            assert_eq!((replica.high_watermark(), replica.next_deadline()), (log.end, None));
        }
        assert_eq!(self.conflicts, []);
    }
}

/// Clients, and the upkeep of logs.
impl Rig {
    pub fn try_produce(
        &mut self,
        node: NodeId,
        acks: Acks,
        content: Content,
    ) -> Result<(), ResponseError> {
        let epoch = self[node].replica.check_produce(self.now, self[node].lease, acks)?;
        self.last_id += 1;
        let (id, host) = (self.last_id, &mut self[node]);
        let records = if let Content::Plain(records) = content { records } else { 1 };
        let batch = Batch { base: host.log.end, end: host.log.end + records, epoch, id, content };
        host.log.submit(Change::Append(batch));
        host.waiting.extend((acks == Acks::All).then_some(batch));
        self.call(node, Replica::on_log_changed);
        self.run();
        Ok(())
    }

    /// Batches of one record each, with `acks=all`.
    pub fn produce(&mut self, node: NodeId, batches: usize) {
        for _ in 0..batches {
            self.try_produce(node, Acks::All, Content::Plain(1)).unwrap();
        }
    }

    pub fn delete_records(&mut self, node: NodeId, start: i64) {
        assert!(Offset(start) <= self[node].replica.high_watermark());
        self.committed.retain(|_, batch| batch.end > Offset(start));
        self.carry_out(node, Action::MoveStart(Offset(start)));
        self.run();
    }

    pub fn compact(&mut self, node: NodeId) {
        let Host { replica, log, .. } = &mut self[node];
        log.compact(replica.high_watermark(), replica.compaction_floor());
        self.call(node, Replica::on_log_changed);
        self.run();
    }

    /// The node starts again with what it had synced, and has not registered yet.
    pub fn crash(&mut self, node: NodeId) {
        let mut log = mem::take(&mut self[node].log);
        log.crash();
        self[node] = Host::start(node, self[node].incarnation + 1, log, self.settings);
    }

    pub fn wipe(&mut self, node: NodeId) {
        self[node].log = Log::default();
        self.crash(node);
    }
}

/// The network.
impl Rig {
    /// Messages wait until they are taken or released.
    pub fn hold(&mut self, from: NodeId, to: NodeId) {
        self.held.insert((from, to));
    }

    pub fn release(&mut self, from: NodeId, to: NodeId) {
        self.held.remove(&(from, to));
        self.run();
    }

    pub fn isolate(&mut self, node: NodeId) {
        self.held.extend(NODES.into_iter().flat_map(|other| [(node, other), (other, node)]));
        self[node].is_deaf = true;
    }

    pub fn take(&mut self, from: NodeId, to: NodeId) -> Vec<ReplicationMessage> {
        let (taken, left): (VecDeque<_>, _) =
            self.in_flight.drain(..).partition(|sent| (sent.0, sent.1) == (from, to));
        self.in_flight = left;
        taken.into_iter().map(|(_, _, message)| message).collect()
    }

    pub fn receive(&mut self, from: NodeId, to: NodeId, message: ReplicationMessage) {
        self.call(to, |replica, now, log, actions| {
            replica.receive(now, log, from, message, actions);
        });
    }

    pub fn deliver(&mut self, from: NodeId, to: NodeId, messages: Vec<ReplicationMessage>) {
        messages.into_iter().for_each(|message| self.receive(from, to, message));
        self.run();
    }

    pub fn tell_link(&mut self, node: NodeId, peer: NodeId, link: Link) {
        self.call(node, |replica, now, log, actions| {
            replica.on_link(now, log, peer, link, actions)
        });
        self.run();
    }

    /// How many messages `from` has sent to `to` since the history was last cleared.
    pub fn count_sent(&self, from: NodeId, to: NodeId) -> usize {
        let is_one =
            |action: &Action| matches!(action, Action::Send { to: sent, .. } if *sent == to);
        self.history.iter().filter(|(node, action)| *node == from && is_one(action)).count()
    }
}

/// The controller.
impl Rig {
    pub fn tell_metadata(&mut self, node: NodeId) {
        let (partition, nodes) = (self.partition.clone(), self.nodes.clone());
        self.call(node, |replica, now, log, actions| {
            replica.on_metadata(now, log, &partition, |id| nodes.get(id.0 as usize), actions);
        });
    }

    pub fn publish(&mut self) {
        for node in NODES {
            if !self[node].is_deaf {
                self.tell_metadata(node);
            }
        }
        self.run();
    }

    fn set_in_sync(&mut self, in_sync: Vec<NodeId>) {
        let partition = &mut self.partition;
        partition.eligible.extend(mem::replace(&mut partition.in_sync, in_sync));
        let is_short = partition.in_sync.len() < partition.min_in_sync.into();
        partition.eligible.retain(|node| is_short && !partition.in_sync.contains(node));
        partition.epoch.0 += 1;
    }

    pub fn decide(&mut self, change: InSyncChange) {
        let may_join = |&(id, epoch): &(NodeId, _)| {
            let node = &self.nodes[id.0 as usize];
            self.partition.in_sync.contains(&id)
                || (node.state, Some(node.epoch)) == (NodeState::Active, epoch)
        };
        let reason = if change.partition_epoch != self.partition.epoch {
            InSyncRefusal::Outdated
        } else if !change.in_sync.iter().all(may_join) {
            InSyncRefusal::Ineligible
        } else {
            self.set_in_sync(change.in_sync.iter().map(|&(node, _)| node).collect());
            return self.publish();
        };
        let (proposer, refused) = (change.in_sync[0].0, InSyncRefused { change, reason });
        self.call(proposer, |replica, now, log, actions| {
            replica.on_in_sync_refused(now, log, &refused, actions);
        });
    }

    pub fn fence(&mut self, node: NodeId) {
        self.nodes[node.0 as usize].state = NodeState::Fenced;
        if self.partition.leader == Some(node) {
            self.partition.leader = None;
            self.partition.leader_epoch.0 += 1;
        }
        if self.partition.in_sync.contains(&node) {
            let others = self.partition.in_sync.iter().copied().filter(|&other| other != node);
            self.set_in_sync(others.collect());
        }
        self.publish();
    }

    pub fn unfence(&mut self, node: NodeId) {
        self.nodes[node.0 as usize].state = NodeState::Active;
        self.publish();
    }

    pub fn register(&mut self, node: NodeId) {
        self.nodes[node.0 as usize].incarnation = self[node].incarnation;
        self.nodes[node.0 as usize].epoch.0 += 1;
        self.fence(node);
        self.unfence(node);
    }

    pub fn elect(&mut self, node: NodeId) {
        assert!(self.partition.in_sync.contains(&node));
        self.partition.leader = Some(node);
        self.partition.leader_epoch.0 += 1;
        self.partition.epoch.0 += 1;
        self.publish();
    }

    pub fn elect_uncleanly(&mut self, node: NodeId) {
        self.committed.clear();
        (self.partition.in_sync, self.partition.eligible) = (vec![node], Vec::new());
        self.partition.unclean_epoch = Some(LeaderEpoch(self.partition.leader_epoch.0 + 1));
        self.nodes[node.0 as usize].state = NodeState::Active;
        self[node].is_deaf = false;
        self.elect(node);
    }

    /// The controller has given up on a node that nobody reaches.
    pub fn drop_out(&mut self, node: NodeId) {
        self.isolate(node);
        self.fence(node);
    }
}
