//! One test for each row of the recovery table in `docs/metadata.md`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use corelog_coordination::control::{Ballot, LogEntry, Snapshot, Write};
use corelog_wire::peer::{Charter, EntryId, Member, Role};
use corelog_wire::{NodeId, envelope};
use tempfile::TempDir;

use super::format::{LOG_FILES, MARKS_FILE, Mark};
use super::*;
use crate::host::{BLOCK_BYTES, BlockFile};

const VOTERS: (&str, &str) = ("controller.quorum.voters", "1@a:1,2@b:1");

struct Disk(TempDir);

impl Disk {
    fn new() -> Disk {
        Disk(tempfile::tempdir().unwrap())
    }

    /// A disk with the entries 'a' and 'b', the second of three blocks, and the mark before that one.
    fn with_two_entries() -> (Disk, Mark) {
        let disk = Disk::new();
        let mut store = disk.open().unwrap();
        commit(&mut store, founding(&[1]));
        append(&mut store, b'a', 1);
        let before = disk.mark();
        append(&mut store, b'b', 10_000);
        (disk, before)
    }

    fn open(&self) -> Result<Store, MetadataError> {
        self.open_with(&[])
    }

    fn open_with(&self, settings: &[(&str, &str)]) -> Result<Store, MetadataError> {
        MetadataLog::open(self.0.path(), &Settings::from_pairs(settings).unwrap())
            .map(|log| log.store)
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

    fn save(&self) -> Vec<Vec<u8>> {
        let names = LOG_FILES.into_iter().chain([MARKS_FILE]);
        names.map(|name| fs::read(self.path(name)).unwrap()).collect()
    }

    /// The letter of each entry that a start finds.
    fn entries(&self) -> String {
        self.open().unwrap().stored().entries.iter().map(|entry| entry.data[0] as char).collect()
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

fn founding(nodes: &[i32]) -> Write {
    let member = |&id: &i32| {
        let (node, directory) = (NodeId(id), DirectoryId(id as u64));
        Member { node, directory, address: "host:1".into(), role: Role::Voter }
    };
    let members = Vec::from_iter(nodes.iter().map(member));
    let charter = Some(Charter { cluster: "cluster".into(), founders: members.clone() });
    Write { charter, snapshot: Some(Snapshot { members, ..Snapshot::default() }), ..vote(0) }
}

fn vote(term: u64) -> Write {
    let ballot = Ballot { term, ..Ballot::default() };
    Write { charter: None, ballot, snapshot: None, entries: Vec::new() }
}

fn entry(index: u64, letter: u8, bytes: usize) -> Write {
    let (id, data) = (EntryId { index, term: 1 }, vec![letter; bytes].into());
    Write { entries: vec![LogEntry { id, data, members: None }], ..vote(1) }
}

fn commit(store: &mut Store, write: Write) {
    store.append(vec![write]).and_then(|()| store.seal()).unwrap();
}

fn append(store: &mut Store, letter: u8, bytes: usize) {
    commit(store, entry(store.stored().entries.len() as u64 + 1, letter, bytes));
}

/// Votes in ever later terms until a base is written, and returns the marks as they were before.
fn fill_generation(disk: &Disk) -> Vec<u8> {
    let (mut store, generation) = (disk.open().unwrap(), disk.mark().generation);
    loop {
        let (marks, term) = (fs::read(disk.path(MARKS_FILE)).unwrap(), store.stored().ballot.term);
        commit(&mut store, vote(term + 1));
        if disk.mark().generation != generation {
            return marks;
        }
    }
}

#[test]
fn a_frame_torn_in_any_block_is_cut_whole_and_written_over() {
    for block in 0..3 {
        let (disk, _) = Disk::with_two_entries();
        disk.open().unwrap().append(vec![entry(2, b'x', 1), entry(3, b'y', 10_000)]).unwrap();
        disk.garble(disk.log_name(), disk.mark().synced_bytes + block * BLOCK_BYTES);
        append(&mut disk.open().unwrap(), b'c', 1);
        assert_eq!(disk.entries(), "abc");
    }
}

#[test]
fn a_whole_frame_without_its_mark_is_kept_and_then_guarded() {
    let (disk, _) = Disk::with_two_entries();
    let position = disk.mark().synced_bytes;
    disk.open().unwrap().append(vec![entry(2, b'x', 1), entry(3, b'y', 1)]).unwrap();
    assert_eq!(disk.entries(), "axy");
    disk.garble(disk.log_name(), position);
    disk.assert_damaged(disk.log_name(), position);
}

#[test]
fn losing_either_mark_loses_nothing_even_just_after_a_new_base() {
    for position in [0, BLOCK_BYTES] {
        let (disk, _) = Disk::with_two_entries();
        disk.garble(MARKS_FILE, position);
        assert_eq!(disk.entries(), "ab");
        fill_generation(&disk);
        let marks = fs::read(disk.path(MARKS_FILE)).unwrap();
        let ballot = disk.open().unwrap().stored().ballot;
        fs::write(disk.path(MARKS_FILE), marks).unwrap();
        disk.garble(MARKS_FILE, position);
        assert_eq!(disk.open().unwrap().stored().ballot, ballot);
    }
}

#[test]
fn losing_both_marks_stops_the_start() {
    let (disk, _) = Disk::with_two_entries();
    disk.flip(MARKS_FILE, 25);
    disk.flip(MARKS_FILE, BLOCK_BYTES + 8);
    disk.assert_damaged(MARKS_FILE, 0);
}

#[test]
fn a_flipped_bit_in_any_marked_frame_stops_the_start() {
    let (disk, before) = Disk::with_two_entries();
    let (log, last) = (disk.log_name(), before.synced_bytes);
    let in_header = (0..24).map(|byte| (last, byte));
    for (frame, byte) in [(0, 30), (BLOCK_BYTES, 30), (last, 9000)].into_iter().chain(in_header) {
        disk.flip(log, frame + byte);
        disk.assert_damaged(log, frame);
        disk.flip(log, frame + byte);
    }
    assert_eq!(disk.entries(), "ab");
}

#[test]
fn a_log_that_was_cut_short_stops_the_start() {
    let (disk, before) = Disk::with_two_entries();
    disk.file(disk.log_name()).set_len(before.synced_bytes + 5000).unwrap();
    disk.assert_damaged(disk.log_name(), before.synced_bytes);
}

#[test]
fn a_base_without_its_mark_leaves_the_old_file_in_use() {
    for torn in [false, true] {
        let (disk, _) = Disk::with_two_entries();
        let marks = fill_generation(&disk);
        if torn {
            disk.garble(disk.log_name(), BLOCK_BYTES);
        }
        fs::write(disk.path(MARKS_FILE), marks).unwrap();
        append(&mut disk.open().unwrap(), b'c', 1);
        assert_eq!(disk.entries(), "abc");
    }
}

#[test]
fn files_are_reused_without_growing_and_their_old_frames_stay_dead() {
    let (disk, _) = Disk::with_two_entries();
    let lengths = || Vec::from_iter(disk.save().iter().map(Vec::len));
    let before = lengths();
    commit(&mut disk.open().unwrap(), entry(1, b'x', 1));
    fill_generation(&disk);
    fill_generation(&disk);
    assert_eq!((disk.entries(), lengths()), ("x".into(), before));
    assert_eq!(disk.mark().synced_bytes, BLOCK_BYTES);
}

#[test]
fn a_first_start_that_was_cut_short_begins_again() {
    let disk = Disk::new();
    fs::create_dir(disk.0.path().join("metadata.new")).unwrap();
    fs::write(disk.0.path().join("metadata.new/marks"), "torn").unwrap();
    fs::write(disk.0.path().join("identity.new"), "torn").unwrap();
    append(&mut disk.open().unwrap(), b'a', 1);
    assert_eq!(disk.entries(), "a");
}

#[test]
fn a_missing_log_is_not_taken_for_a_new_cluster() {
    let (disk, _) = Disk::with_two_entries();
    fs::remove_file(disk.path(MARKS_FILE)).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::Missing(path)) if path.ends_with(MARKS_FILE)));
    fs::remove_dir_all(disk.path("")).unwrap();
    assert!(matches!(disk.open(), Err(MetadataError::Missing(path)) if path.ends_with("metadata")));
}

#[test]
fn a_missing_identity_is_written_again_only_for_the_same_node() {
    let (disk, _) = Disk::with_two_entries();
    let (owner, file) = (disk.open().unwrap().owner(), disk.path("../identity"));
    fs::remove_file(&file).unwrap();
    let as_another = disk.open_with(&[("node.id", "5")]);
    assert!(matches!(as_another, Err(MetadataError::OtherNode { owner: NodeId(1), .. })));
    assert_eq!(disk.entries(), "ab");
    assert_eq!(identity::read(&fs::read(file).unwrap()), Ok(owner));
}

#[test]
fn the_identity_of_another_directory_stops_the_start() {
    let [(disk, _), (other, _)] = [Disk::with_two_entries(), Disk::with_two_entries()];
    fs::copy(other.path("../identity"), disk.path("../identity")).unwrap();
    assert!(matches!(disk.open_with(&[VOTERS]), Err(MetadataError::OtherDirectory(_))));
}

#[test]
fn a_newer_format_stops_the_start() {
    let (disk, mark) = Disk::with_two_entries();
    disk.file(MARKS_FILE).write_all_at(&envelope::seal_as(2, &mark), 0).unwrap();
    let opened = disk.open_with(&[VOTERS]);
    assert!(matches!(opened, Err(MetadataError::NewerFormat { version: 2, .. })));
}

#[test]
fn with_other_voters_every_loss_ends_in_an_empty_log_under_a_new_id() {
    let losses: [fn(&Disk); 5] = [
        |disk| disk.flip(disk.log_name(), BLOCK_BYTES + 30),
        |disk| disk.flip("../identity", 30),
        |disk| fs::remove_file(disk.path("../identity")).unwrap(),
        |disk| fs::remove_file(disk.path(MARKS_FILE)).unwrap(),
        |disk| fs::remove_dir_all(disk.path("")).unwrap(),
    ];
    let disk = Disk::new();
    let mut store = disk.open_with(&[VOTERS]).unwrap();
    for lose in losses {
        commit(&mut store, founding(&[1, 2]));
        let earlier = store.owner();
        assert!(matches!(disk.open(), Err(MetadataError::NotAlone { .. })));
        lose(&disk);
        let later = disk.open_with(&[VOTERS]).unwrap().owner();
        assert_ne!(later.directory_id, earlier.directory_id);
        assert!(matches!(disk.open(), Err(MetadataError::Rejoining(_))));
        store = disk.open_with(&[VOTERS]).unwrap();
        assert_eq!((store.owner(), store.stored()), (later, &Stored::default()));
    }
}

#[test]
fn after_a_failed_write_nothing_counts_as_durable() {
    let (disk, (report, reports)) = (Disk::new(), mpsc::channel());
    let mut store = disk.open().unwrap();
    store.break_writes();
    let report = move |done| report.send(done).unwrap();
    let mut writer =
        Writer::spawn(MetadataLog { store, is_rejoining: false }, Default::default(), report)
            .unwrap();
    (1..=2).for_each(|number| writer.write(Duration::ZERO, number, vote(number)));
    writer.close();
    assert!(matches!(Vec::from_iter(reports)[..], [Done::Failed(MetadataError::Io { .. })]));
}
