//! No node is fenced while it holds a lease. The network checks that after every step.

use corelog_wire::NodeId;
use corelog_wire::peer::{ControlMessage, Heartbeat};

use super::needs;
use super::network::{Network, Packet};
use crate::guard::Guard;

fn is_lease(packet: &Packet) -> bool {
    matches!(packet.message, ControlMessage::Lease { .. })
}

fn is_heartbeat(packet: &Packet) -> bool {
    matches!(packet.message, ControlMessage::Heartbeat(_))
}

fn until_fenced(network: &mut Network, witness: i32, node: i32) {
    network.until(|it| !it.image(witness).is_active(NodeId(node)));
}

#[test]
fn a_late_lease_lasts_no_longer() {
    needs(Guard::LeaseFromSending, || {
        let mut network = Network::of_three(1);
        let (controller, node, _) = network.roles();
        network.hold(move |packet| packet.to == node && is_lease(packet));
        network.until(|it| !it.held.is_empty());
        let late = network.held[0].clone();
        network.isolate(node);
        network.run(400);
        network.deliver(late);
        until_fenced(&mut network, controller, node);
    });
}

#[test]
fn a_node_with_a_longer_session_than_the_controller_s_is_fenced_by_its_own() {
    let mut network = Network::of_three(1);
    let (controller, node, _) = network.roles();
    let timings = &mut network.host(node).config.timings;
    (timings.lease, timings.session) = (3 * timings.lease, 3 * timings.session);
    network.restart(node);
    network.settle();
    network.isolate(node);
    network.run(1_500);
    assert!(network.image(controller).is_active(NodeId(node)));
    until_fenced(&mut network, controller, node);
}

#[test]
fn a_deposed_controller_grants_no_lease() {
    needs(Guard::LeaseAfterConfirmation, || {
        let mut network = Network::of_three(1);
        network.add(4, &[1, 2, 3]);
        network.settle();
        let (old, witness, _) = network.roles();
        let is_inside = move |host| host == old || host == 4;
        network.hold(move |packet| is_inside(packet.from) != is_inside(packet.to));
        // It sleeps through the election, and wakes up as sure of itself as ever.
        network.host(old).is_paused = true;
        until_fenced(&mut network, witness, 4);
        network.host(old).is_paused = false;
        network.run(2_000);
    });
}

#[test]
fn a_new_controller_outwaits_the_leases_of_the_old() {
    needs(Guard::FullSessionInOffice, || {
        let mut network = Network::of_three(1);
        network.add(4, &[1, 2, 3]);
        network.settle();
        let (old, witness, _) = network.roles();
        network.isolate(4);
        network.call(old, |it, _| it.quorum.joined_mut().unwrap().hand_over(|_| true));
        until_fenced(&mut network, witness, 4);
    });
}

#[test]
fn a_heartbeat_that_crosses_the_decision_to_fence_brings_no_lease() {
    needs(Guard::LeaseAfterImage, || {
        let mut network = Network::of_three(1);
        let (controller, node, _) = network.roles();
        // The decision is made, and cannot be committed yet.
        network.hold(move |it| it.message.is_bulk() || (it.from == node && is_heartbeat(it)));
        network.until(|it| it.held.iter().any(|packet| packet.message.is_bulk()));
        network.hold(|packet| packet.message.is_bulk());
        network.run(300);
        network.hold(move |packet| packet.to == node && packet.message.is_bulk());
        until_fenced(&mut network, controller, node);
        network.heal();
        network.settle();
    });
}

#[test]
fn a_heartbeat_of_an_earlier_incarnation_keeps_nobody_alive() {
    let mut network = Network::of_three(1);
    let (controller, node, _) = network.roles();
    let (node_epoch, sent) = network.process(node).lease.unwrap();
    network.restart(node);
    network.settle();
    let sender = network.process(node).control.identity();
    network.kill(node);
    for _ in 0..10 {
        let heartbeat = Heartbeat { node_epoch, sent, applied: u64::MAX, stopping: false };
        let (sender, message) = (sender.clone(), ControlMessage::Heartbeat(heartbeat));
        network.deliver(Packet { from: node, to: controller, sender, message });
        network.run(100);
    }
    assert!(!network.image(controller).is_active(NodeId(node)));
}
