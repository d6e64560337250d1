//! What a partition's leader and its followers say to each other. Each message is about one
//! partition, and a frame may carry those of many.

use bytes::Bytes;

use crate::{LeaderEpoch, NodeEpoch, Offset, PartitionId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicationMessage {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
    /// The default in an invitation, which belongs to none.
    pub session: Session,
    pub body: Replication,
}

/// Names one subscription of a follower. A later one is greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Session {
    /// The follower's.
    pub node_epoch: NodeEpoch,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replication {
    /// From a leader that has no subscription of this follower.
    Invite,
    /// From a follower whose log ends at `end`, with a batch of `last_epoch` if it ever had one.
    Subscribe { end: Offset, last_epoch: Option<LeaderEpoch>, progress: Progress },
    /// Refuses a subscription. `epoch` is the leader's latest up to the follower's last, and it
    /// ends at `end` in the leader's log.
    Diverged { epoch: LeaderEpoch, end: Offset },
    /// From the leader. The first one accepts the subscription.
    Records(Records),
    /// From a follower that has taken the session's first `received` [`Records`].
    Ack { received: u64, progress: Progress },
    /// From a replica whose copy of these committed offsets is damaged, to any other.
    Wanted { start: Offset, end: Offset },
    /// All that the sender has from `start` up to `end`, which may be less than was wanted. It has
    /// compacted its log up to `clean_end`. If `end` is `start`, it cannot help.
    Supplied { start: Offset, end: Offset, clean_end: Offset, batches: Option<Batches> },
}

/// How far a follower has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The records below this are on its disk.
    pub synced: Offset,
    pub log_start: Offset,
    /// It has compacted its log up to here.
    pub clean_end: Offset,
    /// The leader sends batches while it has sent fewer bytes than this in the whole session.
    pub credit_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Records {
    /// How many came before it in this session. Offsets cannot show a loss, since they have gaps.
    pub sequence: u64,
    /// The leader has nothing that joins on to the follower's log, which must be dropped.
    pub begins_again: bool,
    pub marks: Marks,
    /// Without any, the message only brings the marks and asks for an acknowledgement.
    pub batches: Option<Batches>,
}

/// The offsets that the leader decides for all replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub log_start: Offset,
    pub high_watermark: Offset,
    /// Every replica has compacted up to here, so tombstones below it may go.
    pub compaction_floor: Offset,
}

/// One or more whole batches that follow each other in the leader's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batches {
    /// The base offset of the first.
    pub base: Offset,
    /// The offset after the last.
    pub end: Offset,
    /// Their bytes, cut anywhere.
    pub pieces: Vec<Bytes>,
}

impl Batches {
    pub fn size_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len() as u64).sum()
    }
}
