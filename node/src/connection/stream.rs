//! A shard's end of a connection, with or without TLS. As with a bare socket, no transfer waits.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem;
use std::net::TcpStream;

use corelog_shard::runtime::Socket;

use crate::limits::{SEND_BYTES, TLS_RECEIVE_BYTES, TLS_RECORD_BYTES};

/// A connection on its way to a shard. Its handshake, if it has one, is done.
pub struct Transport {
    pub tcp: TcpStream,
    pub tls: Option<Box<rustls::Connection>>,
}

pub struct Stream {
    socket: Socket,
    tls: Option<RefCell<Tls>>,
}

struct Tls {
    connection: Box<rustls::Connection>,
    /// Received, and not yet given to `connection`.
    ciphertext: Vec<u8>,
    /// What `connection` has deciphered and holds.
    plaintext_bytes: usize,
    has_ended: bool,
}

thread_local! {
    /// rustls would read from the socket 4 KiB at a time.
    static RECEIVED: RefCell<Vec<u8>> = RefCell::new(vec![0; TLS_RECEIVE_BYTES]);
}

impl Stream {
    pub fn new(Transport { tcp, tls }: Transport) -> io::Result<Stream> {
        let tls = tls.map(|connection| {
            let mut tls =
                Tls { connection, ciphertext: Vec::new(), plaintext_bytes: 0, has_ended: false };
            tls.decipher().map(|()| RefCell::new(tls))
        });
        Ok(Stream { socket: Socket::new(tcp)?, tls: tls.transpose()? })
    }

    /// The socket, if bytes may go straight to it.
    pub fn bare(&self) -> Option<&Socket> {
        self.tls.is_none().then_some(&self.socket)
    }

    /// `None` if nothing has arrived, and 0 at the end of the stream.
    pub fn receive(&self, room: &mut [u8]) -> io::Result<Option<usize>> {
        let Some(tls) = &self.tls else { return self.socket.receive(room) };
        let mut tls = tls.borrow_mut();
        let filled = tls.pull(&self.socket, room)?;
        Ok((filled > 0 || tls.has_ended).then_some(filled))
    }

    /// Whether the peer has closed its side, with nothing left to receive.
    pub fn has_ended(&self) -> io::Result<Option<bool>> {
        let Some(tls) = &self.tls else { return self.socket.has_ended() };
        let mut tls = tls.borrow_mut();
        tls.pull(&self.socket, &mut [])?;
        Ok(if tls.plaintext_bytes > 0 { Some(false) } else { tls.has_ended.then_some(true) })
    }

    /// `None` if there is no room. What it takes is sure to go only after [`Self::flush`].
    pub fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<Option<usize>> {
        let Some(tls) = &self.tls else { return self.socket.send(slices) };
        let (mut tls, mut slices, mut taken) = (tls.borrow_mut(), slices.to_vec(), 0);
        let mut left = &mut slices[..];
        while tls.flush(&self.socket)? && !left.is_empty() && taken < SEND_BYTES {
            let more = tls.connection.writer().write_vectored(left)?;
            IoSlice::advance_slices(&mut left, more);
            taken += more;
        }
        Ok((taken > 0 || left.is_empty()).then_some(taken))
    }

    /// Says whether the kernel has all that was sent.
    pub fn flush(&self) -> io::Result<bool> {
        self.tls.as_ref().map_or(Ok(true), |tls| tls.borrow_mut().flush(&self.socket))
    }

    /// Waits until about `bytes` have arrived, or the connection has ended. It may return early.
    pub async fn readable(&self, mut bytes: usize) -> io::Result<()> {
        if let Some(tls) = self.tls.as_ref().map(RefCell::borrow) {
            // rustls may also hold most of a record.
            let held = tls.plaintext_bytes + tls.ciphertext.len();
            bytes = bytes.saturating_sub(held + TLS_RECORD_BYTES);
            if tls.has_ended || (held > 0 && bytes == 0) {
                return Ok(());
            }
        }
        self.socket.readable(bytes.max(1)).await
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.socket.writable().await
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(tls) = self.tls.as_mut().map(RefCell::get_mut) {
            tls.connection.send_close_notify();
            // The peer may be gone already.
            let _ = tls.flush(&self.socket);
        }
    }
}

impl Tls {
    /// Fills `room` as far as it can. With no room, it goes on until it holds some plaintext.
    fn pull(&mut self, socket: &Socket, room: &mut [u8]) -> io::Result<usize> {
        let kept = mem::take(&mut self.ciphertext);
        let mut filled = self.feed(&kept, room)?;
        // Records that are mostly padding must not keep the shard here.
        let mut allowance = room.len() + TLS_RECORD_BYTES;
        RECEIVED.with_borrow_mut(|received| {
            while self.wants_more() && (room.is_empty() || filled < room.len()) && allowance > 0 {
                let wanted = (room.len() - filled).clamp(TLS_RECORD_BYTES, received.len());
                let Some(len) = socket.receive(&mut received[..wanted])? else { break };
                self.has_ended = len == 0;
                filled += self.feed(&received[..len], &mut room[filled..])?;
                allowance = if len < wanted { 0 } else { allowance.saturating_sub(len) };
            }
            Ok(filled)
        })
    }

    /// Deciphers into `room`, and keeps the input that is left once there is plaintext beyond it.
    fn feed(&mut self, mut input: &[u8], room: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        loop {
            let ready = self.plaintext_bytes.min(room.len() - filled);
            self.connection.reader().read_exact(&mut room[filled..][..ready])?;
            (filled, self.plaintext_bytes) = (filled + ready, self.plaintext_bytes - ready);
            if input.is_empty() || !self.wants_more() {
                self.ciphertext = input.to_vec();
                return Ok(filled);
            }
            self.connection.read_tls(&mut input)?;
            self.decipher()?;
        }
    }

    fn wants_more(&self) -> bool {
        self.plaintext_bytes == 0 && !self.has_ended
    }

    fn decipher(&mut self) -> io::Result<()> {
        let state = self.connection.process_new_packets();
        let state = state.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        (self.plaintext_bytes, self.has_ended) =
            (state.plaintext_bytes_to_read(), state.peer_has_closed());
        Ok(())
    }

    fn flush(&mut self, socket: &Socket) -> io::Result<bool> {
        while self.connection.wants_write() {
            match self.connection.write_tls(&mut Sender(socket)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                written => written?,
            };
        }
        Ok(true)
    }
}

struct Sender<'a>(&'a Socket);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.send(slices)?.ok_or(ErrorKind::WouldBlock.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
