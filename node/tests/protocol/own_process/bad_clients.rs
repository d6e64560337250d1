//! Clients that send nonsense, send slowly or never read: each costs a bounded amount, and the
//! others are still served.

use std::io::Write;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use corelog_wire::limits::MAX_DECOMPRESSED_BYTES;

use crate::connections::bad_frames;
use crate::support::*;

const SMALL_BUDGET: &[&str] = &["memory.bytes=134217728", "tail.cache.bytes=1048576"];
/// Twice that budget, and far below what the clients here ask for.
const MAX_GROWTH_BYTES: usize = 256 << 20;
/// Far above a round trip on a busy machine, and far below any timeout that could clear the way.
const PROMPTLY: Duration = Duration::from_secs(5);

/// Checks that new connections, which land on both shards, can write and read every partition.
#[track_caller]
fn assert_others_are_served(node: &Process, topic: &Topic) {
    let started = Instant::now();
    for mut client in [node.connect(), node.connect()] {
        for partition in 0..2 {
            let offset = client.append(topic, partition, filled(1, 20_000));
            assert_eq!(offsets_in(&client.fetch(topic, partition, offset)), [offset]);
        }
    }
    assert!(started.elapsed() < PROMPTLY, "others waited {:?}", started.elapsed());
}

#[track_caller]
fn assert_bounded(node: &Process, before_bytes: usize) {
    let growth_bytes = node.peak_memory_bytes() - before_bytes;
    assert!(growth_bytes < MAX_GROWTH_BYTES, "the node grew by {} MiB", growth_bytes >> 20);
}

/// Writes until the node stops reading, closes the connection, or has taken everything.
fn offer(client: &mut Connection, bytes: &[u8]) {
    client.stream.set_write_timeout(Some(Duration::from_millis(50))).unwrap();
    let _ = client.stream.write_all(bytes);
}

#[test]
fn each_bad_or_truncated_frame_is_one_log_line_that_names_the_client() {
    let node = Process::start(&[]);
    let topic = node.connect().create_topic(2, &[]);
    let truncated = ("a truncated frame", vec![0, 0, 0, 100, 0, 3, 0, 1, 0, 0]);
    let mut peers = Vec::new();
    for (fault, frame) in bad_frames().into_iter().chain([truncated]) {
        let mut client = node.connect();
        peers.push((fault, client.stream.local_addr().unwrap().to_string()));
        client.write(&frame);
        // This fails if the node has already reset the connection.
        let _ = client.stream.shutdown(Shutdown::Write);
        assert!(client.is_closed(), "{fault}");
    }
    assert_others_are_served(&node, &topic);
    for (fault, peer) in peers {
        let lines = || node.log().lines().filter(|line| line.contains(&peer)).count();
        wait_until(&format!("{fault} is logged"), || lines() > 0);
        assert_eq!(lines(), 1, "{fault}");
    }
}

#[test]
fn a_topic_name_never_becomes_a_path() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let absolute = node.root().join("escaped");
    for name in ["../escaped", "../../escaped", absolute.to_str().unwrap()] {
        let topic = Topic { name: text(name), ..Topic::missing() };
        assert_eq!(
            error(client.try_create(creatable(&topic.name, 1, &[])).error_code),
            Some(InvalidTopicException)
        );
        client.call(&metadata_request(&topic.name));
        let response = client.call_in(12, &topic.produce([(0, batch(&["a"]))]));
        assert_eq!(
            error(response.responses[0].partition_responses[0].error_code),
            Some(UnknownTopicOrPartition)
        );
    }
    for directory in [node.root().to_owned(), node.root().join("data")] {
        for entry in std::fs::read_dir(directory).unwrap() {
            let name = entry.unwrap().file_name();
            assert!(!name.to_string_lossy().contains("escaped"), "{name:?}");
        }
    }
}

#[test]
fn senders_that_stall_in_mid_frame_hold_little_and_delay_nobody() {
    let node = Process::start(SMALL_BUDGET);
    let topic = node.connect().create_topic(2, &[]);
    let before_bytes = node.peak_memory_bytes();
    let (frame, _) = node.connect().encode(9, &topic.produce([(0, filled(0, 16 << 20))]));
    let mut stalled = Vec::new();
    // Each group announces 512 MiB. The first sends almost none of it, the second almost all.
    for sent_bytes in [100, frame.len() - 1] {
        for _ in 0..32 {
            let mut client = node.connect();
            offer(&mut client, &frame[..sent_bytes]);
            stalled.push(client);
        }
        assert_others_are_served(&node, &topic);
    }
    assert_bounded(&node, before_bytes);

    drop(stalled);
    let response = node.connect().produce(&topic, 0, filled(0, 16 << 20));
    assert_eq!(error(response.error_code), Some(MessageTooLarge), "the memory is free again");
}

#[test]
fn clients_that_never_read_hold_little_and_delay_nobody() {
    for splice in ["fetch.splice.enable=true", "fetch.splice.enable=false"] {
        let node = Process::start(&[SMALL_BUDGET, &[splice]].concat());
        let mut client = node.connect();
        let topic = client.create_topic(2, &[]);
        for partition in (0..2).cycle().take(16) {
            client.append(&topic, partition, filled(0, 500_000));
        }
        let before_bytes = node.peak_memory_bytes();
        // Each asks for 4 GB.
        let (frame, _) = client.encode(12, &topic.fetch(&[(0, 0), (1, 0)]));
        let mut deaf: Vec<_> = (0..8).map(|_| node.connect()).collect();
        for client in &mut deaf {
            offer(client, &frame.repeat(2000));
        }
        // A node without a bound would be growing meanwhile.
        for _ in 0..5 {
            assert!(client.is_waiting());
            assert_others_are_served(&node, &topic);
        }
        assert_bounded(&node, before_bytes);
        assert_eq!(client.read_all(&topic, 0).len(), 8 + 10);

        drop(deaf);
        assert_others_are_served(&node, &topic);
    }
}

#[test]
fn decompression_bombs_are_refused_and_delay_nobody() {
    let node = Process::start(&[]);
    let mut bomber = node.connect();
    let topic = bomber.create_topic(2, &[]);
    let before_bytes = node.peak_memory_bytes();
    let bomb = edited(&timed(Compression::Zstd, &[now_ms()]), |_, body| {
        body.clear();
        Compression::Zstd.compress(&vec![0; 1 << 20], body);
        *body = body.repeat(8192);
    });
    let pending: Vec<_> =
        (0..4).map(|_| bomber.send(&topic.produce([(0, bomb.clone())]))).collect();
    assert_others_are_served(&node, &topic);
    for pending in pending {
        assert_eq!(
            error(bomber.receive(pending).responses[0].partition_responses[0].error_code),
            Some(MessageTooLarge)
        );
    }
    // One at a time, in a buffer that is copied as it grows.
    let growth_bytes = node.peak_memory_bytes() - before_bytes;
    assert!(
        growth_bytes < 4 * MAX_DECOMPRESSED_BYTES,
        "the node grew by {} MiB",
        growth_bytes >> 20
    );
}
