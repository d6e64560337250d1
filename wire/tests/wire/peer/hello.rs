//! Both ends of a link come to the same verdict on their Hellos.

use corelog_wire::peer::{Hello, HelloRefusal, Identity, NEWEST_VERSION, PeerError, Purpose};
use corelog_wire::{DirectoryId, NodeId};

use super::by_hand::Builder;
use super::{HELLO, decode, header_and_payload};

fn hello(from: i32, to: i32, cluster: Option<&str>) -> Hello {
    let cluster = cluster.map(str::to_owned);
    let from = Identity { cluster, node: NodeId(from), directory: DirectoryId(7) };
    Hello::new(from, NodeId(to), Purpose::Data)
}

/// What the first end says, once the other has refused too.
fn refusal(ours: &Hello, theirs: &Hello) -> String {
    assert!(theirs.agree(ours).is_err());
    ours.agree(theirs).unwrap_err().to_string()
}

#[test]
fn the_newest_version_that_both_speak_is_chosen() {
    let ranges = || (1..5).flat_map(|oldest| (1..5).map(move |newest| (oldest, newest)));
    for (ours, theirs) in ranges().flat_map(|ours| ranges().map(move |theirs| (ours, theirs))) {
        let a = Hello { oldest_version: ours.0, newest_version: ours.1, ..hello(1, 2, None) };
        let b = Hello { oldest_version: theirs.0, newest_version: theirs.1, ..hello(2, 1, None) };
        let common = (ours.0..=ours.1).rfind(|version| (theirs.0..=theirs.1).contains(version));
        let none = HelloRefusal::NoCommonVersion { node: NodeId(2), ours, theirs };
        assert_eq!(a.agree(&b), common.ok_or(none));
    }
}

#[test]
fn a_node_without_a_cluster_may_talk_to_any() {
    for (ours, theirs) in [(None, Some("a")), (Some("a"), None), (Some("a"), Some("a"))] {
        assert_eq!(hello(1, 2, ours).agree(&hello(2, 1, theirs)), Ok(NEWEST_VERSION));
    }
}

#[test]
fn another_cluster_gets_only_the_link_that_carries_probes() {
    for purpose in [Purpose::Liveness, Purpose::Control, Purpose::Data] {
        let ours = Hello { purpose, ..hello(1, 2, Some("a")) };
        let theirs = Hello { purpose, ..hello(2, 1, Some("b")) };
        assert_eq!(ours.agree(&theirs).is_ok(), purpose == Purpose::Liveness);
    }
}

#[test]
fn a_refusal_says_what_is_wrong() {
    let ours = Hello { oldest_version: 1, newest_version: 2, ..hello(1, 2, Some("a")) };
    assert_eq!(
        refusal(&ours, &Hello { oldest_version: 3, newest_version: 4, ..hello(2, 1, None) }),
        "node 2 speaks versions 3 to 4 of the peer protocol, and this node 1 to 2. \
         Upgrade the older of the two"
    );
    assert_eq!(
        refusal(&ours, &hello(2, 1, Some("b\n"))),
        "node 2 belongs to cluster \"b\\n\", and this node to \"a\". \
         Check the voters' addresses and both data directories"
    );
    assert_eq!(
        refusal(&ours, &hello(3, 1, None)),
        "a link meant for node 2 reached node 3. Check the voters' addresses"
    );
    assert_eq!(
        refusal(&ours, &Hello { purpose: Purpose::Control, ..hello(2, 1, None) }),
        "node 2 takes this link for Control, and this node for Data"
    );
}

#[test]
fn a_later_release_with_more_versions_and_fields_is_greeted_in_version_1() {
    let mut builder = Builder::new();
    let unknown = builder.0.create_string("of a later release");
    let from = builder.table(9, unknown);
    let start = builder.0.start_table();
    builder.0.push_slot_always(4, 1u16);
    builder.0.push_slot_always(6, 7u16);
    builder.0.push_slot_always(8, from);
    builder.0.push_slot_always(30, unknown);
    let root = builder.0.end_table(start);
    builder.0.finish_minimal(root);
    let theirs = decode::<Hello>(HELLO, builder.0.finished_data(), &[]).unwrap();
    let ours = Hello { newest_version: 1, purpose: Purpose::Liveness, ..hello(0, 0, None) };
    assert_eq!((theirs.newest_version, ours.agree(&theirs)), (7, Ok(1)));
}

#[test]
fn an_unknown_purpose_is_named() {
    let (mut header, _) = header_and_payload(&hello(1, 2, None));
    let (other, _) = header_and_payload(&Hello { purpose: Purpose::Control, ..hello(1, 2, None) });
    let purpose = header.iter().zip(other).position(|(a, b)| *a != b).unwrap();
    header[purpose] = 9;
    let unknown = PeerError::UnknownVariant { name: "Purpose", number: 9 };
    assert_eq!(decode::<Hello>(HELLO, &header, &[]), Err(unknown));
}
