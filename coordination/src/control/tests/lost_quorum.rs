//! Recovering a lost quorum, and the members that come back to one that has gone on without them.

use corelog_wire::NodeId;

use super::network::Network;
use crate::control::VoterChange;
use crate::limits::{RECOVERY_EPOCH_GAP, RECOVERY_PRODUCER_ID_GAP};
use crate::lost_quorum::{self, Unrecoverable};
use crate::metadata::{
    AllocateProducerIds, Controller, Reassign, Reassignment, RemoveNode, decode_records,
};

const THREE: &[i32] = &[1, 2, 3];

/// Stops the host, recovers its log, and starts it.
fn recover(network: &mut Network, host: i32) -> Result<(), Unrecoverable> {
    network.kill(host);
    let (it, mut metadata) = (network.host(host), Controller::default());
    let entries = it.stored.entries.iter().map(|entry| &entry.data);
    for data in [&it.stored.snapshot.data].into_iter().chain(entries) {
        let records = decode_records(it.formats, data).unwrap();
        records.into_iter().for_each(|record| metadata.apply(record));
    }
    let (node, directory) = (it.config.node, it.config.directory);
    let write = lost_quorum::recover(&it.stored, metadata.image(), node, directory)?;
    it.stored.apply(write);
    network.restart(host);
    Ok(())
}

fn refusal(network: &mut Network, host: i32) -> String {
    network.until(|it| it.process(host).refused.is_some());
    network.process(host).refused.clone().unwrap()
}

#[test]
fn the_survivors_lead_what_they_had_in_sync_under_epochs_and_ids_that_nobody_has_had() {
    let mut network = Network::of_three(1);
    network.add(4, THREE);
    network.settle();
    network.create(1, 8);
    network.run(500);
    let cluster = network.image(1).cluster_id().to_owned();
    (2..=3).for_each(|host| network.kill(host));
    (0..2).for_each(|_| recover(&mut network, 1).unwrap());
    assert!(refusal(&mut network, 4).contains("Start this node again"));
    network.restart(4);
    (2..=3).for_each(|host| network.add(host, THREE));
    network.until(|it| it.voters() == THREE);
    network.settle();

    assert_eq!(network.image(2).cluster_id(), cluster);
    assert_eq!(network.image(2).partitions().count(), 8);
    for (_, partition) in network.image(2).partitions() {
        assert!(matches!(partition.leader, Some(NodeId(1 | 4))), "{partition:?}");
        assert!(!partition.lost.contains(&NodeId(4)) && partition.unclean_epoch.is_none());
        assert!(partition.leader_epoch.0 > RECOVERY_EPOCH_GAP);
    }
    assert!(network.run_command(AllocateProducerIds).start >= RECOVERY_PRODUCER_ID_GAP);
}

#[test]
fn a_survivor_keeps_a_replica_that_had_just_moved_to_the_lost_nodes() {
    let mut network = Network::of_three(1);
    network.create(1, 1);
    let (partition, _) = network.image(network.roles().0).partitions().next().unwrap();
    let moved = Reassignment { partition, target: Some(vec![NodeId(2), NodeId(3)]) };
    network.run_command(Reassign(vec![moved])).remove(0).unwrap();
    network.until(|it| it.image(1).removals(NodeId(1)).count() == 1);
    (2..=3).for_each(|host| network.kill(host));
    recover(&mut network, 1).unwrap();
    network.until(|it| it.serves(1));
    assert_eq!(network.image(1).removals(NodeId(1)).count(), 0);
}

#[test]
fn a_node_that_starts_stays_with_a_working_cluster_beside_one_recovered_by_mistake() {
    for seed in 0..8 {
        let mut network = Network::of_three(seed);
        network.add(4, THREE);
        network.settle();
        let (controller, _, mistaken) = network.roles();
        network.kill(4);
        network.run(1_000);
        recover(&mut network, mistaken).unwrap();
        network.run(1_000);
        network.restart(4);
        network.until(|it| it.serves(4));
        assert_eq!(network.cluster(4), network.cluster(controller), "seed {seed}");
    }
}

#[test]
fn a_node_that_never_got_the_metadata_is_not_recovered() {
    let mut network = Network::of_three(1);
    network.kill(3);
    network.add(2, THREE);
    network.until(|it| it.hosts[&2].stored.charter.is_some());
    assert_eq!(recover(&mut network, 2), Err(Unrecoverable::NoMetadata));
}

#[test]
fn a_majority_that_comes_back_with_no_more_metadata_joins() {
    let mut network = Network::of_three(1);
    (2..=3).for_each(|host| network.kill(host));
    recover(&mut network, 1).unwrap();
    let recovered = network.cluster(1);
    (2..=3).for_each(|host| network.restart(host));
    network.settle();
    network.until(|it| it.voters() == THREE);
    assert!((1..=3).all(|host| network.cluster(host) == recovered));
}

#[test]
fn a_majority_that_is_ahead_never_overwrites_the_survivor_and_halts_if_it_starts_in_its_reach() {
    let mut network = Network::of_three(1);
    let (first, second, survivor) = network.roles();
    network.kill(survivor);
    network.run(2_000);
    recover(&mut network, survivor).unwrap();
    let recovered = network.cluster(survivor);
    network.run(3_000);
    assert!((1..=3).all(|host| network.serves(host)));
    assert!(network.cluster(survivor) == recovered && network.cluster(first) != recovered);

    let kept = network.hosts[&first].stored.clone();
    network.restart(first);
    network.restart(second);
    assert!(refusal(&mut network, first).contains("is ahead"));
    assert!(refusal(&mut network, second).contains("is ahead"));
    network.run(2_000);
    assert!(network.serves(survivor));
    assert_eq!(network.hosts[&first].stored, kept);
}

#[test]
fn a_voter_that_was_removed_and_forgotten_comes_back_without_a_vote() {
    let mut network = Network::of_three(1);
    let (controller, old, _) = network.roles();
    network.kill(old);
    network.run(1_000);
    let removal = VoterChange::Remove(NodeId(old));
    let ticket = network.call(controller, |it, now| it.change_voters(now, removal)).unwrap();
    network.answer(controller, ticket).unwrap();
    network.run_command(RemoveNode(NodeId(old))).unwrap();
    network.run(2_000);
    network.restart(old);
    network.settle();
    network.run(2_000);
    assert_eq!(network.voters().len(), 2);
}
