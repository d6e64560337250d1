//! How large the metadata is, and how large the log's files let it become.
//!
//! A write that fails stops the node. So the controller asks here before it decides anything that
//! makes the metadata larger, and a full disk refuses that one command.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use corelog_coordination::control::{LogEntry, Snapshot};
use corelog_coordination::metadata::{Image, Record, decode_records};
use corelog_wire::FormatRange;
use postcard::ser_flavors::Size;

use crate::limits::METADATA_PARTITION_SLACK_BYTES;

#[derive(Debug, Default)]
pub struct Room {
    reserved_bytes: AtomicU64,
    /// What the snapshot needed when it was last measured, plus what was added since.
    used_bytes: AtomicU64,
}

impl Room {
    /// The size to reserve for before `records` may follow `image`, if there is too little room.
    pub fn lacking(&self, image: &Image, records: &[Record]) -> Option<u64> {
        let more_bytes = added_bytes(records);
        if more_bytes == 0 || self.beyond_reserve(more_bytes).is_none() {
            return None;
        }
        // The estimate knows nothing of deletes, so measure before asking the disk for more.
        self.used_bytes.store(room_bytes(&image.snapshot()), Relaxed);
        self.beyond_reserve(more_bytes)
    }

    /// Counts what the log gains. If that is anything, returns what should be reserved for.
    pub(super) fn count(&self, snapshot: Option<&Snapshot>, entries: &[LogEntry]) -> Option<u64> {
        let decode = |data: &[u8]| decode_records(FormatRange::SUPPORTED, data).unwrap_or_default();
        if let Some(snapshot) = snapshot {
            self.used_bytes.store(room_bytes(&decode(&snapshot.data)), Relaxed);
        }
        let more_bytes = entries.iter().map(|entry| added_bytes(&decode(&entry.data))).sum();
        self.used_bytes.fetch_add(more_bytes, Relaxed);
        self.beyond_reserve(0).filter(|_| snapshot.is_some() || more_bytes > 0)
    }

    pub(super) fn set_reserved(&self, bytes: u64) {
        self.reserved_bytes.store(bytes, Relaxed);
    }

    fn beyond_reserve(&self, more_bytes: u64) -> Option<u64> {
        let wanted_bytes = self.used_bytes.load(Relaxed) + more_bytes;
        (wanted_bytes > self.reserved_bytes.load(Relaxed)).then_some(wanted_bytes)
    }
}

fn added_bytes(records: &[Record]) -> u64 {
    if records.iter().any(Record::needs_room) { room_bytes(records) } else { 0 }
}

/// The room that these records take in a snapshot, however far their partitions' epochs rise.
fn room_bytes(records: &[Record]) -> u64 {
    let bytes: usize = postcard::serialize_with_flavor(records, Size::default())
        .expect("records have known lengths");
    let partitions = records.iter().map(|record| match record {
        Record::TopicCreated(topic) => topic.partitions.len(),
        Record::PartitionsAdded { partitions, .. } => partitions.len(),
        _ => 0,
    });
    bytes as u64 + partitions.sum::<usize>() as u64 * METADATA_PARTITION_SLACK_BYTES
}
