//! OffsetCommit, OffsetFetch and OffsetDelete.

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::*;

use crate::support::*;

/// Each partition's (index, offset, leader epoch, metadata).
type Fetched = Vec<(i32, i64, i32, String)>;

/// With no partitions it asks for all that the group has.
fn fetch(
    client: &mut Connection,
    version: i16,
    (group, topic): (&Group, &Topic),
    partitions: Option<&[i32]>,
) -> Fetched {
    macro_rules! rows {
        ($answer:expr) => {{
            assert_eq!(error($answer.error_code), None);
            let rows = $answer.topics.iter().flat_map(|topic| &topic.partitions).map(|row| {
                assert_eq!(error(row.error_code), None);
                let metadata = row.metadata.as_ref().unwrap().to_string();
                (row.partition_index, row.committed_offset, row.committed_leader_epoch, metadata)
            });
            rows.collect()
        }};
    }
    let request = OffsetFetchRequest::default();
    if version >= 8 {
        let mut asked = group.offsets(topic, partitions.unwrap_or_default());
        asked.topics = asked.topics.filter(|_| partitions.is_some());
        let answer = client.call_in(version, &request.with_groups(vec![asked])).groups.remove(0);
        return rows!(answer);
    }
    let topics = partitions.map(|partitions| {
        let asked = OffsetFetchRequestTopic::default().with_name(topic.name.clone());
        vec![asked.with_partition_indexes(partitions.to_vec())]
    });
    let answer =
        client.call_in(version, &request.with_group_id(group.0.clone()).with_topics(topics));
    rows!(answer)
}

fn delete(group: &Group, topic: &Topic, partition: i32) -> OffsetDeleteRequest {
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(partition);
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(vec![partition]);
    OffsetDeleteRequest::default().with_group_id(group.0.clone()).with_topics(vec![topic])
}

#[test]
fn what_any_version_commits_every_version_fetches() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(2, &[]));
    for committed_in in versions::<OffsetCommitRequest>() {
        let (offset, metadata) = (i64::from(committed_in), format!("né {committed_in}"));
        let mut request = group.commit(&topic, &[(0, offset)]);
        request.topics[0].partitions[0].committed_metadata = Some(text(&metadata));
        request.topics[0].partitions[0].committed_leader_epoch = 7;
        assert_eq!(commit_errors(&client.call_in(committed_in, &request)), [None]);
        for version in versions::<OffsetFetchRequest>() {
            let epoch = if committed_in >= 6 && version >= 5 { 7 } else { -1 };
            let expected = [(0, offset, epoch, metadata.clone()), (1, -1, -1, String::new())];
            assert_eq!(fetch(&mut client, version, (&group, &topic), Some(&[0, 1])), expected);
            if version >= 2 {
                assert_eq!(fetch(&mut client, version, (&group, &topic), None), expected[..1]);
            }
        }
    }
}

#[test]
fn one_fetch_answers_for_several_groups() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let groups: Vec<_> = (0..8).map(|_| client.new_group()).collect();
    for (offset, group) in (0..).zip(&groups) {
        assert_eq!(client.commit(&group.commit(&topic, &[(0, offset)])), [None]);
    }
    let asked = groups.iter().map(|group| group.offsets(&topic, &[0])).collect();
    let rows = client.call(&OffsetFetchRequest::default().with_groups(asked)).groups;
    for (offset, group) in (0..).zip(&groups) {
        let row = rows.iter().find(|row| row.group_id == group.0).unwrap();
        assert_eq!(row.topics[0].partitions[0].committed_offset, offset);
    }
}

#[test]
fn a_bad_partition_fails_alone_and_changes_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(2, &[]));
    let mut request = group.commit(&topic, &[(0, 5), (1, 6), (2, 7)]);
    request.topics[0].partitions[1].committed_metadata = Some(text(&"m".repeat(4097)));
    let rows = client.call(&request).topics.remove(0).partitions;
    let mut errors = Vec::from_iter(rows.iter().map(|r| (r.partition_index, error(r.error_code))));
    errors.sort_by_key(|&(index, _)| index);
    let expected =
        [(0, None), (1, Some(OffsetMetadataTooLarge)), (2, Some(UnknownTopicOrPartition))];
    assert_eq!(errors, expected);
    assert_eq!([0, 1].map(|index| client.committed(&group, &topic, index)), [5, -1]);
    let missing = group.commit(&Topic::missing(), &[(0, 1)]);
    assert_eq!(client.commit(&missing), [Some(UnknownTopicOrPartition)]);
}

#[test]
fn only_a_current_member_commits_for_a_group_that_has_members() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let joined = client.lead(&group, &topic);
    let (member, generation) = (joined.member_id.as_str(), joined.generation_id);
    let cases = [
        (member, generation, 1, None),
        (member, generation + 1, 2, Some(IllegalGeneration)),
        ("stranger", generation, 3, Some(UnknownMemberId)),
        ("", -1, 4, Some(UnknownMemberId)),
    ];
    for (member, generation, offset, expected) in cases {
        let request = (group.commit(&topic, &[(0, offset)]))
            .with_member_id(text(member))
            .with_generation_id_or_member_epoch(generation);
        assert_eq!(client.commit(&request), [expected]);
    }
    assert_eq!(client.committed(&group, &topic, 0), 1);
    let refused = client.call(&delete(&group, &topic, 0));
    assert_eq!(error(refused.topics[0].partitions[0].error_code), Some(GroupSubscribedToTopic));
}

#[test]
fn pipelined_commits_and_produces_are_applied_and_answered_in_order() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let groups: Vec<_> = (0..4).map(|_| client.new_group()).collect();
    let mut pending = Vec::new();
    for offset in 0..100 {
        let commits = groups.iter().map(|group| client.send(&group.commit(&topic, &[(0, offset)])));
        let commits: Vec<_> = commits.collect();
        pending.push((commits, client.send(&topic.produce([(0, batch(&["a"]))]))));
    }
    let asked = groups.iter().map(|group| group.offsets(&topic, &[0])).collect();
    let fetch = client.send(&OffsetFetchRequest::default().with_groups(asked));
    for (commits, produce) in pending {
        for commit in commits {
            assert_eq!(commit_errors(&client.receive(commit)), [None]);
        }
        assert_eq!(client.receive(produce).responses[0].partition_responses[0].error_code, 0);
    }
    let rows = client.receive(fetch).groups;
    let offsets = rows.iter().map(|row| row.topics[0].partitions[0].committed_offset);
    assert_eq!(Vec::from_iter(offsets), [99; 4]);
}

#[test]
fn an_offset_can_be_deleted() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(2, &[]));
    assert_eq!(error(client.call(&delete(&group, &topic, 0)).error_code), Some(GroupIdNotFound));
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 5), (1, 6)])), [None; 2]);
    let deleted = client.call(&delete(&group, &topic, 0));
    assert_eq!((deleted.error_code, deleted.topics[0].partitions[0].error_code), (0, 0));
    assert_eq!([0, 1].map(|index| client.committed(&group, &topic, index)), [-1, 6]);
}

#[test]
fn deleting_a_topic_drops_its_offsets() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 5)])), [None]);
    client.delete_topic(&topic);
    let again = client.create_named(&topic.name, 1, &[]);
    wait_until("the offset is gone", || client.committed(&group, &again, 0) == -1);
}
