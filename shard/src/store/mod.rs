//! A shard's storage. It only owns its parts: each file here drives one of them.

mod admission;
mod append;
mod cache;
mod commit;
mod compact;
mod damage;
mod describe;
mod figures;
mod line;
mod loss;
mod manifest;
mod mend;
mod pacing;
mod partition;
mod read;
mod read_disk;
mod removal;
mod repair;
mod replica;
mod reshape;
mod retention;
mod rewrite;
mod scrub;
mod search;
mod space;
mod throttle;
mod turned_away;
mod write_back;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use corelog_wire::PartitionId;
use foldhash::fast::FixedState;
use futures_lite::FutureExt;
use tokio::sync::{Mutex, Notify, Semaphore, oneshot};
use tracing::warn;

pub use self::append::{
    Ack, Append, AppendError, AppendResults, AppendRules, Appended, Headroom, Placement,
};
use self::cache::Caches;
pub use self::compact::{Compacted, Compaction};
use self::damage::{Damage, Findings};
pub use self::figures::{PartitionFigures, StoreFigures};
use self::loss::Leftovers;
pub(crate) use self::mend::{Sources, Supply, Unmended};
use self::pacing::Pacing;
use self::partition::Partition;
pub use self::partition::{Bounds, Watch};
pub use self::read::{FileRange, Read, ReadError, Records, Source, Transfer};
use self::repair::Repairs;
use self::replica::{Changes, Following};
pub(crate) use self::replica::{Log, Memory};
pub use self::retention::{DeleteError, Retention};
pub use self::scrub::Scrub;
pub use self::search::Found;
use self::space::Space;
use self::throttle::Throttle;
use crate::journal::{Cursor, Journal};
use crate::limits::{BLOCK_BYTES, CONCURRENT_WRITES, STOP_WITHIN};
use crate::log::index::PageCache;
use crate::recovery::partition::Recovered;
use crate::recovery::{self, Replayed, roster};
use crate::{Latencies, StorageError, Volume};

#[derive(Clone, Debug)]
pub struct StoreConfig {
    pub shard: usize,
    pub shards: usize,
    /// The journal's size, which also bounds the memory for records that are in no segment yet.
    pub journal_bytes: u64,
    /// A flush of at least this size goes straight to its segment.
    pub crossover_bytes: usize,
    /// The same while the disk has nothing else to do. The journal then takes larger flushes: it
    /// writes their bytes twice, but with one sync in place of two.
    pub idle_crossover_bytes: usize,
    /// See [`crate::limits::REPLAY_BYTES`].
    pub replay_bytes: u64,
    pub tail_cache_bytes: usize,
    pub read_cache_bytes: usize,
    /// The most that a compaction's map of keys takes. The tail cache shrinks by as much meanwhile.
    pub key_map_bytes: usize,
    /// Appends are refused when the disk has less than this free, beside the journals' reserves.
    pub min_free_bytes: u64,
    pub producer_expiration: Duration,
    /// Whether other nodes may have copies. What is lost is then noted and set aside, to be copied
    /// again, and never keeps the node from starting.
    pub has_peers: bool,
}

type PartitionRef = Rc<RefCell<Partition>>;

pub struct Store {
    volume: Rc<Volume>,
    config: StoreConfig,
    partitions: RefCell<HashMap<PartitionId, PartitionRef, FixedState>>,
    journal: RefCell<Journal>,
    /// The most that a partition gathers for one flush.
    flush_bytes: usize,
    /// The partitions that have something for the next frame.
    ready: RefCell<VecDeque<PartitionRef>>,
    /// For each partition, the oldest frame that holds an entry which no checkpoint covers.
    pins: RefCell<BTreeMap<(Cursor, PartitionId), PartitionRef>>,
    /// Pins on frames before this sequence are to be checkpointed now: the shard was idle,
    /// stopping, or short of space. Later pins wait for their turn as usual.
    drain_before: Cell<u64>,
    seal_wanted: Cell<bool>,
    /// The shard is stopping, and its journal is empty.
    rest_wanted: Cell<bool>,
    /// Those who wait for the journal to let go of the frames up to a sequence, in its order.
    awaiting_release: RefCell<VecDeque<(u64, oneshot::Sender<()>)>>,
    changes: Rc<Changes>,
    pacing: Pacing,
    write_slots: Semaphore,
    caches: Caches,
    pages: PageCache,
    space: Space,
    repairs: Repairs,
    findings: Findings,
    leftovers: RefCell<Leftovers>,
    is_checking_journal: Cell<bool>,
    scrubbed_damage: Throttle,
    refused_reads: Throttle,
    stopped_compactions: Throttle,
    /// Held while a search decompresses a batch off the shard, which bounds that memory.
    searching: Mutex<()>,
    /// Counts appends and reads, so that compaction knows whether the shard is busy.
    requests: Cell<u64>,
    /// The `uptime` of the last append.
    last_append: Cell<Option<Duration>>,
    syncs: RefCell<Latencies>,
    faults: Cell<u64>,
    wake_commit: Notify,
    wake_upkeep: Notify,
    /// Tells all who wait that a frame or a partition's write has ended.
    progress: Notify,
}

impl Store {
    /// Opens the partitions that this shard owns. Every shard must have replayed its journals.
    /// A partition that cannot be opened is reported, and is offline.
    pub async fn open(
        volume: Rc<Volume>,
        mut config: StoreConfig,
        replayed: Replayed,
        owned: Vec<PartitionId>,
    ) -> Result<Rc<Store>, StorageError> {
        let journal = journal_of_size(&volume, &config, replayed.own_journal).await?;
        let entry = volume.enrolled_journal(config.shard);
        recovery::with_room(&volume, || roster::enrol(&volume, &entry)).await?;
        let leftovers = Leftovers::find(&volume, &owned).await?;
        for bytes in [&mut config.crossover_bytes, &mut config.idle_crossover_bytes] {
            *bytes = (*bytes).clamp(BLOCK_BYTES, journal.max_flush_bytes());
        }
        let store = Rc::new(Store {
            partitions: RefCell::default(),
            flush_bytes: journal.max_frame_bytes(),
            journal: RefCell::new(journal),
            ready: RefCell::default(),
            pins: RefCell::default(),
            drain_before: Cell::new(0),
            seal_wanted: Cell::new(false),
            rest_wanted: Cell::new(false),
            awaiting_release: RefCell::default(),
            changes: Rc::default(),
            pacing: Pacing::default(),
            write_slots: Semaphore::new(CONCURRENT_WRITES),
            caches: Caches::new(&config),
            pages: PageCache::default(),
            space: Space::default(),
            repairs: Repairs::default(),
            findings: Findings::default(),
            leftovers: RefCell::new(leftovers),
            is_checking_journal: Cell::new(false),
            scrubbed_damage: Throttle::default(),
            refused_reads: Throttle::default(),
            stopped_compactions: Throttle::default(),
            searching: Mutex::new(()),
            requests: Cell::new(0),
            last_append: Cell::new(None),
            syncs: RefCell::default(),
            faults: Cell::new(0),
            wake_commit: Notify::new(),
            wake_upkeep: Notify::new(),
            progress: Notify::new(),
            volume,
            config,
        });
        for (id, loaded) in recovery::load_all(&store.volume, owned).await {
            match loaded {
                Ok(recovered) => drop(store.insert(id, recovered)),
                Err(newer @ StorageError::NewerFormat { .. }) => return Err(newer),
                Err(damage @ StorageError::Damaged { .. }) if store.config.has_peers => {
                    store.lose(&store.insert(id, Recovered::empty()), &damage);
                }
                Err(error) => store.fail(&store.insert(id, Recovered::empty()), &error),
            }
        }
        store.volume.close_files();
        store.find_reserve().await;
        store.spawn(store.clone().commit_for_ever());
        store.spawn(store.clone().write_back_for_ever());
        store.spawn(store.clone().keep_up_for_ever());
        store.spawn(store.clone().repair_for_ever());
        store.spawn(store.clone().retry_for_ever());
        Ok(store)
    }

    /// Adds a partition of a new topic. It takes no files until it has records.
    pub fn create(&self, id: PartitionId) {
        assert!(self.partition(id).is_none(), "partition {id} is created twice");
        // A replica that comes back has segments of the same names, which may hold other batches.
        self.pages.forget(id);
        self.insert(id, Recovered::empty());
    }

    /// Empties the journal into the segments, for as long as a stop may take. Nothing depends on
    /// it: what is left is replayed by the next start.
    pub async fn drain(self: &Rc<Self>) {
        let drained = self.until(|| {
            self.start_draining();
            let journal = self.journal.borrow();
            let at_rest =
                journal.synced + 1 == journal.head.sequence && self.ready.borrow().is_empty();
            let released = journal.tail.sequence >= journal.synced && !journal.is_unsealed();
            if at_rest && !released && self.pins.borrow().is_empty() {
                self.seal_wanted.set(true);
                self.wake_commit.notify_one();
            }
            at_rest && released && self.write_slots.available_permits() == CONCURRENT_WRITES
        });
        let marked = async {
            drained.await;
            self.rest_wanted.set(true);
            self.wake_commit.notify_one();
            self.until(|| !self.rest_wanted.get()).await;
        };
        marked.or(self.volume.scheduler.sleep(STOP_WITHIN)).await;
    }

    fn insert(&self, id: PartitionId, mut recovered: Recovered) -> PartitionRef {
        let short = std::mem::take(&mut recovered.short);
        let following = Following::new(self.changes.clone());
        let partition = Rc::new(RefCell::new(Partition::new(id, recovered, following)));
        for segment in short {
            self.note_damage(&mut partition.borrow_mut(), Damage { segment, offset: segment.base });
        }
        self.partitions.borrow_mut().insert(id, partition.clone());
        partition
    }

    fn partition(&self, id: PartitionId) -> Option<PartitionRef> {
        self.partitions.borrow().get(&id).cloned()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.volume.scheduler.spawn(Box::pin(task));
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.progress.notified().await;
        }
    }
}

/// The shard's retired journal, or a new one if it has none of the configured size.
async fn journal_of_size(
    volume: &Volume,
    config: &StoreConfig,
    retired: Option<Journal>,
) -> Result<Journal, StorageError> {
    match retired {
        Some(old) if old.file_bytes().abs_diff(config.journal_bytes) < BLOCK_BYTES as u64 => {
            Ok(old)
        }
        old => match (Journal::prepare(volume, config.shard, config.journal_bytes).await, old) {
            (Err(error), Some(old)) if error.is_full() => {
                warn!("{error}; keeping the journal of {} bytes", old.file_bytes());
                Ok(old)
            }
            (prepared, _) => prepared?.install(volume).await,
        },
    }
}
