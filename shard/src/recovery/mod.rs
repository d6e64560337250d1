//! The first step of a start: every journal's entries go to their segments, and the journal is
//! retired. Only when all shards have done so may partitions get owners.

pub(crate) mod partition;
pub(crate) mod roster;
pub(crate) mod salvage;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use corelog_coordination::metadata::Removal;
use corelog_wire::{PartitionEpoch, PartitionId};
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tracing::{error, info, warn};

use self::partition::{Recovered, recover};
use crate::disk::Change;
use crate::envelope::{self, Stored};
use crate::journal::scan::{self, Flaw};
use crate::journal::{Entry, Journal};
use crate::limits::{
    CONCURRENT_RECOVERIES, RECOVERY_SPACE_ATTEMPTS, SPACE_CHECK_INTERVAL, TORN_WRITE_PAUSE,
};
use crate::log::files::{OnDisk, PartitionFiles, WhenFull};
use crate::{StorageError, StoreConfig, Volume};

/// Proof that a shard has replayed its share of the journals.
pub struct Replayed {
    pub(crate) own_journal: Option<Journal>,
    /// The most that the replay may have read, whatever the size of the logs.
    pub read_bound_bytes: u64,
}

/// Replays this shard's share of the journals, whatever number of shards wrote them, and removes
/// the `deleted` topics and replicas. Returns once those journals are durably retired.
/// `replicas` are those of all the node's shards.
pub async fn replay_journals(
    volume: &Volume,
    config: &StoreConfig,
    deleted: &BTreeSet<Removal>,
    replicas: &[PartitionId],
) -> Result<Replayed, StorageError> {
    volume.has_roster.set(config.has_peers);
    volume.change(&volume.journals(), Change::CreateDirectory).await?;
    volume.change(&volume.topics(), Change::CreateDirectory).await?;
    // After a kill the files can show writes that a power cut would still take back.
    volume.change(volume.root(), Change::SyncAll).await?;
    let files = volume.list(&volume.journals()).await?;
    if config.shard == 0 {
        remove(volume, deleted, &files).await?;
    }
    let paths: BTreeSet<_> = files.iter().map(|(name, _)| volume.journals().join(name)).collect();
    let mut replayed = Replayed { own_journal: None, read_bound_bytes: 0 };
    let (numbers, mut was_torn) = (roster::journals(volume, &files).await?.into_iter(), false);
    for number in numbers.filter(|number| number % config.shards == config.shard) {
        let path = volume.journal(number);
        let mut notice = |flaw| {
            was_torn |= matches!(flaw, Flaw::Torn { .. });
            scan::warn_about(&path)(flaw);
        };
        let (mut journal, entries) = match scan::examine(volume, &path, &mut notice).await {
            Err(damage) if damage.is_damage() && config.has_peers => {
                error!(
                    "a journal is given up, so each replica on this node may lack records: {damage}"
                );
                let mut all = roster::partitions(volume).await?;
                all.extend(replicas);
                all.retain(|&id| !is_deleted(deleted, id));
                with_room(volume, || roster::give_up_journal(volume, number, all.clone())).await?;
                continue;
            }
            examined => examined?,
        };
        replayed.read_bound_bytes += 2 * journal.file_bytes() + config.replay_bytes;
        // What is held for a partition is whole, while the journal may have only the end of it.
        let is_due =
            |id: PartitionId| !is_deleted(deleted, id) && !paths.contains(&volume.held(id));
        let has_failed = Cell::new(false);
        stream::iter(entries.into_iter().filter(|&(id, _)| is_due(id)).map(Ok))
            .try_for_each_concurrent(CONCURRENT_RECOVERIES, async |(id, entries)| {
                match recover(files_of(volume, id), &entries).await {
                    Ok(_) => Ok(()),
                    Err(newer @ StorageError::NewerFormat { .. }) => Err(newer),
                    // The partition's owner meets the same error, and reports it.
                    Err(_) => {
                        has_failed.set(true);
                        hold(volume, id, entries).await
                    }
                }
            })
            .await?;
        if has_failed.get() {
            // The owner trusts the names that it finds, and it may be their sync that failed.
            volume.change(volume.root(), Change::SyncAll).await?;
        }
        journal.retire(volume).await?;
        if number == config.shard {
            replayed.own_journal = Some(journal);
        } else {
            roster::strike_journal(volume, number).await?;
            volume.change(&volume.reserve(number), Change::RemoveFile).await?;
            volume.change(&journal.path, Change::RemoveFile).await?;
        }
    }
    if was_torn && config.has_peers {
        info!("waiting for {TORN_WRITE_PAUSE:?}, so that a node which cut nothing can lead first");
        volume.scheduler.sleep(TORN_WRITE_PAUSE).await;
    }
    // These partitions are about to get other owners, which may remove their files.
    volume.close_files();
    Ok(replayed)
}

fn is_deleted(deleted: &BTreeSet<Removal>, id: PartitionId) -> bool {
    let [first, last] =
        [PartitionEpoch(0), PartitionEpoch(i32::MAX)].map(|epoch| Removal::Replica(id, epoch));
    deleted.contains(&Removal::Topic(id.topic)) || deleted.range(first..=last).next().is_some()
}

async fn remove(
    volume: &Volume,
    deleted: &BTreeSet<Removal>,
    journal_files: &[(String, u64)],
) -> Result<(), StorageError> {
    if !deleted.is_empty() {
        for id in roster::partitions(volume).await? {
            if deleted.contains(&Removal::Topic(id.topic)) {
                roster::strike(volume, id).await?;
            }
        }
    }
    for removal in deleted {
        let topic = match *removal {
            Removal::Topic(topic) => topic,
            Removal::Replica(id, _) => {
                remove_replica(volume, id).await?;
                continue;
            }
        };
        volume.change(&volume.topic(topic), Change::RemoveDirectory).await?;
        let prefix = topic.to_string();
        for (held, _) in journal_files.iter().filter(|(name, _)| name.starts_with(&prefix)) {
            volume.change(&volume.journals().join(held), Change::RemoveFile).await?;
        }
    }
    if deleted.is_empty() { Ok(()) } else { volume.change(volume.root(), Change::SyncAll).await }
}

/// It is durable after the next [`Change::SyncAll`]. The topic's directory stays, since another
/// shard may be making a partition in it.
pub(crate) async fn remove_replica(volume: &Volume, id: PartitionId) -> Result<(), StorageError> {
    roster::strike(volume, id).await?;
    volume.change(&volume.partition(id), Change::RemoveDirectory).await?;
    volume.change(&unfinished_held(volume, id), Change::RemoveFile).await?;
    volume.change(&volume.held(id), Change::RemoveFile).await
}

fn unfinished_held(volume: &Volume, id: PartitionId) -> PathBuf {
    volume.held(id).with_extension("new")
}

/// Opens partitions that no journal has entries for.
pub(crate) async fn load_all(
    volume: &Volume,
    ids: Vec<PartitionId>,
) -> Vec<(PartitionId, Result<Recovered, StorageError>)> {
    stream::iter(ids)
        .map(async |id| (id, load(volume, id).await))
        .buffer_unordered(CONCURRENT_RECOVERIES)
        .collect()
        .await
}

/// Opens a partition, first giving it any entries that were held for it.
pub(crate) async fn load(volume: &Volume, id: PartitionId) -> Result<Recovered, StorageError> {
    roster::check_mark(volume, id).await?;
    let path = volume.held(id);
    let held = match volume.read_stored::<Held>(&path, 0).await {
        Err(error) if error.is_missing() => Vec::new(),
        read => read?.0,
    };
    let recovered = recover(files_of(volume, id), &held).await?;
    if !held.is_empty() {
        volume.change(&path, Change::RemoveFile).await?;
        volume.change(&volume.journals(), Change::SyncDirectory).await?;
    }
    // It may be from before the node had peers.
    if recovered.on_disk.sequence > 1 {
        let entry = volume.enrolled(id);
        with_room(volume, || roster::enrol(volume, &entry)).await?;
    }
    Ok(recovered)
}

#[derive(Serialize, Deserialize)]
struct Held(Vec<Entry>);

impl Stored for Held {
    const MAGIC: [u8; 8] = *b"CLOGHELD";
}

/// Sets a partition's entries aside, so that their journal can go on without losing them.
/// Returns once they are durable. The partition must take no appends until it has been loaded.
pub(crate) async fn hold(
    volume: &Volume,
    id: PartitionId,
    entries: Vec<Entry>,
) -> Result<(), StorageError> {
    let files = files_of(volume, id);
    let (path, unfinished) = (volume.held(id), unfinished_held(volume, id));
    files.change(&unfinished, Change::CreateFile).await?;
    files.write(&unfinished, 0, envelope::seal(&Held(entries))).await?;
    files.change(&unfinished, Change::RenameTo(path)).await?;
    files.change(&volume.journals(), Change::SyncDirectory).await
}

pub(crate) fn files_of(volume: &Volume, id: PartitionId) -> PartitionFiles<'_> {
    let when_full = Box::new(MakeRoom { volume, attempts: Cell::new(0) });
    PartitionFiles { volume, id, on_disk: OnDisk::default(), when_full }
}

/// Makes a change that may be repeated, and makes room for it if the disk is full.
pub(crate) async fn with_room<F: Future<Output = Result<(), StorageError>>>(
    volume: &Volume,
    change: impl Fn() -> F,
) -> Result<(), StorageError> {
    let room = MakeRoom { volume, attempts: Cell::new(0) };
    loop {
        match change().await {
            Err(error) if error.is_full() && room.wait().await => {}
            done => return done,
        }
    }
}

/// What recovery does on a full disk: it gives up the reserves, which exist for this.
struct MakeRoom<'a> {
    volume: &'a Volume,
    attempts: Cell<u32>,
}

impl WhenFull for MakeRoom<'_> {
    fn wait(&self) -> LocalBoxFuture<'_, bool> {
        Box::pin(async {
            if let Err(error) = release_reserves(self.volume).await {
                warn!("the disk is full and its reserve cannot be released: {error}");
            }
            self.volume.scheduler.sleep(SPACE_CHECK_INTERVAL).await;
            self.attempts.replace(self.attempts.get() + 1) < RECOVERY_SPACE_ATTEMPTS
        })
    }
}

async fn release_reserves(volume: &Volume) -> Result<(), StorageError> {
    for (name, _) in volume.list(&volume.journals()).await? {
        if name.ends_with(".reserve") {
            volume.change(&volume.journals().join(name), Change::RemoveFile).await?;
        }
    }
    Ok(())
}
