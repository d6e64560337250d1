//! Cuts a connection's bytes into frames. No frame takes memory before its size has been checked
//! and the shard's budget has granted it, and the grant lasts as long as any slice of the frame.

use std::time::Instant;

use bytes::{Buf, Bytes};
use corelog_shard::buffer::Buffer;
use corelog_shard::runtime::{self, Socket};
use corelog_wire::frame::{self, LENGTH_BYTES};
use futures_lite::FutureExt;
use kafka_protocol::messages::ApiKey;
use tokio::sync::OwnedSemaphorePermit;

use super::Closing;
use crate::limits::{
    INBOX_BYTES, LARGE_FRAME_BYTES, MAX_CONTROL_FRAME_BYTES, STALL_CHECK_INTERVAL, STALL_LIMIT,
};
use crate::server::Shard;

pub struct Frames<'a> {
    shard: &'a Shard,
    socket: &'a Socket,
    inbox: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// The last receive emptied the socket, so the next would only be told to wait.
    is_drained: bool,
}

struct Granted<T>(T, #[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit);

impl<T: AsRef<[u8]>> AsRef<[u8]> for Granted<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl<'a> Frames<'a> {
    pub fn new(shard: &'a Shard, socket: &'a Socket) -> Frames<'a> {
        Frames { shard, socket, inbox: vec![0; INBOX_BYTES], unread: 0..0, is_drained: false }
    }

    /// The next frame, without its length.
    pub async fn next(&mut self) -> Result<Bytes, Closing> {
        match self.fill(LENGTH_BYTES).await {
            Err(Closing::Truncated) if self.unread.is_empty() => return Err(Closing::Left),
            filled => filled?,
        }
        let announced = (&self.inbox[self.unread.clone()]).get_i32();
        self.unread.start += LENGTH_BYTES;
        let max_bytes = self.shard.context.settings.socket_request_max_bytes;
        let len = within(announced, max_bytes, "socket.request.max.bytes")?;
        if len <= INBOX_BYTES {
            self.fill(len).await?;
            let grant = self.shard.requests.take(len).await;
            return Ok(Bytes::from_owner(Granted(self.take(len).to_vec(), grant)));
        }
        self.fill(4).await?;
        if frame::peek_api(&self.inbox[self.unread.clone()])?.0 != ApiKey::Produce {
            within(announced, MAX_CONTROL_FRAME_BYTES, "for a request without records")?;
        }
        self.receive_large(len).await
    }

    fn take(&mut self, len: usize) -> &[u8] {
        self.unread.start += len;
        &self.inbox[self.unread.start - len..self.unread.start]
    }

    /// Waits until the inbox holds `len` bytes.
    async fn fill(&mut self, len: usize) -> Result<(), Closing> {
        while self.unread.len() < len {
            self.inbox.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            if self.is_drained {
                self.socket.readable(1).await?;
            }
            let room = &mut self.inbox[self.unread.end..];
            let received = receive(self.socket, room)?;
            self.is_drained = received < room.len();
            self.unread.end += received;
        }
        Ok(())
    }

    /// Receives a frame that is larger than the inbox straight into a buffer of its own.
    async fn receive_large(&mut self, len: usize) -> Result<Bytes, Closing> {
        let (shard, socket) = (self.shard, self.socket);
        let budget = if len > LARGE_FRAME_BYTES { &shard.large_requests } else { &shard.requests };
        let capacity = Buffer::capacity_for(len);
        // Frames that are still arriving may take half of the budget. After that they gather in
        // the kernel, so slow senders cannot use up what prompt ones need.
        if !budget.can_spare(capacity) {
            socket.readable((len - self.unread.len()).min(LARGE_FRAME_BYTES)).await?;
        }
        let (grant, granted_at) = (budget.take(capacity).await, Instant::now());
        let mut buffer = Buffer::with_capacity(len);
        buffer.extend(self.take(self.unread.len()));
        while buffer.filled() < len {
            let wanted = (len - buffer.filled()).min(LARGE_FRAME_BYTES);
            let received = receive(socket, &mut buffer.unfilled()[..wanted])?;
            buffer.advance(received);
            if received == wanted {
                runtime::yield_if_needed().await;
                continue;
            }
            let is_stalled = async {
                while granted_at.elapsed() < STALL_LIMIT || !budget.has_waiters() {
                    runtime::sleep(STALL_CHECK_INTERVAL).await;
                }
                Err(Closing::Stalled)
            };
            async { Ok(socket.readable(wanted - received).await?) }.or(is_stalled).await?;
        }
        self.is_drained = false;
        Ok(Bytes::from_owner(Granted(buffer, grant)))
    }
}

/// How many bytes arrived, which may be none.
fn receive(socket: &Socket, room: &mut [u8]) -> Result<usize, Closing> {
    match socket.receive(room)? {
        Some(0) => Err(Closing::Truncated),
        received => Ok(received.unwrap_or(0)),
    }
}

fn within(bytes: i32, max_bytes: usize, limit: &'static str) -> Result<usize, Closing> {
    let len = usize::try_from(bytes).ok().filter(|&len| len <= max_bytes);
    len.ok_or(Closing::FrameSize { bytes, max_bytes, limit })
}
