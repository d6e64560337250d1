//! A leader: it moves the high watermark, and asks the controller to change the in-sync set.
//!
//! Its log only grows during its epoch. Of all its proposals in one partition epoch the controller
//! grants at most one, and the high watermark is safe whichever that is.

use std::time::Duration;

use corelog_wire::peer::{
    Batches, InSyncChange, InSyncRefusal, InSyncRefused, Replication, Session,
};
use corelog_wire::{NodeId, Offset, PartitionEpoch};

use super::in_sync::Member;
use super::turn::Turn;
use super::{Action, Link, Stream};
use crate::guard::Guard;
use crate::limits::MAX_RETRY_DOUBLINGS;
use crate::metadata::{Node, Partition};

#[derive(Debug, Default)]
pub(super) struct Leader {
    /// Where the log ended when this epoch began. `None` until the log has settled.
    pub epoch_start: Option<Offset>,
    partition_epoch: PartitionEpoch,
    min_in_sync: u16,
    /// Every replica but this one.
    members: Vec<Member>,
    /// A proposal is on its way, and no other is made before this.
    proposing_until: Option<Duration>,
    /// The controller has refused a follower, and none is proposed before this.
    no_joins_until: Option<Duration>,
}

impl Leader {
    pub fn on_metadata<'a>(
        &mut self,
        turn: &Turn<'_>,
        partition: &Partition,
        nodes: impl Fn(NodeId) -> Option<&'a Node>,
    ) {
        if partition.epoch != self.partition_epoch {
            self.proposing_until = None;
            self.members.iter_mut().for_each(|member| member.proposed = None);
        }
        (self.partition_epoch, self.min_in_sync) = (partition.epoch, partition.min_in_sync);
        self.members.retain(|member| partition.replicas.contains(&member.feed.node));
        for &node in partition.replicas.iter().filter(|&&node| node != turn.local.node) {
            if self.member(node).is_none() {
                self.members.reserve_exact(1);
                self.members.push(Member::new(node));
            }
        }
        for member in &mut self.members {
            member.on_metadata(partition, nodes(member.feed.node));
        }
    }

    pub fn receive(
        &mut self,
        turn: &mut Turn<'_>,
        from: NodeId,
        session: Session,
        body: Replication,
    ) {
        // Until its epoch has begun the leader cannot judge a log. It invites everyone then.
        let has_begun = self.epoch_start.is_some();
        let Some(member) = self.member(from).filter(|_| has_begun) else { return };
        let is_of_earlier_life = Some(session.node_epoch) < member.node_epoch;
        member.feed.link = Link::Opened;
        match body {
            Replication::Subscribe { .. }
                if is_of_earlier_life && Guard::LatestSubscription.holds() => {}
            Replication::Subscribe { end, last_epoch, progress } => {
                let standing = member.standing();
                member.feed.on_subscribe(turn, standing, session, (end, last_epoch), progress);
            }
            Replication::Ack { received, progress } => {
                member.feed.on_ack(session, received, progress);
            }
            Replication::Invite | Replication::Diverged { .. } | Replication::Records(_) => {}
            // Repairs are the driver's.
            Replication::Wanted { .. } | Replication::Supplied { .. } => {}
        }
    }

    pub fn on_streamed(&mut self, turn: &mut Turn<'_>, stream: Stream, batches: Option<Batches>) {
        if let Some(member) = self.member(stream.to) {
            member.feed.on_streamed(turn, stream, batches);
        }
    }

    pub fn on_link(&mut self, peer: NodeId, link: Link) {
        if let Some(member) = self.member(peer) {
            member.feed.link = link;
        }
    }

    /// A copy of the request may still be granted, so its followers go on counting. The next
    /// proposal leaves them out: granted, it ends the partition epoch and with it every copy.
    pub fn on_in_sync_refused(&mut self, turn: &Turn<'_>, refused: &InSyncRefused) {
        let InSyncChange { partition, leader_epoch, partition_epoch, .. } = refused.change;
        let current = (turn.local.partition, turn.local.leader_epoch, self.partition_epoch);
        // After any other refusal, either the metadata is about to move on or a repeat is no use.
        if (partition, leader_epoch, partition_epoch) == current
            && refused.reason == InSyncRefusal::Ineligible
        {
            self.proposing_until = None;
            self.no_joins_until = Some(turn.after(turn.local.settings.retry));
            if !Guard::CountRefused.holds() {
                self.members.iter_mut().for_each(|member| member.proposed = None);
            }
        }
    }

    pub fn advance(&mut self, turn: &mut Turn<'_>) {
        // Synced too: after an unclean election, followers keep the high watermarks that they had
        // for as much as this log shares with theirs.
        let is_settled = turn.local.pending_cuts == 0
            && !turn.log.has_queued_appends
            && turn.log.durable_end == turn.log.end;
        if self.epoch_start.is_none() && (is_settled || !Guard::LeadSettledLog.holds()) {
            self.epoch_start = Some(turn.log.end);
            turn.act(Action::Leading(turn.local.leader_epoch));
        }
        let Some(epoch_start) = self.epoch_start else { return };
        for member in &mut self.members {
            member.measure_lag(turn, epoch_start);
        }
        // First, so that a follower which has reached the high watermark holds it there.
        self.propose(turn, epoch_start);
        self.move_marks(turn);
        for member in &mut self.members {
            let standing = member.standing();
            member.feed.advance(turn, standing);
        }
    }

    fn propose(&mut self, turn: &mut Turn<'_>, epoch_start: Offset) {
        self.no_joins_until.take_if(|until| *until <= turn.now);
        let (high_watermark, are_joins_open) =
            (turn.local.high_watermark, self.no_joins_until.is_none());
        let joins =
            |member: &Member| are_joins_open && member.may_join(high_watermark, epoch_start);
        let is_unsettled = |member: &Member| {
            if member.is_in_sync {
                member.is_lagging
            } else {
                member.proposed.is_some() || joins(member)
            }
        };
        if !self.members.iter().any(is_unsettled) {
            self.proposing_until = None;
            return;
        }
        if self.proposing_until.is_some_and(|until| turn.now < until) {
            return;
        }
        let mut in_sync = vec![(turn.local.node, None)];
        for member in &mut self.members {
            if member.is_in_sync && !member.is_lagging {
                in_sync.push((member.feed.node, None));
            } else if !member.is_in_sync && joins(member) {
                member.on_proposed();
                in_sync.push((member.feed.node, member.proposed));
            }
        }
        // The node's control machine repeats it sooner. This is for one that it has dropped.
        let patience = turn.local.settings.retry * (1 << MAX_RETRY_DOUBLINGS);
        self.proposing_until = Some(turn.after(patience));
        turn.act(Action::ProposeInSync(InSyncChange {
            partition: turn.local.partition,
            leader_epoch: turn.local.leader_epoch,
            partition_epoch: self.partition_epoch,
            in_sync,
        }));
    }

    fn move_marks(&self, turn: &mut Turn<'_>) {
        let log = turn.log;
        if self.has_enough_in_sync() || !Guard::HoldBelowMinInSync.holds() {
            let own = if Guard::LeaderCountsSynced.holds() { log.durable_end } else { log.end };
            let counted = self.members.iter().filter(|member| member.holds_high_watermark());
            let synced = counted.map(|member| member.feed.progress().synced);
            turn.raise_high_watermark(synced.fold(own, Offset::min));
        }
        // Those out of sync count too: they are the ones that have yet to see a tombstone.
        let clean_ends = self.members.iter().map(|member| member.feed.progress().clean_end);
        let floor = clean_ends.fold(log.clean_end, Offset::min);
        turn.raise_compaction_floor(if Guard::CompactionFloor.holds() { floor } else { log.end });
    }

    pub fn next_deadline(&self, max_lag: Duration) -> Option<Duration> {
        let of_members = self.members.iter().filter_map(|member| member.next_deadline(max_lag));
        of_members.chain(self.proposing_until).chain(self.no_joins_until).min()
    }

    /// By the metadata: a follower that is only proposed cannot be elected.
    pub fn has_enough_in_sync(&self) -> bool {
        1 + self.in_sync().count() >= usize::from(self.min_in_sync)
    }

    pub fn follower_starts(&self) -> impl Iterator<Item = Offset> {
        self.in_sync().map(|member| member.feed.progress().log_start)
    }

    pub fn synced_by(&self, node: NodeId) -> Option<Offset> {
        let member = self.members.iter().find(|member| member.feed.node == node)?;
        Some(member.feed.progress().synced).filter(|&synced| synced >= Offset(0))
    }

    fn in_sync(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_in_sync)
    }

    fn member(&mut self, node: NodeId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.feed.node == node)
    }
}
