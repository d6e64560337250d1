use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{OffsetDeleteRequest, TopicName};

use super::requests::*;
use super::rig::*;
use crate::groups::{Bookmark, Config, text};

fn short_retention() -> Config {
    Config { offsets_retention_ms: 3_000, offsets_retention_check_interval_ms: 100, ..config() }
}

fn delete(rig: &mut Rig, topic: &str) -> Option<ResponseError> {
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(TopicName(text(topic)))
        .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
    let request = OffsetDeleteRequest::default().with_group_id(group()).with_topics(vec![topic]);
    let response = call!(rig, OffsetDelete, 0, request);
    error(response.topics.first().map_or(response.error_code, |t| t.partitions[0].error_code))
}

#[test]
fn a_commit_fails_partition_by_partition_and_the_rest_round_trips() {
    let mut rig = Rig::new(config());
    let mut request = commit("", -1, "t", &[(0, 0), (1, 6), (4, 7), (-1, 8)]);
    let partitions = &mut request.topics[0].partitions;
    partitions[0].committed_metadata = Some(text(&"é".repeat(4_096)));
    partitions[0].committed_leader_epoch = 3;
    partitions[1].committed_metadata = Some(text(&"x".repeat(4_097)));
    let missing = Some(UnknownTopicOrPartition);
    assert_eq!(rig.commit(request), [None, Some(OffsetMetadataTooLarge), missing, missing]);
    rig.reload();

    let topic = OffsetFetchRequestTopics::default()
        .with_name(TopicName("t".into()))
        .with_partition_indexes(vec![0, 1]);
    let request =
        OffsetFetchRequestGroup::default().with_group_id(group()).with_topics(Some(vec![topic]));
    let fetched = call!(rig, OffsetFetch, 9, request).topics.remove(0).partitions;
    assert_eq!((fetched[0].committed_offset, fetched[0].committed_leader_epoch), (0, 3));
    assert_eq!(fetched[0].metadata, Some(text(&"é".repeat(4_096))));
    assert_eq!((fetched[1].committed_offset, fetched[1].error_code), (-1, 0));
}

#[test]
fn a_member_cannot_commit_to_a_group_that_does_not_exist() {
    let mut rig = Rig::new(config());
    for (version, expected) in [(8, IllegalGeneration), (9, GroupIdNotFound)] {
        let response = call!(rig, OffsetCommit, version, commit("a", 1, "t", &[(0, 1)]));
        assert_eq!(error(response.topics[0].partitions[0].error_code), Some(expected));
    }
    assert_eq!((rig.states(), rig.coordinator.next_deadline_ms()), (String::new(), None));
}

#[test]
fn a_recreated_topic_inherits_no_offsets_even_if_the_coordinator_missed_the_deletion() {
    for set_topic in [Rig::set_topic, Rig::set_topic_unseen] {
        let mut rig = Rig::new(config());
        rig.set_topic("u", 1);
        rig.commit(commit("", -1, "t", &[(0, 5), (1, 5)]));
        rig.commit(commit("", -1, "u", &[(0, 6)]));
        set_topic(&mut rig, "t", 0);
        set_topic(&mut rig, "t", 4);
        assert_eq!(rig.offsets(), ["u-0@6"]);
        rig.commit(commit("", -1, "t", &[(1, 1)]));
        rig.reload();
        assert_eq!(rig.offsets(), ["t-1@1", "u-0@6"]);
        compact(&mut rig.log, || true);
        assert_eq!(rig.log.len(), 2);
    }
}

#[test]
fn offsets_expire_once_no_member_subscribes_to_their_topic() {
    let mut rig = Rig::new(short_retention());
    rig.set_topic("u", 1);
    let (leader, _) = rig.stable_pair();
    rig.commit(commit(&leader, 2, "t", &[(0, 5)]));
    rig.commit(commit(&leader, 2, "u", &[(0, 6)]));
    rig.advance(3_000);
    assert_eq!(rig.offsets(), ["t-0@5"]);
    // The retention counts from when the last session ended.
    rig.advance(SESSION_MS - 3_000);
    rig.reload();
    rig.advance(2_900);
    assert_eq!(rig.offsets(), ["t-0@5"]);
    rig.advance(100);
    assert_eq!((rig.offsets().len(), rig.states()), (0, String::new()));
}

#[test]
fn an_old_client_chooses_its_own_retention() {
    let mut rig = Rig::new(short_retention());
    call!(rig, OffsetCommit, 2, commit("", -1, "t", &[(0, 5)]).with_retention_time_ms(9_000));
    rig.reload();
    rig.advance(8_900);
    assert_eq!(rig.offsets(), ["t-0@5"]);
    rig.advance(100);
    assert!(rig.offsets().is_empty());
}

#[test]
fn only_offsets_and_groups_that_are_not_in_use_can_be_deleted() {
    let mut rig = Rig::new(config());
    rig.set_topic("u", 1);
    assert_eq!(delete(&mut rig, "t"), Some(GroupIdNotFound));
    rig.beat(first_beat("a", &["t"]));
    rig.commit(commit("a", 2, "t", &[(0, 5)]));
    rig.commit(commit("a", 2, "u", &[(0, 6)]));
    let results = ["t", "u", "v"].map(|topic| delete(&mut rig, topic));
    assert_eq!(results, [Some(GroupSubscribedToTopic), None, Some(UnknownTopicOrPartition)]);
    assert_eq!(rig.offsets(), ["t-0@5"]);

    rig.beat(beat("a", -1));
    assert_eq!(call!(rig, DeleteGroup, 2, group()).error_code, 0);
    assert_eq!(error(call!(rig, DeleteGroup, 2, group()).error_code), Some(GroupIdNotFound));
    rig.reload();
    assert!(rig.log.is_empty());
}

#[test]
fn an_overview_shows_each_offset_once_whatever_the_size_of_its_steps() {
    let mut rig = Rig::new(config());
    rig.set_topic("u", 2);
    rig.beat(first_beat("a", &["t"]));
    rig.commit(commit("a", 2, "t", &[(0, 1), (2, 2), (3, 3)]));
    rig.commit(commit("a", 2, "u", &[(0, 4), (1, 5)]));
    let shown = rig.coordinator.group_after(None).unwrap();
    assert_eq!((&*shown.id, shown.members, shown.offsets), ("g", 1, 5));
    assert!(rig.coordinator.group_after(Some("g")).is_none());
    for most in 1..=6 {
        let mut bookmark = Bookmark::default();
        let steps = (0..6).flat_map(|_| rig.coordinator.offsets_after("g", &mut bookmark, most));
        let offsets: Vec<_> =
            steps.map(|(partition, offset)| (partition.index, offset.0)).collect();
        assert_eq!(offsets, [(0, 1), (2, 2), (3, 3), (0, 4), (1, 5)]);
    }
}
