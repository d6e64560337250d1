//! Accepts connections on a plain thread, and gives each to a shard that has the fewest.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use corelog_shard::runtime;
use futures_lite::future::block_on;
use tokio::sync::Semaphore;
use tracing::warn;

use super::placement;
use super::shards::Mailboxes;
use crate::connection;
use crate::limits::{ACCEPT_PAUSE, REPEAT_WARNING_AFTER};

pub fn spawn(
    listener: TcpListener,
    mailboxes: Mailboxes,
    max_connections: usize,
) -> io::Result<()> {
    let places = Arc::new(Semaphore::new(max_connections));
    // Each of a shard's connections holds a clone of its token.
    let tokens: Vec<_> = mailboxes.ids().map(|_| Arc::new(())).collect();
    let mut rng = fastrand::Rng::new();
    let mut warned_at: Option<Instant> = None;
    let accept = move || loop {
        if places.available_permits() == 0
            && warned_at.is_none_or(|at| at.elapsed() > REPEAT_WARNING_AFTER)
        {
            warn!(
                "new clients wait, since {max_connections} are connected: raise max.connections \
                 or the limit on open files (ulimit -n)"
            );
            warned_at = Some(Instant::now());
        }
        let place = block_on(places.clone().acquire_owned()).expect("never closed");
        let (stream, peer) = match listener.accept() {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                thread::sleep(ACCEPT_PAUSE);
                continue;
            }
        };
        let id = placement::with_fewest(tokens.iter().map(Arc::strong_count), &mut rng);
        let token = tokens[id.0].clone();
        mailboxes.send(id, move |shard| {
            let shard = shard.clone();
            runtime::spawn(async move {
                connection::serve(shard, stream, peer).await;
                drop((place, token));
            });
        });
    };
    thread::Builder::new().name("accept".into()).spawn::<_, ()>(accept).map(drop)
}
