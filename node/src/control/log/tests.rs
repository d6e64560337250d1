//! One test for each row of the recovery table in `docs/metadata.md`, and the thread's promises.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use corelog_coordination::metadata::{
    AllocateProducerIds, Command, CreateMode, CreateTopics, DeleteTopics, FenceNodes, NewTopic,
    Partition, Purge, Record, Removal, TopicDefaults, TopicRef,
};
use corelog_wire::{LeaderEpoch, NodeId, PartitionEpoch};
use futures_lite::future::block_on;
use kafka_protocol::ResponseError;
use tempfile::TempDir;

use super::format::{LOG_FILES, MARKS_FILE, Mark};
use super::*;
use crate::host::{BLOCK_BYTES, BlockFile, DataDir};
use crate::limits::METADATA_ENTRIES_BYTES;
use crate::settings::Settings;
use corelog_wire::envelope;

struct Disk(TempDir);

impl Disk {
    fn new() -> Disk {
        Disk(tempfile::tempdir().unwrap())
    }

    /// A disk whose last frame, of several blocks, created "last". Also returns the mark before it.
    fn with_two_topics() -> (Disk, Mark) {
        let disk = Disk::new();
        let mut log = disk.open().unwrap();
        run(&mut log, create("first", 1)).unwrap();
        let before = disk.mark();
        run(&mut log, create("last", 2000)).unwrap();
        (disk, before)
    }

    fn open(&self) -> Result<MetadataLog, MetadataError> {
        self.open_as("0")
    }

    fn open_as(&self, node: &str) -> Result<MetadataLog, MetadataError> {
        let settings = Arc::new(Settings::from_pairs(&[("node.id", node)]).unwrap());
        let data_dir = DataDir::open(self.0.path(), settings.node_id).unwrap();
        MetadataLog::open(&data_dir, &settings, &"node:7".parse().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("metadata").join(name)
    }

    fn mark(&self) -> Mark {
        recovery::newest_mark(&BlockFile::open(&self.path(MARKS_FILE)).unwrap()).unwrap()
    }

    fn log_name(&self) -> &'static str {
        LOG_FILES[self.mark().generation.file()]
    }

    fn file(&self, name: &str) -> File {
        File::options().read(true).write(true).open(self.path(name)).unwrap()
    }

    fn flip(&self, name: &str, offset: u64) {
        let mut byte = [0];
        self.file(name).read_exact_at(&mut byte, offset).unwrap();
        self.file(name).write_all_at(&[byte[0] ^ 4], offset).unwrap();
    }

    fn garble(&self, name: &str, block_offset: u64) {
        self.file(name).write_all_at(&[0xa5; BLOCK_BYTES as usize], block_offset).unwrap();
    }

    fn save(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths = LOG_FILES.into_iter().chain([MARKS_FILE]).map(|name| self.path(name));
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    fn topics(&self) -> Vec<String> {
        self.open().unwrap().image().topics().map(|topic| topic.name.clone()).collect()
    }

    #[track_caller]
    fn assert_damaged(&self, name: &str, at: u64) {
        let before = self.save();
        match self.open().err() {
            Some(MetadataError::Damaged { path, offset }) => {
                assert_eq!((path, offset), (self.path(name), at));
            }
            other => panic!("expected damage, and got {other:?}"),
        }
        assert!(before == self.save(), "a refused start changed the files");
    }
}

fn create(name: &str, partitions: i32) -> CreateTopics {
    CreateTopics {
        topics: vec![NewTopic::new(new_topic_id(), name.to_owned())],
        defaults: TopicDefaults { partitions, replication_factor: 1 },
        mode: CreateMode::Create,
    }
}

fn run(log: &mut MetadataLog, command: impl Command) -> Result<(), MetadataError> {
    log.commit(&log.controller().decide(command).records)
}

/// Commits until a snapshot is written, and returns the marks as they were just before.
fn fill_generation(disk: &Disk, log: &mut MetadataLog) -> Vec<u8> {
    let generation = disk.mark().generation;
    loop {
        let marks = fs::read(disk.path(MARKS_FILE)).unwrap();
        run(log, AllocateProducerIds).unwrap();
        if disk.mark().generation != generation {
            return marks;
        }
    }
}

#[test]
fn a_restart_keeps_the_cluster_and_raises_leader_epochs() {
    let (disk, _) = Disk::with_two_topics();
    let (second, third) = (disk.open().unwrap().image(), disk.open().unwrap().image());
    assert_eq!(second.cluster_id().len(), 22);
    assert_eq!(second.cluster_id(), third.cluster_id());
    assert_eq!(second.topic("last").unwrap().id, third.topic("last").unwrap().id);
    let partition = &third.topic("last").unwrap().partitions[1999];
    assert_eq!((partition.leader, partition.leader_epoch), (Some(NodeId(0)), LeaderEpoch(4)));
    assert_eq!(partition.unclean_epoch, None);
    let [earlier, later] = [&second, &third].map(|image| image.node(NodeId(0)).unwrap());
    assert!(later.epoch > earlier.epoch);
    assert_eq!((later.directory, &*later.client_address), (earlier.directory, "node:7"));
}

#[test]
fn a_start_that_was_cut_short_after_registering_is_made_again() {
    let (disk, _) = Disk::with_two_topics();
    let mut log = disk.open().unwrap();
    let epoch = log.image().node(NodeId(0)).unwrap().epoch;
    run(&mut log, FenceNodes(vec![(NodeId(0), epoch)])).unwrap();
    let image = disk.open().unwrap().image();
    assert!(image.partitions().all(|(_, partition)| partition.leader == Some(NodeId(0))));
}

#[test]
fn a_full_node_with_the_longest_epochs_starts_without_more_room() {
    let disk = Disk::new();
    let mut log = disk.open().unwrap();
    for n in 0..10 {
        run(&mut log, create(&format!("t{n}"), 10_000)).unwrap();
    }
    let lengths = || LOG_FILES.map(|name| disk.file(name).metadata().unwrap().len());
    let before = lengths();
    let aged = Arc::new(Partition {
        leader_epoch: LeaderEpoch(1 << 30),
        epoch: PartitionEpoch(1 << 30),
        ..Partition::new(vec![NodeId(0)], 1)
    });
    for topic in log.image().topics() {
        let partitions = (0..10_000).map(|index| (index, aged.clone())).collect();
        log.commit(&[Record::PartitionsChanged { topic: topic.id, partitions }]).unwrap();
    }
    assert_eq!(disk.topics().len(), 10);
    assert_eq!(lengths(), before);
}

#[test]
fn a_frame_torn_in_any_block_is_cut_and_written_over() {
    for block in 0..3 {
        let (disk, before) = Disk::with_two_topics();
        let older = Mark { sequence: before.sequence - 1, ..before };
        disk.file(MARKS_FILE).write_all_at(&envelope::seal(&older), older.position()).unwrap();
        disk.garble(disk.log_name(), before.synced_bytes + block * BLOCK_BYTES);
        run(&mut disk.open().unwrap(), create("next", 1)).unwrap();
        assert_eq!(disk.topics(), ["first", "next"]);
    }
}

#[test]
fn losing_either_mark_loses_nothing() {
    for position in [0, BLOCK_BYTES] {
        let (disk, _) = Disk::with_two_topics();
        disk.garble(MARKS_FILE, position);
        assert_eq!(disk.topics(), ["first", "last"]);
    }
}

#[test]
fn losing_both_marks_stops_the_start() {
    let (disk, _) = Disk::with_two_topics();
    disk.flip(MARKS_FILE, 25);
    disk.flip(MARKS_FILE, BLOCK_BYTES + 8);
    disk.assert_damaged(MARKS_FILE, 0);
}

#[test]
fn a_flipped_bit_in_any_acknowledged_frame_stops_the_start() {
    let (disk, before) = Disk::with_two_topics();
    let (log, last) = (disk.log_name(), before.synced_bytes);
    let in_header = (0..24).map(|byte| (last, byte));
    for (frame, byte) in [(0, 30), (BLOCK_BYTES, 30), (last, 9000)].into_iter().chain(in_header) {
        disk.flip(log, frame + byte);
        disk.assert_damaged(log, frame);
        disk.flip(log, frame + byte);
    }
    assert_eq!(disk.topics(), ["first", "last"]);
}

#[test]
fn a_log_that_was_cut_short_stops_the_start() {
    let (disk, before) = Disk::with_two_topics();
    disk.file(disk.log_name()).set_len(before.synced_bytes + 5000).unwrap();
    disk.assert_damaged(disk.log_name(), before.synced_bytes);
}

#[test]
fn a_snapshot_without_its_mark_leaves_the_old_file_in_use() {
    for torn in [false, true] {
        let (disk, _) = Disk::with_two_topics();
        let marks = fill_generation(&disk, &mut disk.open().unwrap());
        if torn {
            disk.garble(disk.log_name(), BLOCK_BYTES);
        }
        fs::write(disk.path(MARKS_FILE), marks).unwrap();
        run(&mut disk.open().unwrap(), create("next", 1)).unwrap();
        assert_eq!(disk.topics(), ["first", "last", "next"]);
    }
}

#[test]
fn files_are_reused_without_growing_and_their_old_frames_stay_dead() {
    let (disk, _) = Disk::with_two_topics();
    let lengths = || Vec::from_iter(disk.save().iter().map(|(_, bytes)| bytes.len()));
    let before = lengths();
    let mut log = disk.open().unwrap();
    let id = log.image().topic("last").unwrap().id;
    run(&mut log, DeleteTopics(vec![TopicRef::Id(id)])).unwrap();
    fill_generation(&disk, &mut log);
    let mut log = disk.open().unwrap();
    assert!(log.image().is_deleted(id));
    run(&mut log, Purge { node: NodeId(0), removals: vec![Removal::Topic(id)] }).unwrap();
    fill_generation(&disk, &mut log);

    assert_eq!(disk.topics(), ["first"]);
    assert!(!disk.open().unwrap().image().is_deleted(id));
    assert_eq!(lengths(), before);
    assert!(disk.mark().synced_bytes < METADATA_ENTRIES_BYTES);
}

#[test]
fn a_first_start_that_was_cut_short_begins_again() {
    let disk = Disk::new();
    fs::create_dir(disk.0.path().join("metadata.new")).unwrap();
    fs::write(disk.0.path().join("metadata.new/marks"), "torn").unwrap();
    fs::write(disk.0.path().join("identity.new"), "torn").unwrap();
    run(&mut disk.open().unwrap(), create("first", 1)).unwrap();
    assert_eq!(disk.topics(), ["first"]);
}

#[test]
fn a_missing_log_is_not_taken_for_a_new_cluster() {
    let (disk, _) = Disk::with_two_topics();
    fs::remove_file(disk.path(MARKS_FILE)).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::Missing(path)) if path.ends_with(MARKS_FILE)));
    fs::remove_dir_all(disk.path("")).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::Missing(path)) if path.ends_with("metadata")));
}

#[test]
fn a_missing_identity_is_written_again_only_for_the_same_node() {
    let (disk, _) = Disk::with_two_topics();
    fs::remove_file(disk.0.path().join("identity")).unwrap();
    assert!(matches!(disk.open_as("5"), Err(MetadataError::OtherNode { owner: NodeId(0), .. })));
    assert_eq!(disk.topics(), ["first", "last"]);
    assert!(disk.0.path().join("identity").exists());
    let image = disk.open().unwrap().image();
    assert!(image.partitions().all(|(_, partition)| partition.unclean_epoch.is_none()));
}

#[test]
fn the_identity_of_another_directory_stops_the_start() {
    let [(disk, _), (other, _)] = [Disk::with_two_topics(), Disk::with_two_topics()];
    fs::copy(other.0.path().join("identity"), disk.0.path().join("identity")).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::OtherDirectory(_))));
}

#[test]
fn a_newer_format_stops_the_start() {
    let (disk, mark) = Disk::with_two_topics();
    disk.file(MARKS_FILE).write_all_at(&envelope::seal_as(2, &mark), 0).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::NewerFormat { version: 2, .. })));
}

#[test]
fn after_a_failed_write_nothing_is_applied_or_retried() {
    let disk = Disk::new();
    let mut log = disk.open().unwrap();
    log.store().marks().break_writes();
    assert!(matches!(run(&mut log, create("doubtful", 1)), Err(MetadataError::Io { .. })));
    *log.store().marks() = BlockFile::open(&disk.path(MARKS_FILE)).unwrap();
    assert_eq!(log.image().topics().count(), 0);

    let control = log.spawn(|_| panic!("nothing was committed"));
    let refusal = block_on(control.create_topics(create("later", 1))).remove(0).unwrap_err();
    assert_eq!(refusal.error, ResponseError::KafkaStorageError);
    control.stop();
    // Its frame had reached the disk whole, which only a recovery could tell.
    assert_eq!(disk.topics(), ["doubtful"]);
}

#[test]
fn a_change_is_published_before_it_is_answered() {
    let disk = Disk::new();
    let (publish, images) = mpsc::channel();
    let control = disk.open().unwrap().spawn(move |image| publish.send(image).unwrap());
    let id = block_on(control.create_topics(create("t", 1))).remove(0).unwrap().id;
    assert!(images.try_recv().unwrap().topic("t").is_some());
    block_on(control.delete_topics(vec![TopicRef::Id(id)])).remove(0).unwrap();
    assert!(images.try_recv().unwrap().is_deleted(id));
    block_on(control.purge(vec![id])).unwrap();
    assert!(!images.try_recv().unwrap().is_deleted(id));

    control.stop();
    assert_eq!(block_on(control.purge(vec![id])).unwrap_err().error, ResponseError::NotController);
}

#[test]
fn no_producer_id_is_given_twice_across_blocks_and_restarts() {
    let disk = Disk::new();
    let mut ids = Vec::new();
    for _ in 0..2 {
        let control = disk.open().unwrap().spawn(drop);
        ids.extend((0..1500).map(|_| block_on(control.next_producer_id()).unwrap()));
        control.stop();
    }
    assert!(ids.is_sorted_by(|earlier, later| earlier < later));
}
