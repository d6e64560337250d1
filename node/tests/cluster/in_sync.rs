//! What clients get while a partition has too few replicas in sync.

use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::*;

use crate::scenes::*;
use crate::support::*;

const BOTH: [(&str, &str); 1] = [("min.insync.replicas", "2")];

#[test]
fn a_silent_follower_makes_produces_time_out_then_fail_and_nothing_shows_until_it_is_back() {
    let (cluster, [first, second, _]) = fragile();
    let (topic, mut leader) = cluster.led_by(&[first, second], &BOTH);
    let producer = leader.new_producer();
    let numbered = |sequence| sequenced(producer, 0, sequence, 1);
    // Its long time limit must not hide the short one that follows.
    assert_eq!(leader.try_append(&topic, numbered(0)), Ok(0));

    cluster[second].freeze();
    let hasty = leader.send(&topic.produce([(0, numbered(1))]).with_timeout_ms(20));
    let patient = leader.send(&topic.produce([(0, numbered(2))]));
    assert_eq!(error(produced(leader.receive(hasty)).error_code), Some(RequestTimedOut));
    let error_code = produced(leader.receive(patient)).error_code;
    assert_eq!(error(error_code), Some(NotEnoughReplicasAfterAppend));
    assert_eq!(leader.try_append(&topic, numbered(3)), Err(NotEnoughReplicas));
    let alone = produced(leader.call(&topic.produce([(0, batch(&["alone"]))]).with_acks(1)));
    assert_eq!((error(alone.error_code), alone.base_offset), (None, 3));

    let all = topic.fetch(&[(0, 0)]);
    let claim = ReplicaState::default().with_replica_id(BrokerId(second));
    for (version, request) in [
        (18, all.clone()),
        (18, all.clone().with_replica_state(claim)),
        (12, all.with_replica_id(BrokerId(second))),
    ] {
        assert_eq!(offsets_in(&fetched(leader.call_in(version, &request))), [0]);
    }
    assert_eq!(leader.end_offset(&topic), 1);
    // The follower could be elected, and would bring the record back.
    assert_eq!(leader.delete_below(&topic, 1, 50), Err(RequestTimedOut));
    describes_as_offline(&mut leader, &topic, [first, second]);

    cluster[second].thaw();
    cluster.await_in_sync(&topic, 0, 2);
    assert_eq!([1, 2, 3].map(|n| leader.try_append(&topic, numbered(n))), [Ok(1), Ok(2), Ok(4)]);
    assert_eq!(leader.delete_below(&topic, 1, TIMEOUT_MS), Ok(1));
    assert_eq!(offsets_in(&leader.fetch(&topic, 0, 1)), [1, 2, 3, 4]);
}

fn describes_as_offline(node: &mut Connection, topic: &Topic, [leader, fenced]: [i32; 2]) {
    let partition = node.sees(topic, |it| ids(&it.isr_nodes) == [leader]);
    assert_eq!((partition.error_code, ids(&partition.offline_replicas)), (0, vec![fenced]));
    let mut oldest = node.call_in(0, &metadata_request(&topic.name));
    let partition = oldest.topics.remove(0).partitions.remove(0);
    assert_eq!(error(partition.error_code), Some(ReplicaNotAvailable));
    assert_eq!((ids(&partition.replica_nodes), oldest.brokers.len()), (vec![leader], 2));

    let row =
        node.call(&page_request(&[&topic.name], 1, None)).topics.remove(0).partitions.remove(0);
    assert_eq!(ids(&row.eligible_leader_replicas.unwrap()), [fenced]);
    assert_eq!(ids(&row.offline_replicas), [fenced]);
    for include in [false, true] {
        let brokers = node
            .call(&DescribeClusterRequest::default().with_include_fenced_brokers(include))
            .brokers;
        let row = brokers.iter().find(|it| it.broker_id == fenced);
        assert_eq!(row.map(|it| it.is_fenced), include.then_some(true));
    }
}

#[test]
fn a_new_leader_tells_no_latest_offset_until_its_high_watermark_has_caught_up() {
    let (mut cluster, [first, second, _]) = fragile();
    let (topic, mut leader) = cluster.led_by(&[first, second], &BOTH);
    leader.append(&topic, 0, batch(&["committed"]));
    cluster[second].kill();
    let alone = produced(leader.call(&topic.produce([(0, batch(&["alone"]))]).with_acks(1)));
    assert_eq!(error(alone.error_code), None);
    leader.sees(&topic, |it| ids(&it.isr_nodes) == [first]);
    cluster[first].kill();
    cluster[first].start_again();

    let mut leader = cluster.connect(first);
    wait_until("it leads again", || leader.list_offset(&topic, 0, EARLIEST).error_code == 0);
    for version in versions::<ListOffsetsRequest>() {
        for timestamp in [LATEST, now_ms() + 60_000] {
            let response = leader.call_in(version, &topic.list_offsets(&[(0, timestamp)]));
            let wanted = if version >= 5 { OffsetNotAvailable } else { LeaderNotAvailable };
            assert_eq!(error(response.topics[0].partitions[0].error_code), Some(wanted));
        }
    }
    assert_eq!(leader.delete_below(&topic, -1, TIMEOUT_MS), Err(LeaderNotAvailable));
    cluster.start_all();
    assert_eq!(cluster.serving(first, &topic).end_offset(&topic), 2);
}
