//! Drives a Raft group whose only voter is this node.
//!
//! A lone voter elects itself at once and commits what it has synced, so it needs no clock and
//! sends no messages.

use corelog_coordination::metadata::Record;
use corelog_wire::NodeId;
use raft::storage::MemStorage;
use raft::{Config, RawNode, eraftpb};

use super::format::{Ballot, Entry, EntryId};

pub struct Quorum {
    raft: RawNode<MemStorage>,
    last: EntryId,
}

impl Quorum {
    /// Stands for election. Everything up to `last` is on the only voter's disk, and so committed.
    pub fn campaign(node: NodeId, ballot: Ballot, last: EntryId) -> Quorum {
        // Raft keeps id 0 for "nobody", and Kafka has a node 0.
        let id = u64::try_from(node.0).expect("node ids are not negative") + 1;
        let storage = MemStorage::new();
        forget_through(&storage, id, last);
        storage.wl().mut_hard_state().term = ballot.term;
        storage.wl().mut_hard_state().vote = ballot.vote;
        let config = Config {
            id,
            applied: last.index,
            pre_vote: true,
            check_quorum: true,
            ..Config::default()
        };
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut raft = RawNode::new(&config, storage, &logger).expect("the configuration is valid");
        raft.campaign().expect("a lone voter can stand");
        Quorum { raft, last }
    }

    /// The last entry that is committed.
    pub fn last(&self) -> EntryId {
        self.last
    }

    /// Proposes one entry, has `persist` sync it, and returns the records that are now committed.
    /// After an error the quorum must not be used.
    pub fn commit<E>(
        &mut self,
        records: &[Record],
        persist: impl FnOnce(Ballot, Vec<Entry>) -> Result<(), E>,
    ) -> Result<Vec<Record>, E> {
        let data = postcard::to_stdvec(records).expect("records have known lengths");
        self.raft.propose(Vec::new(), data).expect("a lone voter leads");

        let ready = self.raft.ready();
        let state = self.raft.raft.hard_state();
        let entries = Vec::from_iter(ready.entries().iter().map(decode));
        let last = entries.last().expect("an entry was proposed").id;
        persist(Ballot { term: state.term, vote: state.vote }, entries)?;
        self.raft.store().wl().append(ready.entries()).expect("entries are consecutive");

        let committed = self.raft.advance(ready).take_committed_entries();
        assert_eq!(committed.last().map(|entry| entry.index), Some(last.index));
        self.raft.advance_apply();
        // No follower will ask for them.
        forget_through(self.raft.store(), self.raft.raft.id, last);
        self.last = last;
        Ok(committed.iter().flat_map(|entry| decode(entry).records).collect())
    }
}

fn forget_through(storage: &MemStorage, voter: u64, last: EntryId) {
    let mut snapshot = eraftpb::Snapshot::default();
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (last.index, last.term);
    metadata.mut_conf_state().voters = vec![voter];
    storage.wl().apply_snapshot(snapshot).expect("the log only moves forward");
}

fn decode(entry: &eraftpb::Entry) -> Entry {
    let records = match &entry.data[..] {
        // A new leader's first entry.
        [] => Vec::new(),
        data => postcard::from_bytes(data).expect("this node encoded the entry"),
    };
    Entry { id: EntryId { index: entry.index, term: entry.term }, records }
}
