//! A TCP connection whose transfers never wait: waiting is a separate step, safe to cancel.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use glommio::io::{PollState, PollableFd};
use nix::sys::socket::{MsgFlags, sendmsg, setsockopt};

use self::option::RcvLowat;
use super::beat;

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "nix's macro makes the call")]
mod option {
    use nix::{libc, setsockopt_impl, sockopt_impl};

    sockopt_impl!(RcvLowat, SetOnly, libc::SOL_SOCKET, libc::SO_RCVLOWAT, usize);
}

pub struct Socket {
    stream: PollableFd<TcpStream>,
    /// Kept between waits, so that one that is given up costs no cancellation.
    read_poll: RefCell<PollState>,
    write_poll: RefCell<PollState>,
    low_watermark: Cell<usize>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Socket> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let (read_poll, write_poll) = Default::default();
        let stream = PollableFd::new(stream)?;
        Ok(Socket { stream, read_poll, write_poll, low_watermark: Cell::new(1) })
    }

    /// `None` if nothing has arrived, and 0 at the end of the stream.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        beat::note_traffic();
        unless_blocked(self.stream.get_ref().read(buffer))
    }

    /// Whether the peer has closed its side, with nothing left to receive.
    pub fn has_ended(&self) -> io::Result<Option<bool>> {
        Ok(unless_blocked(self.stream.get_ref().peek(&mut [0]))?.map(|len| len == 0))
    }

    /// `None` if the socket's buffer is full.
    pub fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<Option<usize>> {
        let sent =
            sendmsg::<()>(self.as_fd().as_raw_fd(), slices, &[], MsgFlags::MSG_NOSIGNAL, None);
        unless_blocked(sent.map_err(io::Error::from))
    }

    /// Waits until about `bytes` have arrived, or the connection has ended. Until then they stay in
    /// the kernel, and wake nobody. It may return early.
    pub async fn readable(&self, bytes: usize) -> io::Result<()> {
        if self.low_watermark.replace(bytes) != bytes {
            setsockopt(&self.as_fd(), RcvLowat, &bytes)?;
        }
        Ok(poll_fn(|cx| self.stream.poll_readable(cx, &mut self.read_poll.borrow_mut())).await?)
    }

    pub async fn writable(&self) -> io::Result<()> {
        Ok(poll_fn(|cx| self.stream.poll_writable(cx, &mut self.write_poll.borrow_mut())).await?)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A poll in the ring keeps the socket open past its close. The peer may be gone already.
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
    }
}

pub(super) fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
