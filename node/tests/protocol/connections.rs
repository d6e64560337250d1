//! What holds for any connection: the order of replies, `acks=0`, and frames in pieces.

use kafka_protocol::messages::*;

use crate::support::*;

#[test]
fn replies_keep_their_order_behind_a_waiting_fetch() {
    let node = TestNode::start();
    let (mut client, mut other) = (node.connect(), node.connect());
    let topic = client.create_topic(2, &[]);
    let fetch = client.send(&topic.poll(&[(0, 0)]));
    let metadata = client.send(&metadata_request(&topic.name));
    let produce = client.send(&topic.produce([(1, batch(&["b"]))]));
    assert!(client.is_waiting());
    other.append(&topic, 0, batch(&["a"]));
    assert_eq!(offsets_in(&client.receive(fetch).responses[0].partitions[0]), [0]);
    assert_eq!(client.receive(metadata).topics[0].topic_id, topic.id);
    assert_eq!(client.receive(produce).responses[0].partition_responses[0].base_offset, 0);
}

#[test]
fn pipelined_produces_keep_their_order_whatever_their_size() {
    const PARTITIONS: usize = 4;
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(PARTITIONS as i32, &[]);
    // Among tiny batches, some that bypass the journal and some that are slow to decompress.
    let batch_for = |number: usize| {
        let (codec, value_bytes) = match number % 37 {
            0 => (Compression::Zstd, 4 << 20),
            20 => (Compression::None, 300 << 10),
            _ => (Compression::None, 10),
        };
        let mut builder = corelog_wire::batch::BatchBuilder::new(codec);
        builder.push(now_ms(), Some(&number.to_be_bytes()), Some(&vec![7; value_bytes]), &[]);
        builder.finish()
    };
    let pending: Vec<_> = (0..400)
        .map(|number| {
            client.send(&topic.produce([((number % PARTITIONS) as i32, batch_for(number))]))
        })
        .collect();
    for (number, pending) in pending.into_iter().enumerate() {
        let reply = &client.receive(pending).responses[0].partition_responses[0];
        assert_eq!(
            (error(reply.error_code), reply.base_offset),
            (None, (number / PARTITIONS) as i64)
        );
    }
    for partition in 0..PARTITIONS {
        let keys =
            client.read_all(&topic, partition as i32).into_iter().map(|record| record.key.unwrap());
        assert!(
            keys.eq((partition..400)
                .step_by(PARTITIONS)
                .map(|number| number.to_be_bytes().to_vec()))
        );
    }
}

#[test]
fn acks_0_is_stored_and_gets_no_reply() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.send(&topic.produce([(0, batch(&["a"]))]).with_acks(0));
    assert_eq!(client.append(&topic, 0, batch(&["b"])), 1);
    assert_eq!(values_of(&client.read_all(&topic, 0)), ["a", "b"]);
}

#[test]
fn acks_0_is_stored_even_if_the_client_leaves_at_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for _ in 0..50 {
        client.send(&topic.produce([(0, batch(&["a"]))]).with_acks(0));
    }
    drop(client);
    let mut reader = node.connect();
    wait_until("all are stored", || reader.end_offset(&topic) == 50);
}

#[test]
fn an_error_with_acks_0_closes_the_connection() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producer = client.new_producer();
    client.append(&topic, 0, sequenced(producer, 0, 0, 1));
    for bad in [
        (9, batch(&["no such partition"])),
        (0, "not a batch".into()),
        (0, sequenced(producer, 0, 5, 1)),
    ] {
        let mut client = node.connect();
        client.send(&topic.produce([bad]).with_acks(0));
        assert!(client.is_closed());
    }
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let (frame, pending) = client.encode(9, &topic.produce([(0, batch(&["a"]))]));
    for (index, byte) in frame.iter().enumerate() {
        // Within the length, within the API key, and before the last byte.
        if [2, 5, frame.len() - 1].contains(&index) {
            assert!(client.is_waiting());
        }
        client.write(&[*byte]);
    }
    assert_eq!(error(client.receive(pending).responses[0].partition_responses[0].error_code), None);
}

/// Frames that no broker can answer, each with its length.
pub fn bad_frames() -> Vec<(&'static str, Vec<u8>)> {
    let framed = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let request = |api: ApiKey, version: u8, body: &[u8]| {
        framed(&[&[0, api as u8, 0, version, 0, 0, 0, 1, 0xff, 0xff], body].concat())
    };
    vec![
        ("a negative length", vec![0xff; 4]),
        ("a length over the limit", (104_857_601_u32).to_be_bytes().to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("an empty frame", framed(&[])),
        ("a frame of one byte", framed(&[0])),
        ("half a header", framed(&[0, 3, 0, 1, 0, 0])),
        ("an unknown API", framed(&[0x7f, 0, 0, 0, 0, 0, 0, 1, 0xff, 0xff])),
        ("a version from the future", request(ApiKey::Metadata, 99, &[0; 8])),
        (
            "a version that is advertised but not served",
            request(ApiKey::Produce, 2, &[0, 1, 0, 0, 0, 0, 0, 0, 0, 0]),
        ),
        ("no body", request(ApiKey::Fetch, 4, &[])),
        ("two billion topics", request(ApiKey::Metadata, 1, &[0x7f, 0xff, 0xff, 0xff])),
        (
            "two billion topics, compactly",
            request(ApiKey::Metadata, 9, &[0, 0xff, 0xff, 0xff, 0xff, 0x07]),
        ),
        (
            "a name that runs past the end",
            request(ApiKey::Metadata, 1, &[0, 0, 0, 1, 0x7f, 0xff, b'a']),
        ),
    ]
}

#[test]
fn a_bad_frame_closes_its_own_connection_only() {
    let node = TestNode::start();
    let mut bystander = node.connect();
    let topic = bystander.create_topic(1, &[]);
    for (fault, frame) in bad_frames() {
        let mut client = node.connect();
        client.write(&frame);
        assert!(client.is_closed(), "{fault}");
        bystander.append(&topic, 0, batch(&[fault]));
    }
}
