//! Clusters of two releases, which differ in the formats that they support.

use corelog_wire::peer::ControlMessage;
use corelog_wire::{FormatRange, FormatVersion, NodeId};

use super::network::Network;
use crate::metadata::{Command, Decision, Image, Record, decode_records};

const THREE: &[i32] = &[1, 2, 3];
const FIRST: FormatRange = FormatRange::new(1, 1);
const NEXT: FormatRange = FormatRange::new(1, 2);
const TOO_OLD: &str = "The cluster is in format 2, and this release of corelog supports only \
    format 1. Run a later release on this node: a cluster's format is never lowered.";

/// What a controller of the next release decides when its operator commits to it.
struct Raise;

impl Command for Raise {
    type Answer = ();

    fn decide(self, _: &Image) -> Decision<()> {
        Decision { records: vec![Record::FormatChanged(FormatVersion(2))], answer: () }
    }
}

fn founded_by(formats: FormatRange) -> Network {
    let mut network = Network::new(1);
    network.formats = formats;
    network.with(THREE)
}

fn install(network: &mut Network, host: i32, formats: FormatRange) {
    network.host(host).formats = formats;
    network.restart(host);
}

fn raise(network: &mut Network) {
    for host in 1..=3 {
        install(network, host, NEXT);
        network.settle();
    }
    network.run_command(Raise);
    // A log learns that an entry is committed with the next one.
    network.create(1, 1);
    network.run(100);
}

fn refusal(network: &mut Network, host: i32) -> String {
    network.until(|it| it.process(host).refused.is_some());
    assert!(network.process(host).image.is_none(), "its shards would have opened");
    network.process(host).refused.clone().unwrap()
}

#[test]
fn a_release_rolls_through_a_cluster_and_back_in_the_same_format() {
    let (mut network, mut topic) = (founded_by(FIRST), 0);
    for formats in [NEXT, FIRST] {
        for host in 1..=3 {
            install(&mut network, host, formats);
            network.settle();
            topic += 1;
            network.create(topic, 1);
            let image = network.image(host % 3 + 1);
            assert_eq!(image.node(NodeId(host)).unwrap().formats, formats);
            assert_eq!(image.format(), FormatVersion(1));
        }
    }
    assert!((1..=3).all(|host| network.image(host).topics().count() == 6));
}

#[test]
fn a_new_cluster_begins_in_the_newest_format_of_its_controller() {
    assert_eq!(founded_by(NEXT).image(1).format(), FormatVersion(2));
}

#[test]
fn a_node_that_goes_back_after_a_raise_writes_nothing_and_can_go_forward_again() {
    let mut network = founded_by(FIRST);
    raise(&mut network);
    let (_, host, _) = network.roles();
    let before = network.hosts[&host].stored.clone();
    install(&mut network, host, FIRST);
    network.run(1_000);
    assert_eq!(refusal(&mut network, host), TOO_OLD);
    assert_eq!(network.hosts[&host].stored, before);

    install(&mut network, host, NEXT);
    network.settle();
    assert!(network.image(host).topic("t1").is_some());
}

#[test]
fn a_node_stops_at_a_newer_entry_or_snapshot_without_the_controllers_word() {
    for trim_bytes in [usize::MAX, 1] {
        let mut network = Network::new(1);
        (network.formats, network.timings.trim_bytes) = (FIRST, trim_bytes);
        let mut network = network.with(THREE);
        raise(&mut network);
        network.hold(|packet| matches!(packet.message, ControlMessage::Request { .. }));
        network.add(4, THREE);
        assert_eq!(refusal(&mut network, 4), TOO_OLD);
        network.run(100);
        assert!(decode_records(FIRST, &network.hosts[&4].stored.snapshot.data).is_ok());
    }
}

#[test]
fn the_controller_refuses_a_node_that_has_left_the_format_behind() {
    let mut network = founded_by(FIRST);
    let (controller, host, _) = network.roles();
    install(&mut network, host, FormatRange::new(2, 3));
    assert_eq!(
        refusal(&mut network, host),
        "The cluster is in format 1, and this release of corelog supports only formats 2 to 3. \
         Run an earlier release on this node until the cluster's format has been raised."
    );
    assert_eq!(network.image(controller).node(NodeId(host)).unwrap().formats, FIRST);
}
