//! Records that a response lets go of while its client does not read, and reads from the log again.
//!
//! The response's lengths have been sent by then, so only the very same bytes will do. If cleaning
//! has removed or rewritten them, the connection is closed and the client fetches anew.

use std::rc::Rc;

use bytes::{Buf, Bytes};
use corelog_shard::{Oversize, Read, Transfer};
use corelog_wire::batch::BatchHeader;
use corelog_wire::{Offset, PartitionId};
use crc32fast::Hasher;

use super::Closing;
use crate::limits::REREAD_BYTES;
use crate::server::Shard;

/// Where the unsent rest of some batches is in the log.
#[derive(Clone, Copy)]
pub struct Origin {
    partition: PartitionId,
    /// The first batch's last offset: the log may start after its first.
    offset: Offset,
    pub sent_bytes: usize,
}

impl Origin {
    pub fn of(partition: PartitionId, batches: &[u8]) -> Option<Origin> {
        let offset = Offset(BatchHeader::parse(batches).ok()?.end_offset().0 - 1);
        Some(Origin { partition, offset, sent_bytes: 0 })
    }
}

#[derive(Clone)]
pub struct Released {
    origin: Origin,
    len: usize,
    checksum: Hasher,
}

impl Released {
    pub fn new(origin: Origin, bytes: &[u8]) -> Released {
        let mut checksum = Hasher::new();
        checksum.update(bytes);
        Released { origin, len: bytes.len(), checksum }
    }

    /// Takes in the bytes that follow it in the response, if one read would cover both.
    pub fn absorb(&mut self, origin: Origin, bytes: &[u8]) -> bool {
        let fits = origin.partition == self.origin.partition
            && self.read_bytes() + bytes.len() <= REREAD_BYTES;
        if fits {
            self.len += bytes.len();
            self.checksum.update(bytes);
        }
        fits
    }

    /// The memory that [`Self::read`] returns.
    pub fn read_bytes(&self) -> usize {
        self.origin.sent_bytes + self.len
    }

    pub async fn read(&self, shard: &Shard) -> Result<Bytes, Closing> {
        let (origin, len) = (self.origin, self.read_bytes());
        let _turn = shard.reads.take(len, len).await;
        let owner = shard.routes().owner_of(origin.partition).ok_or(Closing::Outdated)?;
        let copied = shard.mailboxes.call(owner, move |owner| copy(owner, origin, len)).await;
        let mut bytes = copied.ok_or(Closing::Outdated)?;
        bytes.advance(origin.sent_bytes);
        let is_same = crc32fast::hash(&bytes) == self.checksum.clone().finalize();
        is_same.then_some(bytes).ok_or(Closing::Outdated)
    }
}

/// A copy, since slices would keep the caches' buffers alive, uncounted.
async fn copy(owner: Rc<Shard>, origin: Origin, len: usize) -> Option<Bytes> {
    let (Origin { partition, mut offset, .. }, mut copied) = (origin, Vec::with_capacity(len));
    while copied.len() < len {
        let (max_bytes, oversize, transfer) =
            (len - copied.len(), Oversize::Refuse, Transfer::Checked);
        let read = Read { partition, offset, max_bytes, oversize, transfer };
        let records = owner.store.read(read).await.ok().filter(|records| records.bytes() > 0)?;
        records.memory.iter().for_each(|slice| copied.extend_from_slice(slice));
        offset = records.next;
    }
    Some(copied.into())
}
