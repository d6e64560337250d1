//! A damaged segment is mended from another replica's log.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use corelog_wire::batch::BatchBuilder;
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, NodeId, Offset};

use super::cleaning::EAGER;
use super::rig::{A, Rig, SMALL};
use crate::store::{Sources, Supply, Unmended};
use crate::{Ack, Compaction, ReadError};

/// Nodes that answer at once.
struct Peers(Vec<Rig>);

impl Sources for Peers {
    fn nodes(&self) -> Vec<NodeId> {
        (0..self.0.len() as i32).map(NodeId).collect()
    }

    async fn fetch(&self, from: NodeId, offsets: Range<Offset>) -> Option<Supply> {
        let peer = &self.0[from.0 as usize];
        let store = peer.store(A);
        peer.executor.finish(async move { store.supply(A, offsets).await })
    }
}

fn replica(seed: u64) -> Rig {
    Rig::with(seed, |rig| (rig.config.has_peers, rig.rules.segment_bytes) = (true, 30_000))
}

/// A log of several segments and leader epochs, all of it checkpointed. One seed gives one log.
fn filled(seed: u64) -> Rig {
    let mut rig = replica(seed);
    let mut sizes = fastrand::Rng::with_seed(seed);
    for count in 0..80 {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(0, None, Some(&vec![count; sizes.usize(..2500)]), &[]);
        rig.epoch = LeaderEpoch(i32::from(count) / 25);
        rig.answer(rig.send_batch(A, builder.finish(), Ack::Synced)).unwrap();
    }
    rig.stop();
    rig.start();
    rig
}

/// Each batch has a segment of its own.
fn keyed(batches: &[&str]) -> Rig {
    let mut rig = replica(0);
    rig.rules.segment_ms = -1;
    rig.put_each(batches);
    rig
}

impl Rig {
    fn mend(&self, peers: &Rc<Peers>) -> Result<(), Unmended> {
        let (store, peers) = (self.store(A), peers.clone());
        self.executor.finish(async move { store.mend(A, &*peers).await })
    }

    fn epochs(&self) -> Vec<LeaderEpoch> {
        self.read(A, Offset(0)).unwrap().iter().take(80).map(|it| it.header.leader_epoch).collect()
    }

    fn segment_files(&self) -> Vec<PathBuf> {
        let paths = self.files_in(&self.paths.partition(A)).into_iter().map(|(path, _)| path);
        paths.filter(|path| path.extension().unwrap() == "log").collect()
    }

    /// Flips a bit in a segment, or cuts or removes a sealed one. Its index may go too.
    fn spoil_a_segment(&self) {
        let (random, files) = (&self.executor, self.segment_files());
        let path = random.pick(&files);
        let at = random.below(self.contents(&path).len().saturating_sub(4096).max(1));
        match random.below(if Some(&path) == files.last() { 1 } else { 3 }) {
            0 => self.flip(&path, at),
            1 => self.edit(&path, |bytes| bytes.truncate(at)),
            _ => self.disk.erase(&path),
        }
        if random.one_in(3) && self.exists(&path.with_extension("index")) {
            self.disk.erase(&path.with_extension("index"));
        }
    }
}

#[test]
fn any_damage_to_segments_and_their_indexes_is_mended_for_good() {
    let mut refused = 0;
    for seed in 0..60 {
        let (mut rig, peers) = (filled(seed), Rc::new(Peers(vec![filled(seed)])));
        for _ in 0..3 {
            rig.spoil_a_segment();
            refused += usize::from(rig.read(A, Offset(0)).is_err());
            rig.scrub(A);
            rig.mend(&peers).unwrap();
            rig.assert_whole(A);
            rig.cut_power();
            rig.start();
        }
        rig.produce(A, SMALL);
        rig.assert_whole(A);
        assert_eq!(rig.epochs(), peers.0[0].epochs(), "seed {seed}");
    }
    assert!(refused > 150, "only {refused} of the faults were met by a read");
}

#[test]
fn a_read_a_start_and_a_compaction_each_find_damage_without_the_scrub() {
    let finders: [fn(&mut Rig); 3] = [
        |rig| assert_eq!(rig.read(A, Offset(0)).err(), Some(ReadError::Unreadable)),
        Rig::start,
        |rig| assert_eq!(rig.compact(EAGER), None),
    ];
    let peers = Rc::new(Peers(vec![filled(0)]));
    for find in finders {
        let mut rig = filled(0);
        rig.disk.erase(&rig.segment(A, 0));
        find(&mut rig);
        rig.mend(&peers).unwrap();
        rig.assert_whole(A);
    }
}

#[test]
fn damage_does_not_spread_and_two_damaged_replicas_can_mend_a_third() {
    let (rig, peers) = (filled(1), [filled(1), filled(1)]);
    rig.disk.erase(&rig.segment(A, 0));
    rig.scrub(A);
    peers[0].flip(&peers[0].segment(A, 0), 7);
    for peer in &peers {
        peer.flip(&peer.segment(A, 0), 20_000);
    }
    let (peers, before) = (Rc::new(Peers(peers.into())), rig.files_in(&rig.paths.partition(A)));
    assert!(matches!(rig.mend(&peers), Err(Unmended::NoCopy(_))));
    assert!(rig.files_in(&rig.paths.partition(A)) == before, "a failed attempt left a trace");
    peers.0[0].flip(&rig.segment(A, 0), 20_000);
    rig.mend(&peers).unwrap();
    rig.assert_whole(A);
}

#[test]
fn only_committed_records_of_the_same_leader_epoch_are_taken() {
    let mut stranger = replica(0);
    stranger.epoch = LeaderEpoch(9);
    stranger.produce_many(A, 1000, 80);
    let (rig, stranger, twin) =
        (filled(2), Rc::new(Peers(vec![stranger])), Rc::new(Peers(vec![filled(2)])));
    rig.flip(&rig.segment(A, 0), 20_000);
    rig.scrub(A);
    assert!(matches!(rig.mend(&stranger), Err(Unmended::NoCopy(_))));
    twin.0[0].store(A).set_replicated(A, Some(Offset(3)));
    assert!(matches!(rig.mend(&twin), Err(Unmended::NoCopy(_))));
    twin.0[0].store(A).set_replicated(A, None);
    rig.store(A).set_replicated(A, Some(Offset(3)));
    assert!(matches!(rig.mend(&twin), Err(Unmended::Uncommitted(_))));
    rig.store(A).set_replicated(A, None);
    rig.mend(&twin).unwrap();
    rig.assert_whole(A);
}

#[test]
fn a_source_that_has_compacted_more_leaves_a_gap_that_ends_where_the_segment_did() {
    let batches = ["a", "b", "b", "c", "d"];
    let (mut rig, peer) = (keyed(&batches), keyed(&batches));
    peer.compact(EAGER).unwrap();
    rig.disk.erase(&rig.segment(A, 1));
    rig.start();
    rig.mend(&Rc::new(Peers(vec![peer]))).unwrap();
    rig.start();
    assert_eq!((rig.keys().as_str(), rig.segments(A)), ("abcd", vec![0, 1, 2, 3, 4]));
}

#[test]
fn records_that_a_less_compacted_source_brings_back_go_again_before_their_tombstone() {
    let batches = ["ab", "A", "c", "d"];
    let (mut rig, peer) = (keyed(&batches), keyed(&batches));
    rig.compact(EAGER).unwrap();
    rig.disk.erase(&rig.segment_files()[0]);
    rig.start();
    rig.mend(&Rc::new(Peers(vec![peer]))).unwrap();
    assert_eq!(rig.keys(), "abAcd");
    while rig.compact(Compaction { tombstone_ms: 0, ..EAGER }).is_some() {}
    assert_eq!(rig.keys(), "bcd");
}

#[test]
fn a_crash_at_any_step_of_mending_leaves_the_old_segment_or_the_new() {
    let (peers, mut outcomes) = (Rc::new(Peers(vec![filled(3)])), [0, 0]);
    for steps in (0..600).step_by(7) {
        let mut rig = filled(3);
        rig.flip(&rig.segment(A, 0), 20_000);
        rig.scrub(A);
        let (store, sources) = (rig.store(A), peers.clone());
        rig.executor.start(async move { store.mend(A, &*sources).await.unwrap() });
        for _ in 0..steps {
            rig.executor.step();
        }
        rig.cut_power();
        rig.start();
        outcomes[usize::from(rig.read(A, Offset(0)).is_ok())] += 1;
        rig.mend(&peers).unwrap();
        rig.assert_whole(A);
        assert_eq!(rig.segments(A), peers.0[0].segments(A));
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}
