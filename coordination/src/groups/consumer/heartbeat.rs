//! ConsumerGroupHeartbeat, with which a member joins, stays, learns its assignment and leaves.

use std::sync::Arc;

use corelog_wire::{PartitionId, TopicId};
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};

use super::ConsumerGroup;
use super::pattern::Pattern;
use crate::groups::consumer_protocol::by_topic;
use crate::groups::context::Context;
use crate::groups::group::Group;
use crate::groups::record::{ConsumerRecord, Held, Profile, Progress, Step};
use crate::groups::routing::Sender;
use crate::groups::timers::Timer;
use crate::groups::{Caller, Name, text};
use crate::limits::{MAX_GROUP_STRING_BYTES, MAX_SUBSCRIBED_TOPICS, WAITING_HEARTBEAT_INTERVAL_MS};
use crate::metadata::Refusal;

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
/// A static member that leaves so keeps its partitions for its next self.
const LEAVE_FOR_NOW: i32 = -2;

fn explain(error: ResponseError) -> Refusal {
    let message = match error {
        UnknownMemberId => "The group has no such member.",
        FencedInstanceId => "Another member has taken over this instance id.",
        UnreleasedInstanceId => "The member that has this instance id has not left.",
        FencedMemberEpoch => "The member's epoch is wrong. It must drop its partitions and rejoin.",
        GroupMaxSizeReached => "The group, or its coordinator, is full.",
        _ => "The member id belongs to another member.",
    };
    Refusal::new(error, message)
}

fn check(cx: &Context, version: i16, request: &Request) -> Result<(), Refusal> {
    let is_blank = |string: Option<&str>| string.is_some_and(|string| string.trim().is_empty());
    let (instance_id, rack_id) = (request.instance_id.as_deref(), request.rack_id.as_deref());
    let epoch = request.member_epoch;
    let topics = request.subscribed_topic_names.as_ref();
    let mut strings = ([Some(&**cx.group_id), Some(&*request.member_id), instance_id, rack_id])
        .into_iter()
        .flatten()
        .chain(request.server_assignor.as_deref())
        .chain(topics.into_iter().flatten().map(|topic| topic.as_str()));
    let problem = if is_blank(Some(&request.member_id))
        && (version >= 1 || epoch > JOIN || epoch == LEAVE)
    {
        "The member id is empty."
    } else if is_blank(Some(cx.group_id)) {
        "The group id is empty."
    } else if is_blank(instance_id) || is_blank(rack_id) {
        "An instance id or a rack id may be null, but not empty."
    } else if epoch == JOIN && request.rebalance_timeout_ms == -1 {
        "A member that joins must give its rebalance timeout."
    } else if epoch == JOIN && request.topic_partitions.as_ref().is_none_or(|all| !all.is_empty()) {
        "A member that joins must give an empty list of partitions."
    } else if epoch == JOIN && topics.is_none() && request.subscribed_topic_regex.is_none() {
        "A member that joins must give topics or a regular expression."
    } else if epoch == LEAVE_FOR_NOW && instance_id.is_none() {
        "Only a member with an instance id can leave with epoch -2."
    } else if epoch < LEAVE_FOR_NOW {
        "The member epoch is below -2."
    } else if topics.is_some_and(|topics| topics.len() > MAX_SUBSCRIBED_TOPICS) {
        "The subscription has too many topics."
    } else if strings.any(|string| string.len() > MAX_GROUP_STRING_BYTES) {
        "An id or a name is too long."
    } else {
        let names = || cx.config.consumer_assignors.iter().map(|assignor| assignor.name());
        return match request.server_assignor.as_deref() {
            Some(wanted) if names().all(|name| name != wanted) => {
                let names = names().collect::<Vec<_>>().join(", ");
                Err(Refusal::new(UnsupportedAssignor, format!("The assignors here are: {names}.")))
            }
            _ => Ok(()),
        };
    };
    Err(Refusal::new(InvalidRequest, problem))
}

/// A request leaves out what has not changed.
fn updated(mut profile: Profile, caller: &Caller, request: &Request) -> Profile {
    if request.member_epoch == JOIN {
        // A static member does not inherit its old self's subscription.
        (profile.topics, profile.regex, profile.assignor) = Default::default();
    }
    let update = |field: &mut Option<Name>, value: Option<&str>| {
        *field = value.map(Name::from).or(field.take());
    };
    update(&mut profile.client.instance_id, request.instance_id.as_deref());
    update(&mut profile.rack_id, request.rack_id.as_deref());
    update(&mut profile.assignor, request.server_assignor.as_deref());
    update(&mut profile.regex, request.subscribed_topic_regex.as_deref());
    profile.regex.take_if(|regex| regex.is_empty());
    if request.rebalance_timeout_ms != -1 {
        profile.client.rebalance_timeout_ms = request.rebalance_timeout_ms;
    }
    if let Some(topics) = &request.subscribed_topic_names {
        profile.topics = Arc::new(topics.iter().map(|topic| topic.as_str().into()).collect());
    }
    profile.client.id = caller.client_id.as_str().into();
    profile.client.host = caller.client_host.as_str().into();
    profile.classic = None;
    profile
}

fn sender(request: &Request) -> Sender<'_> {
    Sender { member_id: &request.member_id, instance_id: request.instance_id.as_deref() }
}

impl Group {
    pub fn consumer_heartbeat(
        &mut self,
        cx: &mut Context,
        caller: &Caller,
        version: i16,
        request: &Request,
    ) -> Response {
        let result = check(cx, version, request).and_then(|()| match request.member_epoch {
            JOIN => self.stay(cx, caller, request),
            _ if !self.consumer.exists() => {
                Err(Refusal::new(GroupIdNotFound, self.why_not_found(cx.group_id, "consumer")))
            }
            LEAVE | LEAVE_FOR_NOW => {
                let response = self.consumer.leave(cx, request).map_err(explain)?;
                self.downgrade_if_all_classic(cx);
                Ok(response)
            }
            _ => self.stay(cx, caller, request),
        });
        result.unwrap_or_else(|Refusal { error, message }| {
            Response::default()
                .with_error_code(error.code())
                .with_error_message(Some(message.into()))
        })
    }

    fn stay(
        &mut self,
        cx: &mut Context,
        caller: &Caller,
        request: &Request,
    ) -> Result<Response, Refusal> {
        let owned: Option<Vec<_>> = request.topic_partitions.as_ref().map(|topics| {
            let partitions = topics.iter().flat_map(|owned| {
                let topic = TopicId(owned.topic_id);
                owned.partitions.iter().map(move |&index| PartitionId { topic, index })
            });
            partitions.collect()
        });
        let id: Name = match request.member_id.as_str() {
            "" => cx.random_uuid().to_string().into(),
            id => id.into(),
        };

        // Every check is made against the group as it would be after an upgrade, before any change.
        let upgrade =
            self.plan_upgrade(cx, caller).map_err(|why| Refusal::new(GroupIdNotFound, why))?;
        let group = upgrade.as_ref().map_or(&self.consumer, |upgrade| &upgrade.preview);
        let old_id = group.find_sender(&id, request, owned.as_deref()).map_err(explain)?;
        let old = group.profiles().get(&old_id);
        let profile = updated(old.cloned().unwrap_or_default(), caller, request);
        group.check_room(cx, &old_id, &id, &profile).map_err(explain)?;
        let pattern = (profile.regex.as_ref())
            .filter(|&regex| group.stored.regexes.of(regex) == 0)
            .map(|regex| Pattern::compile(regex))
            .transpose()
            .map_err(|why| Refusal::new(InvalidRegularExpression, why))?;

        self.classic.dissolve(cx);
        if let Some(upgrade) = upgrade {
            self.upgrade(cx, upgrade);
        }
        let group = &mut self.consumer;
        if old_id != id {
            group.replace_member(cx, &old_id, &id);
        }
        group.update_member(cx, &id, profile, pattern, caller);
        let has_changed = group.reconcile(cx, &id, owned.as_deref());

        // A client sends every field after an error or a timeout, when it may have missed a reply.
        let is_full_request = request.rebalance_timeout_ms != -1
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some())
            && owned.is_some();
        let progress = group.progress(&id);
        let mut interval_ms = cx.config.consumer_heartbeat_interval_ms;
        if progress.step == Step::Waiting || group.assignment_epoch() < group.epoch() {
            interval_ms = interval_ms.min(WAITING_HEARTBEAT_INTERVAL_MS);
        }
        Ok(Response::default()
            .with_member_id(Some(text(&id)))
            .with_member_epoch(progress.epoch)
            .with_heartbeat_interval_ms(interval_ms)
            .with_assignment((has_changed || is_full_request).then(|| assignment(progress))))
    }
}

fn assignment(progress: &Progress) -> Assignment {
    let topics = by_topic(progress.assigned.keys()).into_iter().map(|(topic, indexes)| {
        TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}

impl ConsumerGroup {
    /// The id under which the group knows the sender. It differs from `id` for a static member
    /// that has restarted.
    fn find_sender(
        &self,
        id: &Name,
        request: &Request,
        owned: Option<&[PartitionId]>,
    ) -> Result<Name, ResponseError> {
        if request.member_epoch == JOIN {
            let old_id = request.instance_id.as_ref().and_then(|name| self.static_member(name));
            let Some(old_id) = old_id.filter(|&old_id| old_id != id) else {
                return Ok(id.clone());
            };
            // A classic static member never says that it leaves.
            if self.progress(old_id).epoch != LEAVE_FOR_NOW
                && self.profiles()[old_id].classic.is_none()
            {
                return Err(UnreleasedInstanceId);
            }
            let is_taken = self.profiles().contains_key(id);
            return if is_taken { Err(InvalidRequest) } else { Ok(old_id.clone()) };
        }
        let id = self.identify(sender(request))?;
        let progress = self.progress(&id);
        // The reply that raised the epoch may have been lost.
        let has_missed_reply = || {
            let is_assigned = |partition| progress.assigned.contains_key(partition);
            request.member_epoch == progress.previous_epoch
                && request.member_epoch < progress.epoch
                && owned.is_some_and(|owned| owned.iter().all(is_assigned))
        };
        if request.member_epoch == progress.epoch || has_missed_reply() {
            Ok(id)
        } else {
            Err(FencedMemberEpoch)
        }
    }

    fn leave(&mut self, cx: &mut Context, request: &Request) -> Result<Response, ResponseError> {
        let id = self.identify(sender(request))?;
        if request.member_epoch == LEAVE {
            self.remove_member(cx, &id);
        } else {
            let current = self.progress(&id);
            let progress = Progress {
                epoch: LEAVE_FOR_NOW,
                assigned: current.assigned.keys().map(|&partition| (partition, 0)).collect(),
                revoking: Held::new(),
                ..*current
            };
            self.write(cx, ConsumerRecord::Progress(id.clone(), Some(progress)));
            cx.cancel_timer(Timer::Rebalance(id.clone()));
        }
        let response = Response::default().with_member_id(Some(text(&id)));
        Ok(response.with_member_epoch(request.member_epoch))
    }
}
