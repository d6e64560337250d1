//! The format in force, the nodes' ranges, and entries of another format.

use corelog_wire::{FormatVersion, UnsupportedFormat};
use kafka_protocol::ResponseError::{StaleBrokerEpoch, UnsupportedVersion};

use super::*;

const FIRST: FormatRange = FormatRange::new(1, 1);
const NEXT: FormatRange = FormatRange::new(1, 2);
const RAISE: Record = Record::FormatChanged(FormatVersion(2));

impl Cluster {
    fn supporting(&self, node: i32, formats: FormatRange) -> Registration {
        Registration { formats, ..self.registration(node) }
    }
}

#[test]
fn a_node_registers_only_if_it_supports_the_format_in_force() {
    let mut cluster = Cluster::of(0);
    cluster.controller.apply(RAISE);
    for (oldest, newest) in [(1, 1), (3, 4), (3, 1)] {
        let registration = cluster.supporting(1, FormatRange::new(oldest, newest));
        assert_eq!(cluster.register(registration), Err(UnsupportedVersion));
    }
    for formats in [NEXT, FormatRange::new(2, 2), FormatRange::new(2, 3)] {
        cluster.start(cluster.supporting(1, formats));
        assert_eq!(cluster.image().node(NodeId(1)).unwrap().formats, formats);
    }
    assert_eq!(cluster.restored().image().format(), FormatVersion(2));
}

/// The other refusal would stop the upgraded node, which has the same directory.
#[test]
fn a_late_registration_from_before_an_upgrade_is_only_stale() {
    let mut cluster = Cluster::of(1);
    let late = Registration { incarnation: 99, ..cluster.supporting(1, FIRST) };
    cluster.start(cluster.supporting(1, NEXT));
    cluster.controller.apply(RAISE);
    assert_eq!(cluster.register(late), Err(StaleBrokerEpoch));
}

#[test]
#[should_panic(expected = "node 2 lacks format 2")]
fn a_stopped_node_holds_the_format_back() {
    let mut cluster = Cluster::of(0);
    cluster.start(cluster.supporting(1, NEXT));
    cluster.start(cluster.supporting(2, FIRST));
    cluster.fence(&[2]);
    cluster.controller.apply(RAISE);
}

#[test]
fn an_entry_begins_with_its_format_and_a_newer_one_is_not_read_further() {
    let (image, removal) = (Image::default(), Record::NodeRemoved(NodeId(3)));
    assert_eq!(encode_records(&image, std::slice::from_ref(&removal)), [1, 1, 9, 6]);
    assert_eq!(decode_records(FormatRange::new(2, 3), &[1, 1, 9, 6]), Ok(vec![removal]));
    assert_eq!(encode_records(&image, &[RAISE]), [2, 1, 14, 2]);

    let newer = UnsupportedFormat { in_force: FormatVersion(2), supported: FIRST };
    assert_eq!(decode_records(FIRST, &[2, 1, 127]), Err(DecodeError::Newer(newer)));
    assert_eq!(decode_records(FIRST, &[1, 1, 127]), Err(DecodeError::Malformed));
    assert_eq!(decode_records(FIRST, &[1, 1, 9, 6, 0]), Err(DecodeError::Malformed));
}
