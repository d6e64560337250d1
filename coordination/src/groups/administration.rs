//! Listing, describing and deleting groups.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    GroupId, ListGroupsRequest, ListGroupsResponse, consumer_group_describe_response,
    describe_groups_response,
};
use kafka_protocol::protocol::StrBytes;

use super::consumer_protocol::PROTOCOL_TYPE;
use super::context::Context;
use super::group::Group;
use super::{Name, text};

pub fn list(groups: &BTreeMap<Name, Group>, request: &ListGroupsRequest) -> ListGroupsResponse {
    let filter = |allowed: &[StrBytes]| {
        let allowed: BTreeSet<_> = allowed.iter().map(|name| name.trim().to_lowercase()).collect();
        move |name: &str| allowed.is_empty() || allowed.contains(&name.to_lowercase())
    };
    let (wants_state, wants_type) = (filter(&request.states_filter), filter(&request.types_filter));
    let listed = groups.iter().filter_map(|(id, group)| {
        let (group_type, protocol_type, state) = if group.consumer.exists() {
            ("consumer", PROTOCOL_TYPE, group.consumer.state())
        } else {
            ("classic", group.classic.protocol_type(), group.classic.state())
        };
        (wants_state(state) && wants_type(group_type)).then(|| {
            ListedGroup::default()
                .with_group_id(GroupId(text(id)))
                .with_protocol_type(text(protocol_type))
                .with_group_state(state.into())
                .with_group_type(group_type.into())
        })
    });
    ListGroupsResponse::default().with_groups(listed.collect())
}

impl Group {
    pub fn describe_classic(
        &self,
        id: GroupId,
        version: i16,
    ) -> describe_groups_response::DescribedGroup {
        if self.exists() && !self.consumer.exists() {
            return self.classic.describe().with_group_id(id);
        }
        let mut dead = describe_groups_response::DescribedGroup::default();
        if version >= 6 {
            dead.error_code = GroupIdNotFound.code();
            dead.error_message = Some(self.why_not_found(&id, "classic").into());
        }
        dead.with_group_id(id).with_group_state("Dead".into())
    }

    pub fn describe_consumer(
        &self,
        cx: &Context,
        id: GroupId,
    ) -> consumer_group_describe_response::DescribedGroup {
        let missing = consumer_group_describe_response::DescribedGroup::default();
        let described = if id.is_empty() {
            missing.with_error_code(InvalidGroupId.code())
        } else if self.consumer.exists() {
            self.consumer.describe(cx)
        } else {
            let message = self.why_not_found(&id, "consumer");
            missing.with_error_code(GroupIdNotFound.code()).with_error_message(Some(message.into()))
        };
        described.with_group_id(id)
    }

    pub fn delete_if_empty(&mut self, cx: &mut Context, id: GroupId) -> DeletableGroupResult {
        let result = DeletableGroupResult::default().with_group_id(id);
        if !self.exists() {
            return result.with_error_code(GroupIdNotFound.code());
        }
        if self.has_members() {
            return result.with_error_code(NonEmptyGroup.code());
        }
        self.delete(cx);
        result
    }

    /// Tools show this to their users.
    pub fn why_not_found(&self, id: &str, wanted_type: &str) -> String {
        let id = &id[..id.floor_char_boundary(1_000)];
        if self.exists() {
            format!("Group {id} is not a {wanted_type} group.")
        } else {
            format!("Group {id} not found.")
        }
    }
}
