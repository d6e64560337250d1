//! Retention and compaction, on a node that looks for work often.

use corelog_wire::batch::BatchBuilder;

use crate::delete_records::delete;
use crate::describe_logs::producers_of;
use crate::support::*;

pub const EAGER: [&str; 2] = ["log.retention.check.interval.ms=20", "log.cleaner.backoff.ms=20"];

#[test]
fn deleted_records_stay_deleted_after_a_kill_and_have_no_largest_timestamp() {
    let mut node = Process::start(&[]);
    let mut client = node.connect();
    let (topic, now) = (client.create_topic(1, &[]), now_ms());
    client.append(&topic, 0, timed(Compression::Gzip, &[now + 9, now + 1, now + 5]));
    client.append(&topic, 0, timed(Compression::None, &[now + 3]));
    assert_eq!(delete(&mut client, &topic, 1), Ok(1));
    node.kill();
    node.start_again();
    let mut client = node.connect();
    assert_eq!(client.find(&topic, EARLIEST).0, 1);
    assert_eq!(client.find(&topic, MAX_TIMESTAMP), (2, now + 5));
    assert_eq!(delete(&mut client, &topic, -1), Ok(4));
    assert_eq!(client.find(&topic, MAX_TIMESTAMP), (-1, -1));
}

#[test]
fn retention_applies_to_the_delete_policy_alone_and_offsets_go_on() {
    let node = Process::start(&EAGER);
    let mut client = node.connect();
    let [kept, expiring] = ["compact", "delete"].map(|policy| {
        let topic =
            client.create_topic(1, &[("cleanup.policy", policy), ("retention.ms", "60000")]);
        client.append(&topic, 0, timed(Compression::None, &[now_ms() - 61_000; 2]));
        topic
    });
    wait_until("the records expire", || client.find(&expiring, EARLIEST).0 == 2);
    assert_eq!(client.append(&expiring, 0, batch(&["new"])), 2);
    assert_eq!(offsets_in(&client.fetch(&kept, 0, 0)), [0, 1]);
}

#[test]
fn compaction_keeps_the_last_value_of_each_key_in_every_codec_and_reports_it() {
    let node = Process::start(&EAGER);
    let mut client = node.connect();
    let settings = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "50")];
    for codec in Compression::ALL {
        let topic = client.create_topic(1, &settings);
        // The second is large enough to leave the shard.
        for (keys, value_bytes) in [(&b"abca"[..], 10), (b"bdd", 100_000)] {
            let mut builder = BatchBuilder::new(codec);
            for &key in keys {
                builder.push(now_ms(), Some(&[key]), Some(&vec![key; value_bytes]), &[]);
            }
            client.append(&topic, 0, builder.finish());
        }
        wait_until("it is compacted", || offsets_in(&client.fetch(&topic, 0, 0)) == [2, 3, 4, 6]);
        for record in records_in(&client.fetch(&topic, 0, 0)) {
            assert_eq!(record.key.unwrap()[0], record.value.unwrap()[0]);
        }
        let line = format!("compacted {}-0", topic.name.as_str());
        wait_until("it is logged", || node.log().contains(&line));
    }
    assert!(node.log().contains(" read_bytes=") && node.log().contains(" elapsed_ms="));
}

#[test]
fn an_idle_producer_expires_without_another_append() {
    let node = Process::start(&["producer.id.expiration.ms=50"]);
    let mut client = node.connect();
    let (topic, producer) = (client.create_topic(1, &[]), client.new_producer());
    client.append(&topic, 0, sequenced(producer, 0, 0, 1));
    wait_until("the producer is forgotten", || {
        producers_of(&mut client, &topic.name, 0).active_producers.is_empty()
    });
    assert_eq!(client.try_append(&topic, sequenced(producer, 0, 9, 1)), Ok(1));
}
