//! The consumer protocol (KIP-848): each heartbeat says what the member owns, and its answer what
//! the member should own.
//!
//! Every heartbeat is complete, so one that is lost needs no special care.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError::{GroupIdNotFound, UnknownMemberId};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::consumer_group_heartbeat_response::Assignment;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use uuid::Uuid;

use super::member::{Member, Partitions, View};
use super::{Protocol, embedded};
use crate::cluster::{string, topic_name};
use crate::consumer::Assignor;
use crate::consumer::limits::MIN_INTERVAL;
use crate::{Error, TopicPartition};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member's partitions are kept for it.
const LEAVING_FOR_NOW: i32 = -2;

pub struct Incremental {
    member_id: StrBytes,
    epoch: i32,
    target: Assignment,
    /// The ids under which the owned topics were assigned.
    ids: BTreeMap<Arc<str>, Uuid>,
}

impl Incremental {
    pub fn new() -> Incremental {
        let member_id = string(&Uuid::new_v4().simple().to_string());
        Incremental {
            member_id,
            epoch: JOINING,
            target: Assignment::default(),
            ids: BTreeMap::new(),
        }
    }

    async fn send(
        &self,
        member: &mut Member,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Error> {
        let request = request
            .with_group_id(member.coordinator.group_id())
            .with_member_id(self.member_id.clone())
            .with_instance_id(member.instance_id());
        let response = member.coordinator.send(0..=1, &request, member.deadline()).await?;
        // A group that has gone has no members, and joining makes it anew.
        let is_gone = response.error_code == GroupIdNotFound.code() && self.epoch != JOINING;
        let code = if is_gone { UnknownMemberId.code() } else { response.error_code };
        member.check(code, response.error_message.as_deref())?;
        Ok(response)
    }

    fn heartbeat(&self, member: &Member, view: &View) -> ConsumerGroupHeartbeatRequest {
        let owned = embedded::listed(&view.owned).map(|(name, indexes)| {
            TopicPartitions::default().with_topic_id(self.ids[name]).with_partitions(indexes)
        });
        let assignor = member.shared.settings.assignor.as_ref().map(|assignor| match assignor {
            Assignor::Range => string("range"),
            Assignor::CooperativeSticky => string("uniform"),
        });
        ConsumerGroupHeartbeatRequest::default()
            .with_member_epoch(self.epoch)
            .with_rebalance_timeout_ms(member.rebalance_timeout_ms())
            .with_subscribed_topic_names(Some(
                view.topics.iter().map(|it| topic_name(it)).collect(),
            ))
            .with_server_assignor(assignor)
            .with_topic_partitions(Some(owned.collect()))
    }

    fn drops_a_topic(&self, view: &View) -> bool {
        let kept: BTreeSet<_> = self.target.topic_partitions.iter().map(|it| it.topic_id).collect();
        view.owned.iter().any(|partition| !kept.contains(&self.ids[&partition.topic]))
    }

    /// Takes one step towards the target: revoking first, and assigning when nothing is left to
    /// revoke. Says whether the target has a topic whose name is not known.
    fn reconcile(&mut self, member: &Member, view: &View) -> bool {
        let target: BTreeMap<Uuid, &[i32]> =
            self.target.topic_partitions.iter().map(|it| (it.topic_id, &*it.partitions)).collect();
        let of = |name: &str, id| {
            TopicPartition::each(name, target.get(id).copied().unwrap_or_default())
        };
        let kept: Partitions = self.ids.iter().flat_map(|(name, id)| of(name, id)).collect();
        let revoked: Vec<_> = view.owned.difference(&kept).cloned().collect();
        if !revoked.is_empty() {
            member.revoke(revoked);
            return false;
        }
        // What is still owned keeps its id, whatever the latest metadata says.
        let owned_ids =
            embedded::listed(&view.owned).map(|(name, _)| (name.clone(), self.ids[name]));
        let known_ids = member.topics.values().map(|topic| (topic.name.clone(), topic.id));
        let ids: BTreeMap<_, _> = known_ids.chain(owned_ids).collect();
        let wanted: Partitions = ids.iter().flat_map(|(name, id)| of(name, id)).collect();
        let added: Vec<_> = wanted.difference(&view.owned).cloned().collect();
        if !added.is_empty() {
            member.assign(added);
        }
        self.ids = ids;
        wanted.len() < target.values().map(|indexes| indexes.len()).sum()
    }
}

impl Protocol for Incremental {
    async fn exchange(&mut self, member: &mut Member) -> Result<Duration, Error> {
        let view = member.view();
        member.watch_topics(&view.topics).await;
        let sent = Instant::now();
        let response = self.send(member, self.heartbeat(member, &view)).await?;
        self.epoch = response.member_epoch;
        if let Some(id) = response.member_id.filter(|id| !id.is_empty()) {
            self.member_id = id;
        }
        if let Some(target) = response.assignment {
            self.target = target;
        }
        member.renew(sent, self.epoch, &self.member_id);
        if !view.is_busy && self.drops_a_topic(&view) {
            // It may have been created again, which decides what revoking commits.
            member.check_topics_next();
            member.watch_topics(&view.topics).await;
        }
        if !view.is_busy && self.reconcile(member, &view) {
            member.check_topics_soon();
        }
        let interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64);
        Ok(member.rest(interval.min(member.shared.settings.session_timeout / 3).max(MIN_INTERVAL)))
    }

    fn reset(&mut self) {
        (self.epoch, self.target) = (JOINING, Assignment::default());
    }

    async fn leave(&mut self, member: &mut Member) -> Result<(), Error> {
        let epoch = if member.instance_id().is_some() { LEAVING_FOR_NOW } else { LEAVING };
        let request = ConsumerGroupHeartbeatRequest::default().with_member_epoch(epoch);
        self.send(member, request).await.map(drop)
    }
}
