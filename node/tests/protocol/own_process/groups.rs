//! Groups across restarts, with damage, and beside clients that wait or misbehave.

use std::fs;

use bytes::Bytes;
use kafka_protocol::messages::*;

use crate::support::*;

const NO_DELAY: &str = "group.initial.rebalance.delay.ms=0";
const ONE_PARTITION: &str = "offsets.topic.num.partitions=1";

fn offsets_topic(client: &mut Connection) -> Topic {
    Topic { name: text(OFFSETS_TOPIC), id: client.describe(&text(OFFSETS_TOPIC)).topic_id }
}

fn await_rebalance(client: &mut Connection, group: &Group, members: usize) {
    wait_until("the join has arrived", || client.describe_group(group).members.len() == members);
}

#[test]
fn a_kill_keeps_offsets_and_stable_groups_on_any_number_of_shards() {
    let mut node = Process::start(&[NO_DELAY]);
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    let (classic, modern) = (client.new_group(), client.new_group());
    let joined = client.lead(&classic, &topic);
    let mut member = Consumer::new(&modern, &topic);
    member.settle(&mut client, 2);
    let epoch = member.request.member_epoch;
    let groups: Vec<_> = (0..20).map(|_| client.new_group()).collect();
    for (offset, shards) in [(1, 2), (2, 3), (3, 1)] {
        for group in &groups {
            assert_eq!(client.commit(&group.commit(&topic, &[(1, offset)])), [None]);
        }
        node.kill();
        node.start_again_on(shards);
        client = node.connect();
        for group in groups.iter().chain([&classic, &modern]) {
            client.await_coordinator(group);
        }
        assert!(groups.iter().all(|group| client.committed(group, &topic, 1) == offset));
        assert_eq!(error(client.call(&classic.heartbeat(&joined)).error_code), None);
        assert_eq!(client.call(&classic.sync(&joined, &[])).assignment, "all");
        member.beat(&mut client, 1);
        assert_eq!((member.request.member_epoch, &member.partitions[..]), (epoch, &[0, 1][..]));
    }
}

#[test]
fn a_log_of_many_segments_loads_before_and_after_compaction() {
    let small = "offsets.topic.segment.bytes=1048576";
    let mut node = Process::start(&[ONE_PARTITION, small, "log.cleaner.backoff.ms=50"]);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(2, &[]));
    assert_eq!(client.commit(&group.commit(&topic, &[(1, 7)])), [None]);
    for round in 0..20 {
        let pending = Vec::from_iter((0..50).map(|index| {
            let mut request = group.commit(&topic, &[(0, 50 * round + index)]);
            request.topics[0].partitions[0].committed_metadata = Some(text(&"m".repeat(4000)));
            client.send(&request)
        }));
        assert!(pending.into_iter().all(|one| commit_errors(&client.receive(one)) == [None]));
    }
    for _ in 0..2 {
        node.kill();
        node.start_again();
        let mut client = node.connect();
        client.await_coordinator(&group);
        assert_eq!([0, 1].map(|index| client.committed(&group, &topic, index)), [999, 7]);
        let log = offsets_topic(&mut client);
        wait_until("the log has gaps", || {
            offsets_in(&client.fetch(&log, 0, 2)).first().is_none_or(|&first| first > 2)
        });
    }
}

#[test]
fn damage_makes_the_groups_unavailable_in_every_version_and_is_reported() {
    let mut node = Process::start(&[ONE_PARTITION, "offsets.topic.segment.bytes=1048576"]);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let log = offsets_topic(&mut client);
    let mut commit = group.commit(&topic, &[(0, 5)]);
    commit.topics[0].partitions[0].committed_metadata = Some(text(&"m".repeat(4000)));
    assert!((0..20).all(|_| client.commit(&commit) == [None]));
    node.stop();
    node.start_again();
    node.stop();
    let files = fs::read_dir(node.root().join(format!("data/topics/{}/0", log.id))).unwrap();
    let mut paths = files.map(|entry| entry.unwrap().path());
    let segment =
        paths.find(|path| path.extension().is_some_and(|ending| ending == "log")).unwrap();
    let mut bytes = fs::read(&segment).unwrap();
    bytes[1000] ^= 1;
    fs::write(&segment, bytes).unwrap();

    node.start_again();
    wait_until("it is reported", || node.log().contains("of __consumer_offsets"));
    assert!(node.log().contains(segment.file_name().unwrap().to_str().unwrap()));
    let mut client = node.connect();
    let unavailable = CoordinatorNotAvailable.code();
    for version in versions::<OffsetCommitRequest>() {
        let errors = commit_errors(&client.call_in(version, &commit));
        assert_eq!(errors, [Some(CoordinatorNotAvailable)]);
    }
    let asked = offset_fetch_request::OffsetFetchRequestTopic::default()
        .with_name(topic.name.clone())
        .with_partition_indexes(vec![0]);
    let old =
        OffsetFetchRequest::default().with_group_id(group.0.clone()).with_topics(Some(vec![asked]));
    let new = OffsetFetchRequest::default().with_groups(vec![group.offsets(&topic, &[0])]);
    for version in versions::<OffsetFetchRequest>() {
        let code = match version {
            1 => client.call_in(version, &old).topics[0].partitions[0].error_code,
            2..8 => client.call_in(version, &old).error_code,
            _ => client.call_in(version, &new).groups[0].error_code,
        };
        assert_eq!(code, unavailable);
    }
    for version in versions::<JoinGroupRequest>() {
        assert_eq!(client.call_in(version, &group.join(&topic)).error_code, unavailable);
    }
    assert_eq!(client.call(&Consumer::new(&group, &topic).request).error_code, unavailable);
    assert_eq!(client.call(&ListGroupsRequest::default()).error_code, unavailable);
    assert_eq!(client.describe_group(&group).error_code, unavailable);
    assert_eq!(client.append(&topic, 0, batch(&["other topics work"])), 0);
}

/// A node whose reserve is this many times the disk's free space.
fn short_of_space(times: u64) -> Process {
    let disk = nix::sys::statvfs::statvfs(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let reserve_bytes = times * disk.blocks_available() * disk.fragment_size();
    Process::start(&[&format!("disk.reserve.bytes={reserve_bytes}")])
}

#[test]
fn commits_go_on_while_produces_are_refused() {
    let node = short_of_space(2);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    assert_eq!(client.try_append(&topic, batch(&["a"])), Err(KafkaStorageError));
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 5)])), [None]);
    assert_eq!(client.committed(&group, &topic, 0), 5);
}

#[test]
fn a_commit_that_cannot_be_written_is_refused_and_never_seen() {
    let node = short_of_space(100);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 5)])), [Some(NotCoordinator)]);
    client.await_coordinator(&group);
    assert_eq!(client.committed(&group, &topic, 0), -1);
    assert!(node.log().contains("a write failed: the node's disk is full"));
}

#[test]
fn a_session_ends_with_no_request_to_wake_the_node() {
    let node = Process::start(&[NO_DELAY, "group.min.session.timeout.ms=1"]);
    let (mut silent, mut next) = (node.connect(), node.connect());
    let (group, topic) = (silent.new_group(), silent.create_topic(1, &[]));
    let joined = silent.call_in(3, &group.join(&topic).with_session_timeout_ms(1000));
    assert_eq!(silent.call(&group.sync(&joined, &[])).error_code, 0);
    let alone = next.call_in(3, &group.join(&topic));
    assert_eq!((&alone.leader, alone.members.len()), (&alone.member_id, 1));
}

#[test]
fn a_waiting_join_outlasts_the_idle_limit() {
    let delay = "group.initial.rebalance.delay.ms=2500";
    let node = Process::start(&[delay, "connections.max.idle.ms=1000"]);
    let mut client = node.connect();
    let group = client.new_group();
    assert_eq!(error(client.call_in(3, &group.join(&Topic::missing())).error_code), None);
    assert!(client.is_closed());
}

#[test]
fn a_client_that_leaves_during_a_join_frees_its_connection() {
    let node = Process::start(&[NO_DELAY, "max.connections=2"]);
    let (mut leader, mut leaving) = (node.connect(), node.connect());
    let (group, topic) = (leader.new_group(), leader.create_topic(1, &[]));
    leader.lead(&group, &topic);
    leaving.send_in(3, &group.join(&topic));
    await_rebalance(&mut leader, &group, 2);
    drop(leaving);
    assert_eq!(&*node.connect().describe_group(&group).group_state, "PreparingRebalance");
}

#[test]
fn waiting_joins_hold_none_of_the_memory_for_requests() {
    // Each shard has 2 MiB for requests, and the joins together have more than both.
    let node = Process::start(&[NO_DELAY, "memory.bytes=33554432"]);
    let mut leader = node.connect();
    let (group, topic) = (leader.new_group(), leader.create_topic(1, &[]));
    leader.lead(&group, &topic);
    let (frame, _) = leader.encode(3, &group.join(&topic));
    // Bytes after the last field are ignored, but they are part of the frame.
    let padded = [&frame[4..], &vec![0; 1 << 20]].concat();
    let frame = Bytes::from([&(padded.len() as u32).to_be_bytes()[..], &padded].concat());
    let mut waiting: Vec<_> = (0..8).map(|_| node.connect()).collect();
    waiting.iter_mut().for_each(|client| client.write(&frame));
    await_rebalance(&mut leader, &group, 9);
    assert!(waiting[0].is_waiting());
}

#[test]
fn the_offsets_topic_is_made_on_first_use_and_can_only_be_read() {
    let node = Process::start(&[ONE_PARTITION, "log.flush.interval.messages=1000"]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let commit = Group(text("early")).commit(&topic, &[(0, 5)]);
    assert_eq!(client.commit(&commit), [Some(NotCoordinator)]);
    assert_eq!(client.call(&ListGroupsRequest::default()), ListGroupsResponse::default());
    let made = client.call(&metadata_request(&text(OFFSETS_TOPIC))).topics.remove(0);
    assert_eq!((made.is_internal, made.partitions.len()), (true, 1));

    assert_eq!(client.commit(&commit), [None]);
    let log = offsets_topic(&mut client);
    // Readers see only what is synced.
    let keys = client.read_all(&log, 0).into_iter().map(|record| record.key.unwrap());
    assert_eq!(keys.filter(|key| key.starts_with(b"\0\x01\0\x05early")).count(), 1);

    let delete = DeleteTopicsRequest::default().with_topic_names(vec![log.name.clone()]);
    assert_eq!(error(client.call_in(5, &delete).responses[0].error_code), Some(InvalidRequest));
    let more = create_partitions_request::CreatePartitionsTopic::default()
        .with_name(log.name.clone())
        .with_count(2)
        .with_assignments(None);
    let grow = CreatePartitionsRequest::default().with_topics(vec![more]);
    assert_eq!(error(client.call(&grow).results[0].error_code), Some(InvalidRequest));
    assert_eq!(client.describe(&log.name).partitions.len(), 1);
}

#[test]
fn share_groups_have_no_coordinator() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    for (version, expected) in [(5, InvalidRequest), (6, UnsupportedVersion)] {
        let request = FindCoordinatorRequest::default()
            .with_key_type(2)
            .with_coordinator_keys(vec![text("key")]);
        let found = client.call_in(version, &request).coordinators.remove(0);
        assert_eq!((error(found.error_code), found.node_id.0), (Some(expected), -1));
    }
    assert!(client.lacks(&text(OFFSETS_TOPIC)));
}

/// Kafka answers each repeat.
#[test]
fn a_group_or_partition_that_is_named_again_is_answered_once() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let describe = DescribeGroupsRequest::default().with_groups(vec![group.0.clone(); 1000]);
    assert_eq!(client.call(&describe).groups.len(), 1);
    let some = group.offsets(&topic, &[0; 1000]);
    let all = some.clone().with_topics(None);
    let fetch = OffsetFetchRequest::default().with_groups(vec![some, all.clone(), all]);
    let rows = client.call(&fetch).groups;
    assert_eq!((rows.len(), rows[0].topics[0].partitions.len()), (2, 1));
}

#[test]
fn huge_names_and_commits_cost_a_bounded_amount_and_leave_a_log_that_loads() {
    let mut node = Process::start(&[NO_DELAY, ONE_PARTITION]);
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    assert_eq!(client.commit(&group.commit(&topic, &[(0, 5)])), [None]);
    let before_bytes = node.peak_memory_bytes();
    let too_long = Group(text(&"g".repeat(40_000)));
    assert_ne!(client.commit(&too_long.commit(&topic, &[(0, 1)])), [None]);
    assert_ne!(client.call(&too_long.join(&topic)).error_code, 0);
    assert_ne!(client.call(&Consumer::new(&too_long, &topic).request).error_code, 0);
    // Each record would repeat the name.
    let long = Group(text(&"g".repeat(30_000)));
    assert_eq!(client.commit(&long.commit(&topic, &[(0, 1); 20_000])).len(), 20_000);
    assert!(node.peak_memory_bytes() - before_bytes < 128 << 20);
    node.kill();
    node.start_again();
    let mut client = node.connect();
    client.await_coordinator(&group);
    assert_eq!(client.committed(&group, &topic, 0), 5);
}
