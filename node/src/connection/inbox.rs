//! What has been received from a socket and not used yet, so that small frames share a system call.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::{io, mem};

use corelog_shard::buffer::Buffer;
use corelog_shard::runtime;
use futures_lite::FutureExt;

use super::Stream;
use crate::limits::{INBOX_BYTES, LARGE_FRAME_BYTES, MAX_LENT_INBOXES, SMALL_INBOX_BYTES};

#[derive(Debug, thiserror::Error)]
pub enum Ended {
    #[error("the other end closed it")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The memory that a shard lends to its clients' inboxes, so that an idle connection holds none.
#[derive(Default)]
pub struct Inboxes {
    free: RefCell<Vec<Vec<u8>>>,
    lent: Cell<usize>,
}

impl Inboxes {
    fn lend(&self) -> Vec<u8> {
        if self.lent.get() == MAX_LENT_INBOXES {
            return vec![0; SMALL_INBOX_BYTES];
        }
        self.lent.set(self.lent.get() + 1);
        self.free.borrow_mut().pop().unwrap_or_else(|| vec![0; INBOX_BYTES])
    }

    fn take_back(&self, bytes: Vec<u8>) {
        if bytes.len() == INBOX_BYTES {
            self.lent.set(self.lent.get() - 1);
            self.free.borrow_mut().push(bytes);
        }
    }
}

pub struct Inbox<'a> {
    pub socket: &'a Stream,
    lender: Option<&'a Inboxes>,
    bytes: Vec<u8>,
    unread: Range<usize>,
    /// The last receive emptied the socket, so the next would only be told to wait.
    is_drained: bool,
}

impl<'a> Inbox<'a> {
    pub fn new(socket: &'a Stream, capacity: usize) -> Inbox<'a> {
        Inbox { socket, lender: None, bytes: vec![0; capacity], unread: 0..0, is_drained: false }
    }

    pub fn borrowing(socket: &'a Stream, lender: &'a Inboxes) -> Inbox<'a> {
        Inbox { socket, lender: Some(lender), bytes: Vec::new(), unread: 0..0, is_drained: false }
    }

    /// The most that the next [`Self::fill`] may ask for.
    pub fn capacity(&self) -> usize {
        self.bytes.len().max(SMALL_INBOX_BYTES)
    }

    /// Gives back borrowed memory, unless it holds anything.
    pub fn rest(&mut self) {
        if let Some(lender) = self.lender.filter(|_| self.unread.is_empty()) {
            lender.take_back(mem::take(&mut self.bytes));
            self.unread = 0..0;
        }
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
        // An inbox that was borrowed after the frame was judged large may hold all of it, and more.
        buffer.extend(self.take(self.unread.len().min(len)));
        self.rest();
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
                if len <= SMALL_INBOX_BYTES {
                    self.rest();
                }
                self.socket.readable(1).await?;
            }
            if let Some(lender) = self.lender.filter(|_| self.bytes.is_empty()) {
                self.bytes = lender.lend();
            }
            let room = &mut self.bytes[self.unread.end..];
            let received = Self::receive(self.socket, room)?;
            self.is_drained = received < room.len();
            self.unread.end += received;
        }
        Ok(())
    }

    /// How many bytes arrived, which may be none.
    fn receive(socket: &Stream, room: &mut [u8]) -> Result<usize, Ended> {
        match socket.receive(room)? {
            Some(0) => Err(Ended::Closed),
            received => Ok(received.unwrap_or(0)),
        }
    }
}

impl Drop for Inbox<'_> {
    fn drop(&mut self) {
        self.unread = 0..0;
        self.rest();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use corelog_shard::runtime::Beat;

    use super::*;
    use crate::connection::Transport;

    #[test]
    fn a_large_frame_that_is_in_the_inbox_already_leaves_the_next_ones_there() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(&[[1; 2000], [2; 2000], [3; 2000]].concat()).unwrap();
        let (stream, _) = listener.accept().unwrap();
        let receive = async || {
            let socket = Stream::new(Transport { tcp: stream, tls: None }).unwrap();
            let inboxes = Inboxes::default();
            let mut inbox = Inbox::borrowing(&socket, &inboxes);
            inbox.fill(4).await.unwrap();
            for byte in 1..=3 {
                let frame = inbox.receive_large::<Ended>(2000, std::future::pending).await;
                assert_eq!(frame.unwrap().as_ref(), [byte; 2000]);
            }
        };
        let cpu = nix::sched::sched_getcpu().unwrap();
        let shard = runtime::start_shard("test".into(), cpu, &Beat::start().unwrap(), receive);
        shard.unwrap().join().unwrap().unwrap();
    }
}
