//! Node 1's files are damaged, and it heals by itself. Each partition is on nodes 1 and 2 only, so
//! that node 1 can be left alone with it while the quorum goes on.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bytes::Bytes;
use corelog_testbed::corelog_program;
use corelog_wire::batch::BatchBuilder;
use corelog_wire::{ProducerId, TopicId};
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::support::*;

const SETTINGS: [&str; 4] = [
    "log.scrub.interval.ms=300",
    "log.scrub.bytes.per.second=50000000",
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

/// A cluster with one topic, whose partitions all get the same records.
struct Patient {
    cluster: Cluster,
    topic: Topic,
    partitions: i32,
    producer: ProducerId,
    records: u8,
}

impl Patient {
    fn new(settings: &[&'static str], placements: &[&[i32]], own: &[(&str, &str)]) -> Patient {
        let cluster = Cluster::start(3, settings);
        let topic = cluster.create_on(placements, &[own, &[("segment.bytes", "1048576")]].concat());
        let producer = cluster.connect(1).new_producer();
        Patient { cluster, topic, partitions: placements.len() as i32, producer, records: 0 }
    }

    /// Appends a batch of one record to each partition, exactly once.
    fn put(&mut self, batch: Bytes) {
        let batch = edited(&batch, |header, _| {
            (header.producer_id, header.producer_epoch) = (self.producer, 0);
            header.base_sequence = self.records.into();
        });
        let mut due = BTreeSet::from_iter(0..self.partitions);
        wait_until("the records are acknowledged", || {
            let leaders = self.leaders();
            for node in self.cluster.running() {
                let led = due.iter().filter(|&&index| leaders[index as usize] == node);
                let batches = Vec::from_iter(led.map(|&index| (index, batch.clone())));
                if !batches.is_empty() {
                    let mut response =
                        self.cluster.connect(node).call(&self.topic.produce(batches));
                    let answers = response.responses.remove(0).partition_responses;
                    due.retain(|&index| {
                        !answers.iter().any(|it| it.index == index && it.error_code == 0)
                    });
                }
            }
            due.is_empty()
        });
        self.records += 1;
    }

    /// Appends this many records, and waits until both replicas have them.
    fn fill(&mut self, count: u8) {
        (0..count).for_each(|_| self.put(filled(self.records, VALUE_BYTES)));
        (0..self.partitions).for_each(|index| self.cluster.await_in_sync(&self.topic, index, 2));
    }

    fn leaders(&self) -> Vec<i32> {
        let mut described = self.cluster.connect(3).describe(&self.topic.name).partitions;
        described.sort_by_key(|partition| partition.partition_index);
        described.iter().map(|partition| partition.leader_id.0).collect()
    }

    fn fetch(&self, index: i32, offset: usize) -> PartitionData {
        let leader = self.cluster.leader(&self.topic, index);
        self.cluster.connect(leader).fetch(&self.topic, index, offset as i64)
    }

    fn directory(&self, node: i32, index: i32) -> PathBuf {
        self.cluster[node].data_dir().join(format!("topics/{}/{index}", TopicId(self.topic.id)))
    }

    /// Waits until node 1 has said this of the partition.
    #[track_caller]
    fn await_word(&self, index: i32, words: &str) {
        let names = [" ", ":", "/"].map(|next| format!("{}/{index}{next}", TopicId(self.topic.id)));
        wait_until(&format!("node 1 logs \"{words}\" of partition {index}"), || {
            let is_about_it = |line: &str| names.iter().any(|name| line.contains(name));
            self.cluster[1].log().lines().any(|line| is_about_it(line) && line.contains(words))
        });
    }

    /// Reads on through errors, as a client does, and returns the errors that it met.
    #[track_caller]
    fn assert_serves(&self, index: i32) -> Vec<ResponseError> {
        let (mut records, mut errors) = (Vec::new(), Vec::new());
        wait_until("every record has been read", || {
            let fetched = self.fetch(index, records.len());
            match error(fetched.error_code) {
                None => records.extend(records_in(&fetched)),
                Some(error) => errors.push(error),
            }
            records.len() >= self.records.into()
        });
        assert!(records.iter().map(|record| record.offset.0).eq(0..self.records.into()));
        let values = (0..self.records).map(|fill| vec![fill; VALUE_BYTES]);
        assert!(values_of(&records).into_iter().eq(values), "a record has changed");
        assert!(errors.iter().all(ResponseError::is_retriable), "{errors:?}");
        errors
    }

    /// Node 1 takes one more record, lets go of what it set aside, serves everything without node 2,
    /// and leaves files with no damage.
    #[track_caller]
    fn assert_healed(mut self) {
        self.fill(1);
        let data_dir = self.cluster[1].data_dir();
        let set_aside = || fs::read_dir(data_dir.join("lost")).into_iter().flatten().count();
        wait_until("nothing is set aside", || set_aside() == 0);
        // Alone, it may be too few to move the high watermark, so it must have heard of the last.
        for index in 0..self.partitions {
            wait_until("node 1 knows that all is committed", || {
                let fetched =
                    self.cluster.connect(1).fetch(&self.topic, index, self.records.into());
                fetched.error_code == 0 && fetched.high_watermark == i64::from(self.records)
            });
        }
        self.cluster[2].stop();
        (0..self.partitions).for_each(|index| drop(self.assert_serves(index)));
        self.cluster[1].kill();
        let verify = Command::new(corelog_program()).args(["log", "verify"]).arg(data_dir).output();
        let verify = verify.unwrap();
        assert!(verify.status.success(), "{}", String::from_utf8_lossy(&verify.stdout));
    }
}

/// `before` and `after` are done to node 1 around the damage.
fn heal_every_fault(column: usize, before: fn(&mut Broker), after: fn(&mut Broker)) {
    let mut patient = Patient::new(&SETTINGS, &PLACEMENTS.repeat(FAULTS.len()), &[]);
    patient.fill(RECORDS);
    let cases = || FAULTS.iter().flat_map(|fault| [fault; PLACEMENTS.len()]).zip(0..);
    before(&mut patient.cluster[1]);
    cases().for_each(|((damage, _), index)| damage(&patient.directory(1, index)));
    after(&mut patient.cluster[1]);
    cases().for_each(|((_, words), index)| patient.await_word(index, words[column]));
    patient.assert_healed();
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
        ["log.scrub.bytes.per.second=0", "fetch.splice.enable=false", "tail.cache.bytes=0"];
    let mut patient = Patient::new(&settings, &PLACEMENTS[..1], &[]);
    patient.fill(RECORDS);
    flip(&sealed(&patient.directory(1, 0)), 250_000);
    flip(&sealed(&patient.directory(2, 0)), 850_000);
    assert!(patient.assert_serves(0).contains(&KafkaStorageError));
    let leader = patient.cluster.leader(&patient.topic, 0);
    assert!(patient.cluster[leader].log().contains(MENDED));
}

#[test]
fn a_node_that_loses_its_journals_running_or_killed_heals() {
    let mut patient = Patient::new(&SETTINGS, &PLACEMENTS, &[]);
    patient.fill(RECORDS);
    let journals = files(&patient.cluster[1].data_dir().join("journals"), "journal");
    remove(&journals[0]);
    cut(&journals[1], 100_000);
    for journal in &journals {
        let line = format!("{}: the label at byte 4096 has been written", journal.display());
        wait_until("the journal is back", || patient.cluster[1].log().contains(&line));
    }
    let labels = |it: &Path| [30, 4096 + 30].into_iter().for_each(|at| flip(it, at));
    let faults: [fn(&Path); 3] = [remove, |it| cut(it, 100_000), labels];
    for fault in faults {
        patient.fill(1);
        patient.cluster[1].kill();
        journals.iter().for_each(|journal| fault(journal));
        patient.cluster[1].start_again();
        (0..patient.partitions).for_each(|index| patient.await_word(index, SALVAGED));
    }
    patient.assert_healed();
}

#[test]
fn a_replica_that_lost_records_is_not_elected_while_the_intact_one_is_away() {
    let mut patient = Patient::new(&SETTINGS, &PLACEMENTS[..1], &[("min.insync.replicas", "2")]);
    patient.fill(RECORDS);
    patient.cluster[2].stop();
    patient.cluster[1].kill();
    remove(&active(&patient.directory(1, 0)));
    patient.cluster[1].start_again();
    patient.await_word(0, SALVAGED);
    patient.cluster.await_members();
    assert_eq!(patient.leaders(), [-1]);
    patient.cluster.start_all();
    patient.assert_serves(0);
    patient.assert_healed();
}

#[test]
fn a_tombstone_stays_until_the_replica_that_was_away_has_compacted_past_it() {
    let own = [
        ("cleanup.policy", "compact"),
        ("max.compaction.lag.ms", "1"),
        ("delete.retention.ms", "0"),
    ];
    let mut patient = Patient::new(&SETTINGS, &PLACEMENTS[..1], &own);
    let keyed = |key: &str, value: Option<&[u8]>| {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(now_ms(), Some(key.as_bytes()), value, &[]);
        builder.finish()
    };
    let await_offsets = |patient: &Patient, offsets: &[i64]| {
        wait_until(&format!("the leader has offsets {offsets:?}"), || {
            let fetched = patient.fetch(0, 0);
            fetched.error_code == 0 && offsets_in(&fetched) == offsets
        });
    };
    patient.put(keyed("gone", Some(b"old")));
    patient.cluster.await_in_sync(&patient.topic, 0, 2);
    patient.cluster[2].stop();
    patient.put(keyed("gone", None));
    for offset in 2..5 {
        patient.put(keyed("other", Some(b"new")));
        await_offsets(&patient, &[1, offset]);
    }
    patient.cluster.start_all();
    await_offsets(&patient, &[4]);
    patient.cluster.await_in_sync(&patient.topic, 0, 2);
    patient.cluster[1].stop();
    await_offsets(&patient, &[4]);
}
