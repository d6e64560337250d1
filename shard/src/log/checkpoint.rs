//! A partition's checkpoint: its state at a point up to which the segments are synced.
//!
//! There are two copies, written one after the other. A power cut can tear only one and a bad
//! block can spoil only one, and the journal lets go of nothing until both are written.

use bytes::Bytes;
use corelog_wire::PartitionId;
use serde::{Deserialize, Serialize};

use super::state::LogState;
use crate::buffer::align_down;
use crate::envelope::Stored;
use crate::{StorageError, Volume};

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub partition: PartitionId,
    /// Tells the newer copy. The checkpoint of a log that is still empty has 1.
    pub sequence: u64,
    pub log: LogState,
    /// The bytes of the active segment's partial last block. The next write to the segment covers
    /// that block again, so the block must not be their only copy.
    pub last_block: Bytes,
}

impl Stored for Checkpoint {
    const MAGIC: [u8; 8] = *b"CLOGCKPT";
}

impl Checkpoint {
    /// Compares the active segment's partial last block with the checkpoint's copy. A later write to
    /// that block repeats these bytes.
    pub async fn check_last_block(&self, volume: &Volume) -> Result<(), StorageError> {
        let Checkpoint { partition, log, last_block, .. } = self;
        if last_block.is_empty() {
            return Ok(());
        }
        let (path, end) = (volume.segment(*partition, log.active.id), log.end());
        let block = volume.read(&path, align_down(end.position), last_block.len()).await?;
        let same = block.iter().zip(last_block).take_while(|(found, kept)| found == kept).count();
        if same == last_block.len() {
            return Ok(());
        }
        let what = format!("the last block, before offset {}, is changed or cut short", end.offset);
        Err(StorageError::damaged(&path, align_down(end.position) + same as u64, what))
    }
}

pub(crate) enum Copies {
    Equal(Checkpoint),
    /// `other` is the copy that is older, torn, damaged or missing.
    OneGood {
        good: Checkpoint,
        other: usize,
    },
    NoneGood(StorageError),
}

/// The inner error is damage. The outer one leaves open what the copy holds: it may be the newer.
pub(crate) async fn read_copy(
    volume: &Volume,
    id: PartitionId,
    copy: usize,
) -> Result<Result<Checkpoint, StorageError>, StorageError> {
    let path = volume.checkpoint(id, copy);
    match volume.read_stored::<Checkpoint>(&path, 0).await {
        Ok(found) if found.partition == id => Ok(Ok(found)),
        Ok(_) => Ok(Err(StorageError::damaged(&path, 0, "it is another partition's"))),
        Err(error) if error.is_missing() => {
            Ok(Err(StorageError::damaged(&path, 0, "the file is missing")))
        }
        Err(damage @ StorageError::Damaged { .. }) => Ok(Err(damage)),
        Err(error) => Err(error),
    }
}

pub(crate) async fn read(volume: &Volume, id: PartitionId) -> Result<Copies, StorageError> {
    Ok(match (read_copy(volume, id, 0).await?, read_copy(volume, id, 1).await?) {
        (Ok(first), Ok(second)) if first == second => Copies::Equal(first),
        (Ok(first), Ok(good)) if good.sequence > first.sequence => {
            Copies::OneGood { good, other: 0 }
        }
        (Ok(good), _) => Copies::OneGood { good, other: 1 },
        (Err(_), Ok(good)) => Copies::OneGood { good, other: 0 },
        (Err(damage), Err(_)) => Copies::NoneGood(damage),
    })
}
