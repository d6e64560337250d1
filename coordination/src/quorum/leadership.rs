//! What a leader knows of its members, and its rounds of pings.
//!
//! A round is confirmed once a majority of voters has answered it. No other leader had been elected
//! when that round began. Leases, fencing and the leader's own resignation all rest on this.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use corelog_wire::peer::{Member, Role};
use corelog_wire::{DirectoryId, NodeId};
use serde::{Deserialize, Serialize};

use super::Consensus;
use super::membership::Claim;
use super::snapshots::Upload;
use crate::guard::Guard;

/// What DescribeQuorum answers. Times are by the controller's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuorumStatus {
    pub leader: NodeId,
    pub term: u64,
    pub committed: u64,
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub member: Member,
    /// How far its log is known to be durable and equal to the leader's.
    pub matched: u64,
    pub heard_at: Option<Duration>,
    /// It holds all that was committed at this time.
    pub caught_up_at: Option<Duration>,
}

/// A round of pings, and when it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Round {
    pub number: u64,
    pub began: Duration,
}

pub(super) struct Leadership {
    pub term: u64,
    pub round: u64,
    pub next_ping: Duration,
    pub peers: BTreeMap<DirectoryId, Peer>,
    pub claims: BTreeMap<DirectoryId, Claim>,
    last_ping: Duration,
    unconfirmed: VecDeque<Round>,
    confirmed: Round,
    handover_until: Option<Duration>,
}

pub(super) struct Peer {
    /// The latest that it answered, or 0.
    pub round: u64,
    /// When it last answered, or else when the leader began to ask.
    pub heard_at: Duration,
    pub caught_up_at: Option<Duration>,
    pub upload: Option<Upload>,
    /// The commit index that it is to reach next, and when that was the commit index.
    target: (u64, Duration),
}

impl Leadership {
    pub fn new(term: u64, now: Duration) -> Leadership {
        Leadership {
            term,
            round: 0,
            next_ping: now,
            peers: BTreeMap::new(),
            claims: BTreeMap::new(),
            last_ping: now,
            unconfirmed: VecDeque::new(),
            confirmed: Round { number: 0, began: now },
            handover_until: None,
        }
    }
}

impl Consensus {
    /// Whether this member leads, and has applied every entry of earlier terms.
    pub fn is_in_office(&self) -> bool {
        let applied_term = self.raw.raft.raft_log.term(self.applied);
        self.leadership.is_some()
            && (applied_term == Ok(self.term()) || !Guard::DecideAfterEarlierTerms.holds())
    }

    pub fn may_propose(&self) -> bool {
        self.is_in_office() && self.raw.raft.lead_transferee.is_none()
    }

    pub fn confirmed(&self) -> Option<Round> {
        self.leadership.as_ref().map(|leadership| leadership.confirmed)
    }

    /// The first round that begins after this call.
    pub fn next_round(&self) -> u64 {
        self.leadership.as_ref().map_or(0, |leadership| leadership.round) + 1
    }

    /// Begins the next round early, for somebody who waits for it.
    pub fn hurry(&mut self) {
        if let Some(leadership) = &mut self.leadership {
            let soon = self.now + Duration::from_micros(1);
            let earliest = soon.max(leadership.last_ping + self.seat.ping / 10);
            leadership.next_ping = leadership.next_ping.min(earliest);
        }
    }

    /// Asks a voter to take over, one that is `preferred` if possible. Returns whether there is any.
    pub fn hand_over(&mut self, preferred: impl Fn(NodeId) -> bool) -> bool {
        let others = self.voters().filter(|voter| voter.directory != self.seat.directory);
        let successor = others
            .filter(|voter| self.is_live(voter.directory))
            .max_by_key(|voter| (preferred(voter.node), self.matched(voter.directory)))
            .map(|voter| voter.directory);
        let (Some(successor), Some(leadership)) = (successor, &mut self.leadership) else {
            return false;
        };
        if leadership.handover_until.is_none() {
            leadership.handover_until = Some(self.now + self.seat.election);
            self.raw.transfer_leader(successor.0);
            self.flush();
        }
        true
    }

    pub fn status(&self) -> Option<QuorumStatus> {
        let leadership = self.leadership.as_ref()?;
        let members = self.members.iter().map(|member| {
            let (heard_at, caught_up_at) = match leadership.peers.get(&member.directory) {
                Some(peer) => ((peer.round > 0).then_some(peer.heard_at), peer.caught_up_at),
                None => (Some(self.now), Some(self.now)),
            };
            let matched = self.matched(member.directory);
            MemberStatus { member: member.clone(), matched, heard_at, caught_up_at }
        });
        let (leader, committed) = (self.seat.node, self.raw.raft.raft_log.committed);
        Some(QuorumStatus { leader, term: self.term(), committed, members: members.collect() })
    }

    pub(super) fn lead(&mut self) {
        let now = self.now;
        let Some(leadership) = self.leadership.as_mut().filter(|it| now >= it.next_ping) else {
            return;
        };
        leadership.round += 1;
        (leadership.last_ping, leadership.next_ping) = (now, now + self.seat.ping);
        leadership.unconfirmed.push_back(Round { number: leadership.round, began: now });
        leadership.claims.retain(|_, claim| now < claim.repeated_at + self.seat.absence);
        if leadership.handover_until.take_if(|until| now >= *until).is_some() {
            self.raw.raft.abort_leader_transfer();
        }
        // Counted from a ping that went unanswered, so that a pause of its own deposes no leader.
        if leadership.unconfirmed[0].began + self.seat.election * 3 / 2 < now
            && leadership.unconfirmed.len() > 2
        {
            self.step_down();
        } else {
            self.raw.ping();
            self.count_pongs();
            self.tend_uploads();
        }
        self.flush();
    }

    pub(super) fn on_pong(&mut self, from: DirectoryId, round: u64) {
        let (matched, committed) = (self.matched(from), self.raw.raft.raft_log.committed);
        let Some(leadership) = self.leadership.as_mut().filter(|it| round <= it.round) else {
            return;
        };
        let Some(peer) = leadership.peers.get_mut(&from).filter(|peer| round > peer.round) else {
            return;
        };
        (peer.round, peer.heard_at) = (round, self.now);
        if matched >= peer.target.0 {
            peer.caught_up_at = Some(if matched >= committed { self.now } else { peer.target.1 });
            peer.target = (committed, self.now);
        }
        if self.raw.raft.prs().conf().voters().contains(from.0) {
            self.count_pongs();
        }
    }

    fn count_pongs(&mut self) {
        let Some(leadership) = &mut self.leadership else { return };
        let voters = self.members.iter().filter(|member| member.role == Role::Voter);
        let mut rounds = Vec::from_iter(voters.map(|voter| {
            leadership.peers.get(&voter.directory).map_or(leadership.round, |peer| peer.round)
        }));
        rounds.sort_unstable();
        let confirmed = rounds[(rounds.len() - 1) / 2];
        while let Some(&round) = leadership.unconfirmed.front()
            && round.number <= confirmed
        {
            leadership.confirmed = round;
            leadership.unconfirmed.pop_front();
        }
    }

    /// Gives the leader one `Peer` for every other member.
    pub(super) fn track_members(&mut self) {
        let Some(leadership) = &mut self.leadership else { return };
        let (now, last_index) = (self.now, self.raw.raft.raft_log.last_index());
        let mut known = std::mem::take(&mut leadership.peers);
        for member in self.members.iter().filter(|it| it.directory != self.seat.directory) {
            let target = (last_index, now);
            let new = Peer { round: 0, heard_at: now, caught_up_at: None, upload: None, target };
            let peer = known.remove(&member.directory).unwrap_or(new);
            leadership.peers.insert(member.directory, peer);
        }
    }

    pub(super) fn peer(&self, directory: DirectoryId) -> Option<&Peer> {
        self.leadership.as_ref()?.peers.get(&directory)
    }

    pub(super) fn is_live(&self, directory: DirectoryId) -> bool {
        let answers = |peer: &Peer| peer.round > 0 && self.now < peer.heard_at + self.seat.election;
        directory == self.seat.directory || self.peer(directory).is_some_and(answers)
    }

    fn matched(&self, directory: DirectoryId) -> u64 {
        self.raw.raft.prs().get(directory.0).map_or(0, |progress| progress.matched)
    }
}
