//! Sends a response: slices of memory with vectored sends, and ranges of segments by splice.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes};
use corelog_shard::runtime::{self, Pipe, Socket, SpliceFile};
use futures_lite::FutureExt;

use super::Closing;
use crate::limits::{MAX_SEND_SLICES, SEND_BYTES, STALL_CHECK_INTERVAL, STALL_LIMIT};
use crate::server::Shard;

pub enum Part {
    Memory(Bytes),
    File(Arc<SpliceFile>),
}

#[derive(Default)]
pub struct Response {
    pub parts: VecDeque<Part>,
    /// There is one if any part is a file.
    pub pipe: Option<Pipe>,
}

impl From<Bytes> for Response {
    fn from(frame: Bytes) -> Response {
        Response { parts: [Part::Memory(frame)].into(), pipe: None }
    }
}

impl Part {
    fn memory(&self) -> Option<&Bytes> {
        match self {
            Part::Memory(bytes) => Some(bytes),
            Part::File(_) => None,
        }
    }
}

struct Sending<'a> {
    shard: &'a Shard,
    socket: &'a Socket,
    parts: VecDeque<Part>,
    started: Instant,
    owns_its_memory: bool,
}

impl Response {
    pub(super) async fn send(self, shard: &Shard, socket: &Socket) -> Result<(), Closing> {
        let Response { parts, mut pipe } = self;
        let _charge =
            shard.responses.charge(parts.iter().filter_map(Part::memory).map(Bytes::len).sum());
        let mut sending =
            Sending { shard, socket, parts, started: Instant::now(), owns_its_memory: false };
        while let Some(first) = sending.parts.front() {
            if let Part::File(file) = first {
                sending
                    .splice(file.clone(), pipe.as_mut().expect("files come with a pipe"))
                    .await?;
                sending.parts.pop_front();
            } else if !sending.send_memory()? {
                sending.wait().await?;
            }
            if !sending.parts.is_empty() {
                runtime::yield_if_needed().await;
            }
        }
        Ok(())
    }
}

impl Sending<'_> {
    /// Sends the leading slices, and says whether the socket took all that it was offered.
    fn send_memory(&mut self) -> Result<bool, Closing> {
        let leading = self.parts.iter().take(MAX_SEND_SLICES).map_while(Part::memory);
        let mut before = 0;
        let in_turn = leading.take_while(|bytes| {
            before += bytes.len();
            before - bytes.len() < SEND_BYTES
        });
        let slices: Vec<_> = in_turn.map(|bytes| IoSlice::new(bytes)).collect();
        let (offered, mut sent) = (slices.len(), self.socket.send(&slices)?.unwrap_or(0));
        for _ in 0..offered {
            let Some(Part::Memory(bytes)) = self.parts.front_mut() else {
                unreachable!("just seen")
            };
            if sent < bytes.len() {
                bytes.advance(sent);
                return Ok(false);
            }
            sent -= bytes.len();
            self.parts.pop_front();
        }
        Ok(true)
    }

    async fn splice(&mut self, file: Arc<SpliceFile>, pipe: &mut Pipe) -> Result<(), Closing> {
        let mut done = 0;
        while done < file.len {
            let filled = pipe.fill(&file, done).await;
            done += filled.map_err(|error| Closing::Splice { path: file.path.clone(), error })?;
            while !pipe.drain(self.socket)? {
                self.wait().await?;
            }
        }
        Ok(())
    }

    /// Waits for room in the socket, and limits what a client that does not read can hold.
    async fn wait(&mut self) -> Result<(), Closing> {
        loop {
            let elapsed = self.started.elapsed();
            if elapsed >= STALL_LIMIT && self.shard.responses.free_bytes() == 0 {
                return Err(Closing::Stalled);
            }
            if elapsed >= STALL_CHECK_INTERVAL && !self.owns_its_memory {
                // A small slice would keep a whole buffer of the cache alive, uncounted.
                for part in &mut self.parts {
                    if let Part::Memory(bytes) = part {
                        *bytes = Bytes::copy_from_slice(bytes);
                    }
                }
                self.owns_its_memory = true;
            }
            let timeout = async {
                runtime::sleep(STALL_CHECK_INTERVAL).await;
                Ok(false)
            };
            if async { self.socket.writable().await.map(|()| true) }.or(timeout).await? {
                return Ok(());
            }
        }
    }
}
