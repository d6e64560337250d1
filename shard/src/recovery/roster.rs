//! How a node with peers knows that it has lost something whole, and remembers that it has.
//!
//! `roster/` has an empty file for each journal and for each partition that has had a checkpoint.
//! `lost/` has the journals that could not be read, and a directory for each replica that lost
//! records. There a mark keeps the replica from being loaded until it has been salvaged, and what it
//! could not use waits until it is in sync again.
//!
//! A node without peers may have had some and may have again. It adds no entry and misses no
//! journal, but it strikes entries, and loads no partition that is known to have lost records.

use std::collections::BTreeSet;
use std::path::Path;

use corelog_wire::{PartitionId, TopicId};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::disk::Change;
use crate::limits::{BLOCK_BYTES, CONCURRENT_RECOVERIES};
use crate::{StorageError, Volume};

/// Returns once the roster, if the node keeps one, has this entry durably.
pub(crate) async fn enrol(volume: &Volume, entry: &Path) -> Result<(), StorageError> {
    if !volume.has_roster.get() || exists(volume, entry).await? {
        return Ok(());
    }
    let create = || volume.change(entry, Change::CreateFile);
    if create().await.is_err() {
        volume.change(&volume.roster(), Change::CreateDirectory).await?;
        volume.change(volume.root(), Change::SyncDirectory).await?;
        create().await?;
    }
    volume.change(&volume.roster(), Change::SyncDirectory).await
}

async fn exists(volume: &Volume, file: &Path) -> Result<bool, StorageError> {
    match volume.read(file, 0, BLOCK_BYTES).await {
        Err(error) if error.is_missing() => Ok(false),
        read => read.map(|_| true),
    }
}

/// The numbers of the journals that are among `files`, or should be.
pub(crate) async fn journals(
    volume: &Volume,
    files: &[(String, u64)],
) -> Result<BTreeSet<usize>, StorageError> {
    let enrolled =
        if volume.has_roster.get() { volume.list(&volume.roster()).await? } else { Vec::new() };
    Ok(Volume::journal_numbers(files).chain(Volume::journal_numbers(&enrolled)).collect())
}

/// The partitions that have files, have had some, or are lost.
pub(crate) async fn partitions(volume: &Volume) -> Result<BTreeSet<PartitionId>, StorageError> {
    let mut found = partitions_in(volume, &volume.roster()).await?;
    found.extend(partitions_in(volume, &volume.lost()).await?);
    found.extend(partitions_in(volume, &volume.journals()).await?);
    for (name, _) in volume.list(&volume.topics()).await? {
        let Ok(topic) = name.parse().map(TopicId) else { continue };
        let names = volume.list(&volume.topic(topic)).await?;
        let indexes = names.iter().filter_map(|(name, _)| name.parse().ok());
        found.extend(indexes.map(|index| PartitionId { topic, index }));
    }
    Ok(found)
}

/// The partitions that have a name in `directory`.
pub(crate) async fn partitions_in(
    volume: &Volume,
    directory: &Path,
) -> Result<BTreeSet<PartitionId>, StorageError> {
    let parse = |(name, _): (String, u64)| {
        let (topic, index) = name.trim_end_matches(".held").split_once('.')?;
        Some(PartitionId { topic: TopicId(topic.parse().ok()?), index: index.parse().ok()? })
    };
    Ok(volume.list(directory).await?.into_iter().filter_map(parse).collect())
}

/// Fails if the partition is marked as lost.
pub(crate) async fn check_mark(volume: &Volume, id: PartitionId) -> Result<(), StorageError> {
    let mark = volume.loss_mark(id);
    if exists(volume, &mark).await? {
        let what = "this file says that the partition may lack acknowledged records";
        return Err(StorageError::damaged(&mark, 0, what));
    }
    Ok(())
}

/// For a partition that has no checkpoint: fails if it has had one.
pub(crate) async fn check_is_new(volume: &Volume, id: PartitionId) -> Result<(), StorageError> {
    if exists(volume, &volume.enrolled(id)).await? {
        let what = "the partition's files are gone, and it had records";
        return Err(StorageError::damaged(&volume.checkpoint(id, 0), 0, what));
    }
    Ok(())
}

/// Returns once the marks are durable.
pub(crate) async fn mark_lost(
    volume: &Volume,
    ids: impl IntoIterator<Item = PartitionId>,
) -> Result<(), StorageError> {
    volume.change(&volume.lost(), Change::CreateDirectory).await?;
    stream::iter(ids)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_RECOVERIES, async |id| {
            volume.change(&volume.aside(id), Change::CreateDirectory).await?;
            volume.change(&volume.loss_mark(id), Change::CreateFile).await?;
            volume.change(&volume.aside(id), Change::SyncDirectory).await
        })
        .await?;
    volume.change(&volume.lost(), Change::SyncDirectory).await?;
    volume.change(volume.root(), Change::SyncDirectory).await
}

/// Gives up a journal that is damaged or missing. Which partitions it served is not known, so all
/// of `replicas` are marked first.
pub(super) async fn give_up_journal(
    volume: &Volume,
    number: usize,
    replicas: impl IntoIterator<Item = PartitionId>,
) -> Result<(), StorageError> {
    mark_lost(volume, replicas).await?;
    let aside = volume.lost().join(format!("{number}-{:016x}.journal", volume.scheduler.secret()));
    match volume.change(&volume.journal(number), Change::RenameTo(aside.clone())).await {
        Err(error) if error.is_missing() => volume.change(&aside, Change::CreateFile).await?,
        moved => moved?,
    }
    strike_journal(volume, number).await
}

/// Returns once a start no longer misses the journal.
pub(super) async fn strike_journal(volume: &Volume, number: usize) -> Result<(), StorageError> {
    volume.change(&volume.enrolled_journal(number), Change::RemoveFile).await?;
    volume.change(volume.root(), Change::SyncAll).await
}

pub(crate) async fn has_lost_a_journal(volume: &Volume) -> Result<bool, StorageError> {
    Ok(volume.list(&volume.lost()).await?.iter().any(|(name, _)| name.ends_with(".journal")))
}

/// Removes the journals that were set aside, unless a replica is still lost or catching up.
pub(crate) async fn discard_journals(volume: &Volume) -> Result<(), StorageError> {
    let left = volume.list(&volume.lost()).await?;
    if left.iter().all(|(name, _)| name.ends_with(".journal")) {
        for (name, _) in left {
            volume.change(&volume.lost().join(name), Change::RemoveFile).await?;
        }
    }
    Ok(())
}

/// For a replica that is removed. It is durable after the next [`Change::SyncAll`].
pub(super) async fn strike(volume: &Volume, id: PartitionId) -> Result<(), StorageError> {
    volume.change(&volume.enrolled(id), Change::RemoveFile).await?;
    volume.change(&volume.aside(id), Change::RemoveDirectory).await
}
