//! Cuts a connection's bytes into frames. No frame takes memory before its size has been checked
//! and the shard's budget has granted it, and the grant lasts as long as any slice of the frame.

use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use corelog_shard::buffer::Buffer;
use corelog_shard::runtime;
use corelog_wire::frame::{self, LENGTH_BYTES};
use kafka_protocol::messages::ApiKey;

use super::inbox::{Ended, Inbox};
use super::{Closing, Stream};
use crate::limits::{
    LARGE_FRAME_BYTES, LOGIN_STALL_LIMIT, MAX_CONTROL_FRAME_BYTES, STALL_CHECK_INTERVAL,
    STALL_LIMIT,
};
use crate::server::Shard;
use crate::server::budget::{Budget, Granted};

/// How a TLS client's first record begins.
const TLS_HANDSHAKE: [u8; 2] = [22, 3];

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
    pub fn new(shard: &'a Shard, socket: &'a Stream) -> Frames<'a> {
        Frames { shard, inbox: Inbox::borrowing(socket, &shard.inboxes) }
    }

    pub fn has_unread(&self) -> bool {
        !self.inbox.unread().is_empty()
    }

    /// The next frame, without its length.
    pub async fn next(&mut self) -> Result<Bytes, Closing> {
        let max_bytes = self.shard.context.settings.socket_request_max_bytes;
        self.next_within(max_bytes, "socket.request.max.bytes", (&self.shard.requests, STALL_LIMIT))
            .await
    }

    /// The next frame of a login.
    pub async fn next_small(&mut self) -> Result<Bytes, Closing> {
        let max_bytes = self.shard.context.settings.access.max_login_frame_bytes;
        self.next_within(
            max_bytes,
            "sasl.server.max.receive.size, before a login",
            (&self.shard.logins, LOGIN_STALL_LIMIT),
        )
        .await
    }

    async fn next_within(
        &mut self,
        max_bytes: usize,
        limit: &'static str,
        (for_arriving, patience): (&Budget, Duration),
    ) -> Result<Bytes, Closing> {
        match self.inbox.fill(LENGTH_BYTES).await {
            Err(Ended::Closed) if self.inbox.unread().is_empty() => return Err(Closing::Left),
            filled => filled?,
        }
        let is_tls = self.inbox.unread().starts_with(&TLS_HANDSHAKE);
        let announced = self.inbox.take(LENGTH_BYTES).get_i32();
        let len = within(announced, max_bytes, limit)
            .map_err(|too_large| if is_tls { Closing::UnexpectedTls } else { too_large })?;
        if len <= self.inbox.capacity() {
            self.inbox.fill(len).await?;
            let grant = self.shard.requests.take(len).await;
            let frame = self.inbox.take(len).to_vec();
            self.inbox.rest();
            return Ok(Bytes::from_owner(Granted(frame, grant)));
        }
        if len > MAX_CONTROL_FRAME_BYTES {
            self.inbox.fill(4).await?;
            if frame::peek_api(self.inbox.unread())?.0 != ApiKey::Produce {
                within(announced, MAX_CONTROL_FRAME_BYTES, "for a request without records")?;
            }
        }
        let budget =
            if len > LARGE_FRAME_BYTES { &self.shard.large_requests } else { for_arriving };
        self.receive_large(len, budget, patience).await
    }

    /// Receives a frame that is larger than the inbox straight into a buffer of its own.
    async fn receive_large(
        &mut self,
        len: usize,
        budget: &Budget,
        patience: Duration,
    ) -> Result<Bytes, Closing> {
        let (socket, capacity) = (self.inbox.socket, Buffer::capacity_for(len));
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
            while granted_at.elapsed() < patience || !budget.has_waiters() {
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
