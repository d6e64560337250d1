//! Admin commands, and what nodes ask of the controller.

use corelog_wire::peer::{ControlMessage, InSyncChange, InSyncRefusal};
use corelog_wire::{NodeId, PartitionId};
use kafka_protocol::ResponseError::{NotController, RequestTimedOut, ThrottlingQuotaExceeded};

use super::network::{Network, creation, topic_id};
use crate::limits::MAX_OPEN_COMMANDS;
use crate::metadata::{AllocateProducerIds, DeleteTopics, Partition, ReturnLeaders, TopicRef};

fn with_topic() -> Network {
    let mut network = Network::of_three(1);
    network.create(1, 3);
    network
}

/// Asks for all three nodes in sync, in their present epochs.
fn everyone(network: &Network, (id, partition): &(PartitionId, Partition)) -> InSyncChange {
    let in_sync = network.image(1).nodes().map(|node| (node.id, Some(node.epoch))).collect();
    let (leader_epoch, partition_epoch) = (partition.leader_epoch, partition.epoch);
    InSyncChange { partition: *id, leader_epoch, partition_epoch, in_sync }
}

#[test]
fn commands_are_decided_in_turn_and_only_so_many_wait() {
    let mut network = Network::of_three(1);
    let (controller, other, _) = network.roles();
    let mut submit = |host| network.call(host, |it, now| it.submit(now, AllocateProducerIds));
    let tickets = Vec::from_iter((0..MAX_OPEN_COMMANDS).map(|_| submit(controller).unwrap()));
    assert_eq!(submit(controller).unwrap_err().error, ThrottlingQuotaExceeded);
    assert!(submit(other).unwrap_err().message.ends_with(&format!("Try node {controller}.")));
    let mut next = 0;
    for ticket in tickets {
        let block: std::ops::Range<i64> = network.answer(controller, ticket).unwrap().take();
        assert_eq!(block.start, next);
        next = block.end;
    }
}

#[test]
fn a_controller_that_is_cut_off_fails_its_commands() {
    let mut network = Network::of_three(1);
    let (controller, ..) = network.roles();
    network.isolate(controller);
    let without_records = network.submit(controller, ReturnLeaders::default());
    let proposed = network.submit(controller, creation(1, 1));
    let queued = network.submit(controller, creation(2, 1));
    let errors = [without_records, proposed, queued]
        .map(|ticket| network.answer(controller, ticket).unwrap_err().error);
    assert_eq!(errors, [NotController, RequestTimedOut, NotController]);
}

#[test]
fn leadership_returns_a_round_after_the_restarted_node_is_in_sync() {
    let mut network = with_topic();
    let (controller, node, _) = network.roles();
    let (id, _) = network.led_by(1, node).remove(0);
    network.restart(node);
    network.settle();
    let partition = network.image(1).partition(id).unwrap().clone();
    let (leader, change) = (partition.leader.unwrap().0, everyone(&network, &(id, partition)));
    assert_ne!(leader, node);
    network.call(leader, |it, now| it.change_in_sync(now, vec![change.clone()]));
    let waited = network.until(|it| !it.led_by(controller, node).is_empty());
    assert!((5_000..10_000).contains(&waited), "{waited} ms");

    network.call(leader, |it, now| it.change_in_sync(now, vec![change]));
    network.until(|it| !it.process(leader).in_sync_refused.is_empty());
    assert_eq!(network.process(leader).in_sync_refused[0].reason, InSyncRefusal::Outdated);
}

#[test]
fn a_repeated_report_of_a_loss_counts_once() {
    let mut network = with_topic();
    let (controller, node, _) = network.roles();
    let (id, before) = network.led_by(1, node).remove(0);
    network.hold(|packet| matches!(packet.message, ControlMessage::Reply { .. }));
    network.call(node, |it, now| it.report_loss(now, vec![id]));
    network.until(|it| it.held.len() == 1);
    let once = network.image(controller).partition(id).unwrap().clone();
    network.until(|it| it.held.len() == 4);
    assert_eq!(network.process(node).losses, []);
    network.heal();
    network.until(|it| it.process(node).losses == [id]);
    assert!(once.leader != before.leader && !once.in_sync.contains(&NodeId(node)));
    assert_eq!(network.image(node).partition(id), Some(&once));
}

#[test]
fn a_loss_found_at_the_start_is_acknowledged_with_the_first_image() {
    let mut network = with_topic();
    let (id, _) = network.led_by(1, 2).remove(0);
    network.host(2).config.lost = vec![id];
    network.isolate(2);
    network.restart(2);
    network.run(2_000);
    assert_eq!(network.process(2).losses, []);
    network.heal();
    network.until(|it| it.process(2).image.is_some());
    assert_eq!(network.process(2).losses, [id]);
}

#[test]
fn a_resignation_outlasts_a_change_of_controller() {
    let mut network = with_topic();
    let (controller, node, other) = network.roles();
    let (id, partition) = network.led_by(1, node).remove(0);
    network.kill(controller);
    network.call(node, |it, now| it.resign(now, vec![(id, partition.leader_epoch)]));
    network.until(|it| it.image(node).partition(id).unwrap().leader == Some(NodeId(other)));
}

#[test]
fn a_deleted_topic_is_listed_until_every_node_has_removed_it() {
    let mut network = with_topic();
    network.run_command(DeleteTopics(vec![TopicRef::Id(topic_id(1))]));
    for host in 1..=3 {
        assert!(network.image(1).is_deleted(topic_id(1)));
        let removals = network.image(host).removals(NodeId(host)).collect();
        network.call(host, |it, now| it.confirm_removed(now, removals));
        network.run(20);
    }
    assert!(!network.image(1).is_deleted(topic_id(1)));
}
