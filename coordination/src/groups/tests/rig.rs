//! A coordinator with its log, its topics and its clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use corelog_wire::{NodeId, TopicId};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::requests::*;
use crate::groups::*;
use crate::metadata::tests::Cluster;
use crate::metadata::{Image, Partition, Record, Topic};

pub type Log = Vec<(Bytes, Option<Bytes>)>;

pub struct Rig {
    pub config: Config,
    pub coordinator: Coordinator,
    pub image: Image,
    pub now_ms: i64,
    pub log: Log,
    pub replies: BTreeMap<Ticket, Reply>,
    /// The requests that have no reply yet, with their versions.
    pub waiting: BTreeMap<Ticket, i16>,
    topics: BTreeMap<String, (TopicId, usize)>,
    serial: u64,
}

pub fn config() -> Config {
    Config {
        initial_rebalance_delay_ms: 0,
        consumer_session_timeout_ms: SESSION_MS,
        consumer_heartbeat_interval_ms: 1_000,
        ..Config::default()
    }
}

pub fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

/// Sends a request in `version`, and gives the reply that it must get at once.
macro_rules! call {
    ($rig:expr, $api:ident, $version:expr, $request:expr) => {{
        let request = $crate::groups::Request::$api($request);
        let ticket = $rig.send($version, request);
        $crate::groups::tests::rig::reply!($rig, $api, ticket)
    }};
}

macro_rules! reply {
    ($rig:expr, $api:ident, $ticket:expr) => {
        match $rig.replies.remove(&$ticket) {
            Some($crate::groups::Reply::$api(response)) => response,
            other => panic!("the reply is {other:?}"),
        }
    };
}
pub(super) use {call, reply};

impl Rig {
    /// Has the topic "t" with four partitions.
    pub fn new(config: Config) -> Rig {
        let mut rig = Rig {
            coordinator: Coordinator::new(config.clone(), 0),
            config,
            image: Image::default(),
            now_ms: 1_000_000,
            log: Log::new(),
            replies: BTreeMap::new(),
            waiting: BTreeMap::new(),
            topics: BTreeMap::new(),
            serial: 0,
        };
        rig.set_topic("t", 4);
        rig
    }

    /// Creates, grows, or with no partitions deletes a topic, without telling the coordinator.
    pub fn set_topic_unseen(&mut self, name: &str, partitions: usize) {
        self.serial += 1;
        let new_id = TopicId(Uuid::from_u128(self.serial.into()));
        self.topics.entry(name.to_owned()).or_insert((new_id, 0)).1 = partitions;
        self.topics.retain(|_, (_, partitions)| *partitions > 0);
        let mut controller = Cluster::of(1).controller;
        let partition = Arc::new(Partition::new(vec![NodeId(1)], 1));
        for (name, &(id, count)) in &self.topics {
            let partitions = vec![partition.clone(); count];
            let topic = Topic { id, name: name.clone(), partitions, settings: BTreeMap::new() };
            controller.apply(Record::TopicCreated(Arc::new(topic)));
        }
        self.image = controller.image().clone();
    }

    pub fn set_topic(&mut self, name: &str, partitions: usize) {
        self.set_topic_unseen(name, partitions);
        self.run(Coordinator::on_metadata);
    }

    pub fn send(&mut self, version: i16, request: Request) -> Ticket {
        self.serial += 1;
        let ticket = Ticket(self.serial);
        self.waiting.insert(ticket, version);
        let caller =
            Caller { client_id: "client".into(), client_host: "/127.0.0.1".into(), subject: None };
        self.run(|coordinator, image, now_ms, effects| {
            coordinator.handle(ticket, &caller, version, request, image, now_ms, effects);
        });
        ticket
    }

    pub fn advance(&mut self, by_ms: impl Into<i64>) {
        let end_ms = self.now_ms + by_ms.into();
        while let Some(due_ms) = self.coordinator.next_deadline_ms().filter(|&ms| ms <= end_ms) {
            self.now_ms = self.now_ms.max(due_ms);
            self.run(Coordinator::on_timer);
        }
        self.now_ms = end_ms;
    }

    /// Restarts the coordinator from its log, compacted.
    pub fn reload(&mut self) {
        compact(&mut self.log, || true);
        self.assert_log_holds_state();
        self.load();
    }

    pub fn load(&mut self) {
        self.serial += 1;
        self.coordinator = self.replayed();
        self.waiting.clear();
        self.run(Coordinator::on_loaded);
    }

    pub fn assert_log_holds_state(&self) {
        let replayed = self.replayed();
        let blank = group::Group::default();
        for id in replayed.groups.keys().chain(self.coordinator.groups.keys()) {
            let [loaded, live] = [&replayed, &self.coordinator]
                .map(|coordinator| coordinator.groups.get(id).unwrap_or(&blank));
            assert_eq!(loaded.offsets, live.offsets);
            assert_eq!(loaded.classic.stored, live.classic.stored);
            assert_eq!(loaded.consumer.stored, live.consumer.stored);
            assert!(!(live.classic.exists() && live.consumer.exists()));
        }
    }

    fn replayed(&self) -> Coordinator {
        let mut coordinator = Coordinator::new(self.config.clone(), self.serial);
        for (key, value) in &self.log {
            coordinator.replay(key, value.as_deref()).unwrap();
        }
        coordinator
    }

    fn run(&mut self, call: impl FnOnce(&mut Coordinator, &Image, i64, &mut Effects)) {
        let mut effects = Effects::default();
        call(&mut self.coordinator, &self.image, self.now_ms, &mut effects);
        self.log.extend(effects.records);
        for (ticket, reply) in effects.replies {
            assert_encodes(&reply, self.waiting.remove(&ticket).expect("one reply for a ticket"));
            self.replies.insert(ticket, reply);
        }
    }

    /// Joins with version 3, which needs no second request to learn the member id.
    pub fn start_join(&mut self, member_id: &str) -> Ticket {
        let metadata = subscription(&self.image, &["t"], &Partitions::new());
        self.send(3, Request::JoinGroup(join(member_id, metadata)))
    }

    /// Makes a stable classic group, in generation 2, in which the leader has the partitions 0 and
    /// 1 and the follower 2 and 3. Gives their ids.
    pub fn stable_pair(&mut self) -> (String, String) {
        let first = self.start_join("");
        let leader = reply!(self, JoinGroup, first).member_id.to_string();
        let second = self.start_join("");
        let again = self.start_join(&leader);
        assert_eq!(reply!(self, JoinGroup, again).members.len(), 2);
        let follower = reply!(self, JoinGroup, second).member_id.to_string();
        let shares = [(&*leader, [0, 1]), (&*follower, [2, 3])]
            .map(|(id, indexes)| (id, assignment(&self.image, &self.of_t(&indexes))));
        assert_eq!(call!(self, SyncGroup, 5, sync(&leader, 2, &shares)).error_code, 0);
        assert_eq!(call!(self, SyncGroup, 5, sync(&follower, 2, &[])).assignment, shares[1].1);
        (leader, follower)
    }

    pub fn of_t(&self, indexes: &[i32]) -> Partitions {
        partitions(&self.image, "t", indexes)
    }

    pub fn heartbeat(&mut self, member_id: &str, generation: i32) -> Option<ResponseError> {
        error(call!(self, Heartbeat, 4, heartbeat(member_id, generation)).error_code)
    }

    pub fn beat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> ConsumerGroupHeartbeatResponse {
        call!(self, ConsumerGroupHeartbeat, 1, request)
    }

    /// Gives each partition's error.
    pub fn commit(&mut self, request: OffsetCommitRequest) -> Vec<Option<ResponseError>> {
        let response = call!(self, OffsetCommit, 9, request);
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| error(partition.error_code)).collect()
    }

    /// All of the group's offsets, as "topic-partition@offset".
    pub fn offsets(&mut self) -> Vec<String> {
        let request = OffsetFetchRequestGroup::default().with_group_id(group()).with_topics(None);
        let response = call!(self, OffsetFetch, 9, request);
        let offsets = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| {
                let (index, offset) = (partition.partition_index, partition.committed_offset);
                format!("{}-{index}@{offset}", topic.name.as_str())
            })
        });
        offsets.collect()
    }

    /// Every group's type and state, as "classic Stable".
    pub fn states(&mut self) -> String {
        let groups = call!(self, ListGroups, 5, ListGroupsRequest::default()).groups;
        let states =
            groups.iter().map(|group| format!("{} {}", group.group_type, group.group_state));
        states.collect::<Vec<_>>().join(", ")
    }
}

/// Drops, where `drops` says so, the records that a cleaner may: those that a later one replaces,
/// and tombstones with nothing left to delete.
pub fn compact(log: &mut Log, mut drops: impl FnMut() -> bool) {
    let last: BTreeMap<Bytes, usize> = log.iter().map(|(key, _)| key.clone()).zip(0..).collect();
    let mut kept = BTreeSet::new();
    let mut positions = 0..;
    log.retain(|(key, value)| {
        let is_replaced = positions.next() < Some(last[key]);
        let is_dropped = (is_replaced || (value.is_none() && !kept.contains(key))) && drops();
        if !is_dropped {
            kept.insert(key.clone());
        }
        !is_dropped
    });
}

fn assert_encodes(reply: &Reply, version: i16) {
    let out = &mut Vec::new();
    match reply {
        Reply::JoinGroup(response) => response.encode(out, version),
        Reply::SyncGroup(response) => response.encode(out, version),
        Reply::Heartbeat(response) => response.encode(out, version),
        Reply::LeaveGroup(response) => response.encode(out, version),
        Reply::ConsumerGroupHeartbeat(response) => response.encode(out, version),
        Reply::OffsetCommit(response) => response.encode(out, version),
        Reply::OffsetDelete(response) => response.encode(out, version),
        Reply::OffsetFetch(response) => response.encode(out, version.max(8)),
        Reply::ListGroups(response) => response.encode(out, version),
        Reply::DescribeGroup(response) => response.encode(out, version),
        Reply::ConsumerGroupDescribe(response) => response.encode(out, version),
        Reply::DeleteGroup(response) => response.encode(out, version),
        Reply::Marked => Ok(()),
    }
    .unwrap();
}
