//! A simulated node that a test drives step by step, and that remembers what it acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, Offset, PartitionId, TopicId};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::log::segment::{SegmentId, batches};
use crate::simulation::disk::SimulatedDisk;
use crate::simulation::executor::Executor;
use crate::simulation::node;
use crate::{
    Ack, Append, AppendError, AppendResults, AppendRules, Bounds, Headroom, Oversize, Placement,
    Read, ReadError, Scheduler, StorageError, Store, StoreConfig, Transfer, Volume,
};

pub const A: PartitionId = partition(0);
pub const B: PartitionId = partition(1);

/// A value that travels in the journal, and one that goes straight to its segment.
pub const SMALL: usize = 100;
pub const LARGE: usize = 20_000;

pub const SECOND: Duration = Duration::from_secs(1);

pub const fn partition(index: i32) -> PartitionId {
    PartitionId { topic: TopicId(Uuid::from_u128(1)), index }
}

pub struct Rig {
    pub executor: Rc<Executor>,
    pub disk: Rc<SimulatedDisk>,
    /// Only names files.
    pub paths: Rc<Volume>,
    pub config: StoreConfig,
    pub rules: AppendRules,
    pub epoch: LeaderEpoch,
    pub partitions: Vec<PartitionId>,
    pub deleted: BTreeSet<TopicId>,
    /// The body of each acknowledged batch, which has one record.
    pub acknowledged: BTreeMap<(PartitionId, Offset), Bytes>,
    stores: Vec<Rc<Store>>,
}

pub struct Sent {
    partition: PartitionId,
    body: Bytes,
    answer: oneshot::Receiver<AppendResults>,
}

impl Sent {
    pub fn is_answered(&self) -> bool {
        !self.answer.is_empty()
    }
}

impl Rig {
    /// A running node of one shard, with partitions [`A`] and [`B`].
    pub fn new() -> Rig {
        Rig::with(0, |_| {})
    }

    pub fn with(seed: u64, adjust: impl FnOnce(&mut Rig)) -> Rig {
        let executor = Executor::new(seed);
        let disk = SimulatedDisk::new(executor.clone());
        let mut rig = Rig {
            paths: Volume::new(Path::new("/"), Box::new(disk.clone()), executor.clone()),
            config: node::config(1),
            rules: AppendRules {
                segment_bytes: 1 << 30,
                segment_ms: i64::MAX,
                flush_messages: 1,
                headroom: Headroom::Keep,
            },
            epoch: LeaderEpoch(0),
            partitions: vec![A, B],
            deleted: BTreeSet::new(),
            acknowledged: BTreeMap::new(),
            stores: Vec::new(),
            executor,
            disk,
        };
        adjust(&mut rig);
        rig.start();
        rig
    }

    pub fn try_start(&mut self) -> Result<(), StorageError> {
        self.kill();
        self.stores = self.executor.finish(self.starting())?.stores;
        Ok(())
    }

    /// Takes only the first steps of a start.
    pub fn start_for(&mut self, steps: u64) {
        self.kill();
        let starting = self.starting();
        self.executor.start(async { drop(starting.await.unwrap()) });
        for _ in 0..steps {
            self.executor.step();
        }
    }

    fn starting(&self) -> impl Future<Output = Result<node::Started, StorageError>> + use<> {
        let (executor, disk, config) =
            (self.executor.clone(), self.disk.clone(), self.config.clone());
        let (ids, deleted) = (self.partitions.clone(), self.deleted.clone());
        async move { node::start(&executor, &disk, &config, &ids, &deleted).await }
    }

    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    pub fn kill(&mut self) {
        self.executor.drop_tasks();
        self.stores.clear();
    }

    pub fn cut_power(&mut self) {
        self.kill();
        self.disk.cut_power();
    }

    /// Checkpoints everything.
    pub fn drain(&self) {
        for store in self.stores.clone() {
            self.executor.finish(async move { store.drain().await });
        }
    }

    pub fn stop(&mut self) {
        self.drain();
        self.cut_power();
    }

    pub fn pass(&self, time: Duration) {
        self.executor.finish(self.executor.sleep(time));
    }

    pub fn store(&self, id: PartitionId) -> Rc<Store> {
        let place = self.partitions.iter().position(|&known| known == id).unwrap();
        self.stores[place % self.stores.len()].clone()
    }

    pub fn bounds(&self, id: PartitionId) -> Result<Bounds, ReadError> {
        self.store(id).bounds(id)
    }

    /// Hands over a batch, and lets no time pass.
    pub fn send(&self, partition: PartitionId, value_bytes: usize, ack: Ack) -> Sent {
        let mut value = vec![0; value_bytes];
        self.executor.fill(&mut value);
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(0, None, Some(&value), &[]);
        self.send_batch(partition, builder.finish(), ack)
    }

    pub fn send_batch(&self, partition: PartitionId, batch: Bytes, ack: Ack) -> Sent {
        let batch = Batch::parse(batch).unwrap();
        let (body, (reply, answer)) = (batch.body.clone(), oneshot::channel());
        let (placement, rules) = (Placement::Next(self.epoch), self.rules);
        self.store(partition).append(
            vec![Append { partition, batch, placement, ack, rules, transaction: None }],
            reply,
        );
        Sent { partition, body, answer }
    }

    pub fn answer(&mut self, sent: Sent) -> Result<Offset, AppendError> {
        let offset = self.executor.finish(sent.answer).unwrap()[0]?.base_offset;
        assert!(self.acknowledged.insert((sent.partition, offset), sent.body).is_none());
        Ok(offset)
    }

    pub fn try_produce(&mut self, id: PartitionId, bytes: usize) -> Result<Offset, AppendError> {
        self.answer(self.send(id, bytes, Ack::Synced))
    }

    /// Returns where in the first shard's journal the last write is.
    pub fn produce(&mut self, id: PartitionId, value_bytes: usize) -> Range<usize> {
        self.try_produce(id, value_bytes).unwrap();
        self.disk.file(&self.paths.journal(0)).unwrap().borrow().last_write.clone()
    }

    pub fn produce_many(&mut self, id: PartitionId, value_bytes: usize, count: usize) {
        for _ in 0..count {
            self.produce(id, value_bytes);
        }
    }

    pub fn truncate(&mut self, id: PartitionId, offset: i64) {
        self.executor.finish(self.store(id).truncate(id, Offset(offset))).unwrap();
        self.acknowledged.retain(|&(of, at), _| of != id || at < Offset(offset));
    }

    /// The batches from `offset` up to the high watermark.
    pub fn read(
        &self,
        partition: PartitionId,
        mut offset: Offset,
    ) -> Result<Vec<Batch>, ReadError> {
        let mut found = Vec::new();
        loop {
            let (max_bytes, oversize, transfer) = (1 << 20, Oversize::Allow, Transfer::Checked);
            let (store, read) =
                (self.store(partition), Read { partition, offset, max_bytes, oversize, transfer });
            let records = self.executor.finish(async move { store.read(read).await })?;
            if records.memory.is_empty() {
                return Ok(found);
            }
            for slice in &records.memory {
                found.extend(batches(slice).map(|(at, _)| Batch::parse(slice.slice(at)).unwrap()));
            }
            offset = records.next;
        }
    }

    /// The partition serves what it acknowledged, and nothing else.
    #[track_caller]
    pub fn assert_whole(&self, id: PartitionId) {
        let found = self.read(id, self.bounds(id).unwrap().log_start).unwrap();
        let (offsets, bodies): (Vec<_>, Vec<_>) = (self.acknowledged.iter())
            .filter_map(|(&(of, offset), body)| (of == id).then_some((offset, body)))
            .unzip();
        assert_eq!(found.iter().map(|batch| batch.header.base_offset).collect::<Vec<_>>(), offsets);
        assert!(found.iter().map(|batch| &batch.body).eq(bodies), "a batch has changed");
    }

    /// One round, as fast as the disk allows.
    pub fn scrub(&self, id: PartitionId) {
        let store = self.store(id);
        self.executor.finish(async move { store.scrub(u64::MAX).await });
    }

    /// Starts the node, and sees that it leaves [`A`] offline and untouched while [`B`] works.
    #[track_caller]
    pub fn assert_starts_without_a(&mut self) {
        let files_of_a = |rig: &Rig| rig.files_in(&rig.paths.partition(A));
        let before = files_of_a(self);
        self.start();
        self.pass(SECOND);
        assert_eq!(self.bounds(A), Err(ReadError::Offline));
        assert_eq!(self.try_produce(A, SMALL), Err(AppendError::Offline));
        assert!(files_of_a(self) == before, "the damaged partition's files were changed");
        self.produce(B, SMALL);
        self.assert_whole(B);
        self.cut_power();
    }

    /// A segment from before any truncation.
    pub fn segment(&self, id: PartitionId, base: i64) -> PathBuf {
        self.paths.segment(id, SegmentId { base: Offset(base), ..SegmentId::default() })
    }

    /// The base offsets of the partition's segment files.
    pub fn segments(&self, id: PartitionId) -> Vec<i64> {
        let paths = self.disk.files().into_iter().map(|(path, _)| path);
        paths
            .filter(|path| path.starts_with(self.paths.partition(id)))
            .filter(|path| path.extension().unwrap() == "log")
            .map(|path| SegmentId::of_file(path.file_name().unwrap().to_str().unwrap()))
            .map(|segment| segment.unwrap().base.0)
            .collect()
    }

    /// The files below `directory`, with their bytes.
    pub fn files_in(&self, directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
        let files = self.disk.files().into_iter().filter(|(path, _)| path.starts_with(directory));
        files.map(|(path, file)| (path, file.borrow().bytes.clone())).collect()
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.disk.file(path).is_ok()
    }

    pub fn contents(&self, path: &Path) -> Vec<u8> {
        self.disk.file(path).unwrap().borrow().bytes.clone()
    }

    pub fn edit(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(&mut self.disk.file(path).unwrap().borrow_mut().bytes);
    }

    /// A second flip undoes the first.
    pub fn flip(&self, path: &Path, at: usize) {
        self.edit(path, |bytes| bytes[at] ^= 1);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
    }
}
