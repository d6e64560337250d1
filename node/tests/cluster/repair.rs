//! Node 1's files are damaged, and it heals by itself. Each partition is on nodes 1 and 2 only, so
//! that node 1 can be left alone with it while the quorum goes on.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bytes::Bytes;
use corelog_testbed::corelog_program;
use corelog_wire::TopicId;
use corelog_wire::batch::BatchBuilder;

use crate::support::*;

const SETTINGS: [&str; 4] = [
    "log.scrub.interval.ms=100",
    "log.scrub.bytes.per.second=200000000",
    "journal.crossover.bytes=4096",
    "log.cleaner.backoff.ms=20",
];

/// Ten fill a sealed segment, and the rest are in the active one.
const RECORDS: u8 = 13;
const VALUE_BYTES: usize = 100_000;

/// Node 1 leads the first and follows in the second.
const PLACEMENTS: [&[i32]; 2] = [&[1, 2], &[2, 1]];

const MENDED: &str = "mended";
const SALVAGED: &str = "copies the rest from its leader";
const RESTORED: &str = "restored from its twin";

/// What is done to a partition's directory, and what the node logs once it has dealt with that:
/// if it was running, and if it was stopped.
type Fault = (fn(&Path), [&'static str; 2]);

const FAULTS: [Fault; 12] = [
    (|it| flip(&sealed(it), 500_000), [MENDED; 2]),
    // A base offset, which no CRC covers.
    (|it| flip(&sealed(it), 7), [MENDED; 2]),
    (|it| cut(&sealed(it), 300_000), [MENDED; 2]),
    (|it| remove(&sealed(it)), [MENDED; 2]),
    (|it| flip(&sealed(it).with_extension("index"), 30), ["the index was rebuilt"; 2]),
    (
        |it| [sealed(it).with_extension("index"), sealed(it)].iter().for_each(|it| remove(it)),
        [MENDED; 2],
    ),
    (|it| flip(&active(it), 150_000), [MENDED; 2]),
    (|it| cut(&active(it), 150_000), [MENDED, SALVAGED]),
    (|it| remove(&active(it)), [SALVAGED; 2]),
    (|it| remove(&it.join("0.checkpoint")), [RESTORED; 2]),
    (|it| files(it, "checkpoint").iter().for_each(|it| flip(it, 40)), ["from memory", SALVAGED]),
    (|it| fs::remove_dir_all(it).unwrap(), [SALVAGED; 2]),
];

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut paths =
        Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == extension)));
    paths.sort();
    paths
}

fn sealed(directory: &Path) -> PathBuf {
    files(directory, "log").remove(0)
}

fn active(directory: &Path) -> PathBuf {
    files(directory, "log").remove(1)
}

fn flip(path: &Path, at: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
    file.sync_all().unwrap();
}

fn cut(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}

impl Cluster {
    fn filled_topic(&self, replicas: &[i32], min_in_sync: &str) -> Topic {
        let settings = [("segment.bytes", "1048576"), ("min.insync.replicas", min_in_sync)];
        let topic = self.create_on(&[replicas], &settings);
        (0..RECORDS).for_each(|fill| self.put(&topic, filled(fill, VALUE_BYTES)));
        self.await_in_sync(&topic, 0, 2);
        topic
    }

    /// Appends the batch exactly once.
    fn put(&self, topic: &Topic, batch: Bytes) {
        let producer = self.connect(self.running()[0]).new_producer();
        let batch = edited(&batch, |header, _| {
            (header.producer_id, header.producer_epoch, header.base_sequence) = (producer, 0, 0);
        });
        wait_until("the record is acknowledged", || {
            self.connect(self.leader(topic, 0)).try_append(topic, batch.clone()).is_ok()
        });
    }

    fn directory(&self, topic: &Topic) -> PathBuf {
        self[1].data_dir().join(format!("topics/{}/0", TopicId(topic.id)))
    }

    #[track_caller]
    fn await_line(&self, subject: &str, words: &str) {
        wait_until(&format!("node 1 logs \"{words}\" of {subject}"), || {
            self[1].log().lines().any(|line| line.contains(subject) && line.contains(words))
        });
    }

    /// Reads on through errors, as a client does, and returns the errors that it met.
    #[track_caller]
    fn assert_serves(&self, topic: &Topic, count: u8) -> Vec<ResponseError> {
        let (mut records, mut errors) = (Vec::new(), Vec::new());
        wait_until("every record has been read", || {
            let fetched = self.connect(self.leader(topic, 0)).fetch(topic, 0, records.len() as i64);
            match error(fetched.error_code) {
                None => records.extend(records_in(&fetched)),
                Some(error) => errors.push(error),
            }
            records.len() >= count.into()
        });
        assert!(records.iter().map(|record| record.offset.0).eq(0..count.into()));
        let values = (0..count).map(|fill| vec![fill; VALUE_BYTES]);
        assert!(values_of(&records).into_iter().eq(values), "a record has changed");
        assert!(errors.iter().all(ResponseError::is_retriable), "{errors:?}");
        errors
    }

    /// Node 1 takes one more record, lets go of what it set aside, serves everything without node 2,
    /// and leaves files with no damage.
    #[track_caller]
    fn assert_healed(&mut self, topics: &[Topic], count: u8) {
        for topic in topics {
            self.put(topic, filled(count, VALUE_BYTES));
            self.await_in_sync(topic, 0, 2);
        }
        let lost = self[1].data_dir().join("lost");
        wait_until("nothing is set aside", || {
            fs::read_dir(&lost).into_iter().flatten().count() == 0
        });
        self[2].stop();
        for topic in topics {
            self.assert_serves(topic, count + 1);
        }
        self[1].stop();
        let verify = Command::new(corelog_program())
            .args(["log", "verify"])
            .arg(self[1].data_dir())
            .output();
        let verify = verify.unwrap();
        assert!(verify.status.success(), "{}", String::from_utf8_lossy(&verify.stdout));
    }
}

/// `before` and `after` are done to node 1 around the damage.
fn heal_every_fault(column: usize, before: fn(&mut Broker), after: fn(&mut Broker)) {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let cases = Vec::from_iter(FAULTS.iter().flat_map(|fault| PLACEMENTS.map(|on| (fault, on))));
    let topics = Vec::from_iter(cases.iter().map(|(_, on)| cluster.filled_topic(on, "1")));
    before(&mut cluster[1]);
    for (((damage, _), _), topic) in cases.iter().zip(&topics) {
        damage(&cluster.directory(topic));
    }
    after(&mut cluster[1]);
    for (((_, words), _), topic) in cases.iter().zip(&topics) {
        cluster.await_line(&TopicId(topic.id).to_string(), words[column]);
    }
    cluster.assert_healed(&topics, RECORDS);
}

#[test]
fn a_running_node_heals_each_kind_of_damage_as_leader_and_as_follower() {
    heal_every_fault(0, |node| node.freeze(), |node| node.thaw());
}

#[test]
fn a_stopped_node_starts_and_heals_each_kind_of_damage() {
    heal_every_fault(1, Broker::stop, Broker::start_again);
}

#[test]
fn a_leader_that_meets_damage_on_a_read_mends_it_while_the_client_tries_again() {
    let settings =
        &["log.scrub.bytes.per.second=0", "fetch.splice.enable=false", "tail.cache.bytes=0"];
    let mut cluster = Cluster::start(3, settings);
    let topic = cluster.filled_topic(&[1, 2], "1");
    // Whichever of them leads, and in different places.
    let (first, root) = (sealed(&cluster.directory(&topic)), cluster[1].data_dir());
    flip(&cluster[2].data_dir().join(first.strip_prefix(root).unwrap()), 850_000);
    flip(&first, 250_000);
    assert!(cluster.assert_serves(&topic, RECORDS).contains(&KafkaStorageError));
    let leader = cluster.leader(&topic, 0);
    assert!(cluster[leader].log().contains(MENDED));
    cluster[3 - leader].stop();
    cluster.assert_serves(&topic, RECORDS);
}

#[test]
fn a_node_that_loses_its_journals_running_or_killed_heals() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let topics = PLACEMENTS.map(|replicas| cluster.filled_topic(replicas, "1"));
    let journals = files(&cluster[1].data_dir().join("journals"), "journal");
    remove(&journals[0]);
    cut(&journals[1], 100_000);
    for journal in &journals {
        cluster.await_line(journal.to_str().unwrap(), "the label at byte 4096 has been written");
    }
    let faults: [fn(&Path); 3] = [
        remove,
        |it| cut(it, 100_000),
        |it| [30, 4096 + 30].into_iter().for_each(|at| flip(it, at)),
    ];
    for (fault, fill) in faults.into_iter().zip(RECORDS..) {
        for topic in &topics {
            cluster.put(topic, filled(fill, VALUE_BYTES));
            cluster.await_in_sync(topic, 0, 2);
        }
        cluster[1].kill();
        journals.iter().for_each(|journal| fault(journal));
        cluster[1].start_again();
        for topic in &topics {
            cluster.await_line(&TopicId(topic.id).to_string(), SALVAGED);
        }
    }
    cluster.assert_healed(&topics, RECORDS + 3);
}

#[test]
fn a_replica_that_lost_records_is_not_elected_while_the_intact_one_is_away() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let topic = cluster.filled_topic(&[1, 2], "2");
    cluster[2].stop();
    cluster[1].kill();
    remove(&active(&cluster.directory(&topic)));
    cluster[1].start_again();
    cluster.await_line(&TopicId(topic.id).to_string(), SALVAGED);
    cluster.await_members();
    assert_eq!(cluster.await_partition(&topic, 0, |_| true).leader_id, -1);
    cluster.start_all();
    cluster.assert_serves(&topic, RECORDS);
    cluster.assert_healed(&[topic], RECORDS);
}

#[test]
fn a_tombstone_stays_until_the_replica_that_was_away_has_compacted_past_it() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let settings = [
        ("cleanup.policy", "compact"),
        ("max.compaction.lag.ms", "1"),
        ("delete.retention.ms", "0"),
    ];
    let topic = cluster.create_on(&[&[1, 2]], &settings);
    let put = |cluster: &Cluster, key: &str, value: Option<&[u8]>| {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(now_ms(), Some(key.as_bytes()), value, &[]);
        cluster.put(&topic, builder.finish());
    };
    let await_offsets = |cluster: &Cluster, offsets: &[i64]| {
        wait_until(&format!("the leader has offsets {offsets:?}"), || {
            let fetched = cluster.connect(cluster.leader(&topic, 0)).fetch(&topic, 0, 0);
            fetched.error_code == 0 && offsets_in(&fetched) == offsets
        });
    };
    put(&cluster, "gone", Some(b"old"));
    cluster.await_in_sync(&topic, 0, 2);
    cluster[2].stop();
    put(&cluster, "gone", None);
    for offset in 2..5 {
        put(&cluster, "other", Some(b"new"));
        await_offsets(&cluster, &[1, offset]);
    }
    cluster.start_all();
    await_offsets(&cluster, &[4]);
    cluster.await_in_sync(&topic, 0, 2);
    cluster[1].stop();
    await_offsets(&cluster, &[4]);
}
