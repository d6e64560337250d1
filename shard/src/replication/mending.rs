//! Has damaged segments mended from other replicas, one at a time, and supplies those that mend.
//!
//! Both ends are in one leader epoch, and a supplier gives only checked batches below its high
//! watermark, from a log that no unclean election can have left behind.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use corelog_coordination::replica::{LogView, Replica};
use corelog_wire::peer::{Batches, Replication, ReplicationMessage, Session};
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId};
use futures_lite::FutureExt;
use tokio::sync::oneshot;
use tracing::warn;

use super::{Replicas, Slot};
use crate::limits::{
    CONCURRENT_SUPPLIES, LOG_INTERVAL, MEND_BACKOFF, SUPPLY_WITHIN, UNCOMMITTED_DAMAGE_WAIT,
};
use crate::log::segment::batches;
use crate::store::{Sources, Supply, Unmended};

#[derive(Default)]
pub(super) struct Mending {
    /// The one request of this shard that awaits its answer.
    awaited: RefCell<Option<(Request, oneshot::Sender<Supply>)>>,
    requests: Cell<u64>,
    supplies: Cell<usize>,
}

#[derive(PartialEq)]
struct Request {
    to: NodeId,
    partition: PartitionId,
    session: Session,
    start: Offset,
}

/// A partition with damage that is not mended yet.
struct Case {
    next_try: Duration,
    backoff: Duration,
    next_warning: Duration,
    /// Since when this node has led with damage that its followers cannot get past.
    stuck_since: Option<Duration>,
}

impl Replicas {
    pub(super) async fn mend_for_ever(self: Rc<Self>) {
        let mut cases = BTreeMap::<PartitionId, Case>::new();
        loop {
            let next_try = cases.values().map(|case| case.next_try).min();
            let pause = async {
                match next_try {
                    Some(at) => self.store.scheduler().sleep(at.saturating_sub(self.now())).await,
                    None => std::future::pending().await,
                }
                BTreeSet::new()
            };
            let (found, now) = (self.store.findings().or(pause).await, self.now());
            for id in found {
                let (backoff, next_warning) = (MEND_BACKOFF.0, now + MEND_BACKOFF.1);
                cases.entry(id).or_insert(Case {
                    next_try: now,
                    backoff,
                    next_warning,
                    stuck_since: None,
                });
            }
            for (id, mut case) in std::mem::take(&mut cases) {
                if case.next_try > now || !self.try_mend(id, &mut case).await {
                    cases.insert(id, case);
                }
            }
        }
    }

    /// Returns whether the case is closed.
    async fn try_mend(&self, id: PartitionId, case: &mut Case) -> bool {
        let Some(slot) = self.slot(id).filter(|slot| !slot.is_sole.get()) else { return true };
        let Err(why) = self.store.mend(id, &Peers { replicas: self, slot: &slot }).await else {
            return true;
        };
        let now = self.now();
        match why {
            Unmended::Uncommitted(offset)
                if slot.leads.get().is_some() && self.has_successor(id) =>
            {
                if now - *case.stuck_since.get_or_insert(now) >= UNCOMMITTED_DAMAGE_WAIT {
                    self.store.give_up(id, offset);
                    return true;
                }
            }
            _ => case.stuck_since = None,
        }
        if now >= case.next_warning {
            warn!("partition {id} is damaged and cannot be mended yet: {why}");
            case.next_warning = now + LOG_INTERVAL;
        }
        (case.next_try, case.backoff) = (now + case.backoff, MEND_BACKOFF.1.min(2 * case.backoff));
        false
    }

    /// Whether another replica could be elected, and has every committed record.
    fn has_successor(&self, id: PartitionId) -> bool {
        let image = self.image.borrow();
        image.partition(id).is_some_and(|partition| {
            let others = partition.replicas.iter().filter(|&&node| node != self.config.node);
            others.copied().any(|node| partition.is_complete_on(node) && image.is_active(node))
        })
    }

    /// Takes a `Wanted` or a `Supplied`, and gives any other message back.
    pub(super) fn receive_repair(
        self: &Rc<Self>,
        slot: &Slot,
        from: NodeId,
        message: ReplicationMessage,
    ) -> Option<ReplicationMessage> {
        let ReplicationMessage { partition, leader_epoch, session, .. } = message;
        let is_current = slot.leader_epoch() == Some(leader_epoch);
        match message.body {
            Replication::Wanted { start, end } => {
                let supplies = &self.mending.supplies;
                let can_help = is_current
                    && supplies.get() < CONCURRENT_SUPPLIES
                    && self.is_in_line(partition);
                let reply = move |supply| ReplicationMessage {
                    partition,
                    leader_epoch,
                    session,
                    body: supplied(start, supply),
                };
                if !can_help {
                    self.outbox(from).push(reply(None));
                    return None;
                }
                supplies.set(supplies.get() + 1);
                let replicas = self.clone();
                self.spawn(async move {
                    let supply = replicas.store.supply(partition, start..end).await;
                    replicas.mending.supplies.set(replicas.mending.supplies.get() - 1);
                    replicas.outbox(from).push(reply(supply));
                });
            }
            Replication::Supplied { start, end, clean_end, batches } => {
                let request = Request { to: from, partition, session, start };
                let awaited = self.mending.awaited.borrow_mut().take_if(|(it, _)| *it == request);
                if let Some((_, answer)) = awaited.filter(|_| is_current && end != start) {
                    let bytes = batches.map_or(Vec::new(), |batches| batches.pieces.concat());
                    // Its time may have run out.
                    let _ = answer.send(Supply { end, clean_end, bytes });
                }
            }
            _ => return Some(message),
        }
        None
    }

    /// Whether what is committed here is also the leader's. After an unclean election it need not be.
    fn is_in_line(&self, id: PartitionId) -> bool {
        let last_epoch =
            self.store.with_log(id, |log| log.epochs().last().map(|&(epoch, _)| epoch));
        self.image.borrow().partition(id).is_some_and(|partition| {
            partition.in_sync.contains(&self.config.node)
                || partition.unclean_epoch <= last_epoch.flatten()
        })
    }
}

impl Slot {
    fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.replica.borrow().as_ref().map(Replica::leader_epoch)
    }
}

fn supplied(start: Offset, supply: Option<Supply>) -> Replication {
    let Supply { end, clean_end, bytes } =
        supply.unwrap_or(Supply { end: start, clean_end: Offset(0), bytes: Vec::new() });
    let offsets = batches(&bytes).map(|(_, batch)| batch.base_offset..batch.end_offset());
    let offsets = offsets.reduce(|first, last| first.start..last.end);
    let batches =
        offsets.map(|it| Batches { base: it.start, end: it.end, pieces: vec![bytes.into()] });
    Replication::Supplied { start, end, clean_end, batches }
}

struct Peers<'a> {
    replicas: &'a Replicas,
    slot: &'a Slot,
}

impl Sources for Peers<'_> {
    /// Those in sync first, and the leader, which has the most to do, last among them.
    fn nodes(&self) -> Vec<NodeId> {
        let (image, me) = (self.replicas.image.borrow(), self.replicas.config.node);
        let Some(partition) = image.partition(self.slot.id) else { return Vec::new() };
        let mut nodes = partition.replicas.clone();
        nodes.retain(|&node| node != me && image.is_active(node));
        nodes.sort_by_key(|node| {
            (!partition.in_sync.contains(node), partition.leader == Some(*node))
        });
        nodes
    }

    async fn fetch(&self, to: NodeId, Range { start, end }: Range<Offset>) -> Option<Supply> {
        let (replicas, partition) = (self.replicas, self.slot.id);
        let (mending, leader_epoch) = (&replicas.mending, self.slot.leader_epoch()?);
        let node_epoch = replicas.image.borrow().node(replicas.config.node)?.epoch;
        let session =
            Session { node_epoch, number: mending.requests.replace(mending.requests.get() + 1) };
        let (answer, supply) = oneshot::channel();
        mending.awaited.replace(Some((Request { to, partition, session, start }, answer)));
        let body = Replication::Wanted { start, end };
        replicas.outbox(to).push(ReplicationMessage { partition, leader_epoch, session, body });
        let silence = async {
            replicas.store.scheduler().sleep(SUPPLY_WITHIN).await;
            None
        };
        async { supply.await.ok() }.or(silence).await
    }
}
