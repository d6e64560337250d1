//! Receives a peer's frames, and hands each message to the shard that owns its partition.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use bytes::Bytes;
use corelog_shard::buffer::Buffer;
use corelog_shard::runtime;
use corelog_wire::NodeId;
use corelog_wire::peer::{DataFrame, PREFIX_BYTES, PeerFrame, ReplicationMessage};
use tracing::warn;

use super::LinkError;
use super::dial::watch_over;
use crate::connection::inbox::Inbox;
use crate::connection::{Stream, Transport};
use crate::limits::{LINK_INBOX_BYTES, LINK_PATIENCE, MAX_DATA_LINKS};
use crate::server::Shard;
use crate::server::budget::Granted;
use crate::server::shards::{Mailboxes, ShardId};
use crate::transactions;

/// Gives a link whose Hellos have been exchanged to the next shard in turn.
pub fn accept(mailboxes: &Mailboxes, transport: Transport, peer: NodeId) {
    static ACCEPTED: AtomicUsize = AtomicUsize::new(0);
    let turn = ACCEPTED.fetch_add(1, Ordering::Relaxed) % mailboxes.ids().count();
    mailboxes.send(ShardId(turn), move |shard| {
        let (shard, accepted) = (shard.clone(), &shard.links.accepted);
        if accepted.get() == MAX_DATA_LINKS {
            return warn!(
                "a data link from node {peer} is refused: a shard takes {MAX_DATA_LINKS}"
            );
        }
        accepted.set(accepted.get() + 1);
        runtime::spawn(async move {
            // The loss of a peer is reported by the links that lead to it.
            if let Err(LinkError::Frame(error)) = serve(&shard, transport, peer).await {
                warn!("the data link from node {peer} is closed: {error}");
            }
            shard.links.accepted.set(shard.links.accepted.get() - 1);
        });
    });
}

async fn serve(
    shard: &Rc<Shard>,
    transport: Transport,
    peer: NodeId,
) -> Result<Infallible, LinkError> {
    watch_over(&transport.tcp)?;
    let stream = Stream::new(transport)?;
    let mut frames = Frames { shard, inbox: Inbox::new(&stream, LINK_INBOX_BYTES) };
    loop {
        let frame = DataFrame::decode(&frames.next().await?)?;
        deliver(shard, peer, frame.messages);
        frame.calls.into_iter().for_each(|call| transactions::receive(shard, peer, call));
        shard.purger.check(Instant::now());
        runtime::yield_if_needed().await;
    }
}

fn deliver(shard: &Shard, peer: NodeId, messages: Vec<ReplicationMessage>) {
    let routes = shard.routes();
    let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for message in messages {
        // This node may not have heard of the partition yet. It subscribes or invites when it has.
        if let Some(owner) = routes.owner_of(message.partition) {
            shares.entry(owner).or_default().push(message);
        }
    }
    for (owner, messages) in shares {
        if owner == shard.id {
            shard.replicas.receive(peer, messages);
        } else {
            shard.mailboxes.send(owner, move |owner| owner.replicas.receive(peer, messages));
        }
    }
}

struct Frames<'a> {
    shard: &'a Shard,
    inbox: Inbox<'a>,
}

impl Frames<'_> {
    async fn next(&mut self) -> Result<Bytes, LinkError> {
        self.inbox.fill(PREFIX_BYTES).await?;
        let prefix = self.inbox.unread().first_chunk().expect("it has been filled");
        let (len, budget) = (DataFrame::frame_bytes(prefix)?, &self.shard.links.frames);
        self.shard.context.tally.borrow_mut().peer_received_bytes += len as u64;
        if len <= LINK_INBOX_BYTES {
            self.inbox.fill(len).await?;
            let grant = budget.take(len).await;
            return Ok(Bytes::from_owner(Granted(self.inbox.take(len).to_vec(), grant)));
        }
        let grant = budget.take(Buffer::capacity_for(len)).await;
        let stalled = async || {
            runtime::sleep(LINK_PATIENCE).await;
            LinkError::Stalled
        };
        let buffer = self.inbox.receive_large(len, stalled).await?;
        Ok(Bytes::from_owner(Granted(buffer, grant)))
    }
}
