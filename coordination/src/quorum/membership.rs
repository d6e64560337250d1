//! Who is a member, and who votes. One entry changes at most one voter, and one is open at a time.
//!
//! A directory joins as a learner. It is a nominee if it was started empty as a listed voter, or
//! if its former self votes. A nominee that has registered and caught up first has that former self
//! removed, and then becomes a voter.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corelog_wire::peer::{Identity, Member, QuorumMessage, Role};
use corelog_wire::{DirectoryId, NodeId};
use kafka_protocol::ResponseError::{InvalidRequest, NotController, VoterNotFound};
use raft::StateRole;
use raft::eraftpb::{ConfChange, ConfChangeType};
use serde::{Deserialize, Serialize};

use super::outbox::After;
use super::{Consensus, translate};
use crate::limits::{MAX_MEMBERS, MAX_NODE_STRING_BYTES, MAX_VOTERS};
use crate::metadata::Refusal;

/// To replace a voter with another node, add that one and then remove the voter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VoterChange {
    /// The node must be running. It votes once it has caught up, which may be after the answer.
    Add(NodeId),
    /// The node stays a broker.
    Remove(NodeId),
}

/// A directory's wish for a node id that another directory has.
pub(super) struct Claim {
    /// Whoever answers this round was alive at the same time as the claimant.
    round: u64,
    since: Duration,
    pub repeated_at: Duration,
}

/// Whether `raft` can work with them.
pub(super) fn are_valid(members: &[Member]) -> bool {
    let directories = BTreeSet::from_iter(members.iter().map(|member| member.directory.0));
    directories.len() == members.len()
        && members.len() <= MAX_MEMBERS
        && !directories.contains(&raft::INVALID_ID)
        && members.iter().any(|member| member.role == Role::Voter)
}

impl Consensus {
    pub(super) fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role == Role::Voter)
    }

    pub fn may_change_members(&self) -> bool {
        self.may_propose() && !self.raw.raft.has_pending_conf()
    }

    pub(super) fn on_join(&mut self, from: &Identity, address: String, listed: bool) {
        if !self.may_change_members() {
            return;
        }
        let Identity { node, directory, .. } = *from;
        match self.admit(node, directory, &address, listed) {
            Ok(Some(members)) => _ = self.propose_members(&members),
            Ok(None) => {}
            Err(reason) => {
                let refusal = QuorumMessage::Refused { directory, reason };
                self.outbox.send(After::Ballot, node, &address, refusal);
            }
        }
    }

    /// The members with this one among them, if that is a change and can be made now.
    fn admit(
        &mut self,
        node: NodeId,
        directory: DirectoryId,
        address: &str,
        listed: bool,
    ) -> Result<Option<Vec<Member>>, String> {
        if address.len() > MAX_NODE_STRING_BYTES {
            return Err(format!("A peer address may have at most {MAX_NODE_STRING_BYTES} bytes."));
        }
        if let Some(known) = self.member(directory) {
            if known.node != node {
                return Err(format!(
                    "This data directory is that of node {}, or a copy of it. Start node {node} \
                     with an empty one.",
                    known.node
                ));
            }
            return Ok(self.with_address(directory, address));
        }
        if !self.is_id_free(node, directory)? {
            return Ok(None);
        }
        let mut members = self.members.clone();
        let inherits = members.iter().any(|it| it.node == node && it.role != Role::Learner);
        members.retain(|member| member.node != node || member.role == Role::Voter);
        if members.len() >= MAX_MEMBERS {
            return Err(format!("The cluster has {MAX_MEMBERS} members. Remove a node first."));
        }
        let role = if listed || inherits { Role::Nominee } else { Role::Learner };
        members.push(Member { node, directory, address: address.to_owned(), role });
        Ok(Some(members))
    }

    /// A wiped node and a second node with the same id look alike at first. The id is refused only
    /// on proof that both directories are alive, and given only once the other has stayed silent.
    fn is_id_free(&mut self, node: NodeId, claimant: DirectoryId) -> Result<bool, String> {
        let (now, round) = (self.now, self.next_round());
        let mut holders = self.members.iter().filter(|member| member.node == node).peekable();
        let (Some(_), Some(leadership)) = (holders.peek(), &mut self.leadership) else {
            return Ok(true);
        };
        if leadership.claims.len() >= MAX_MEMBERS && !leadership.claims.contains_key(&claimant) {
            return Ok(false);
        }
        let new = Claim { round, since: now, repeated_at: now };
        let claim = leadership.claims.entry(claimant).or_insert(new);
        claim.repeated_at = now;
        // The one member that is no peer is the leader.
        let is_alive = |holder: &&Member| {
            leadership.peers.get(&holder.directory).is_none_or(|peer| peer.round >= claim.round)
        };
        match holders.find(is_alive) {
            Some(holder) => Err(format!(
                "Node id {node} is in use by the running node at {}, which has another data \
                 directory. Start this node with an id of its own and an empty data directory.",
                holder.address
            )),
            None => Ok(now >= claim.since + self.seat.absence),
        }
    }

    /// Makes the next change that is due, if any. `is_registered` asks the metadata.
    pub fn tend_members(&mut self, is_registered: impl Fn(&Member) -> bool) {
        if !self.may_change_members() {
            return;
        }
        let others = || self.members.iter().filter(|member| member.role != Role::Voter);
        let stray = || others().find(|member| !is_registered(member) && self.is_stray(member));
        let nominees = others().filter(|it| it.role == Role::Nominee && is_registered(it));
        let change = (self.with_address(self.seat.directory, &self.seat.address))
            .or_else(|| stray().map(|member| self.without(member.directory)))
            .or_else(|| nominees.filter_map(|nominee| self.promote(nominee)).next());
        if let Some(members) = change {
            self.propose_members(&members);
        }
    }

    /// Whether it is gone, or its id's earlier holder is back. If it runs, it asks to join again.
    fn is_stray(&self, member: &Member) -> bool {
        let is_rival = |it: &Member| it.node == member.node && it.directory != member.directory;
        self.peer(member.directory).is_some_and(|it| self.now >= it.heard_at + self.seat.absence)
            || self.members.iter().any(|it| is_rival(it) && self.is_live(it.directory))
    }

    fn promote(&self, nominee: &Member) -> Option<Vec<Member>> {
        let caught_up_at = self.peer(nominee.directory)?.caught_up_at?;
        let members = match self.voters().find(|voter| voter.node == nominee.node) {
            _ if self.now >= caught_up_at + self.seat.election => return None,
            Some(former) if former.directory == self.seat.directory => return None,
            Some(former) => self.without(former.directory),
            None if self.voters().count() >= MAX_VOTERS => return None,
            None => self.with_role(nominee.node, Role::Voter),
        };
        self.could_decide(&members).then_some(members)
    }

    /// Returns the index at which the change is done, or `None` if there is nothing to change. Only
    /// while `may_change_members`.
    pub fn change_voters(&mut self, change: VoterChange) -> Result<Option<u64>, Refusal> {
        let (VoterChange::Add(node) | VoterChange::Remove(node)) = change;
        let known = Vec::from_iter(self.members.iter().filter(|member| member.node == node));
        let is_learner = known.iter().all(|member| member.role == Role::Learner);
        let seats = self.members.iter().filter(|member| member.role != Role::Learner).count();
        let invalid = |message: String| Err(Refusal::new(InvalidRequest, message));
        let members = match change {
            _ if known.is_empty() => {
                let message = format!("Node {node} has not joined the cluster.");
                return Err(Refusal::new(VoterNotFound, message));
            }
            VoterChange::Add(_) if !is_learner => return Ok(None),
            VoterChange::Remove(_) if is_learner => return Ok(None),
            VoterChange::Add(_) if seats >= MAX_VOTERS => {
                return invalid(format!("A cluster may have at most {MAX_VOTERS} voters."));
            }
            VoterChange::Add(_) if !self.is_live(known[0].directory) => {
                return invalid(format!("Node {node} does not answer. Start it first."));
            }
            VoterChange::Add(_) => self.with_role(node, Role::Nominee),
            VoterChange::Remove(_) => self.with_role(node, Role::Learner),
        };
        if !self.could_decide(&members) {
            return invalid(format!(
                "Without node {node}, too few voters would be running to make a majority."
            ));
        }
        if node == self.seat.node {
            self.hand_over(|_| true);
            let message = format!("Node {node} is handing over the controller's role. Ask again.");
            return Err(Refusal::new(NotController, message));
        }
        Ok(Some(self.propose_members(&members)))
    }

    fn could_decide(&self, members: &[Member]) -> bool {
        let voters = || members.iter().filter(|member| member.role == Role::Voter);
        2 * voters().filter(|voter| self.is_live(voter.directory)).count() > voters().count()
    }

    fn without(&self, directory: DirectoryId) -> Vec<Member> {
        self.members.iter().filter(|member| member.directory != directory).cloned().collect()
    }

    fn with_role(&self, node: NodeId, role: Role) -> Vec<Member> {
        let mut members = self.members.clone();
        members.iter_mut().filter(|it| it.node == node).for_each(|member| member.role = role);
        members
    }

    fn with_address(&self, directory: DirectoryId, address: &str) -> Option<Vec<Member>> {
        let has_moved = |it: &Member| it.directory == directory && it.address != address;
        let moved = self.members.iter().position(has_moved)?;
        let mut members = self.members.clone();
        members[moved].address = address.to_owned();
        Some(members)
    }

    fn propose_members(&mut self, members: &[Member]) -> u64 {
        assert!(are_valid(members), "no quorum can be made of {members:?}");
        let context = translate::encode_members(members);
        self.raw.propose_conf_change(context, ConfChange::default()).expect("this node leads");
        self.flush();
        self.last_index()
    }

    pub(super) fn apply_members(&mut self, members: Vec<Member>) {
        let votes = |members: &[Member]| {
            BTreeMap::from_iter(members.iter().map(|it| (it.directory.0, it.role == Role::Voter)))
        };
        let (old, new) = (votes(&self.members), votes(&members));
        // A leader never proposes its own removal, but may inherit it. `raft` would go on leading.
        let is_voter = new.get(&self.seat.directory.0) == Some(&true);
        if !is_voter && self.raw.raft.state != StateRole::Follower {
            self.step_down();
            self.leadership = None;
        }
        let changed = || new.iter().filter(|(id, votes)| old.get(id) != Some(votes));
        let voters = changed().filter(|it| *it.1).map(|it| (it.0, ConfChangeType::AddNode));
        let rest = changed().filter(|it| !*it.1).map(|it| (it.0, ConfChangeType::AddLearnerNode));
        let gone = old.keys().filter(|id| !new.contains_key(id));
        let gone = gone.map(|id| (id, ConfChangeType::RemoveNode));
        for (&node_id, change_type) in voters.chain(rest).chain(gone) {
            let change = ConfChange { change_type, node_id, ..Default::default() };
            self.raw.apply_conf_change(&change).expect("a voter is left after every step");
        }
        self.members = members;
        self.track_members();
    }
}
