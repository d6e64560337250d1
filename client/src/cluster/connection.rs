//! One connection to one broker, with the API versions that it serves.
//!
//! Requests go out in the order of the calls, and any number may be in flight. A broker may work on
//! only one at a time, so a request that waits (a fetch, a join) needs a connection of its own.
//! The first failure or missed deadline closes the connection and fails all that is in flight.
//! A request whose deadline has passed already is not sent, and fails alone.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use corelog_wire::frame::{self, FrameError};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::login::log_in;
use super::socket::{self, Outgoing};
use super::{Options, stream};
use crate::{Error, ErrorKind};

/// Every version that this client can write.
pub const ANY_VERSION: RangeInclusive<i16> = 0..=i16::MAX;

/// Clones share the socket, which closes with the last of them, once nothing is awaited from it.
#[derive(Clone)]
pub struct Connection {
    link: Arc<Link>,
    served: Arc<[ApiVersion]>,
}

struct Link {
    address: Arc<str>,
    client_id: Arc<str>,
    next_correlation_id: AtomicI32,
    /// Unbounded, because each caller bounds what it has in flight.
    queue: mpsc::UnboundedSender<Outgoing>,
}

impl Connection {
    pub(super) async fn open(
        address: Arc<str>,
        options: &Options,
        deadline: Instant,
    ) -> Result<Connection, Error> {
        let deadline = deadline.min(Instant::now() + options.connect_timeout);
        let failed = |kind, cause: &dyn std::fmt::Display| {
            Error::new(kind, format_args!("cannot connect to {address}: {cause}"))
        };
        let mut stream = timeout_at(deadline, stream::connect(&address, options))
            .await
            .map_err(|_| failed(ErrorKind::Timeout, &"no answer in time"))?
            .map_err(|cause| failed(stream::kind_of(&cause), &cause))?;
        let renew_at = log_in(&mut stream, &address, options, deadline).await?;
        let (queue, requests) = mpsc::unbounded_channel();
        tokio::spawn(socket::run(stream, address.clone(), options.clone(), renew_at, requests));
        let client_id = options.client_id.clone();
        let link = Link { address, client_id, next_correlation_id: AtomicI32::new(0), queue };
        let mut connection = Connection { link: Arc::new(link), served: Arc::new([]) };

        // Every broker serves version 0, and later ones add nothing that is used here.
        let versions = connection.send(0, &ApiVersionsRequest::default(), deadline).await?;
        Error::check(versions.error_code, None, connection.address())?;
        connection.served = versions.api_keys.into();
        Ok(connection)
    }

    pub fn address(&self) -> &str {
        &self.link.address
    }

    pub fn is_closed(&self) -> bool {
        self.link.queue.is_closed()
    }

    /// The newest version among `wanted` that both sides speak.
    pub fn version<R: Request>(&self, wanted: RangeInclusive<i16>) -> Result<i16, Error> {
        let oldest = R::VERSIONS.min.max(*wanted.start());
        let newest = R::VERSIONS.max.min(*wanted.end());
        (self.served.iter().find(|api| api.api_key == R::KEY))
            .filter(|api| api.min_version <= newest && oldest <= api.max_version)
            .map(|api| api.max_version.min(newest))
            .ok_or_else(|| {
                let api = ApiKey::try_from(R::KEY).expect("a request has a known key");
                let address = self.address();
                let text = format!("{address} does not serve {api:?} {oldest} to {newest}");
                Error::new(ErrorKind::Unsupported, text)
            })
    }

    /// Queues the request at once. Dropping the reply does not take it back.
    pub fn send<R: Request>(
        &self,
        version: i16,
        request: &R,
        deadline: Instant,
    ) -> Reply<R::Response> {
        let id = self.correlation_id();
        let frame = frame::encode_request(id, &self.link.client_id, version, request);
        self.queue(frame.map(|frame| vec![frame]), Some(id), version, deadline)
    }

    /// As [`send`](Self::send), without copying large records. With `acks` 0 the reply is an empty
    /// response, once the request has been written.
    pub fn produce(
        &self,
        version: i16,
        request: ProduceRequest,
        deadline: Instant,
    ) -> Reply<ProduceResponse> {
        let id = self.correlation_id();
        let awaited = (request.acks != 0).then_some(id);
        let pieces = frame::encode_produce_request(id, &self.link.client_id, version, request);
        self.queue(pieces, awaited, version, deadline)
    }

    fn correlation_id(&self) -> i32 {
        self.link.next_correlation_id.fetch_add(1, Ordering::Relaxed) & i32::MAX
    }

    fn queue<T>(
        &self,
        pieces: Result<Vec<Bytes>, FrameError>,
        correlation_id: Option<i32>,
        version: i16,
        deadline: Instant,
    ) -> Reply<T> {
        let (reply, frame) = oneshot::channel();
        match pieces {
            _ if deadline <= Instant::now() => _ = reply.send(Err(too_late())),
            // If the socket is gone the sender is dropped, which the reply reports.
            Ok(pieces) => {
                _ = self.link.queue.send(Outgoing { pieces, correlation_id, deadline, reply })
            }
            Err(cause) => _ = reply.send(Err(Error::new(ErrorKind::InvalidInput, cause))),
        }
        Reply { frame, version, address: self.link.address.clone(), response: PhantomData }
    }
}

pub(super) fn too_late() -> Error {
    Error::new(ErrorKind::Timeout, "no time was left to ask a broker")
}

/// The response to a request that has been queued. It is safe to cancel and to poll again.
pub struct Reply<T> {
    frame: oneshot::Receiver<Result<Option<Bytes>, Error>>,
    version: i16,
    address: Arc<str>,
    response: PhantomData<fn() -> T>,
}

impl<T: Decodable + HeaderVersion + Default> Future for Reply<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T, Error>> {
        let frame = ready!(Pin::new(&mut self.frame).poll(context)).map_err(|_| {
            let text = format!("the connection to {} is closed", self.address);
            Error::new(ErrorKind::Connection, text)
        })??;
        let Some(frame) = frame else { return Poll::Ready(Ok(T::default())) };
        let (_, response) = frame::decode_response(frame, self.version).map_err(|cause| {
            Error::new(ErrorKind::Corrupt, format_args!("{} answered with a {cause}", self.address))
        })?;
        Poll::Ready(Ok(response))
    }
}
