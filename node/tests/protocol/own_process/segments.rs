//! The files behind a partition: rolling, reading them back, and damage.

use std::fs;

use crate::support::*;

const SEGMENT_BYTES: usize = 1 << 20;
const VALUE_BYTES: usize = 100_000;
const BATCHES: u8 = 35;

/// A topic whose partition 0 has four segments. Each value repeats its own offset.
fn four_segments(client: &mut Connection) -> Topic {
    let topic = client.create_topic(2, &[("segment.bytes", &SEGMENT_BYTES.to_string())]);
    for offset in 0..BATCHES {
        client.append(&topic, 0, filled(offset, VALUE_BYTES));
    }
    topic
}

/// Leaves the node stopped with all its records in segments: a start retires the journals.
fn settle(node: &mut Process) {
    node.stop();
    node.start_again();
    node.stop();
}

#[test]
fn segments_roll_by_size() {
    let mut node = Process::start(&[]);
    four_segments(&mut node.connect());
    settle(&mut node);
    let segments = node.segments(0);
    assert_eq!(segments.len(), 4, "{segments:?}");
    for (index, segment) in segments.iter().enumerate() {
        let bytes = fs::read(segment).unwrap();
        assert!(bytes.len() <= SEGMENT_BYTES, "{segment:?} has {} bytes", bytes.len());
        assert_eq!(corelog_wire::batch::verify(&bytes).unwrap().base_offset.0, 10 * index as i64);
    }
}

#[test]
fn segments_roll_by_age() {
    let mut node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("segment.ms", "100")]);
    for value in ["a", "b", "c"] {
        client.append(&topic, 0, batch(&[value]));
        let appended_ms = now_ms();
        wait_until("the segment is old", || now_ms() > appended_ms + 110);
    }
    assert_eq!(values_of(&client.read_all(&topic, 0)), ["a", "b", "c"]);
    settle(&mut node);
    assert_eq!(node.segments(0).len(), 3);
}

#[test]
fn every_offset_is_read_from_disk_with_and_without_splice() {
    for splice in ["fetch.splice.enable=true", "fetch.splice.enable=false"] {
        let mut node = Process::start(&[splice, "tail.cache.bytes=1048576"]);
        let topic = four_segments(&mut node.connect());
        // First with the tail in memory, then with nothing there.
        for _ in 0..2 {
            let mut client = node.connect();
            for offset in 0..BATCHES {
                let records = records_in(&client.fetch(&topic, 0, offset.into()));
                assert!(!records.is_empty());
                for (record, offset) in records.iter().zip(offset..) {
                    assert_eq!(record.offset.0, i64::from(offset));
                    assert!(record.value.as_deref() == Some(&[offset; VALUE_BYTES]), "{splice}");
                }
            }
            node.kill();
            node.start_again();
        }
    }
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_file_and_is_never_served() {
    // In a value, and in what the CRC does not cover: the base offset and the length.
    for position_in_batch in [5000, 7, 10] {
        let mut node = Process::start(&["fetch.splice.enable=false"]);
        let topic = four_segments(&mut node.connect());
        settle(&mut node);
        let segment = node.segments(0).remove(0);
        let mut bytes = fs::read(&segment).unwrap();
        bytes[3 * filled(0, VALUE_BYTES).len() + position_in_batch] ^= 0x10;
        fs::write(&segment, &bytes).unwrap();
        node.start_again();

        let mut client = node.connect();
        let before = client.fetch(&topic, 0, 0);
        if before.error_code == 0 {
            assert_eq!(offsets_in(&before), [0, 1, 2]);
        }
        let damaged = client.fetch(&topic, 0, 3);
        assert!(
            matches!(error(damaged.error_code), Some(CorruptMessage | KafkaStorageError)),
            "error {}",
            damaged.error_code
        );
        assert_eq!(damaged.records.as_deref(), Some(&[][..]));
        wait_until("the log names the file", || node.log().contains(segment.to_str().unwrap()));
        assert!(fs::read(&segment).unwrap() == bytes, "the damaged segment was changed");
        assert_eq!(client.append(&topic, 1, batch(&["unharmed"])), 0);
    }
}

#[test]
fn deleting_a_topic_removes_its_files() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = four_segments(&mut client);
    let topics = || fs::read_dir(node.root().join("data/topics")).unwrap().count();
    assert_eq!(topics(), 1);
    client.delete_topic(&topic);
    wait_until("the files are gone", || topics() == 0);
}
