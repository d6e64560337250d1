//! Settings of the node that change its answers.

use crate::support::*;

#[test]
fn creation_on_first_use_can_be_turned_off() {
    let node = Process::start(&["auto.create.topics.enable=false"]);
    let mut client = node.connect();
    let name = unique_name();
    assert_eq!(
        error(client.call(&metadata_request(&name)).topics[0].error_code),
        Some(UnknownTopicOrPartition)
    );
    assert!(client.lacks(&name));
}

#[test]
fn topics_take_their_defaults_from_the_node() {
    let node = Process::start(&["num.partitions=3", "message.max.bytes=2000"]);
    let mut client = node.connect();
    assert_eq!(client.try_create(creatable(&unique_name(), -1, &[])).num_partitions, 3);
    let name = unique_name();
    client.call(&metadata_request(&name));
    wait_until("the topic exists", || client.describe(&name).partitions.len() == 3);

    let plain = client.create_topic(1, &[]);
    let roomy = client.create_topic(1, &[("max.message.bytes", "4000")]);
    assert_eq!(client.try_append(&plain, filled(0, 3000)), Err(MessageTooLarge));
    assert_eq!(client.try_append(&roomy, filled(0, 3000)), Ok(0));
}

#[test]
fn a_frame_over_the_configured_size_closes_the_connection() {
    let node = Process::start(&["socket.request.max.bytes=100000"]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, filled(0, 99_000));
    client.write(&100_001_u32.to_be_bytes());
    assert!(client.is_closed());
}
