//! Sends a response: slices of memory with vectored sends, and ranges of segments by splice.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes};
use corelog_shard::runtime::{self, Pipe, SpliceFile};
use corelog_wire::PartitionId;
use futures_lite::FutureExt;

use super::reread::{Origin, Released};
use super::{Closing, Stream};
use crate::limits::{
    MAX_SEND_SLICES, SEND_BYTES, SMALL_RESPONSE_BYTES, STALL_CHECK_INTERVAL, STALL_LIMIT,
};
use crate::server::Shard;
use crate::server::budget::Charge;

pub enum Part {
    Memory(Bytes),
    /// Memory that can be given up when it is short, since the log has the same.
    Records(Bytes, Origin),
    Released(Box<Released>),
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
    pub fn records(partition: PartitionId, batches: Bytes) -> Part {
        match Origin::of(partition, &batches) {
            Some(origin) => Part::Records(batches, origin),
            None => Part::Memory(batches),
        }
    }

    fn memory(&self) -> Option<&Bytes> {
        match self {
            Part::Memory(bytes) | Part::Records(bytes, _) => Some(bytes),
            Part::Released(_) | Part::File(_) => None,
        }
    }

    fn advance(&mut self, sent: usize) {
        if let Part::Memory(bytes) | Part::Records(bytes, _) = self {
            bytes.advance(sent);
        }
        if let Part::Records(_, origin) = self {
            origin.sent_bytes += sent;
        }
    }
}

struct Sending<'a> {
    shard: &'a Shard,
    socket: &'a Stream,
    parts: VecDeque<Part>,
    charge: Charge,
    started: Instant,
    owns_its_memory: bool,
}

impl Response {
    pub(super) async fn send(self, shard: &Shard, socket: &Stream) -> Result<(), Closing> {
        let Response { parts, mut pipe } = self;
        let (charge, started) = (shard.responses.charge(memory_bytes(&parts)), Instant::now());
        let mut sending = Sending { shard, socket, parts, charge, started, owns_its_memory: false };
        while let Some(first) = sending.parts.front() {
            if let Part::File(file) = first {
                sending
                    .splice(file.clone(), pipe.as_mut().expect("files come with a pipe"))
                    .await?;
                sending.parts.pop_front();
            } else if let Part::Released(released) = first {
                let released = released.clone();
                Box::pin(sending.send_released(&released)).await?;
                sending.parts.pop_front();
            } else if !sending.send_memory()? {
                sending.wait().await?;
            }
            if !sending.parts.is_empty() {
                runtime::yield_if_needed().await;
            }
        }
        while !socket.flush()? {
            sending.wait().await?;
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
            let len = self.parts[0].memory().expect("just seen").len();
            if sent < len {
                self.parts[0].advance(sent);
                return Ok(false);
            }
            sent -= len;
            self.parts.pop_front();
        }
        Ok(true)
    }

    async fn splice(&mut self, file: Arc<SpliceFile>, pipe: &mut Pipe) -> Result<(), Closing> {
        let (mut done, socket) = (0, self.socket.bare().expect("nothing is spliced under TLS"));
        while done < file.len {
            let filled = pipe.fill(&file, done).await;
            done += filled.map_err(|error| Closing::Splice { path: file.path.clone(), error })?;
            while !pipe.drain(socket)? {
                self.wait().await?;
            }
        }
        Ok(())
    }

    /// Has the records in memory for a turn at a time, while the socket has room.
    async fn send_released(&mut self, released: &Released) -> Result<(), Closing> {
        let mut done = 0;
        loop {
            self.wait().await?;
            let _grant = self.shard.reread.take(released.read_bytes()).await;
            let (bytes, since) = (released.read(self.shard).await?, Instant::now());
            loop {
                done += self.socket.send(&[IoSlice::new(&bytes[done..])])?.unwrap_or(0);
                if done == bytes.len() {
                    return Ok(());
                }
                let is_wanted = self.shard.reread.has_waiters();
                if (is_wanted && since.elapsed() >= STALL_CHECK_INTERVAL)
                    || !self.has_room().await?
                {
                    break;
                }
            }
        }
    }

    /// Waits for room in the socket, and limits what a client that does not read can hold.
    async fn wait(&mut self) -> Result<(), Closing> {
        loop {
            let (responses, elapsed) = (&self.shard.responses, self.started.elapsed());
            self.shard.purger.check(self.started + elapsed);
            if responses.free_bytes() == 0 {
                self.release_records();
            }
            let is_large = self.charge.bytes() > SMALL_RESPONSE_BYTES;
            if elapsed >= STALL_LIMIT && is_large && responses.free_bytes() == 0 {
                return Err(Closing::Stalled);
            }
            if elapsed >= STALL_CHECK_INTERVAL && !self.owns_its_memory {
                // A small slice would keep a whole buffer of the cache alive, uncounted.
                for part in &mut self.parts {
                    if let Part::Memory(bytes) | Part::Records(bytes, _) = part {
                        *bytes = Bytes::copy_from_slice(bytes);
                    }
                }
                self.owns_its_memory = true;
            }
            if self.has_room().await? {
                return Ok(());
            }
        }
    }

    /// Gives up when it is time to look at the client again.
    async fn has_room(&self) -> io::Result<bool> {
        let timeout = async {
            runtime::sleep(STALL_CHECK_INTERVAL).await;
            Ok(false)
        };
        async { self.socket.writable().await.map(|()| true) }.or(timeout).await
    }

    fn release_records(&mut self) {
        if !self.parts.iter().any(|part| matches!(part, Part::Records(..))) {
            return;
        }
        for part in mem::take(&mut self.parts) {
            let Part::Records(bytes, origin) = part else {
                self.parts.push_back(part);
                continue;
            };
            if let Some(Part::Released(last)) = self.parts.back_mut()
                && last.absorb(origin, &bytes)
            {
                continue;
            }
            self.parts.push_back(Part::Released(Box::new(Released::new(origin, &bytes))));
        }
        self.charge = self.shard.responses.charge(memory_bytes(&self.parts));
    }
}

fn memory_bytes(parts: &VecDeque<Part>) -> usize {
    parts.iter().filter_map(Part::memory).map(Bytes::len).sum()
}
