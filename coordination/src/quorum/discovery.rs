//! How a node with a charter finds the controller, learns addresses, and notices that it has been
//! started among the nodes of another cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corelog_wire::peer::{Charter, Identity, Member, QuorumMessage, Role};
use corelog_wire::{DirectoryId, NodeId};

use super::Consensus;
use super::outbox::{After, Event};
use super::succession::left_at;
use crate::limits::{MAX_MEMBERS, MAX_NODE_STRING_BYTES};

#[derive(Default)]
pub(super) struct Discovery {
    pub next_probe: Duration,
    /// Addresses from outside the log, which may be behind or unable to commit a change.
    contacts: BTreeMap<DirectoryId, (NodeId, String)>,
    /// The listed voters that belong to another cluster.
    foreign: BTreeSet<NodeId>,
    /// Whether any node of this cluster has been heard from since the start.
    is_at_home: bool,
}

impl Discovery {
    fn learn(&mut self, directory: DirectoryId, node: NodeId, address: &str) {
        if self.contacts.len() >= MAX_MEMBERS {
            // Whoever is cut off by this probes again.
            self.contacts.clear();
        }
        if address.len() <= MAX_NODE_STRING_BYTES {
            self.contacts.insert(directory, (node, address.to_owned()));
        }
    }
}

impl Consensus {
    /// The leader, if that is this node or it has been heard from lately.
    pub fn leader(&self) -> Option<Member> {
        if self.leadership.is_some() {
            return self.member(self.seat.directory).cloned();
        }
        let (leader, at) = self.heard.as_ref()?;
        let (node, address) = self.contact(leader.directory)?;
        (self.raw.raft.leader_id == leader.directory.0 && self.now < *at + self.seat.election)
            .then_some(Member { node, directory: leader.directory, address, role: Role::Voter })
    }

    pub fn contact(&self, directory: DirectoryId) -> Option<(NodeId, String)> {
        let member = || self.member(directory).map(|it| (it.node, it.address.clone()));
        self.discovery.contacts.get(&directory).cloned().or_else(member)
    }

    /// Takes what is of use here from a message of any cluster.
    pub(super) fn notice(&mut self, from: &Identity, message: &QuorumMessage) {
        let is_own = self.is_own_cluster(from);
        self.discovery.is_at_home |= is_own;
        match message {
            QuorumMessage::Probe { ticket, address } => {
                if is_own {
                    self.discovery.learn(from.directory, from.node, address);
                }
                let (charter, controller) = (self.charter().clone(), self.leader());
                let answer = QuorumMessage::Founded { ticket: *ticket, charter, controller };
                self.outbox.send(After::Ballot, from.node, address, answer);
            }
            QuorumMessage::Founded { charter, .. } if charter.cluster != self.charter().cluster => {
                self.on_foreign(from.node, charter);
            }
            QuorumMessage::Founded { controller: Some(controller), .. }
                if self.leader().is_none() && controller.directory != self.seat.directory =>
            {
                self.discovery.learn(controller.directory, controller.node, &controller.address);
                self.ask_to_join(controller);
            }
            _ => {}
        }
    }

    /// One stray node must not stop a cluster: a node gives up only if it has met nobody of its
    /// own, and so many listed voters are foreign that the rest are no majority.
    fn on_foreign(&mut self, node: NodeId, theirs: &Charter) {
        // A member of the quorum that this one was recovered from gives way itself.
        let is_of_lost_quorum = left_at(theirs, self.charter()).is_some();
        if self.discovery.is_at_home || is_of_lost_quorum || !self.seat.listed.contains_key(&node) {
            return;
        }
        self.discovery.foreign.insert(node);
        if 2 * self.discovery.foreign.len() >= self.seat.listed.len() {
            self.outbox.events.push_back(Event::Refused(format!(
                "This node's data directory belongs to cluster {}, but voter {node} at {} belongs \
                 to cluster {}. Correct the list of voters, or start this node with an empty \
                 data directory.",
                self.charter().cluster,
                self.seat.listed[&node],
                theirs.cluster,
            )));
        }
    }

    pub(super) fn look_around(&mut self) {
        if self.now < self.discovery.next_probe {
            return;
        }
        self.discovery.next_probe = self.now + self.seat.ping;
        let leader = self.leader();
        if let Some(leader) = &leader
            && self.leadership.is_none()
            && self.member(self.seat.directory).is_some_and(|me| me.address != self.seat.address)
        {
            self.ask_to_join(leader);
        }
        if leader.is_some() && self.discovery.is_at_home {
            return;
        }
        let listed = self.seat.listed.iter().map(|(node, address)| (*node, address.clone()));
        let voters = self.voters().filter_map(|voter| self.contact(voter.directory));
        for (node, address) in BTreeSet::from_iter(listed.chain(voters)) {
            if node != self.seat.node {
                let probe = QuorumMessage::Probe { ticket: 0, address: self.seat.address.clone() };
                self.outbox.send(After::Ballot, node, &address, probe);
            }
        }
    }

    fn ask_to_join(&mut self, leader: &Member) {
        // If the leader has forgotten a voter or a learner, it was removed. Its list is out of date.
        let is_new = self.member(self.seat.directory).is_none_or(|me| me.role == Role::Nominee);
        let listed = is_new && self.seat.listed.contains_key(&self.seat.node);
        let join = QuorumMessage::Join { address: self.seat.address.clone(), listed };
        self.outbox.send(After::Ballot, leader.node, &leader.address, join);
    }
}
