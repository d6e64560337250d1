//! Data links: each carries one shard's frames to one peer, encoded, through a small window.

use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::replica::Link;
use corelog_wire::NodeId;
use corelog_wire::peer::{DataFrame, PeerFrame, Records, Replication, ReplicationMessage};
use futures_lite::FutureExt;
use tokio::sync::mpsc;
use tracing::debug;

use super::plan::ms;
use super::process::Process;
use super::shard::Shard;
use super::world::{Plane, World};
use crate::Scheduler;

pub async fn keep_link(shard: Rc<Shard>, from: NodeId, to: NodeId) {
    let (world, mut backoff) = (&shard.world, ms(20));
    loop {
        world.pause_up_to_ms(2).await;
        let is_cut = world.is_cut(from, to, Plane::Data) || world.is_cut(to, from, Plane::Data);
        let peer = world.node(to).process().filter(|peer| peer.shards.get().is_some() && !is_cut);
        if let Some(peer) = peer {
            debug!("the link to n{to} is open");
            shard.replicas.on_link(to, Link::Opened);
            let reset = peer.reset_links.notified();
            let is_reset = async {
                reset.await;
                // A peer that has lost its power says nothing.
                world.pause_up_to_ms(world.executor.pick(&[1, 1, 1500])).await;
            };
            send(&shard, from, &peer).or(is_reset).await;
            debug!("the link to n{to} is lost");
            world.count("lost links");
            backoff = ms(20);
        }
        shard.replicas.on_link(to, Link::Lost);
        shard.thread.sleep(backoff).await;
        backoff = ms(400).min(2 * backoff);
    }
}

/// Ends when the other end is found to be gone.
async fn send(shard: &Shard, from: NodeId, peer: &Rc<Process>) {
    let (world, executor) = (&shard.world, &shard.world.executor);
    let (window, frames) = mpsc::channel(executor.pick(&[1, 4, 64]));
    executor.pick(&peer.shard_threads).start(receive(peer.clone(), from, frames));
    loop {
        let frame = shard.replicas.outgoing(peer.node).await;
        world.last_frame_at.set(world.now());
        frame.messages.iter().for_each(|message| overhear(world, peer.node, message));
        let bytes = frame.encode().expect("a frame is within its limits").concat();
        if window.send(Bytes::from(bytes)).await.is_err() {
            return;
        }
    }
}

async fn receive(process: Rc<Process>, from: NodeId, mut frames: mpsc::Receiver<Bytes>) {
    let (world, executor) = (&process.world, &process.world.executor);
    while let Some(frame) = frames.recv().await {
        executor.pause_up_to(400).await;
        while world.is_cut(from, process.node, Plane::Data) {
            if executor.one_in(20) {
                return;
            }
            world.pause_up_to_ms(100).await;
        }
        let (is_in_turn, late) = world.fate();
        if is_in_turn {
            deliver(&process, from, &frame);
        }
        match late {
            Some(delay) => {
                let (process, delay) = (process.clone(), executor.sleep(delay));
                executor.start(async move {
                    delay.await;
                    deliver(&process, from, &frame);
                });
            }
            None if is_in_turn => {}
            None => world.count("lost frames"),
        }
    }
}

fn deliver(process: &Process, from: NodeId, frame: &Bytes) {
    let mut messages = DataFrame::decode(frame).expect("it has just been encoded").messages;
    for shard in process.shards.get().expect("a link leads to open shards") {
        let routes = process.routes.borrow();
        let is_own =
            |it: &mut ReplicationMessage| routes.owners.get(&it.partition) == Some(&shard.number);
        let (replicas, own) =
            (shard.replicas.clone(), Vec::from_iter(messages.extract_if(.., is_own)));
        if !own.is_empty() {
            shard.thread.send(move || replicas.receive(from, own));
        }
    }
}

fn overhear(world: &World, to: NodeId, message: &ReplicationMessage) {
    let ReplicationMessage { partition, leader_epoch, session, body } = message;
    match body {
        Replication::Diverged { .. } => world.count("diverged logs"),
        Replication::Records(Records { begins_again: true, .. }) => world.count("logs begun again"),
        Replication::Supplied { batches: Some(_), .. } => world.count("mended ranges"),
        _ => {}
    }
    let without_bytes = || {
        let mut body = body.clone();
        if let Replication::Records(Records { batches: Some(batches), .. })
        | Replication::Supplied { batches: Some(batches), .. } = &mut body
        {
            batches.pieces.clear();
        }
        body
    };
    debug!("to n{to} {partition} e{leader_epoch} s{}: {:?}", session.number, without_bytes());
}
