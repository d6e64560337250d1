//! Which node of a healthy cluster answers what, and where the others send a client.

use std::collections::BTreeSet;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::*;

use crate::scenes::*;
use crate::support::*;

#[test]
fn every_node_lists_all_with_their_racks_and_names_the_same_controller() {
    let cluster = calm();
    let wanted =
        RACKS.iter().zip(1..).map(|(rack, id)| format!("{id} {} {rack}", cluster[id].address()));
    let wanted = Vec::from_iter(wanted);
    for id in 1..=3 {
        let listed = cluster.view(id).brokers.into_iter();
        let listed = listed
            .map(|it| format!("{} {}:{} {}", it.node_id.0, it.host, it.port, it.rack.unwrap()));
        assert_eq!(Vec::from_iter(listed), wanted);
        let described = cluster.connect(id).call(&DescribeClusterRequest::default());
        assert_eq!(described.controller_id, cluster.controller());
        let listed = described.brokers.into_iter();
        let listed = listed
            .map(|it| format!("{} {}:{} {}", it.broker_id.0, it.host, it.port, it.rack.unwrap()));
        assert_eq!(Vec::from_iter(listed), wanted);
    }
}

#[test]
fn new_partitions_have_three_replicas_or_those_that_were_assigned() {
    let cluster = calm();
    let mut node = cluster.connect(cluster.controller() % 3 + 1);
    let on_first_use = node.call(&metadata_request(&unique_name())).topics.remove(0);
    assert_eq!(on_first_use.partitions[0].isr_nodes.len(), 3);

    let spread = cluster.create(creatable(&unique_name(), 3, &[]).with_replication_factor(-1));
    let partitions = node.describe(&spread.name).partitions;
    assert_eq!(BTreeSet::from_iter(partitions.iter().map(|it| it.leader_id.0)), [1, 2, 3].into());
    let too_many = node.try_create(creatable(&unique_name(), 1, &[]).with_replication_factor(4));
    assert_eq!(error(too_many.error_code), Some(InvalidReplicationFactor));

    let assigned = cluster.create_on(&[&[3, 1]], &[]);
    let mut growth = assigned.grow_to(2);
    let replicas =
        CreatePartitionsAssignment::default().with_broker_ids(vec![BrokerId(2), BrokerId(3)]);
    growth.topics[0].assignments = Some(vec![replicas]);
    assert_eq!(error(node.call(&growth).results[0].error_code), None);
    let rows = node.call(&page_request(&[&assigned.name], 10, None)).topics.remove(0).partitions;
    let rows = rows.iter().map(|it| (it.leader_id.0, ids(&it.replica_nodes)));
    assert_eq!(Vec::from_iter(rows), [(3, vec![3, 1]), (2, vec![2, 3])]);
}

#[test]
fn only_the_leader_takes_produces_and_the_others_name_it() {
    let cluster = calm();
    let (topic, mut leader) = cluster.led_by(&[2, 3], &[]);
    for (id, version) in
        [3, 1].into_iter().flat_map(|id| versions::<ProduceRequest>().map(move |v| (id, v)))
    {
        let response = cluster.connect(id).call_in(version, &topic.produce([(0, batch(&["a"]))]));
        let named = response.node_endpoints.iter();
        let named =
            Vec::from_iter(named.map(|it| format!("{} {}:{}", it.node_id.0, it.host, it.port)));
        let answer = produced(response);
        assert_eq!(error(answer.error_code), Some(NotLeaderOrFollower));
        if version >= 10 {
            assert_eq!(
                (answer.current_leader.leader_id.0, answer.current_leader.leader_epoch),
                (2, 0)
            );
            assert_eq!(named, [format!("2 {}", cluster[2].address())]);
        }
    }
    let mut follower = cluster.connect(3);
    follower.send(&topic.produce([(0, batch(&["a"]))]).with_acks(0));
    assert!(follower.is_closed());
    assert_eq!(leader.append(&topic, 0, batch(&["a"])), 0);
}

#[test]
fn a_fetch_from_the_wrong_node_is_refused_at_once_with_the_leader_named() {
    let cluster = calm();
    let (topic, _) = cluster.led_by(&[2, 3], &[]);
    for version in versions::<FetchRequest>() {
        let response = cluster.connect(1).call_in(version, &topic.poll(&[(0, 0)]));
        let named = response.node_endpoints.iter();
        let named =
            Vec::from_iter(named.map(|it| format!("{} {}:{}", it.node_id.0, it.host, it.port)));
        let answer = fetched(response);
        assert_eq!(error(answer.error_code), Some(NotLeaderOrFollower));
        if version >= 16 {
            assert_eq!(
                (answer.current_leader.leader_id.0, answer.current_leader.leader_epoch),
                (2, 0)
            );
            assert_eq!(named, [format!("2 {}", cluster[2].address())]);
        }
        let of_follower = fetched(cluster.connect(3).call_in(version, &topic.fetch(&[(0, 0)])));
        assert_eq!(error(of_follower.error_code), (version < 11).then_some(NotLeaderOrFollower));
    }
}

#[test]
fn offsets_are_the_leaders_to_tell_and_each_replica_describes_its_own_log() {
    let cluster = calm();
    let (topic, mut leader) = cluster.led_by(&[2, 3], &[]);
    let producer = leader.new_producer();
    leader.append(&topic, 0, sequenced(producer, 0, 0, 2));
    let asked =
        TopicRequest::default().with_name(topic.name.clone()).with_partition_indexes(vec![0]);
    let producers = DescribeProducersRequest::default().with_topics(vec![asked]);
    for id in 1..=3 {
        let (mut node, refusal) = (cluster.connect(id), (id != 2).then_some(NotLeaderOrFollower));
        for timestamp in [EARLIEST, LATEST, MAX_TIMESTAMP, 0] {
            assert_eq!(error(node.list_offset(&topic, 0, timestamp).error_code), refusal);
        }
        assert_eq!(
            error(node.call(&topic.epoch_end(0)).topics[0].partitions[0].error_code),
            refusal
        );
        assert_eq!(node.delete_below(&topic, 0, TIMEOUT_MS).err(), refusal);

        let row = node.call(&producers).topics.remove(0).partitions.remove(0);
        let known = Vec::from_iter(row.active_producers.iter().map(|it| it.producer_id.0));
        let wanted =
            if id == 1 { (Some(NotLeaderOrFollower), vec![]) } else { (None, vec![producer.0]) };
        assert_eq!((error(row.error_code), known), wanted);
        let held = node
            .call(&DescribeLogDirsRequest::default().with_topics(None))
            .results
            .remove(0)
            .topics;
        let held = held.iter().find(|it| it.name == topic.name).map(|it| &it.partitions[0]);
        assert_eq!(
            held.map(|it| (it.partition_size > 0, it.offset_lag)),
            (id != 1).then_some((true, 0))
        );
    }
}

#[test]
fn no_two_nodes_give_the_same_producer_id() {
    let given = [1, 2, 3, 1, 2, 3].map(|id| calm().connect(id).new_producer());
    assert_eq!(BTreeSet::from(given).len(), given.len());
}

#[test]
fn a_consumer_is_sent_to_the_follower_in_its_rack_and_is_served_there() {
    let cluster = calm();
    let (topic, mut leader) = cluster.led_by(&[1, 2], &[]);
    leader.append(&topic, 0, batch(&["a", "b"]));
    let from = |rack, offset| topic.poll(&[(0, offset)]).with_rack_id(text(rack));
    for version in versions::<FetchRequest>().filter(|&version| version >= 11) {
        for (rack, sent_to) in [("east", -1), ("north", 2), ("west", -1), ("", -1)] {
            let answer = fetched(leader.call_in(version, &from(rack, 0)));
            let offsets = if sent_to == -1 { vec![0, 1] } else { vec![] };
            assert_eq!((answer.preferred_read_replica.0, offsets_in(&answer)), (sent_to, offsets));
            assert_eq!(answer.high_watermark, 2);
        }
    }
    // Also with nothing to read, and also within a session.
    let session = leader.call(&topic.fetch(&[(0, 2)]).with_session_epoch(0)).session_id;
    let next = from("north", 2).with_session_id(session).with_session_epoch(1);
    assert_eq!(fetched(leader.call(&next)).preferred_read_replica, 2);

    let mut follower = cluster.connect(2);
    let answer = fetched(follower.call(&from("north", 0)));
    assert_eq!((answer.preferred_read_replica.0, offsets_in(&answer)), (-1, vec![0, 1]));
    let waiting = follower.send(&from("north", 2));
    assert!(follower.is_waiting());
    leader.append(&topic, 0, batch(&["c"]));
    assert_eq!(offsets_in(&fetched(follower.receive(waiting))), [2]);
    assert_eq!(error(follower.fetch(&topic, 0, 4).error_code), Some(OffsetNotAvailable));
}
