//! The APIs that name groups.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::*;

use super::*;
use crate::scripts::offsets::fetch_request;
use Operation::*;

pub fn find(api: ApiKey) -> Option<Script> {
    Some(match api {
        ApiKey::FindCoordinator => |s| {
            let (version, request) = (s.version, FindCoordinatorRequest::default());
            of_group(s, Describe, |group, _| match version {
                ..4 => request.with_key(group.0.0.clone()),
                _ => request.with_coordinator_keys(vec![group.0.0.clone()]),
            });
            transactions::find_coordinator(s);
        },
        ApiKey::JoinGroup => {
            |s| of_group(s, Read, |group, topic| group.join(topic).with_member_id(text("stranger")))
        }
        ApiKey::SyncGroup => |s| of_group(s, Read, |group, _| group.sync(&stranger(), &[])),
        ApiKey::Heartbeat => |s| of_group(s, Read, |group, _| group.heartbeat(&stranger())),
        ApiKey::LeaveGroup => |s| {
            let (version, request, id) =
                (s.version, LeaveGroupRequest::default(), stranger().member_id);
            of_group(s, Read, |group, _| match version {
                ..3 => request.with_group_id(group.0.clone()).with_member_id(id),
                _ => request
                    .with_group_id(group.0.clone())
                    .with_members(vec![MemberIdentity::default().with_member_id(id)]),
            });
        },
        ApiKey::DescribeGroups => |s| {
            let request =
                DescribeGroupsRequest::default().with_include_authorized_operations(s.version >= 3);
            of_group(s, Describe, |group, _| request.with_groups(vec![group.0.clone()]));
        },
        ApiKey::DeleteGroups => |s| {
            of_group(s, Delete, |group, _| {
                DeleteGroupsRequest::default().with_groups_names(vec![group.0.clone()])
            });
        },
        ApiKey::ListGroups => |s| {
            let (group, _) = with_offset(s);
            for (label, right) in
                [("its own", on_group(Describe, &group)), ("all", on_cluster(Describe))]
            {
                trial_and_trim(s, label, &[right], &ListGroupsRequest::default(), |s, answer| {
                    answer.groups.retain(|row| s.owns(&row.group_id));
                });
            }
        },
        ApiKey::OffsetCommit => |s| {
            let (group, topic) = with_offset(s);
            trial(
                s,
                "a topic",
                &[on_group(Read, &group), on_topic(Read, &topic)],
                &group.commit(&topic, &[(0, 1)]),
            );
            let missing = s.missing_topic();
            trial(
                s,
                "no topic",
                &[on_group(Read, &group), on_topic(Read, &missing)],
                &group.commit(&missing, &[(0, 1)]),
            );
        },
        ApiKey::OffsetFetch => |s| {
            let (group, topic) = with_offset(s);
            let needs = [on_group(Describe, &group), on_topic(Describe, &topic)];
            trial(s, "a topic", &needs, &fetch_request(s.version, &group.0, Some((&topic, &[0]))));
            if s.version >= 2 {
                trial(s, "all", &needs, &fetch_request(s.version, &group.0, None));
            }
        },
        ApiKey::OffsetDelete => |s| {
            let (group, topic) = with_offset(s);
            let asked = OffsetDeleteRequestTopic::default().with_name(topic.name.clone());
            let asked = asked.with_partitions(vec![OffsetDeleteRequestPartition::default()]);
            let request = OffsetDeleteRequest::default()
                .with_group_id(group.0.clone())
                .with_topics(vec![asked]);
            trial(s, "a topic", &[on_group(Delete, &group), on_topic(Read, &topic)], &request);
        },
        ApiKey::ConsumerGroupHeartbeat => |s| {
            let (group, topic) = with_offset(s);
            let request = Consumer::new(&group, &topic).request;
            trial(s, "joining", &[on_group(Read, &group), on_topic(Describe, &topic)], &request);
        },
        ApiKey::ConsumerGroupDescribe => |s| {
            let (group, topic) = with_offset(s);
            Consumer::new(&group, &topic).settle(&mut s.client, 1);
            let request =
                ConsumerGroupDescribeRequest::default().with_group_ids(vec![group.0.clone()]);
            let needs = [on_group(Describe, &group), on_topic(Describe, &topic)];
            trial(s, "a group", &needs, &request.with_include_authorized_operations(true));
        },
        _ => return None,
    })
}

fn with_offset(s: &mut Session) -> (Group, Topic) {
    let (group, topic) = (Group(s.name("g")), s.topic("t", 1, &[]));
    assert_eq!(s.client.commit(&group.commit(&topic, &[(0, 0)])), [None]);
    (group, topic)
}

fn of_group<R: Request<Response: Debug + Default>>(
    s: &mut Session,
    needed: Operation,
    request: impl FnOnce(&Group, &Topic) -> R,
) {
    let (group, topic) = with_offset(s);
    trial(s, "a group", &[on_group(needed, &group)], &request(&group, &topic));
}

fn stranger() -> JoinGroupResponse {
    JoinGroupResponse::default().with_member_id(text("stranger")).with_generation_id(1)
}
