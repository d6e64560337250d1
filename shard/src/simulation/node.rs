//! Starts the stores of a simulated node in the same two steps as a real one.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use corelog_coordination::metadata::Removal;
use corelog_wire::{PartitionId, TopicId};
use futures_util::future::try_join_all;

use super::disk::SimulatedDisk;
use super::executor::Executor;
use crate::{StorageError, Store, StoreConfig, Volume, replay_journals};

pub fn config(shards: usize) -> StoreConfig {
    StoreConfig {
        shard: 0,
        shards,
        journal_bytes: 256 << 10,
        crossover_bytes: 16 << 10,
        idle_crossover_bytes: 16 << 10,
        replay_bytes: 512 << 10,
        tail_cache_bytes: 0,
        read_cache_bytes: 64 << 10,
        key_map_bytes: 1 << 20,
        min_free_bytes: 64 << 10,
        producer_expiration: Duration::from_secs(1 << 30),
        has_peers: false,
    }
}

pub struct Started {
    pub stores: Vec<Rc<Store>>,
    pub bytes_read: u64,
    pub read_bound_bytes: u64,
}

/// Partition `n` of `partitions` goes to shard `n` modulo the number of shards.
pub async fn start(
    executor: &Rc<Executor>,
    disk: &Rc<SimulatedDisk>,
    config: &StoreConfig,
    partitions: &[PartitionId],
    deleted: &BTreeSet<TopicId>,
) -> Result<Started, StorageError> {
    let shards: Vec<_> = (0..config.shards)
        .map(|shard| {
            let volume = Volume::new(Path::new("/"), Box::new(disk.clone()), executor.clone());
            (volume, StoreConfig { shard, ..config.clone() })
        })
        .collect();
    let deleted = &deleted.iter().map(|&topic| Removal::Topic(topic)).collect();
    let replays =
        shards.iter().map(|(volume, config)| replay_journals(volume, config, deleted, partitions));
    let replayed = try_join_all(replays).await?;
    let read_bound_bytes = replayed.iter().map(|replayed| replayed.read_bound_bytes).sum();
    let opens = shards.iter().zip(replayed).map(|((volume, config), replayed)| {
        let owned = partitions.iter().skip(config.shard).step_by(config.shards);
        Store::open(volume.clone(), config.clone(), replayed, owned.copied().collect())
    });
    let stores = try_join_all(opens).await?;
    let bytes_read = shards.iter().map(|(volume, _)| volume.bytes_read()).sum();
    Ok(Started { stores, bytes_read, read_bound_bytes })
}
