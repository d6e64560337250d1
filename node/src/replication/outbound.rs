//! Keeps a shard's link to one peer open, and sends it what the replicas have for that peer.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::IoSlice;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use corelog_coordination::replica::Link;
use corelog_shard::runtime;
use corelog_wire::NodeId;
use corelog_wire::peer::PeerFrame;
use futures_lite::FutureExt;
use tracing::{info, warn};

use super::LinkError;
use super::dial::dial;
use crate::connection::Stream;
use crate::connection::inbox::Ended;
use crate::limits::{DIAL_BACKOFF, LINK_COPY_AFTER, LINK_PATIENCE, MAX_SEND_SLICES};
use crate::server::Shard;

/// Ends when the peer has left the cluster.
pub(super) async fn keep_link(shard: Rc<Shard>, peer: NodeId) {
    let (mut pause, mut is_reported) = (DIAL_BACKOFF.0, false);
    while let Some(node) = shard.replicas.node(peer) {
        let nodes_changed = shard.links.nodes_changed.notified();
        let (address, began) = (node.peer_address.clone(), runtime::uptime());
        let Err(error): Result<Infallible, LinkError> = async {
            let (identity, tls) = (shard.context.control.identity(), shard.links.tls.clone());
            let stream = Stream::new(dial(identity, node, tls).await?)?;
            if std::mem::take(&mut is_reported) {
                info!("the data link to node {peer} is open again");
            }
            shard.replicas.on_link(peer, Link::Opened);
            send_for_ever(&shard, peer, &stream).or(closing(&stream)).await
        }
        .await;
        shard.replicas.on_link(peer, Link::Lost);
        if !std::mem::replace(&mut is_reported, true) {
            warn!("the data link to node {peer} at {address} is down: {error}");
        }
        if runtime::uptime() - began > DIAL_BACKOFF.1 {
            pause = DIAL_BACKOFF.0;
        }
        runtime::sleep(pause).or(nodes_changed).await;
        pause = DIAL_BACKOFF.1.min(2 * pause);
    }
    shard.replicas.forget_peer(peer);
}

/// The peer sends nothing, so whatever there is to read is the link's end.
async fn closing(stream: &Stream) -> Result<Infallible, LinkError> {
    while stream.has_ended()?.is_none() {
        stream.readable(1).await?;
    }
    Err(Ended::Closed.into())
}

async fn send_for_ever(
    shard: &Shard,
    peer: NodeId,
    stream: &Stream,
) -> Result<Infallible, LinkError> {
    loop {
        let pieces = shard.replicas.outgoing(peer).await.encode()?;
        let bytes: usize = pieces.iter().map(Bytes::len).sum();
        shard.context.tally.borrow_mut().peer_sent_bytes += bytes as u64;
        send(stream, pieces.into()).await?;
        runtime::yield_if_needed().await;
    }
}

async fn send(stream: &Stream, mut pieces: VecDeque<Bytes>) -> Result<(), LinkError> {
    let (began, mut is_copied) = (runtime::uptime(), false);
    while !pieces.is_empty() || !stream.flush()? {
        let slices: Vec<_> =
            pieces.iter().take(MAX_SEND_SLICES).map(|it| IoSlice::new(it)).collect();
        if !slices.is_empty()
            && let Some(mut sent) = stream.send(&slices)?
        {
            while pieces.front().is_some_and(|first| first.len() <= sent) {
                sent -= pieces.pop_front().expect("just seen").len();
            }
            pieces.iter_mut().take(1).for_each(|first| first.advance(sent));
            continue;
        }
        if !is_copied && runtime::uptime() - began >= LINK_COPY_AFTER {
            (pieces, is_copied) = ([pieces.make_contiguous().concat().into()].into(), true);
        }
        let pause = async {
            runtime::sleep(if is_copied { LINK_PATIENCE } else { LINK_COPY_AFTER }).await;
            Ok(())
        };
        stream.writable().or(pause).await?;
    }
    Ok(())
}
