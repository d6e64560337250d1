//! Listing, describing and deleting consumer groups, of either protocol.

use bytes::{Buf, Bytes};
use corelog_wire::{NodeId, frame};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest,
    DescribeGroupsRequest, ListGroupsRequest,
};
use tokio::time::Instant;

use super::{Admin, check_group, only};
use crate::cluster::{ANY_VERSION, Target, string};
use crate::{Error, ErrorKind, TopicPartition};

const CLASSIC: &str = "classic";
const CONSUMER: &str = "consumer";

/// A group, as it is listed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// The group's id.
    pub name: String,
    /// `classic` or `consumer`. Kafka also has `share` and `streams`.
    pub protocol: String,
    /// Such as `Stable` or `Empty`.
    pub state: String,
}

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// The group's id.
    pub name: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    /// Such as `Stable` or `Empty`.
    pub state: String,
    /// What divides the partitions, such as `range`. `None` while a classic group has not chosen.
    pub assignor: Option<String>,
    /// In the order of their ids.
    pub members: Vec<MemberInfo>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its id in the group.
    pub id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// The address that it connected from.
    pub host: String,
    /// The partitions that it owns, in order.
    pub partitions: Vec<TopicPartition>,
}

impl Admin {
    /// The groups of every broker, in the order of their names.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>, Error> {
        let list = |node: NodeId, deadline: Instant| self.groups_of(node, deadline);
        self.list_everywhere(list, |group: &GroupListing| group.name.as_str()).await
    }

    /// A group's state and members. [`group_lag`](Self::group_lag) has its offsets.
    pub async fn describe_group(&self, group: &str) -> Result<GroupInfo, Error> {
        let deadline = self.cluster.deadline();
        let mut info = match self.describe_consumer_group(group, deadline).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {
                self.describe_classic_group(group, deadline).await?
            }
            described => described?,
        };
        info.members.sort_by(|a, b| a.id.cmp(&b.id));
        info.members.iter_mut().for_each(|member| member.partitions.sort());
        Ok(info)
    }

    /// Deletes a group with its committed offsets. The broker refuses while it has members.
    pub async fn delete_group(&self, group: &str) -> Result<(), Error> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![string(group).into()]);
        self.ask(Target::Group(group), ANY_VERSION, self.cluster.deadline(), request, |response| {
            check_group(only(response.results)?.error_code, None, group)
        })
        .await
    }

    async fn groups_of(&self, node: NodeId, deadline: Instant) -> Result<Vec<GroupListing>, Error> {
        let broker = self.cluster.route(Target::Node(node), deadline).await?;
        let version = broker.version::<ListGroupsRequest>(4..=i16::MAX)?;
        let response = broker.send(version, &ListGroupsRequest::default(), deadline).await?;
        Error::check(response.error_code, None, format_args!("the groups of broker {node}"))?;
        let groups = response.groups.iter().map(|group| GroupListing {
            name: group.group_id.to_string(),
            protocol: if version >= 5 { group.group_type.to_lowercase() } else { CLASSIC.into() },
            state: group.group_state.to_string(),
        });
        Ok(groups.collect())
    }

    async fn describe_consumer_group(
        &self,
        group: &str,
        deadline: Instant,
    ) -> Result<GroupInfo, Error> {
        let request =
            ConsumerGroupDescribeRequest::default().with_group_ids(vec![string(group).into()]);
        self.ask(Target::Group(group), ANY_VERSION, deadline, request, |response| {
            let told = only(response.groups)?;
            check_group(told.error_code, told.error_message.as_deref(), group)?;
            let members = told.members.iter().map(|member| MemberInfo {
                id: member.member_id.to_string(),
                instance_id: member.instance_id.as_deref().map(str::to_owned),
                client_id: member.client_id.to_string(),
                host: host(&member.client_host),
                partitions: (member.assignment.topic_partitions.iter())
                    .flat_map(|it| TopicPartition::each(&it.topic_name, &it.partitions))
                    .collect(),
            });
            Ok(GroupInfo {
                name: group.to_owned(),
                protocol: CONSUMER.into(),
                state: told.group_state.to_string(),
                assignor: Some(told.assignor_name.to_string()),
                members: members.collect(),
            })
        })
        .await
    }

    async fn describe_classic_group(
        &self,
        group: &str,
        deadline: Instant,
    ) -> Result<GroupInfo, Error> {
        let request = DescribeGroupsRequest::default().with_groups(vec![string(group).into()]);
        self.ask(Target::Group(group), ANY_VERSION, deadline, request, |response| {
            let told = only(response.groups)?;
            check_group(told.error_code, told.error_message.as_deref(), group)?;
            // Before version 6, that is how a broker says that it does not know the group.
            if told.group_state.as_str() == "Dead" {
                check_group(ResponseError::GroupIdNotFound.code(), None, group)?;
            }
            // Other users of groups, such as Kafka Connect, assign other things than partitions.
            let consumes = told.protocol_type.as_str() == CONSUMER;
            let members = told.members.iter().map(|member| MemberInfo {
                id: member.member_id.to_string(),
                instance_id: member.group_instance_id.as_deref().map(str::to_owned),
                client_id: member.client_id.to_string(),
                host: host(&member.client_host),
                partitions: (consumes.then(|| assigned(member.member_assignment.clone())))
                    .flatten()
                    .unwrap_or_default(),
            });
            Ok(GroupInfo {
                name: group.to_owned(),
                protocol: CLASSIC.into(),
                state: told.group_state.to_string(),
                assignor: Some(told.protocol_data.to_string()).filter(|name| !name.is_empty()),
                members: members.collect(),
            })
        })
        .await
    }
}

/// A classic assignment is whatever the group's leader wrote, and is empty during a rebalance.
fn assigned(mut assignment: Bytes) -> Option<Vec<TopicPartition>> {
    // Every version starts as the first does.
    assignment.try_get_i16().ok()?;
    let assignment: ConsumerProtocolAssignment = frame::decode_body(assignment, 0).ok()?;
    let topics = assignment.assigned_partitions.iter();
    Some(topics.flat_map(|it| TopicPartition::each(&it.topic, &it.partitions)).collect())
}

/// Brokers write an address as Java does, after a slash.
fn host(address: &str) -> String {
    address.trim_start_matches('/').to_owned()
}
