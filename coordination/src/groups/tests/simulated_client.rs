//! Consumers for the simulation: eager, cooperative, or of the consumer protocol.
//!
//! A client drops its partitions a session after it sent the last request that confirmed them.
//! Under that rule alone, the coordinator must never let two clients own one partition.

use std::collections::BTreeMap;

use bytes::Bytes;
use corelog_wire::PartitionId;
use fastrand::Rng;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::*;

use super::requests::*;
use super::rig::error;
use crate::groups::{Partitions, Reply, Request, text};
use crate::metadata::Image;

const HEARTBEAT_INTERVAL_MS: i64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Eager,
    Cooperative,
    Consumer,
}

#[derive(Debug)]
enum Next {
    Join,
    Sync(Vec<(String, Bytes)>),
    Heartbeat,
}

#[derive(Debug)]
pub struct Client {
    pub kind: Kind,
    pub topics: &'static [&'static str],
    pub owned: Partitions,
    pub epoch: i32,
    instance_id: Option<String>,
    id: String,
    next: Next,
    next_heartbeat_ms: i64,
    lease_end_ms: i64,
    /// What the coordinator was last told that this client owns.
    reported: Option<Partitions>,
    /// In the consumer protocol `owned` follows this, with a delay when it shrinks.
    assigned: Partitions,
    /// How many partitions there were when this client, as the leader, assigned them.
    led_over: Option<usize>,
    uses_regex: bool,
    assignor: &'static str,
}

pub fn partitions_of(image: &Image, topics: &[&str]) -> Partitions {
    let topics = topics.iter().filter_map(|name| image.topic(name));
    let partitions = topics.flat_map(|topic| {
        (0..topic.partitions.len() as i32).map(|index| PartitionId { topic: topic.id, index })
    });
    partitions.collect()
}

fn partition_count(image: &Image) -> usize {
    image.topics().map(|topic| topic.partitions.len()).sum()
}

impl Client {
    pub fn new(kind: Kind, instance_id: Option<String>, random: &mut Rng) -> Client {
        let topics: [&[&str]; 4] = [&["t"], &["t", "u"], &["t", "u"], &["u", "late"]];
        Client {
            kind,
            topics: topics[random.usize(..topics.len())],
            owned: Partitions::new(),
            epoch: 0,
            instance_id,
            id: if kind == Kind::Consumer { random.u64(..).to_string() } else { String::new() },
            next: Next::Join,
            next_heartbeat_ms: 0,
            lease_end_ms: i64::MAX,
            reported: None,
            assigned: Partitions::new(),
            led_over: None,
            uses_regex: random.u8(..4) == 0,
            assignor: ["uniform", "range"][random.usize(..2)],
        }
    }

    pub fn tick(&mut self, now_ms: i64, random: &mut Rng) {
        if now_ms >= self.lease_end_ms {
            self.lose_everything();
        }
        if self.kind == Kind::Consumer && random.u8(..4) == 0 {
            self.owned = self.assigned.clone();
        }
    }

    pub fn request(&mut self, image: &Image, now_ms: i64) -> Option<(i16, Request)> {
        if self.kind == Kind::Consumer {
            return Some((1, Request::ConsumerGroupHeartbeat(self.consumer_request(now_ms)?)));
        }
        if matches!(self.next, Next::Heartbeat)
            && self.led_over.is_some_and(|count| count != partition_count(image))
        {
            self.next = Next::Join;
        }
        let instance_id = self.instance_id.as_deref().map(text);
        Some(match &self.next {
            Next::Join => {
                if self.kind == Kind::Eager {
                    self.owned.clear();
                }
                self.reported = Some(self.owned.clone());
                let request = join(&self.id, subscription(image, self.topics, &self.owned));
                (9, Request::JoinGroup(request.with_group_instance_id(instance_id)))
            }
            Next::Sync(shares) => {
                let shares: Vec<_> =
                    shares.iter().map(|(id, bytes)| (&**id, bytes.clone())).collect();
                let request = sync(&self.id, self.epoch, &shares);
                (5, Request::SyncGroup(request.with_group_instance_id(instance_id)))
            }
            Next::Heartbeat if now_ms >= self.next_heartbeat_ms => {
                self.next_heartbeat_ms = now_ms + HEARTBEAT_INTERVAL_MS;
                let request = heartbeat(&self.id, self.epoch);
                (4, Request::Heartbeat(request.with_group_instance_id(instance_id)))
            }
            Next::Heartbeat => return None,
        })
    }

    fn consumer_request(&mut self, now_ms: i64) -> Option<ConsumerGroupHeartbeatRequest> {
        let request = match &self.reported {
            None => {
                let mut request = first_beat(&self.id, self.topics).with_member_epoch(self.epoch);
                if self.uses_regex {
                    request.subscribed_topic_names = None;
                    request.subscribed_topic_regex = Some(self.topics.join("|").into());
                }
                request.topic_partitions = beat_owning("", 0, &self.owned).topic_partitions;
                request.with_server_assignor(Some(self.assignor.into()))
            }
            Some(reported) if *reported != self.owned => {
                beat_owning(&self.id, self.epoch, &self.owned)
            }
            Some(_) if now_ms >= self.next_heartbeat_ms => beat(&self.id, self.epoch),
            Some(_) => return None,
        };
        self.reported = Some(self.owned.clone());
        Some(request.with_instance_id(self.instance_id.as_deref().map(text)))
    }

    pub fn commit(&self, image: &Image, offset: i64, random: &mut Rng) -> Option<(i16, Request)> {
        let partition = random.choice(&self.owned)?;
        let topic = topic_name(image, partition.topic);
        let request = commit(&self.id, self.epoch, &topic, &[(partition.index, offset)]);
        Some((9, Request::OffsetCommit(request)))
    }

    pub fn farewell(self) -> Option<(i16, Request)> {
        match (self.kind, self.instance_id) {
            (Kind::Consumer, instance_id) => {
                let request = beat(&self.id, if instance_id.is_some() { -2 } else { -1 });
                let request = request.with_instance_id(instance_id.as_deref().map(text));
                Some((1, Request::ConsumerGroupHeartbeat(request)))
            }
            (_, None) => Some((5, Request::LeaveGroup(leave(&self.id, None)))),
            (_, Some(_)) => None,
        }
    }

    /// The request timed out, or its coordinator went away.
    pub fn on_failure(&mut self) {
        match (self.kind, &self.next) {
            (Kind::Consumer, _) => self.reported = None,
            (_, Next::Sync(_)) => self.next = Next::Join,
            _ => {}
        }
    }

    pub fn on_reply(&mut self, reply: Reply, sent_ms: i64, image: &Image, now_ms: i64) {
        let lease_end_ms = sent_ms + i64::from(SESSION_MS);
        match reply {
            Reply::JoinGroup(response) if error(response.error_code) == Some(MemberIdRequired) => {
                self.id = response.member_id.to_string();
            }
            Reply::JoinGroup(response) if self.accepts(response.error_code) => {
                self.id = response.member_id.to_string();
                self.epoch = response.generation_id;
                // A leader that skips the assignment cannot know what it was made for.
                let count = if response.skip_assignment { 0 } else { partition_count(image) };
                self.led_over = (response.leader == response.member_id).then_some(count);
                self.next = Next::Sync(lead(&response, image));
            }
            Reply::SyncGroup(response) if self.accepts(response.error_code) => {
                self.owned = synced_partitions(image, &response);
                let has_revoked =
                    self.reported.as_ref().is_some_and(|had| !had.is_subset(&self.owned));
                self.next = if has_revoked { Next::Join } else { Next::Heartbeat };
                self.lease_end_ms = lease_end_ms;
            }
            Reply::Heartbeat(response) if self.accepts(response.error_code) => {
                self.lease_end_ms = lease_end_ms;
            }
            // A client that gave up while this was on its way has to join again.
            Reply::ConsumerGroupHeartbeat(response)
                if self.accepts(response.error_code) && self.reported.is_some() =>
            {
                self.epoch = response.member_epoch;
                self.next_heartbeat_ms = now_ms + i64::from(response.heartbeat_interval_ms);
                self.lease_end_ms = lease_end_ms;
                if let Some(assigned) = assigned(&response) {
                    self.owned.extend(&assigned);
                    self.assigned = assigned;
                }
            }
            _ => {}
        }
        if now_ms >= self.lease_end_ms {
            self.lose_everything();
        }
    }

    fn accepts(&mut self, code: i16) -> bool {
        let Some(error): Option<ResponseError> = error(code) else { return true };
        match error {
            RebalanceInProgress => self.next = Next::Join,
            UnknownMemberId if self.kind != Kind::Consumer => {
                self.id.clear();
                self.lose_everything();
            }
            UnknownMemberId | IllegalGeneration | FencedMemberEpoch | UnreleasedInstanceId
            | GroupIdNotFound => self.lose_everything(),
            // FENCED_INSTANCE_ID among them: no instance runs twice here.
            _ => panic!("{error:?} would stop a real client: {self:?}"),
        }
        false
    }

    fn lose_everything(&mut self) {
        self.owned.clear();
        self.assigned.clear();
        self.lease_end_ms = i64::MAX;
        if self.kind == Kind::Consumer {
            (self.epoch, self.reported) = (0, None);
        } else {
            self.next = Next::Join;
        }
    }
}

/// Deals the partitions round, and withholds those that another member still owns.
fn lead(response: &JoinGroupResponse, image: &Image) -> Vec<(String, Bytes)> {
    let subscriptions: Vec<ConsumerProtocolSubscription> =
        response.members.iter().map(|member| unversioned(member.metadata.clone())).collect();
    let mut owners = BTreeMap::new();
    for (member, subscription) in subscriptions.iter().enumerate() {
        for topic in &subscription.owned_partitions {
            let owned = partitions(image, &topic.topic, &topic.partitions);
            owners.extend(owned.into_iter().map(|partition| (partition, member)));
        }
    }
    let mut shares = vec![Partitions::new(); subscriptions.len()];
    for topic in image.topics() {
        let readers = (0..subscriptions.len())
            .filter(|&member| subscriptions[member].topics.contains(&text(&topic.name)));
        for (partition, member) in partitions_of(image, &[&topic.name]).iter().zip(readers.cycle())
        {
            if owners.get(partition).is_none_or(|&owner| owner == member) {
                shares[member].insert(*partition);
            }
        }
    }
    let ids = response.members.iter().map(|member| member.member_id.to_string());
    ids.zip(shares.iter().map(|share| assignment(image, share))).collect()
}
