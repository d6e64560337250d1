//! The peer port. It exchanges Hellos, and then reads a control link or gives a data link to the
//! shards.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use corelog_wire::peer::{Hello, Identity, PeerFrame, Purpose};
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::frames::{self, LinkError};
use super::stream::Stream;
use super::{Arrival, Pace};
use crate::limits::{
    ACCEPT_PAUSE, MAX_LIVENESS_FRAME_BYTES, MAX_PEER_HANDSHAKES, MAX_PEER_LINKS, PEER_IDLE,
    REPEAT_WARNING_AFTER,
};
use crate::security::PeerTls;
use crate::server::shards::Mailboxes;

pub struct Door {
    identity: watch::Receiver<Identity>,
    pace: Pace,
    tls: Option<Arc<PeerTls>>,
    liveness: mpsc::Sender<Arrival>,
    bulk: mpsc::Sender<Arrival>,
    shards: Arc<OnceLock<Mailboxes>>,
    places: Semaphore,
    warned_at: Mutex<Option<Instant>>,
}

impl Door {
    pub fn new(
        identity: watch::Receiver<Identity>,
        pace: Pace,
        tls: Option<Arc<PeerTls>>,
        (liveness, bulk): (mpsc::Sender<Arrival>, mpsc::Sender<Arrival>),
        shards: Arc<OnceLock<Mailboxes>>,
    ) -> Door {
        let places = Semaphore::new(MAX_PEER_LINKS);
        Door { identity, pace, tls, liveness, bulk, shards, places, warned_at: Mutex::new(None) }
    }

    pub fn spawn(self, listener: std::net::TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (door, listener) = (Arc::new(self), TcpListener::from_std(listener)?);
        let handshakes = Arc::new(Semaphore::new(MAX_PEER_HANDSHAKES));
        tokio::spawn(async move {
            while let Ok(handshake) = handshakes.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, from)) => {
                        _ = tokio::spawn(door.clone().serve(stream, from, handshake))
                    }
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(())
    }

    async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        from: SocketAddr,
        handshake: OwnedSemaphorePermit,
    ) {
        // A link that ends or falls silent is in the log of the node that needs it.
        let Err(error @ (LinkError::Frame(_) | LinkError::Refused(_) | LinkError::Tls(_))) =
            self.admit(stream, handshake).await
        else {
            return;
        };
        let mut warned_at = self.warned_at.lock().expect("nobody panics");
        if warned_at.is_none_or(|at| at.elapsed() > REPEAT_WARNING_AFTER) {
            warn!("closed a connection from {from} to the peer port: {error}");
            *warned_at = Some(Instant::now());
        }
    }

    async fn admit(
        &self,
        tcp: TcpStream,
        handshake: OwnedSemaphorePermit,
    ) -> Result<(), LinkError> {
        let Some((mut stream, Hello { from, purpose, .. })) =
            timeout(self.pace.patience, self.greet(tcp)).await??
        else {
            return Ok(());
        };
        drop(handshake);
        let (arrivals, limit) = match purpose {
            Purpose::Liveness => (&self.liveness, MAX_LIVENESS_FRAME_BYTES),
            Purpose::Control => (&self.bulk, usize::MAX),
            Purpose::Data => {
                if let Some(shards) = self.shards.get()
                    && from.cluster == self.identity.borrow().cluster
                {
                    crate::replication::accept(shards, stream.into_transport()?, from.node);
                }
                return Ok(());
            }
        };
        let Ok(_place) = self.places.try_acquire() else { return Ok(()) };
        let mut stream = BufReader::new(stream.duplex());
        loop {
            // Its sender would have closed it by now, so it is gone without a word.
            let message = timeout(2 * PEER_IDLE, frames::read(&mut stream, limit)).await??;
            if arrivals.send((from.clone(), message)).await.is_err() {
                return Ok(());
            }
        }
    }

    /// `None` for a data link that comes before the shards are open.
    async fn greet(&self, tcp: TcpStream) -> Result<Option<(Stream, Hello)>, LinkError> {
        tcp.set_nodelay(true)?;
        let mut stream = Stream::accept(tcp, self.tls.as_deref()).await?;
        let theirs: Hello = frames::read(&mut stream.duplex(), usize::MAX).await?;
        if theirs.purpose == Purpose::Data && self.shards.get().is_none() {
            return Ok(None);
        }
        let ours = Hello::new(self.identity.borrow().clone(), theirs.from.node, theirs.purpose);
        frames::write(&mut stream.duplex(), &ours.encode()?).await?;
        ours.agree(&theirs)?;
        Ok(Some((stream, theirs)))
    }
}
