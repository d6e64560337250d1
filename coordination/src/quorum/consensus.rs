//! One member's Raft: its elections, its log, and the entries that it applies.
//!
//! `raft` is never ticked. Its timers are deadlines here, so they are seeded and need no polling.
//! An entry is applied once it is committed, even if this member's own copy is not yet durable.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use corelog_wire::DirectoryId;
use corelog_wire::peer::{Charter, Identity, Member, QuorumMessage, RaftMessage};
use fastrand::Rng;
use raft::eraftpb::{Message, MessageType};
use raft::{RawNode, StateRole};

use super::discovery::Discovery;
use super::leadership::Leadership;
use super::log::Log;
use super::outbox::{After, Event, Outbox};
use super::snapshots::Download;
use super::{Ballot, LogEntry, Seat, Snapshot, Stored, Write, translate};
use crate::guard::Guard;
use crate::limits::{MAX_APPENDS_IN_FLIGHT, MAX_UNSYNCED_WRITES, METADATA_CHUNK_BYTES};

pub(crate) struct Consensus {
    pub(super) seat: Seat,
    pub(super) raw: RawNode<Log>,
    pub(super) outbox: Outbox,
    pub(super) now: Duration,
    /// As of `applied`.
    pub(super) members: Vec<Member>,
    pub(super) applied: u64,
    /// What the applied entries since the snapshot take.
    pub(super) applied_bytes: usize,
    pub(super) leadership: Option<Leadership>,
    pub(super) discovery: Discovery,
    pub(super) download: Option<Download>,
    /// The leader, as of when it was last heard from.
    pub(super) heard: Option<(Identity, Duration)>,
    /// Whether it has followed a leader since the start, or been one.
    pub(super) has_known_leader: bool,
    pub(super) opened_at: Duration,
    /// The numbers of a write, and of `raft`'s last batch of work that is durable with it.
    unsynced: VecDeque<(u64, u64)>,
    election_at: Duration,
    /// How often this member has stood since it last knew a leader.
    campaigns: u32,
    random: Rng,
}

impl Consensus {
    pub(super) fn open(seat: Seat, stored: Stored, mut outbox: Outbox, now: Duration) -> Consensus {
        let Snapshot { last, members, data } = stored.snapshot.clone();
        outbox.events.push_back(Event::Restore(data));
        let config = raft::Config {
            id: seat.directory.0,
            applied: last.index,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: METADATA_CHUNK_BYTES as u64,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            ..Default::default()
        };
        let log = Log { stored, needs_snapshot: false.into() };
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut consensus = Consensus {
            raw: RawNode::new(&config, log, &logger).expect("the configuration is valid"),
            outbox,
            now,
            members,
            applied: last.index,
            applied_bytes: 0,
            leadership: None,
            discovery: Discovery::default(),
            download: None,
            heard: None,
            has_known_leader: false,
            opened_at: now,
            unsynced: VecDeque::new(),
            election_at: now,
            campaigns: 0,
            random: Rng::with_seed(seat.seed),
            seat,
        };
        consensus.flush();
        consensus.postpone_election();
        consensus
    }

    pub fn charter(&self) -> &Charter {
        self.raw.store().stored.charter.as_ref().expect("a member has a charter")
    }

    pub fn term(&self) -> u64 {
        self.raw.raft.term
    }

    /// The index of the last entry whose event has been given.
    pub fn applied(&self) -> u64 {
        self.applied
    }

    pub fn member(&self, directory: DirectoryId) -> Option<&Member> {
        self.members.iter().find(|member| member.directory == directory)
    }

    pub fn is_own_cluster(&self, from: &Identity) -> bool {
        from.cluster.as_ref() == Some(&self.charter().cluster)
    }

    pub fn persisted(&mut self, now: Duration, number: u64) {
        self.now = now;
        let was_waiting = !self.outbox.is_ballot_durable();
        self.outbox.persisted(number);
        if was_waiting && self.outbox.is_ballot_durable() {
            // Only now does the request for votes, or the vote, leave.
            self.postpone_election();
        }
        self.flush();
    }

    pub(super) fn receive(&mut self, now: Duration, from: &Identity, message: QuorumMessage) {
        self.now = now;
        self.notice(from, &message);
        if !self.is_own_cluster(from) {
            return;
        }
        match message {
            QuorumMessage::Join { address, listed } => self.on_join(from, address, listed),
            QuorumMessage::Refused { directory, reason } if directory == self.seat.directory => {
                self.outbox.events.push_back(Event::Refused(reason));
            }
            QuorumMessage::Raft { to, term, message }
                if (to == self.seat.directory || !Guard::RaftAsOwnDirectory.holds())
                    && translate::is_count(term)
                    && self.outbox.unsynced() < MAX_UNSYNCED_WRITES =>
            {
                self.on_raft(from, term, message);
            }
            _ => {}
        }
    }

    fn on_raft(&mut self, from: &Identity, term: u64, message: RaftMessage) {
        let is_current = term == self.term();
        match message {
            RaftMessage::SnapshotChunk(chunk) => {
                if is_current && self.raw.raft.leader_id == from.directory.0 {
                    self.on_chunk(from, chunk);
                }
                return;
            }
            RaftMessage::SnapshotReceived { index, bytes } if is_current => {
                self.on_chunk_received(from.directory, index, bytes);
            }
            RaftMessage::Pong { round } if is_current => self.on_pong(from.directory, round),
            // These can make a leader, and `raft` panics if that one's log is not durable.
            RaftMessage::Vote { .. } | RaftMessage::TakeOver if self.outbox.unsynced() > 0 => {
                return;
            }
            _ => {}
        }
        if let Some(message) = translate::inbound(term, message, self.last_index()) {
            self.step(from, message, None);
        }
    }

    /// `snapshot` is the one that the message announces.
    pub(super) fn step(&mut self, from: &Identity, message: Message, snapshot: Option<Snapshot>) {
        use MessageType::{MsgAppend, MsgHeartbeat, MsgSnapshot};
        let (term, kind) = (message.term, message.msg_type);
        // While a leader is heard from, `raft` ignores those who stand against it. It judges that
        // by this counter, and clears the counter whenever the election is to be put off.
        let is_led = self.leadership.is_some()
            || self.heard.as_ref().is_some_and(|(_, at)| self.now < *at + self.seat.election);
        let raft = &mut self.raw.raft;
        raft.election_elapsed = if is_led { 1 } else { raft.election_timeout() };
        // It fails only for an answer from a stranger.
        let _ = self.raw.step(Message { from: from.directory.0, ..message });

        let is_leader = term == self.term() && self.raw.raft.leader_id == from.directory.0;
        if is_leader && matches!(kind, MsgAppend | MsgHeartbeat | MsgSnapshot) {
            (self.heard, self.campaigns) = (Some((from.clone(), self.now)), 0);
            self.has_known_leader = true;
        }
        if self.raw.raft.election_elapsed == 0 {
            self.postpone_election();
        }
        self.flush_with(snapshot);
    }

    pub(super) fn advance(&mut self, now: Duration) {
        self.now = now;
        if self.may_stand() && now >= self.election_at {
            self.campaigns = self.campaigns.saturating_add(1);
            self.postpone_election();
            self.raw.campaign().expect("a voter can stand");
            self.flush();
        }
        self.lead();
        self.look_around();
    }

    pub(super) fn next_deadline(&self) -> Duration {
        let election = self.may_stand().then_some(self.election_at);
        let ping = self.leadership.as_ref().map(|leadership| leadership.next_ping);
        election.or(ping).unwrap_or(Duration::MAX).min(self.discovery.next_probe)
    }

    fn may_stand(&self) -> bool {
        self.leadership.is_none() && self.raw.raft.promotable() && self.outbox.unsynced() == 0
    }

    fn postpone_election(&mut self) {
        let election = self.seat.election.as_micros() as u64;
        let micros = if self.voters().all(|voter| voter.directory == self.seat.directory) {
            // Not at once, so that a deadline always lies ahead.
            1
        } else if self.campaigns == 1 {
            // A split vote is settled soon. Later attempts leave slow disks their time.
            self.random.u64(election / 4..=election / 2)
        } else {
            self.random.u64(election..=election * 3 / 2)
        };
        self.election_at = self.now + Duration::from_micros(micros);
    }

    pub(super) fn step_down(&mut self) {
        let term = self.term();
        self.raw.raft.become_follower(term, raft::INVALID_ID);
        self.postpone_election();
    }

    pub(super) fn last_index(&self) -> u64 {
        self.raw.raft.raft_log.last_index()
    }

    /// Turns all that `raft` has to do into events. It follows every call that changes `raft`.
    pub(super) fn flush(&mut self) {
        self.flush_with(None);
    }

    fn flush_with(&mut self, mut snapshot: Option<Snapshot>) {
        loop {
            self.follow_role();
            if self.raw.has_ready() {
                self.take_ready(snapshot.take());
            } else if let Some(&(write, ready)) = self.unsynced.front()
                && write <= self.outbox.durable
            {
                self.unsynced.pop_front();
                self.raw.on_persist_ready(ready);
            } else if self.applied < self.raw.raft.raft_log.committed {
                self.apply_next();
            } else {
                break;
            }
        }
        let log = &self.raw.raft.raft_log;
        let applied = self.applied.min(log.persisted);
        if applied > log.applied {
            self.raw.advance_apply_to(applied);
        }
    }

    fn follow_role(&mut self) {
        let leads = self.raw.raft.state == StateRole::Leader;
        let term = self.term();
        self.leadership.take_if(|leadership| !leads || leadership.term != term);
        if leads && self.leadership.is_none() {
            (self.heard, self.campaigns, self.download) = (None, 0, None);
            self.has_known_leader = true;
            self.leadership = Some(Leadership::new(term, self.now));
            self.track_members();
        }
    }

    fn take_ready(&mut self, snapshot: Option<Snapshot>) {
        let mut ready = self.raw.ready();
        let snapshot = snapshot.filter(|_| ready.snapshot().get_metadata().index != 0);
        if let Some(Snapshot { last, members, data }) = snapshot.clone() {
            (self.applied, self.applied_bytes, self.members) = (last.index, 0, members);
            self.outbox.events.push_back(Event::Restore(data));
        }
        // The commit index alone is worth no write. It goes with each one, so a member that holds
        // two changes of members always knows that the first is committed.
        if ready.must_sync() {
            self.persist(snapshot, ready.entries().iter().map(translate::log_entry).collect());
        }
        let mut messages = ready.take_messages();
        messages.extend(ready.take_persisted_messages());
        // `raft` walks its members in the order of a hash table.
        messages.sort_by_key(|message| message.to);
        self.unsynced.retain(|(write, _)| *write != self.outbox.issued);
        self.unsynced.push_back((self.outbox.issued, ready.number()));
        self.raw.advance_append_async(ready);

        let round = self.leadership.as_ref().map_or(0, |leadership| leadership.round);
        for message in messages {
            let to = DirectoryId(message.to);
            if message.msg_type == MessageType::MsgSnapshot {
                self.begin_upload(to);
            } else if let Some(translated) = translate::outbound(&message, round) {
                self.send_raft(to, message.term, translated);
            }
        }
    }

    pub(super) fn persist(&mut self, snapshot: Option<Snapshot>, entries: Vec<LogEntry>) {
        let state = self.raw.raft.hard_state();
        let ballot = Ballot { term: state.term, vote: state.vote, committed: state.commit };
        let write = Write { charter: None, ballot, snapshot, entries };
        self.outbox.persist(&mut self.raw.mut_store().stored, write);
    }

    pub(super) fn send_raft(&mut self, to: DirectoryId, term: u64, message: RaftMessage) {
        let after = match message {
            RaftMessage::Appended { .. } | RaftMessage::RequestVote { .. } => After::EveryWrite,
            _ => After::Ballot,
        };
        if let Some((node, address)) = self.contact(to) {
            self.outbox.send(after, node, &address, QuorumMessage::Raft { to, term, message });
        }
    }

    fn apply_next(&mut self) {
        let entry = self.raw.store().after(self.applied)[0].clone();
        self.applied = entry.id.index;
        self.applied_bytes += entry.bytes();
        match entry.members {
            Some(members) => self.apply_members(members),
            None if entry.data.is_empty() => {}
            None => self.outbox.events.push_back(Event::Apply(entry.data)),
        }
    }

    /// Returns the entry's index. Only while `may_propose`.
    pub fn propose(&mut self, data: Vec<u8>) -> u64 {
        self.raw.propose(Vec::new(), data).expect("the leader takes proposals");
        self.flush();
        self.last_index()
    }

    /// Whether `trim` is due. The log is trimmed only where it is durable.
    pub fn wants_snapshot(&self) -> bool {
        let log = self.raw.store();
        let is_long =
            self.applied_bytes >= self.seat.trim_bytes.max(log.stored.snapshot.data.len());
        (is_long || log.needs_snapshot.get())
            && self.applied > log.base().index
            && self.applied == self.raw.raft.raft_log.applied
    }

    /// Replaces the applied entries with `data`, the state that they add up to.
    pub fn trim(&mut self, data: Bytes) {
        let log = self.raw.store();
        log.needs_snapshot.set(false);
        let (last, rest) = (log.after(self.applied - 1)[0].id, log.after(self.applied).to_vec());
        self.applied_bytes = 0;
        self.persist(Some(Snapshot { last, members: self.members.clone(), data }), rest);
    }
}
