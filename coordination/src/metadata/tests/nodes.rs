//! Registering, fencing and stopping nodes, and who is elected then.

use kafka_protocol::ResponseError::*;

use super::*;
use crate::limits::{MAX_LOSS_WARNINGS, MAX_NODE_STRING_BYTES, MAX_NODES, MAX_RETURNED_LEADERS};

const UNCLEAN: &str = "unclean.leader.election.enable";

#[test]
fn a_repeated_or_late_registration_changes_nothing() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    let first = cluster.registration(1);
    cluster.start(first.clone());
    let before = cluster.image().clone();
    assert_eq!(cluster.register(first.clone()), Ok(cluster.epoch(1)));
    assert_eq!(cluster.image(), &before);

    cluster.restart(1);
    let before = cluster.image().clone();
    assert_eq!(cluster.register(first), Err(StaleBrokerEpoch));
    assert_eq!(cluster.image(), &before);
}

#[test]
fn a_used_id_is_refused_until_its_node_is_fenced() {
    let mut cluster = Cluster::of(1);
    let other = Registration { directory: DirectoryId(9), ..cluster.registration(1) };
    assert_eq!(cluster.register(other.clone()), Err(DuplicateBrokerRegistration));
    cluster.fence(&[1]);
    assert_eq!(cluster.register(other), Ok(NodeEpoch(2)));
}

#[test]
fn a_registration_beyond_a_bound_is_refused() {
    let mut cluster = Cluster::of(MAX_NODES as i32);
    let rack = Some("r".repeat(MAX_NODE_STRING_BYTES + 1));
    for (registration, error) in [
        (cluster.registration(0), PolicyViolation),
        (cluster.registration(-1), InvalidRegistration),
        (Registration { rack, ..cluster.registration(1) }, InvalidRegistration),
    ] {
        assert_eq!(cluster.register(registration), Err(error));
    }
    cluster.restart(1);
}

#[test]
fn a_command_for_an_epoch_that_is_over_does_nothing() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    let (node, node_epoch) = (NodeId(1), cluster.epoch(1));
    cluster.register(cluster.registration(1)).unwrap();
    cluster.assert_idle(UnfenceNode(node, node_epoch));
    cluster.unfence(1);
    cluster.assert_idle(FenceNodes(vec![(node, node_epoch)]));
    cluster.assert_idle(StopNode(node, node_epoch));
    cluster.assert_idle(ReportLoss { node, node_epoch, partitions: vec![P] });
    cluster.assert_idle(Resign { node, node_epoch, partitions: vec![P] });
}

#[test]
fn a_node_that_starts_leads_nothing_in_an_old_epoch() {
    needs(Guard::NewEpochAfterStart, || {
        let mut cluster = Cluster::with(&[1]);
        let before = cluster.partition().leader_epoch;
        cluster.restart(1);
        let after = cluster.partition();
        assert_eq!((after.leader, after.unclean_epoch), (Some(NodeId(1)), None));
        assert!(after.leader_epoch > before);
    });
}

#[test]
fn one_decision_moves_all_partitions_with_one_record_for_each_topic() {
    let mut cluster = Cluster::of(5);
    let elsewhere = assigned("elsewhere", &[(0, &[3, 4])]);
    cluster.create(vec![sized("a", 50, 3), sized("b", 50, 3), elsewhere]);
    let before = cluster.image().clone();
    assert_eq!(cluster.controller.decide(cluster.fencing(&[1, 2, 1])).records.len(), 2 + 2);
    cluster.fence(&[1, 2]);
    for (_, before, after) in partition_changes(&before, cluster.image()) {
        let (before, after) = (before.unwrap(), after.unwrap());
        assert!(after.leader > Some(NodeId(2)));
        assert_eq!(after.leader_epoch.0, i32::from(before.leader != after.leader));
    }
    assert!(Arc::ptr_eq(before.topic("elsewhere").unwrap(), &cluster.topic("elsewhere")));
    cluster.assert_idle(cluster.fencing(&[1, 2]));
}

#[test]
fn a_stopping_node_hands_over_and_is_not_unfenced() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    assert_eq!(partitions_that_need(cluster.image(), NodeId(1)).next(), None);
    cluster.run(StopNode(NodeId(1), cluster.epoch(1)));
    assert_eq!(cluster.state(), (2, vec![2, 3], vec![]));
    cluster.assert_idle(UnfenceNode(NodeId(1), cluster.epoch(1)));
    assert_eq!(Vec::from_iter(partitions_that_need(cluster.image(), NodeId(3))), [P]);
}

/// Node 3 lacks records, and nodes 1 and 2 have them all. None is active.
fn all_away() -> Cluster {
    let mut cluster = Cluster::with(&[3, 1, 2]);
    [3, 2, 1].into_iter().for_each(|node| cluster.fence(&[node]));
    assert_eq!(cluster.state(), (0, vec![], vec![1, 2]));
    cluster
}

#[test]
fn a_partition_waits_for_an_eligible_replica() {
    needs(Guard::ElectionIsClean, || {
        let mut cluster = all_away();
        cluster.restart(3);
        assert_eq!(cluster.state().0, 0);
        cluster.restart(2);
        assert_eq!(cluster.state(), (2, vec![2], vec![1]));
        cluster.sync(&[2, 3]);
        assert_eq!(cluster.state(), (2, vec![2, 3], vec![]));
        assert_eq!(cluster.partition().unclean_epoch, None);
    });
}

#[test]
fn the_last_leader_is_passed_over_if_it_comes_back_with_less() {
    needs(Guard::LostReplicaIsNotElected, || {
        let (mut wiped, mut damaged) = (all_away(), all_away());
        wiped.wipe(1);
        damaged.start(Registration { lost: vec![P], ..damaged.registration(1) });
        for mut cluster in [wiped, damaged] {
            assert_eq!(cluster.state(), (0, vec![], vec![2]));
            cluster.unfence(2);
            cluster.sync(&[1, 2]);
            assert_eq!((cluster.state().0, cluster.partition().lost), (2, vec![]));
        }
    });
}

#[test]
fn the_unclean_setting_takes_a_replica_that_lost_data_only_if_all_did() {
    let mut cluster = all_away();
    cluster.wipe(3);
    cluster.set("t", UNCLEAN, "true");
    cluster.wipe(1);
    assert_eq!(cluster.state().0, 0);
    cluster.wipe(2);
    assert_eq!(cluster.state(), (3, vec![3], vec![]));
    assert_eq!(cluster.partition().unclean_epoch, Some(cluster.partition().leader_epoch));
}

#[test]
fn turning_on_unclean_elections_elects_at_once() {
    let (mut by_topic, mut by_default) = (all_away(), all_away());
    by_topic.unfence(3);
    by_topic.set("t", UNCLEAN, "TRUE");
    by_default.unfence(3);
    let defaults = SetDefaults(ClusterDefaults { min_in_sync: None, unclean_election: true });
    by_default.run(defaults);
    by_default.assert_idle(defaults);
    assert_eq!([by_topic.state().0, by_default.state().0], [3, 3]);
}

#[test]
fn an_operator_may_elect_any_active_replica_and_gets_the_best() {
    let mut cluster = all_away();
    assert_eq!(cluster.elect(Election::Unclean), Some(EligibleLeadersNotAvailable));
    cluster.wipe(3);
    assert_eq!(cluster.elect(Election::Unclean), None);
    assert_eq!(cluster.state(), (3, vec![3], vec![]));
    assert_eq!(cluster.elect(Election::Unclean), Some(ElectionNotNeeded));

    cluster.unfence(2);
    cluster.wipe(3);
    assert_eq!(cluster.elect(Election::Unclean), None);
    assert_eq!(cluster.state().0, 2);
}

#[test]
fn a_partition_that_lost_every_replica_waits_until_the_loss_is_accepted() {
    needs(Guard::LostReplicaIsNotElected, || {
        let ways: [fn(&mut Cluster); 2] = [
            |cluster| assert_eq!(cluster.elect(Election::Unclean), None),
            |cluster| cluster.set("t", UNCLEAN, "true"),
        ];
        for replicas in [&[1][..], &[1, 2]] {
            for accept in ways {
                let mut cluster = Cluster::with(replicas);
                replicas.iter().for_each(|&node| cluster.wipe(node));
                cluster.restart(1);
                assert_eq!(cluster.state(), (0, vec![], vec![]));
                accept(&mut cluster);
                let partition = cluster.partition();
                assert_eq!(partition.leader, Some(NodeId(1)));
                assert_eq!(partition.unclean_epoch, Some(partition.leader_epoch));
            }
        }
    });
}

#[test]
fn a_loss_is_warned_of_once_and_again_when_it_is_accepted() {
    let mut cluster = Cluster::with(&[1]);
    let whole = cluster.image().clone();
    cluster.fence(&[1]);
    assert!(loss_warnings(&whole, cluster.image()).is_empty());
    cluster.wipe(1);
    let waiting = cluster.image().clone();
    for earlier in [&whole, &Image::default()] {
        let warnings = loss_warnings(earlier, &waiting);
        assert!(matches!(&warnings[..], [it] if it.contains("elect t -p 0 --unclean")));
    }
    cluster.set("t", "retention.ms", "1");
    assert!(loss_warnings(&waiting, cluster.image()).is_empty());
    cluster.elect(Election::Unclean);
    let warnings = loss_warnings(&waiting, cluster.image());
    assert!(matches!(&warnings[..], [it] if it.contains("has had an unclean election")));
    assert!(loss_warnings(&Image::default(), cluster.image()).is_empty());
}

#[test]
fn losses_beyond_a_bound_are_only_counted() {
    let mut cluster = Cluster::of(1);
    cluster.create(vec![sized("t", MAX_LOSS_WARNINGS as i32 + 7, 1)]);
    cluster.wipe(1);
    let warnings = loss_warnings(&Image::default(), cluster.image());
    assert!(matches!(&warnings[MAX_LOSS_WARNINGS..], [it] if it.starts_with("7 more")));
}

#[test]
fn the_preferred_leader_is_elected_only_when_it_is_in_sync() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    assert_eq!(cluster.elect(Election::Preferred), Some(ElectionNotNeeded));
    cluster.restart(1);
    assert_eq!(cluster.elect(Election::Preferred), Some(PreferredLeaderNotAvailable));
    cluster.assert_idle(ReturnLeaders::default());
    cluster.catch_up();
    assert_eq!(cluster.elect(Election::Preferred), None);
    assert_eq!(cluster.state(), (1, vec![1, 2, 3], vec![]));
}

#[test]
fn leaders_return_in_bounded_batches() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![sized("t", 2 * MAX_RETURNED_LEADERS as i32 + 2, 2)]);
    cluster.restart(1);
    cluster.catch_up();
    assert_eq!(
        [(); 3].map(|()| cluster.run(ReturnLeaders::default())),
        [MAX_RETURNED_LEADERS, 1, 0]
    );
}

#[test]
fn only_a_stopped_and_empty_node_is_removed_and_its_epoch_is_not_used_again() {
    let mut cluster = Cluster::with(&[1]);
    let last = cluster.epoch(5);
    cluster.fence(&[1, 5]);
    let results = [1, 2, 9, 5].map(|node| cluster.run(RemoveNode(NodeId(node))));
    let expected = [Some(InvalidRequest), Some(InvalidRequest), Some(BrokerIdNotRegistered), None];
    assert_eq!(errors(results.to_vec()), expected);
    cluster.controller = cluster.restored();
    assert!(cluster.register(cluster.registration(5)).unwrap() > last);
}
