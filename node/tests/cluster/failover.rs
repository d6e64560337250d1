//! What producers and consumers get when a partition's leader dies, or is cut off.

use std::process::Command;

use corelog_testbed::corelog_program;
use kafka_protocol::messages::FetchRequest;

use crate::scenes::*;
use crate::support::*;

#[test]
fn a_new_leader_knows_the_retries_of_what_the_old_one_acknowledged() {
    let (mut cluster, [first, second, third]) = fragile();
    let (topic, mut leader) = cluster.led_by(&[first, second, third], &[]);
    let producer = leader.new_producer();
    let numbered = |n: i64| sequenced(producer, 0, 2 * n as i32, 2);
    (0..5).for_each(|n| assert_eq!(leader.try_append(&topic, numbered(n)), Ok(2 * n)));
    let mut follower = cluster.connect(third);
    let waiting = follower.send(&in_epoch(topic.poll(&[(0, 10)]), 0));

    cluster[first].kill();
    let ended = fetched(follower.receive(waiting));
    assert_eq!(error(ended.error_code), Some(FencedLeaderEpoch));
    assert_eq!((ended.current_leader.leader_id.0, ended.current_leader.leader_epoch), (second, 1));

    let mut leader = cluster.serving(second, &topic);
    assert_eq!(leader.try_append(&topic, numbered(6)), Err(OutOfOrderSequenceNumber));
    (0..6).for_each(|n| assert_eq!(leader.try_append(&topic, numbered(n)), Ok(2 * n)));
    assert_eq!(leader.read_all(&topic, 0).len(), 12);
    let end = leader.call(&topic.epoch_end(0)).topics.remove(0).partitions.remove(0);
    assert_eq!((end.leader_epoch, end.end_offset), (0, 10));
    assert_eq!(leader.list_offset(&topic, 0, LATEST).leader_epoch, 1);
}

#[test]
fn a_leader_that_is_cut_off_ends_its_long_polls_and_turns_clients_away() {
    let (cluster, [first, second, third]) = fragile();
    let (topic, mut leader) = cluster.led_by(&[first, second, third], &[]);
    let session = leader.call(&topic.fetch(&[(0, 0)]).with_session_epoch(0)).session_id;
    let poll = FetchRequest::default()
        .with_session_id(session)
        .with_min_bytes(1)
        .with_max_wait_ms(FOREVER_MS);
    let waiting = leader.send(&poll.clone().with_session_epoch(1));
    assert!(leader.is_waiting());

    [second, third].iter().for_each(|&id| cluster[id].freeze());
    assert_eq!(leader.receive(waiting).responses, []);
    let next = fetched(leader.call(&poll.with_session_epoch(2)));
    assert_eq!(error(next.error_code), Some(NotLeaderOrFollower));
    let alone = produced(leader.call(&topic.produce([(0, batch(&["alone"]))]).with_acks(1)));
    assert_eq!(error(alone.error_code), Some(NotLeaderOrFollower));
    assert_eq!(error(leader.list_offset(&topic, 0, LATEST).error_code), Some(NotLeaderOrFollower));

    [second, third].iter().for_each(|&id| cluster[id].thaw());
    assert_eq!(cluster.append(&topic), 0);
}

#[test]
fn a_replica_that_lacks_records_leads_only_where_unclean_elections_are_on() {
    let (mut cluster, [first, second, third]) = fragile();
    let [careful, unclean] = ["false", "true"].map(|value| {
        cluster.led_by(&[first, second], &[("unclean.leader.election.enable", value)]).0
    });
    let (mut leader, mut witness) = (cluster.connect(first), cluster.connect(third));
    let mut append_to_both = |value| {
        for topic in [&careful, &unclean] {
            leader.append(topic, 0, batch(&[value]));
        }
    };
    append_to_both("on both");
    cluster[second].kill();
    append_to_both("on the first");
    cluster[first].kill();
    cluster[second].start_again();

    assert_eq!(cluster.serving(second, &unclean).append(&unclean, 0, batch(&["on the second"])), 1);
    let leaderless = witness.sees(&careful, |it| it.leader_id == -1);
    assert_eq!(error(leaderless.error_code), Some(LeaderNotAvailable));
    let refused = cluster.connect(second).try_append(&careful, batch(&["refused"]));
    assert_eq!(refused, Err(NotLeaderOrFollower));

    cluster.start_all();
    for (topic, last) in [(&careful, "on the first"), (&unclean, "on the second")] {
        cluster.await_in_sync(topic, 0, 2);
        for id in [first, second] {
            let mut node = cluster.connect(id);
            wait_until("the replica serves both records", || {
                node.fetch(topic, 0, 0).high_watermark == 2
            });
            let first_at = |offset| records_in(&node.fetch(topic, 0, offset)).remove(0);
            assert_eq!(values_of(&[0, 1].map(first_at)), ["on both", last]);
        }
    }
}

#[test]
fn what_was_acknowledged_is_on_every_disk_after_all_nodes_are_killed() {
    const ACKNOWLEDGED: usize = 150;
    let (mut cluster, nodes) = fragile();
    let (topic, mut leader) = cluster.led_by(&nodes, &[("min.insync.replicas", "3")]);
    // Some are large enough to pass the journal by, and more are on their way at the kill.
    let value =
        |n: usize| format!("record-{n}-{}", "x".repeat(if n % 25 == 24 { 600_000 } else { n }));
    let mut send = |n| leader.send(&topic.produce([(0, batch(&[value(n)]))]));
    let sent = Vec::from_iter((0..ACKNOWLEDGED + 50).map(&mut send));
    for (pending, offset) in sent.into_iter().take(ACKNOWLEDGED).zip(0..) {
        assert_eq!(produced(leader.receive(pending)).base_offset, offset);
    }
    nodes.iter().rev().for_each(|&id| cluster[id].freeze());
    nodes.iter().for_each(|&id| cluster[id].kill());

    // Once the nodes run again, a replica could copy what it lacks.
    for id in nodes {
        let mut dump = Command::new(corelog_program());
        dump.args(["log", "dump", "--records", "--json", "--topic", &topic.name]);
        let output = dump.arg(cluster[id].data_dir()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines = String::from_utf8(output.stdout).unwrap();
        let records = Vec::from_iter(lines.lines().filter(|line| line.contains("record-")));
        assert!(records.len() >= ACKNOWLEDGED, "node {id} has {} records", records.len());
        assert!((0..ACKNOWLEDGED).all(|n| records[n].contains(&value(n))), "node {id} differs");
    }
    cluster.start_all();
    cluster.await_in_sync(&topic, 0, 3);
    let records = cluster.serving(cluster.leader(&topic, 0), &topic).read_all(&topic, 0);
    assert!(values_of(&records[..ACKNOWLEDGED]).into_iter().eq((0..ACKNOWLEDGED).map(value)));
}
