//! Divides the node's memory, descriptors and disk among its shards, once, at the start.

use std::path::Path;

use corelog_shard::limits::REPLAY_BYTES;
use corelog_shard::runtime::SHARD_DESCRIPTORS;
use corelog_shard::{StoreConfig, Volume};
use nix::sys::statvfs::statvfs;
use tracing::{info, warn};

use super::resident::Resident;
use crate::host;
use crate::limits::{
    IDLE_CROSSOVER_FACTOR, JOURNALS_DISK_DIVISOR, MAX_PIPES, MIN_DESCRIPTORS_PER_SHARD,
    MIN_JOURNAL_BYTES, NODE_DESCRIPTORS,
};
use crate::settings::Settings;

/// Every figure but the first three is for one shard.
#[derive(Clone, Debug)]
pub struct Plan {
    pub cores: Vec<usize>,
    pub max_connections: usize,
    pub resident: Resident,
    pub store: StoreConfig,
    pub idle_buffer_bytes: usize,
    pub request_bytes: usize,
    pub large_request_bytes: usize,
    pub in_flight_bytes: usize,
    pub response_bytes: usize,
    pub reread_bytes: usize,
    pub session_bytes: usize,
    pub peer_bytes: usize,
    pub files: usize,
    pub splice_files: usize,
    pub pipes: usize,
}

impl Plan {
    pub fn new(
        settings: &Settings,
        mut cores: Vec<usize>,
        descriptors: u64,
        data_dir: &Path,
    ) -> nix::Result<Plan> {
        let disk = statvfs(data_dir)?;
        let spare_descriptors = (descriptors as usize).saturating_sub(NODE_DESCRIPTORS);
        let advice = "raise the limit on open files (ulimit -n, or LimitNOFILE=)";
        keep_at_most(&mut cores, spare_descriptors / MIN_DESCRIPTORS_PER_SHARD, advice);

        let memory_bytes = host::memory_bytes(settings, cores.len());
        let of_memory = memory_bytes / cores.len() as u64 / 4;
        let of_disk =
            disk.blocks() * disk.fragment_size() / JOURNALS_DISK_DIVISOR / cores.len() as u64;
        let journal_bytes =
            settings.journal_bytes.min(of_memory.min(of_disk).max(MIN_JOURNAL_BYTES));
        if journal_bytes < settings.journal_bytes {
            info!("each journal has {journal_bytes} bytes, to fit memory.bytes and the disk");
        }
        let new_journals = disk.blocks_available() * disk.fragment_size() / (2 * journal_bytes);
        let advice = "the disk has no room for more journals: free space and restart";
        keep_at_most(&mut cores, Volume::journals_in(data_dir) + new_journals as usize, advice);

        let shards = cores.len();
        info!("memory.bytes is {memory_bytes}");
        let sixteenth = (memory_bytes / shards as u64 / 16) as usize;
        let peer_bytes = if settings.peers.is_some() { sixteenth } else { 0 };
        let spare_descriptors = spare_descriptors.saturating_sub(shards * SHARD_DESCRIPTORS);
        let file_descriptors = spare_descriptors / 2 / shards;
        Ok(Plan {
            cores,
            max_connections: settings.max_connections.min(spare_descriptors / 2).max(1),
            resident: Resident::new(memory_bytes),
            store: StoreConfig {
                shard: 0,
                shards,
                journal_bytes,
                crossover_bytes: settings.journal_crossover_bytes,
                idle_crossover_bytes: IDLE_CROSSOVER_FACTOR * settings.journal_crossover_bytes,
                replay_bytes: REPLAY_BYTES,
                tail_cache_bytes: settings
                    .tail_cache_bytes
                    .map_or(3 * sixteenth, |bytes| bytes as usize),
                read_cache_bytes: 2 * sixteenth - peer_bytes,
                key_map_bytes: 3 * sixteenth,
                min_free_bytes: settings.disk_reserve_bytes,
                producer_expiration: settings.producer_id_expiration,
                has_peers: settings.peers.is_some(),
            },
            idle_buffer_bytes: 2 * sixteenth,
            request_bytes: sixteenth / 2 * 3,
            large_request_bytes: sixteenth / 4 * 3,
            in_flight_bytes: sixteenth / 2,
            response_bytes: sixteenth,
            reread_bytes: sixteenth / 4,
            session_bytes: sixteenth,
            peer_bytes,
            files: file_descriptors / 4 * 3,
            splice_files: file_descriptors / 8,
            pipes: (file_descriptors / 16).min(MAX_PIPES),
        })
    }
}

fn keep_at_most(cores: &mut Vec<usize>, shards: usize, advice: &str) {
    let shards = shards.max(1);
    if shards < cores.len() {
        warn!("running {shards} shards instead of {}: {advice}", cores.len());
        cores.truncate(shards);
    }
}
