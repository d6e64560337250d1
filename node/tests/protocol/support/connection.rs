//! One blocking connection. It checks that every reply answers the oldest open request.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use corelog_wire::frame::{decode_response, encode_request};
use kafka_protocol::protocol::{Encodable, Request};

use super::DEADLINE;

pub struct Connection {
    pub stream: TcpStream,
    next_correlation_id: i32,
}

/// A request that has been sent, and how to read its reply.
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: std::marker::PhantomData<R>,
}

impl Connection {
    pub fn open(address: &str) -> Connection {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_write_timeout(Some(DEADLINE)).unwrap();
        Connection { stream, next_correlation_id: 1 }
    }

    /// Asks in the newest version.
    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        self.call_in(R::VERSIONS.max, request)
    }

    #[track_caller]
    pub fn call_in<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send_in(version, request);
        self.receive(pending)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, request: &R) -> Pending<R> {
        self.send_in(R::VERSIONS.max, request)
    }

    #[track_caller]
    pub fn send_in<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        let (frame, pending) = self.encode(version, request);
        self.write(&frame);
        pending
    }

    /// The frame of a request that the caller will write itself.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> (Bytes, Pending<R>) {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id += 1;
        let frame = encode_request(correlation_id, "protocol-test", version, request).unwrap();
        (frame, Pending { correlation_id, version, request: std::marker::PhantomData })
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        let frame = self.read_frame();
        let (correlation_id, response) =
            decode_response::<R::Response>(frame.clone(), pending.version).unwrap();
        assert_eq!(correlation_id, pending.correlation_id, "a reply is out of order");
        let header_bytes = frame.len() - response.compute_size(pending.version).unwrap();
        assert!(header_bytes <= 5, "the reply has bytes after its last field");
        response
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// The next frame, without its length.
    #[track_caller]
    pub fn read_frame(&mut self) -> Bytes {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).expect("a reply");
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame).expect("the rest of the reply");
        frame.into()
    }

    /// Whether the node closes the connection without sending anything more.
    pub fn is_closed(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(bytes) => bytes == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    /// Whether the connection stays open and silent for a moment. A slow node passes wrongly, but
    /// a correct one never fails.
    pub fn is_waiting(&mut self) -> bool {
        self.stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let silent =
            self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream.set_read_timeout(Some(DEADLINE)).unwrap();
        silent
    }
}
