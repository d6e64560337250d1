//! FindCoordinator, and the internal topic that it makes.

use kafka_protocol::messages::*;

use crate::support::*;

#[test]
fn every_version_names_the_node() {
    let node = TestNode::start();
    let mut client = node.connect();
    let keys = [client.new_group(), client.new_group()].map(|group| group.0.0);
    for version in versions::<FindCoordinatorRequest>() {
        let request = FindCoordinatorRequest::default();
        if version < 4 {
            let found = client.call_in(version, &request.with_key(keys[0].clone()));
            assert_eq!(error(found.error_code), None);
            assert_eq!(format!("{}:{}", found.host, found.port), node.address());
            continue;
        }
        let rows = client.call_in(version, &request.with_coordinator_keys(keys.to_vec()));
        assert_eq!(rows.coordinators.len(), 2);
        for (found, key) in rows.coordinators.iter().zip(&keys) {
            assert_eq!((error(found.error_code), &found.key), (None, key));
            assert_eq!(format!("{}:{}", found.host, found.port), node.address());
        }
    }
}

#[test]
fn an_unknown_type_of_key_is_an_invalid_request() {
    let node = TestNode::start();
    let request = FindCoordinatorRequest::default().with_key_type(9).with_key(text("key"));
    let found = node.connect().call_in(3, &request);
    assert_eq!((error(found.error_code), found.node_id.0), (Some(InvalidRequest), -1));
}

#[test]
fn the_offsets_topic_is_internal_and_takes_no_produce() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.new_group();
    let described = client.describe(&text(OFFSETS_TOPIC));
    assert!(described.is_internal);
    let offsets = Topic { name: text(OFFSETS_TOPIC), id: described.topic_id };
    let keyed = timed(Compression::None, &[now_ms()]);
    assert_eq!(client.try_append(&offsets, keyed), Err(InvalidTopicException));
    let ordinary = client.create_topic(1, &[]);
    assert!(!client.describe(&ordinary.name).is_internal);
}
