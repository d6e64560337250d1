//! What a member keeps on disk, and the writes that add up to it. These types are a disk format.

use bytes::Bytes;
use corelog_wire::peer::{Charter, EntryId, Member};
use serde::{Deserialize, Serialize};

/// The sum of a directory's writes. The default is an empty directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    /// `None` until the directory belongs to a cluster.
    pub charter: Option<Charter>,
    pub ballot: Ballot,
    pub snapshot: Snapshot,
    /// They follow the snapshot without a gap.
    pub entries: Vec<LogEntry>,
}

/// One change to [`Stored`]. After a crash it must be there whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// In a directory's first write, and with the snapshot that begins a recovered quorum's log.
    pub charter: Option<Charter>,
    pub ballot: Ballot,
    /// Replaces the snapshot and every entry, so the log's file can begin again here.
    pub snapshot: Option<Snapshot>,
    /// They replace the entries from the index of the first one on.
    pub entries: Vec<LogEntry>,
}

/// Raft's term, the vote given in it or 0, and an index that is known to be committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub vote: u64,
    pub committed: u64,
}

/// Stands for every entry up to and including `last`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub last: EntryId,
    pub members: Vec<Member>,
    #[serde(with = "opaque")]
    pub data: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEntry {
    pub id: EntryId,
    /// Empty in a leader's first entry, and in one that changes the members.
    #[serde(with = "opaque")]
    pub data: Bytes,
    pub members: Option<Vec<Member>>,
}

impl Stored {
    /// The end of the log, committed or not.
    pub fn last(&self) -> EntryId {
        self.entries.last().map_or(self.snapshot.last, |entry| entry.id)
    }

    /// As of the end of the log.
    pub fn members(&self) -> &[Member] {
        let changed = self.entries.iter().rev().find_map(|entry| entry.members.as_deref());
        changed.unwrap_or(self.snapshot.members.as_slice())
    }

    /// Writes must be applied in their order, with none left out.
    pub fn apply(&mut self, write: Write) {
        self.charter = write.charter.or(self.charter.take());
        self.ballot = write.ballot;
        if let Some(snapshot) = write.snapshot {
            self.snapshot = snapshot;
            self.entries.clear();
        }
        if let Some(first) = write.entries.first() {
            let kept = (first.id.index - self.snapshot.last.index - 1) as usize;
            assert!(kept <= self.entries.len(), "a write leaves a gap in the metadata log");
            self.entries.truncate(kept);
            self.entries.extend(write.entries);
        }
    }
}

mod opaque {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(data: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(data)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Bytes, D::Error> {
        Vec::deserialize(deserializer).map(Bytes::from)
    }
}
