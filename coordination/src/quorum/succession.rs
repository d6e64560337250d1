//! How a recovered quorum takes the place of a lost one.
//!
//! It has a new charter, so the two heed none of each other's terms, votes or entries. Its name is
//! the old one and the entry at which that log was left. A member of the old quorum goes over to it
//! only if its own log ends no later, and so holds nothing committed that the new one lacks.

use std::time::Duration;

use corelog_wire::peer::{Charter, EntryId, Member};
use corelog_wire::{DirectoryId, NodeId};

use super::Consensus;
use super::membership::are_valid;
use super::outbox::Event;

/// The founder's directory tells apart two survivors that were both recovered, from equal logs.
pub(crate) fn successor(charter: &Charter, last: EntryId, founder: Member) -> Charter {
    let (EntryId { index, term }, DirectoryId(directory)) = (last, founder.directory);
    let cluster = format!("{}+{term}.{index}.{directory:x}", charter.cluster);
    Charter { cluster, founders: vec![founder] }
}

/// The term and index at which the log of `earlier` was left, if recoveries led on to `later`.
pub(super) fn left_at(earlier: &Charter, later: &Charter) -> Option<(u64, u64)> {
    let mut parts = later.cluster.strip_prefix(&earlier.cluster)?.strip_prefix('+')?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

impl Consensus {
    /// Whether to drop the log and take `charter` now, which `node` has. A member that never can
    /// halts, so that it helps to elect no second controller.
    pub(super) fn gives_way(&mut self, now: Duration, node: NodeId, charter: &Charter) -> bool {
        self.now = now;
        let Some((term, index)) = left_at(self.charter(), charter) else { return false };
        // One stray node must not stop a cluster that works. Its controller gets the time to reach a
        // node that starts, which is less than an election takes.
        let is_starting = now < self.opened_at + self.seat.election / 2;
        if is_starting || self.leader().is_some() || !are_valid(&charter.founders) {
            return false;
        }
        let own = self.raw.store().stored.last();
        let reason = if (own.term, own.index) > (term, index) {
            format!(
                "Node {node} has a quorum that was recovered at term {term}, index {index}. This \
                 node's metadata is ahead of that, at term {}, index {}, so it may have topics and \
                 records that the recovered cluster lacks. Keep its data directory. If the quorum \
                 was not lost, stop node {node} and start this one again. Otherwise see \
                 \"Recovering a quorum\" in the manual.",
                own.term, own.index
            )
        } else if charter.founders.iter().any(|it| it.directory == self.seat.directory) {
            "This data directory is a copy from before its quorum was recovered. Start this node \
             with the recovered directory, or with an empty one."
                .into()
        } else if self.has_known_leader {
            // It may have published metadata, and that never goes back.
            format!("Node {node} has a recovered quorum. Start this node again, and it joins.")
        } else {
            // Nothing that waits for a write may leave under the new charter.
            return self.outbox.unsynced() == 0;
        };
        self.outbox.events.push_back(Event::Refused(reason));
        false
    }
}
