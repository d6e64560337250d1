//! Cuts a connection's bytes into frames. No frame takes memory before its size has been checked
//! and the shard's budget has granted it, and the grant lasts as long as any slice of the frame.

use std::time::Instant;

use bytes::{Buf, Bytes};
use corelog_shard::buffer::Buffer;
use corelog_shard::runtime::{self, Socket};
use corelog_wire::frame::{self, LENGTH_BYTES};
use kafka_protocol::messages::ApiKey;

use super::Closing;
use super::inbox::{Ended, Inbox};
use crate::limits::{
    LARGE_FRAME_BYTES, MAX_CONTROL_FRAME_BYTES, STALL_CHECK_INTERVAL, STALL_LIMIT,
};
use crate::server::Shard;
use crate::server::budget::Granted;

pub struct Frames<'a> {
    shard: &'a Shard,
    inbox: Inbox<'a>,
}

impl From<Ended> for Closing {
    fn from(ended: Ended) -> Closing {
        match ended {
            Ended::Closed => Closing::Truncated,
            Ended::Io(error) => error.into(),
        }
    }
}

impl<'a> Frames<'a> {
    pub fn new(shard: &'a Shard, socket: &'a Socket) -> Frames<'a> {
        Frames { shard, inbox: Inbox::borrowing(socket, &shard.inboxes) }
    }

    /// The next frame, without its length.
    pub async fn next(&mut self) -> Result<Bytes, Closing> {
        match self.inbox.fill(LENGTH_BYTES).await {
            Err(Ended::Closed) if self.inbox.unread().is_empty() => return Err(Closing::Left),
            filled => filled?,
        }
        let announced = self.inbox.take(LENGTH_BYTES).get_i32();
        let max_bytes = self.shard.context.settings.socket_request_max_bytes;
        let len = within(announced, max_bytes, "socket.request.max.bytes")?;
        if len <= self.inbox.capacity() {
            self.inbox.fill(len).await?;
            let grant = self.shard.requests.take(len).await;
            let frame = self.inbox.take(len).to_vec();
            self.inbox.rest();
            return Ok(Bytes::from_owner(Granted(frame, grant)));
        }
        self.inbox.fill(4).await?;
        if frame::peek_api(self.inbox.unread())?.0 != ApiKey::Produce {
            within(announced, MAX_CONTROL_FRAME_BYTES, "for a request without records")?;
        }
        self.receive_large(len).await
    }

    /// Receives a frame that is larger than the inbox straight into a buffer of its own.
    async fn receive_large(&mut self, len: usize) -> Result<Bytes, Closing> {
        let (shard, socket) = (self.shard, self.inbox.socket);
        let budget = if len > LARGE_FRAME_BYTES { &shard.large_requests } else { &shard.requests };
        let capacity = Buffer::capacity_for(len);
        // Frames that are still arriving may take half of the budget. After that they gather in
        // the kernel, so slow senders cannot use up what prompt ones need.
        if !budget.can_spare(capacity) {
            match len.saturating_sub(self.inbox.unread().len()) {
                0 => {}
                missing => socket.readable(missing.min(LARGE_FRAME_BYTES)).await?,
            }
        }
        let (grant, granted_at) = (budget.take(capacity).await, Instant::now());
        let stalled = async || {
            while granted_at.elapsed() < STALL_LIMIT || !budget.has_waiters() {
                runtime::sleep(STALL_CHECK_INTERVAL).await;
            }
            Closing::Stalled
        };
        let buffer = self.inbox.receive_large(len, stalled).await?;
        Ok(Bytes::from_owner(Granted(buffer, grant)))
    }
}

fn within(bytes: i32, max_bytes: usize, limit: &'static str) -> Result<usize, Closing> {
    let len = usize::try_from(bytes).ok().filter(|&len| len <= max_bytes);
    len.ok_or(Closing::FrameSize { bytes, max_bytes, limit })
}
