//! The way back from a lost quorum: one write that makes a stopped survivor the only voter.
//!
//! The survivor's log may lack entries that were committed, and whatever those handed out may be on
//! a disk or in a client. So no epoch or producer id near the log's own is ever given again.

use std::sync::Arc;

use corelog_wire::limits::MAX_PEER_TEXT_BYTES;
use corelog_wire::peer::{EntryId, Member, Role};
use corelog_wire::{DirectoryId, NodeId};

use crate::limits::{RECOVERY_EPOCH_GAP, RECOVERY_PRODUCER_ID_GAP};
use crate::metadata::{Controller, FenceNodes, Image, Record, Removal, encode_records};
use crate::quorum::{Ballot, Snapshot, Stored, Write, successor};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unrecoverable {
    #[error("it holds no cluster's metadata; choose a node that ran before the quorum was lost")]
    NoMetadata,
    #[error("its quorum has been recovered too often; found a new cluster")]
    TooOften,
}

/// The write that replaces `stored`, which is the log of `node` in `directory`. `image` is that of
/// all its entries: a log does not know how many of its last ones were committed.
pub fn recover(
    stored: &Stored,
    image: &Image,
    node: NodeId,
    directory: DirectoryId,
) -> Result<Write, Unrecoverable> {
    let Some(lost) = stored.charter.as_ref().filter(|_| !image.cluster_id().is_empty()) else {
        return Err(Unrecoverable::NoMetadata);
    };
    // As controller, the node puts its present address in place of this one.
    let own = stored.members().iter().find(|member| member.directory == directory);
    let address = own.map(|member| member.address.clone()).unwrap_or_default();
    let founder = Member { node, directory, address, role: Role::Voter };
    let charter = successor(lost, stored.last(), founder);
    if charter.cluster.len() > MAX_PEER_TEXT_BYTES {
        return Err(Unrecoverable::TooOften);
    }

    let mut metadata = Controller::default();
    image.snapshot().into_iter().for_each(|record| metadata.apply(carried_over(record)));
    // All at once, so that every in-sync replica stays eligible. If the survivor left first, at its
    // start, only the lost nodes would be.
    let fence = FenceNodes(image.nodes().map(|it| (it.id, it.epoch)).collect());
    metadata.decide(fence).records.into_iter().for_each(|record| metadata.apply(record));
    let data = encode_records(metadata.image(), &metadata.image().snapshot()).into();

    let last = EntryId { index: stored.last().index + 1, term: stored.ballot.term + 1 };
    Ok(Write {
        ballot: Ballot { term: last.term, vote: 0, committed: last.index },
        snapshot: Some(Snapshot { last, members: charter.founders.clone(), data }),
        charter: Some(charter),
        entries: Vec::new(),
    })
}

/// For the records of a snapshot.
fn carried_over(mut record: Record) -> Record {
    match &mut record {
        Record::NodeEpochReached(epoch) => epoch.0 += i64::from(RECOVERY_EPOCH_GAP),
        Record::ProducerIdsAllocated { end } => end.0 += RECOVERY_PRODUCER_ID_GAP,
        Record::TopicCreated(topic) => {
            for partition in Arc::make_mut(topic).partitions.iter_mut().map(Arc::make_mut) {
                partition.leader_epoch.0 += RECOVERY_EPOCH_GAP;
                partition.epoch.0 += RECOVERY_EPOCH_GAP;
            }
        }
        // The nodes that a replica moved to may be lost, and then this is its last copy.
        Record::RemovalsPending { removals, .. } => {
            removals.retain(|it| matches!(it, Removal::Topic(_)));
        }
        _ => {}
    }
    record
}
