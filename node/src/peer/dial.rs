//! One link to another node. It connects when there is something to send, and ends when there has
//! long been nothing.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use corelog_wire::peer::{ControlMessage, Hello, PeerFrame, Purpose};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncReadExt, BufWriter};
use tokio::net::TcpStream;
use tokio::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::Pace;
use super::frames::{self, LinkError};
use super::stream::Stream;
use crate::limits::{PEER_IDLE, PEER_MESSAGE_BYTES, PEER_QUEUE_BYTES};
use crate::security::PeerTls;

pub struct Link {
    queue: mpsc::UnboundedSender<Parcel>,
    budget: Arc<Semaphore>,
}

struct Parcel {
    pieces: Vec<Bytes>,
    _bytes: OwnedSemaphorePermit,
}

struct Dialer {
    address: String,
    hello: Hello,
    pace: Pace,
    tls: Option<Arc<PeerTls>>,
    queue: mpsc::UnboundedReceiver<Parcel>,
    /// What the log was last told, while the link does not work.
    trouble: Option<String>,
}

impl Link {
    pub fn open(address: String, hello: Hello, pace: Pace, tls: Option<Arc<PeerTls>>) -> Link {
        let (sender, queue) = mpsc::unbounded_channel();
        tokio::spawn(Dialer { address, hello, pace, tls, queue, trouble: None }.run());
        Link { queue: sender, budget: Arc::new(Semaphore::new(PEER_QUEUE_BYTES)) }
    }

    pub fn is_open(&self) -> bool {
        !self.queue.is_closed()
    }

    pub fn send(&self, message: &ControlMessage) {
        let pieces = match message.encode() {
            Ok(pieces) => pieces,
            Err(error) => return error!("cannot send a message to another node: {error}"),
        };
        // One that is larger than the queue goes when the queue is empty.
        let bytes = pieces.iter().map(Bytes::len).sum::<usize>();
        let bytes = bytes.clamp(PEER_MESSAGE_BYTES, PEER_QUEUE_BYTES) as u32;
        if let Ok(_bytes) = self.budget.clone().try_acquire_many_owned(bytes) {
            let _ = self.queue.send(Parcel { pieces, _bytes });
        }
    }
}

impl Dialer {
    async fn run(mut self) {
        while let Ok(Some(first)) = timeout(PEER_IDLE, self.queue.recv()).await {
            let connected = timeout(self.pace.patience, self.connect()).await;
            match connected.map_err(LinkError::from).flatten() {
                Ok(stream) => {
                    self.note(None);
                    if self.pump(stream, first).await.is_ok() {
                        return;
                    }
                }
                Err(error) => {
                    self.note(Some(error));
                    while self.queue.try_recv().is_ok() {}
                    sleep(self.pace.pause).await;
                }
            }
        }
    }

    async fn connect(&self) -> Result<Stream, LinkError> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        // After a partition, TCP's own retries would come ever later.
        let patience_ms = 2 * self.pace.patience.as_millis() as u32;
        setsockopt(&stream, sockopt::TcpUserTimeout, &patience_ms).map_err(io::Error::from)?;
        let mut stream = Stream::connect(stream, &self.address, self.tls.as_deref()).await?;
        frames::write(&mut stream.duplex(), &self.hello.encode()?).await?;
        self.hello.agree(&frames::read(&mut stream.duplex(), usize::MAX).await?)?;
        Ok(stream)
    }

    /// Returns `Ok` once the link is no longer wanted.
    async fn pump(&mut self, mut stream: Stream, mut parcel: Parcel) -> io::Result<()> {
        let (mut reader, writer) = tokio::io::split(stream.duplex());
        let mut writer = BufWriter::new(writer);
        loop {
            frames::write(&mut writer, &parcel.pieces).await?;
            drop(parcel);
            parcel = select! {
                biased;
                // The other end says nothing after its Hello, so this is the end of the connection.
                _ = reader.read_u8() => return Err(io::ErrorKind::ConnectionReset.into()),
                next = timeout(PEER_IDLE, self.queue.recv()) => match next {
                    Ok(Some(next)) => next,
                    _ => return Ok(()),
                },
            };
        }
    }

    /// Every peer has a liveness link, so that one speaks for both.
    fn note(&mut self, error: Option<LinkError>) {
        let trouble = error.as_ref().map(LinkError::to_string);
        if self.hello.purpose != Purpose::Liveness || trouble == self.trouble {
            return;
        }
        let (node, address) = (self.hello.to, &self.address);
        match error {
            None => info!("reached node {node} at {address}"),
            Some(error @ (LinkError::Io(_) | LinkError::Silent(_))) => {
                info!("cannot reach node {node} at {address}: {error}");
            }
            Some(error) => warn!("cannot work with node {node} at {address}: {error}"),
        }
        self.trouble = trouble;
    }
}
