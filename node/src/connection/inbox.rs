//! What has been received from a socket and not used yet, so that small frames share a system call.

use std::io;
use std::ops::Range;

use corelog_shard::buffer::Buffer;
use corelog_shard::runtime::{self, Socket};
use futures_lite::FutureExt;

use crate::limits::LARGE_FRAME_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum Ended {
    #[error("the other end closed it")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Inbox<'a> {
    pub socket: &'a Socket,
    bytes: Vec<u8>,
    unread: Range<usize>,
    /// The last receive emptied the socket, so the next would only be told to wait.
    is_drained: bool,
}

impl<'a> Inbox<'a> {
    pub fn new(socket: &'a Socket, capacity: usize) -> Inbox<'a> {
        Inbox { socket, bytes: vec![0; capacity], unread: 0..0, is_drained: false }
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    pub fn take(&mut self, len: usize) -> &[u8] {
        self.unread.start += len;
        &self.bytes[self.unread.start - len..self.unread.start]
    }

    /// Receives a frame that is larger than the inbox straight into a buffer of its own. Each wait
    /// for more of it ends early if a new `stalled` does.
    pub async fn receive_large<E: From<Ended> + From<io::Error>>(
        &mut self,
        len: usize,
        stalled: impl AsyncFn() -> E,
    ) -> Result<Buffer, E> {
        let (socket, mut buffer) = (self.socket, Buffer::with_capacity(len));
        buffer.extend(self.take(self.unread.len()));
        self.is_drained = false;
        while buffer.filled() < len {
            let wanted = (len - buffer.filled()).min(LARGE_FRAME_BYTES);
            let received = Self::receive(socket, &mut buffer.unfilled()[..wanted])?;
            buffer.advance(received);
            if received == wanted {
                runtime::yield_if_needed().await;
                continue;
            }
            let more = async { Ok(socket.readable(wanted - received).await?) };
            more.or(async { Err(stalled().await) }).await?;
        }
        Ok(buffer)
    }

    /// Waits until it holds `len` bytes.
    pub async fn fill(&mut self, len: usize) -> Result<(), Ended> {
        while self.unread.len() < len {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            if self.is_drained {
                self.socket.readable(1).await?;
            }
            let room = &mut self.bytes[self.unread.end..];
            let received = Self::receive(self.socket, room)?;
            self.is_drained = received < room.len();
            self.unread.end += received;
        }
        Ok(())
    }

    /// How many bytes arrived, which may be none.
    fn receive(socket: &Socket, room: &mut [u8]) -> Result<usize, Ended> {
        match socket.receive(room)? {
            Some(0) => Err(Ended::Closed),
            received => Ok(received.unwrap_or(0)),
        }
    }
}
