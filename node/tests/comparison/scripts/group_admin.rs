//! Listing, describing and deleting groups.

use kafka_protocol::messages::*;

use super::classic_groups::Member;
use super::{consumer_groups, offsets};
use crate::session::Session;
use crate::support::text;

/// Makes a group of each kind and in each state, and returns their ids.
fn all_kinds(s: &mut Session) -> Vec<GroupId> {
    let (topic, consumer) = (s.topic("t", 1, &[]), s.name("consumer"));
    consumer_groups::found(s, &consumer, &topic);
    let simple = Member::outside(s, "simple");
    s.client.call(&offsets::commit_request(&simple, &topic, &[(0, 5)]));
    let empty = Member::stable(s, "empty", None);
    s.client.call_in(0, &empty.leave(0));
    let preparing = Member::stable(s, "preparing", None);
    // The second member stays in the group without its connection.
    drop(preparing.disturb(s));
    let completing = Member::joined(s, "completing", None);
    let stable = Member::stable(s, "stable", Some("instance"));
    let classic = [simple, empty, preparing, completing, stable];
    classic.into_iter().map(|member| member.group).chain([consumer]).collect()
}

pub fn list(s: &mut Session) {
    all_kinds(s);
    for (label, since, states, types) in [
        ("all", 0, &[][..], &[][..]),
        ("by state", 4, &["Stable", "EMPTY"], &[]),
        ("an unknown state", 4, &["Asleep"], &[]),
        ("by type", 5, &[], &["Consumer"]),
        ("by both", 5, &["stable"], &["classic"]),
        ("an unknown type", 5, &[], &["other"]),
    ] {
        if s.version >= since {
            let request = ListGroupsRequest::default()
                .with_states_filter(states.iter().copied().map(text).collect())
                .with_types_filter(types.iter().copied().map(text).collect());
            s.ask_and_trim(label, &request, |s, answer| {
                answer.groups.retain(|row| s.owns(&row.group_id))
            });
        }
    }
}

pub fn describe(s: &mut Session) {
    let (groups, request) = (all_kinds(s), DescribeGroupsRequest::default());
    s.ask("every kind", &request.clone().with_groups(groups));
    s.ask("missing and empty", &request.clone().with_groups(vec![s.name("missing"), text("")]));
    s.ask("a group twice", &request.clone().with_groups(vec![s.name("stable"); 2]));
    s.differs("answered-once", &["]'"]);
    if s.version >= 3 {
        let request = request.with_groups(vec![s.name("stable"), s.name("missing")]);
        s.ask("with operations", &request.with_include_authorized_operations(true));
    }
}

pub fn delete(s: &mut Session) {
    let groups = all_kinds(s);
    let deleting = |groups| DeleteGroupsRequest::default().with_groups_names(groups);
    s.ask("a group twice", &deleting(vec![s.name("empty"); 2]));
    s.ask("every kind", &deleting(groups));
    s.ask("missing and empty", &deleting(vec![s.name("missing"), text("")]));
    s.ask("the offsets afterwards", &offsets::fetch_request(9, &s.name("simple"), None));
}
