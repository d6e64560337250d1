//! Reading a log that holds transactions, and compacting it.

use kafka_protocol::messages::fetch_response::PartitionData;

use super::cleaning::EAGER;
use super::transactions::FEW_PARTITIONS;
use crate::delete_records::delete;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stored {
    Plain,
    Transactional,
    Marker,
}

/// The offset and kind of every record in partition 0.
fn layout(client: &mut Connection, topic: &Topic) -> Vec<(i64, Stored)> {
    let (mut records, mut next) = (Vec::new(), 0);
    loop {
        let batches = batches_in(&client.fetch(topic, 0, next));
        let Some(last) = batches.last() else { return records };
        next = offset_after(last);
        for batch in &batches {
            let kind = match (batch.header.is_control(), batch.header.is_transactional()) {
                (true, _) => Stored::Marker,
                (false, true) => Stored::Transactional,
                (false, false) => Stored::Plain,
            };
            records.extend(batch.records().unwrap().iter().map(|record| (record.offset.0, kind)));
        }
    }
}

fn aborted_producers(partition: &PartitionData) -> Vec<i64> {
    partition.aborted_transactions.iter().flatten().map(|it| it.producer_id.0).collect()
}

#[test]
fn a_marker_wakes_a_fetch_that_records_of_an_open_transaction_do_not() {
    let node = Process::start(&[FEW_PARTITIONS]);
    let (mut client, mut consumer) = (node.connect(), node.connect());
    let mut producer = client.new_transactor(Protocol::Implicit);
    for (outcome, keys) in [(Outcome::Commit, vec!["a"]), (Outcome::Abort, vec![])] {
        let topic = client.create_topic(1, &[]);
        let pending = consumer.send(&topic.poll(&[(0, 0)]).with_isolation_level(READ_COMMITTED));
        client.append_in(&mut producer, &topic, &["a"]);
        assert!(consumer.is_waiting());
        client.end_transaction(&mut producer, outcome);
        let fetched = consumer.receive(pending).responses.remove(0).partitions.remove(0);
        assert_eq!(offsets_in(&fetched), [0, 1]);
        assert_eq!(committed_keys(&fetched), keys);
    }
}

#[test]
fn a_fetch_from_inside_an_aborted_transaction_is_told_of_it_even_once_its_start_is_deleted() {
    let mut node = Process::start(&[FEW_PARTITIONS]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut producer = client.new_transactor(Protocol::Explicit);
    for key in ["a", "b", "c"] {
        client.append_in(&mut producer, &topic, &[key]);
    }
    client.end_transaction(&mut producer, Outcome::Abort);
    let after = client.append_in(&mut producer, &topic, &["kept"]);
    client.end_transaction(&mut producer, Outcome::Commit);

    let check = |client: &mut Connection| {
        let inside = client.fetch_committed(&topic, 0, 2);
        assert_eq!(aborted_producers(&inside), [producer.producer_id.0]);
        assert_eq!(committed_keys(&inside), ["kept"]);
        assert!(aborted_producers(&client.fetch_committed(&topic, 0, after)).is_empty());
    };
    check(&mut client);
    assert_eq!(delete(&mut client, &topic, 2), Ok(2));
    check(&mut client);
    node.kill();
    node.start_again();
    check(&mut node.connect());
}

#[test]
fn compaction_drops_aborted_records_waits_for_open_ones_and_removes_markers_last() {
    use Stored::{Marker, Plain, Transactional};

    let node = Process::start(&[EAGER[0], EAGER[1], FEW_PARTITIONS]);
    let mut client = node.connect();
    let settings = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "50")];
    let [topic, witness] = [(); 2].map(|()| client.create_topic(1, &settings));
    let mut producer = client.new_transactor(Protocol::Implicit);
    client.append_in(&mut producer, &topic, &["a"]);
    client.end_transaction(&mut producer, Outcome::Commit);
    client.append_in(&mut producer, &topic, &["a", "b"]);
    client.end_transaction(&mut producer, Outcome::Abort);
    let ended = [(0, Plain), (1, Marker), (4, Marker)];
    wait_until("the aborted records are gone", || layout(&mut client, &topic) == ended);
    assert_eq!(client.read_committed(&topic), ["a"]);

    client.append_in(&mut producer, &topic, &["c"]);
    for topic in [&topic, &witness] {
        client.append(topic, 0, timed(Compression::None, &[now_ms(); 2]));
    }
    wait_until("the cleaner has been by", || layout(&mut client, &witness) == [(1, Plain)]);
    assert_eq!(layout(&mut client, &topic)[3..], [(5, Transactional), (6, Plain), (7, Plain)]);
    client.end_transaction(&mut producer, Outcome::Commit);
    wait_until("the rest is compacted", || {
        layout(&mut client, &topic)[3..] == [(5, Plain), (7, Plain), (8, Marker)]
    });

    assert_eq!(client.edit_topic(&topic, &[(SET, "delete.retention.ms", "1")]), None);
    client.append(&topic, 0, timed(Compression::None, &[now_ms()]));
    wait_until("the markers are gone", || {
        layout(&mut client, &topic) == [(0, Plain), (5, Plain), (9, Plain)]
    });
    assert_eq!(client.read_committed(&topic), ["a", "c", "key"]);
}
