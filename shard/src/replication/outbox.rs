//! What a shard has for one peer. Batches are read only when the link is ready to send them, so a
//! slow peer holds about one frame, and a busy link sends fewer and larger ones.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use corelog_coordination::metadata::Node;
use corelog_coordination::replica::{Link, Pace, Stream};
use corelog_wire::NodeId;
use corelog_wire::limits::MAX_DATA_MESSAGES;
use corelog_wire::peer::{Batches, Call, DataFrame, Records, Replication, ReplicationMessage};
use futures_lite::FutureExt;
use tokio::sync::Notify;

use super::{Replicas, Slot, Turn};
use crate::limits::{CATCH_UP_BURST, PEER_DISK_READS, PEER_FRAME_BYTES, PEER_FRAME_CALLS};
use crate::store::Memory;

type Streams = RefCell<VecDeque<(Rc<Slot>, Stream)>>;

/// Its queues hold a few entries for each partition, and a link that takes none is soon given up.
#[derive(Default)]
pub(super) struct Outbox {
    is_lost: Cell<bool>,
    messages: RefCell<VecDeque<ReplicationMessage>>,
    calls: RefCell<VecDeque<Call>>,
    /// Of the batches in `messages`.
    bytes: Cell<u64>,
    streams: Streams,
    /// Those that memory could not answer: for followers in sync, and for the others.
    from_disk: Streams,
    paced: Streams,
    disk_reads: Cell<usize>,
    wake: Notify,
}

impl Outbox {
    pub fn push(&self, message: ReplicationMessage) {
        if !self.is_lost.get() {
            self.bytes.set(self.bytes.get() + batch_bytes(&message));
            self.messages.borrow_mut().push_back(message);
            self.wake.notify_one();
        }
    }

    pub fn push_stream(&self, slot: &Rc<Slot>, stream: Stream) {
        let mut streams = self.streams.borrow_mut();
        // Only a new subscription asks again while the link is down, and it replaces the last.
        if self.is_lost.get() {
            streams.retain(|(earlier, _)| earlier.id != slot.id);
        }
        streams.push_back((slot.clone(), stream));
        self.wake.notify_one();
    }

    fn has_room(&self) -> bool {
        self.bytes.get() < PEER_FRAME_BYTES && self.messages.borrow().len() < MAX_DATA_MESSAGES
    }

    fn take_frame(&self) -> Option<DataFrame> {
        let (mut messages, mut bytes) = (self.messages.borrow_mut(), 0);
        let fits = |message: &&ReplicationMessage| {
            let had_room = bytes < PEER_FRAME_BYTES;
            bytes += u64::from(had_room) * batch_bytes(message);
            had_room
        };
        let mut calls = self.calls.borrow_mut();
        let count = calls.len().min(PEER_FRAME_CALLS);
        let calls = Vec::from_iter(calls.drain(..count));
        let count = messages.iter().take(MAX_DATA_MESSAGES - count).take_while(fits).count();
        self.bytes.set(self.bytes.get() - bytes);
        (count + calls.len() > 0)
            .then(|| DataFrame { messages: messages.drain(..count).collect(), calls })
    }
}

fn batch_bytes(message: &ReplicationMessage) -> u64 {
    match &message.body {
        Replication::Records(Records { batches, .. }) | Replication::Supplied { batches, .. } => {
            batches.as_ref().map_or(0, Batches::size_bytes)
        }
        _ => 0,
    }
}

fn next(streams: &Streams) -> Option<(Rc<Slot>, Stream)> {
    streams.borrow_mut().pop_front()
}

impl Replicas {
    /// Waits until there is something to send to `peer`. It may be cancelled.
    pub async fn outgoing(self: &Rc<Self>, peer: NodeId) -> DataFrame {
        let outbox = self.outbox(peer);
        loop {
            let now = self.now();
            self.read_memory(&outbox, now);
            let pause = self.start_disk_reads(&outbox, now);
            self.send_reports();
            match (outbox.take_frame(), pause) {
                (Some(frame), _) => return frame,
                (None, None) => outbox.wake.notified().await,
                (None, Some(pause)) => {
                    outbox.wake.notified().or(self.store.scheduler().sleep(pause)).await;
                }
            }
        }
    }

    /// Sends it with the next frame. False if the link is known to be down.
    pub fn send_call(&self, peer: NodeId, call: Call) -> bool {
        let outbox = self.outbox(peer);
        if !outbox.is_lost.get() {
            outbox.calls.borrow_mut().push_back(call);
            outbox.wake.notify_one();
        }
        !outbox.is_lost.get()
    }

    /// Until it is told otherwise, a link counts as open, and messages wait for it.
    pub fn on_link(self: &Rc<Self>, peer: NodeId, link: Link) {
        let (outbox, is_lost) = (self.outbox(peer), link == Link::Lost);
        if outbox.is_lost.replace(is_lost) == is_lost {
            return;
        }
        outbox.messages.take();
        outbox.calls.take();
        outbox.bytes.take();
        let now = self.now();
        for slot in self.all_slots().iter().filter(|slot| !slot.is_sole.get()) {
            slot.catching_up.borrow_mut().remove(&peer);
            self.drive(slot, now, |replica, Turn { now, log, actions }| {
                replica.on_link(now, log, peer, link, actions);
            });
        }
        self.send_reports();
    }

    /// A peer's registration, by the image that the replicas follow.
    pub fn node(&self, peer: NodeId) -> Option<Node> {
        self.image.borrow().node(peer).cloned()
    }

    /// For a node that has left the cluster.
    pub fn forget_peer(&self, peer: NodeId) {
        self.outboxes.borrow_mut().remove(&peer);
    }

    pub(super) fn outbox(&self, peer: NodeId) -> Rc<Outbox> {
        let connect = || {
            self.host.connect(peer);
            Rc::default()
        };
        self.outboxes.borrow_mut().entry(peer).or_insert_with(connect).clone()
    }

    fn read_memory(self: &Rc<Self>, outbox: &Outbox, now: Duration) {
        while outbox.has_room()
            && let Some((slot, stream)) = next(&outbox.streams)
        {
            let Stream { to, from_offset, max_bytes, pace, .. } = stream;
            match self.store.stream_from_memory(slot.id, from_offset, max_bytes as usize) {
                Memory::Has(batches) => {
                    slot.catching_up.borrow_mut().remove(&to);
                    self.on_streamed(&slot, now, stream, batches);
                }
                Memory::Lacks if pace == Pace::Live => {
                    outbox.from_disk.borrow_mut().push_back((slot, stream));
                }
                Memory::Lacks => {
                    slot.catching_up.borrow_mut().insert(to);
                    outbox.paced.borrow_mut().push_back((slot, stream));
                }
            }
        }
    }

    /// Returns when to look again, if a read is held back by its rate.
    fn start_disk_reads(self: &Rc<Self>, outbox: &Rc<Outbox>, now: Duration) -> Option<Duration> {
        while outbox.disk_reads.get() < PEER_DISK_READS && outbox.bytes.get() < 2 * PEER_FRAME_BYTES
        {
            let (slot, stream) = match next(&outbox.from_disk) {
                Some(live) => live,
                None if outbox.paced.borrow().is_empty() => break,
                None => match self.pacer.wait(now) {
                    Duration::ZERO => next(&outbox.paced)?,
                    pause => return Some(pause.min(CATCH_UP_BURST / 10)),
                },
            };
            outbox.disk_reads.set(outbox.disk_reads.get() + 1);
            self.spawn(self.clone().read_disk(outbox.clone(), slot, stream));
        }
        None
    }

    async fn read_disk(self: Rc<Self>, outbox: Rc<Outbox>, slot: Rc<Slot>, stream: Stream) {
        let (offset, max_bytes) = (stream.from_offset, stream.max_bytes as usize);
        let batches = self.store.stream_from_disk(slot.id, offset, max_bytes).await;
        if stream.pace == Pace::CatchUp {
            self.pacer.charge(batches.as_ref().map_or(0, Batches::size_bytes));
        }
        self.on_streamed(&slot, self.now(), stream, batches);
        outbox.disk_reads.set(outbox.disk_reads.get() - 1);
        outbox.wake.notify_one();
    }

    fn on_streamed(
        self: &Rc<Self>,
        slot: &Rc<Slot>,
        now: Duration,
        stream: Stream,
        batches: Option<Batches>,
    ) {
        self.drive(slot, now, |replica, Turn { now, log, actions }| {
            replica.on_streamed(now, log, stream, batches, actions);
        });
    }
}
