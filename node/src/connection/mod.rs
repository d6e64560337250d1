//! One client's connection. Replies go in request order.
//!
//! Produces and offset commits are handed to their owners as they arrive, and many wait for their
//! syncs at once. Any other request runs alone, after those before it are answered, as in Kafka.

mod alarm;
mod closing;
mod frames;
pub mod inbox;
mod login;
mod pipelined;
mod reread;
mod response;
mod stream;

use std::cell::Cell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corelog_shard::runtime;
use futures_lite::FutureExt;
use kafka_protocol::messages::ApiKey;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tracing::{debug, warn};

pub use self::alarm::Alarm;
pub use self::closing::Closing;
use self::frames::Frames;
use self::pipelined::Pipelined;
pub use self::response::{Part, Response};
pub use self::stream::{Stream, Transport};
use crate::api::fetch::Session;
use crate::api::{self, Request};
use crate::limits::{
    IN_FLIGHT_BYTES, MAX_PARTITIONS_IN_FLIGHT, MAX_PRODUCES_IN_FLIGHT, QUOTA_CHECK_INTERVAL,
    STALL_LIMIT,
};
use crate::security::{Client, Gate};
use crate::server::Shard;
use crate::server::budget::Charge;

/// A client's new connection.
pub struct Arrival {
    pub transport: Transport,
    pub peer: SocketAddr,
    pub gate: Arc<Gate>,
    /// By its certificate. A login replaces it.
    pub user: String,
    /// For its login.
    pub deadline: Instant,
}

pub async fn serve(shard: Rc<Shard>, Arrival { transport, peer, gate, user, deadline }: Arrival) {
    shard.context.tally.borrow_mut().opened_connections += 1;
    let closing = match Stream::new(transport) {
        Ok(socket) => {
            let connection = Connection {
                shard: shard.clone(),
                socket,
                peer,
                gate,
                in_flight: Semaphore::new(MAX_PARTITIONS_IN_FLIGHT),
                last_active: Instant::now().into(),
                is_answering: false.into(),
            };
            connection.run(user, deadline).await
        }
        Err(error) => error.into(),
    };
    shard.context.tally.borrow_mut().closed_connections += 1;
    if closing.is_ordinary() {
        debug!("closed the connection from {peer}: {closing}");
    } else {
        warn!("closed the connection from {peer}: {closing}");
    }
}

struct Connection {
    shard: Rc<Shard>,
    socket: Stream,
    peer: SocketAddr,
    gate: Arc<Gate>,
    /// A pipelined request holds a share of this until it is answered, and any other all of it.
    in_flight: Semaphore,
    last_active: Cell<Instant>,
    /// A client that waits for the node, as in a long rebalance, is not idle.
    is_answering: Cell<bool>,
}

/// With the time at which it was received.
type InFlight<'a> = (Pipelined, Instant, (SemaphorePermit<'a>, Charge));

impl Connection {
    async fn run(&self, user: String, deadline: Instant) -> Closing {
        let mut frames = Frames::new(&self.shard, &self.socket);
        let login = match self.gate.sasl {
            Some(_) => match Box::pin(self.log_in(&mut frames, deadline)).await {
                Ok(login) => Some(login),
                Err(closing) => return closing,
            },
            None => None,
        };
        let user = login.as_ref().map_or(user, |login| login.user.clone());
        let client = Client::new(&self.shard.context, self.gate.clone(), self.peer, user);
        let (started, waiting) = mpsc::unbounded_channel();
        let requests = self.take_requests(frames, &client, login, &started);
        let Err(closing) = self.answer_pipelined(waiting).or(requests).or(self.expire()).await;
        closing
    }

    async fn take_requests<'a>(
        &'a self,
        mut frames: Frames<'_>,
        client: &Client,
        mut login: Option<login::Session>,
        started: &mpsc::UnboundedSender<InFlight<'a>>,
    ) -> Result<Infallible, Closing> {
        let mut session = None::<Session>;
        loop {
            let request = match frames.next().await {
                Ok(_) if self.shard.is_stopping.get() => Err(Closing::Stopping),
                frame => frame.and_then(|frame| Request::from_client(frame, &self.shard, client)),
            };
            let received = Instant::now();
            self.last_active.set(received);
            self.shard.purger.check(received);
            match (request, &mut login) {
                (Ok(request), Some(login)) if request.api == ApiKey::SaslHandshake => {
                    let _alone = self.admit(MAX_PARTITIONS_IN_FLIGHT).await;
                    *login = Box::pin(self.log_in_again(&mut frames, request, login)).await?;
                }
                (Ok(_), Some(login)) if login.ends.is_some_and(|end| end < received) => {
                    let _alone = self.admit(MAX_PARTITIONS_IN_FLIGHT).await;
                    return Err(Closing::SessionEnded);
                }
                (Ok(request), _) if Pipelined::serves(request.api) => {
                    let (in_flight, (each, per_partition)) =
                        (&self.shard.in_flight, IN_FLIGHT_BYTES);
                    in_flight.room().await;
                    let request = Pipelined::start(&self.shard, client, request).await?;
                    let charge = in_flight.charge(each + request.partitions() * per_partition);
                    let least = MAX_PARTITIONS_IN_FLIGHT / MAX_PRODUCES_IN_FLIGHT;
                    let share = self.admit(request.partitions().max(least)).await;
                    started
                        .send((request, received, (share, charge)))
                        .map_err(|_| Closing::Left)?;
                    // The other half is for connections with one request each.
                    if in_flight.is_half_used() {
                        drop(self.admit(MAX_PARTITIONS_IN_FLIGHT).await);
                    }
                }
                (other, _) => {
                    let _alone = self.admit(MAX_PARTITIONS_IN_FLIGHT).await;
                    self.is_answering.set(true);
                    let request = other?;
                    let (api, leaves) = (request.api, self.client_leaves());
                    let response =
                        api::answer(&self.shard, client, request, &mut session, leaves).await?;
                    self.is_answering.set(false);
                    self.last_active.set(Instant::now());
                    self.count(api, self.last_active.get() - received);
                    self.send(response).await?;
                }
            }
            if let Some(pause) = client.throttle.take_pause() {
                // A client may leave behind produces that want no answer.
                let leaves = async {
                    if frames.has_unread() {
                        std::future::pending::<()>().await;
                    }
                    Err(self.client_leaves().await)
                };
                Box::pin(self.pause(pause).or(leaves)).await?;
            }
            runtime::yield_if_needed().await;
        }
    }

    /// Reads nothing from a client that is ahead of its quota, unless the quotas change. That counts
    /// as idle time, or a client that has gone would keep its place for as long as its debt lasts.
    async fn pause(&self, pause: Duration) -> Result<(), Closing> {
        let quotas = || self.shard.routes().image.security().quotas.clone();
        let (earlier, end) = (quotas(), Instant::now() + pause);
        while Arc::ptr_eq(&earlier, &quotas()) && Instant::now() < end {
            runtime::sleep(QUOTA_CHECK_INTERVAL.min(end - Instant::now())).await;
        }
        Ok(())
    }

    async fn admit(&self, share: usize) -> SemaphorePermit<'_> {
        let permit = self.in_flight.acquire_many(share.min(MAX_PARTITIONS_IN_FLIGHT) as u32);
        permit.await.expect("never closed")
    }

    /// Sends the answers that one sync has decided with one system call.
    async fn answer_pipelined(
        &self,
        mut waiting: mpsc::UnboundedReceiver<InFlight<'_>>,
    ) -> Result<Infallible, Closing> {
        let (mut undecided, mut alarm) = (None, Alarm::default());
        loop {
            let mut next = match undecided.take() {
                None => waiting.recv().await,
                known => known,
            };
            let (mut response, mut shares) = (Response::default(), Vec::new());
            while let Some((request, received, share)) =
                next.take_if(|next| shares.is_empty() || next.0.is_decided())
            {
                let api = request.api();
                let frame =
                    request.finish((&self.shard, &self.gate.name), received, &mut alarm).await?;
                self.count(api, received.elapsed());
                response.parts.extend(frame.map(Part::Memory));
                shares.push(share);
                next = waiting.try_recv().ok();
            }
            undecided = next;
            self.send(response).or(self.stalls()).await?;
        }
    }

    fn count(&self, api: ApiKey, latency: Duration) {
        self.shard.context.tally.borrow_mut().count_request(api, latency);
    }

    /// Ends once a client that takes no answers has kept others from pipelining for long enough.
    async fn stalls(&self) -> Result<(), Closing> {
        loop {
            runtime::sleep(STALL_LIMIT).await;
            if self.shard.in_flight.is_half_used() {
                return Err(Closing::Stalled);
            }
        }
    }

    async fn send(&self, response: Response) -> Result<(), Closing> {
        response.send(&self.shard, &self.socket).await?;
        self.last_active.set(Instant::now());
        self.shard.purger.check(self.last_active.get());
        Ok(())
    }

    /// Ends when the client has gone, unless it has sent another request.
    async fn client_leaves(&self) -> Closing {
        loop {
            match self.socket.readable(1).await.and_then(|()| self.socket.has_ended()) {
                Ok(None) => {}
                Ok(Some(false)) => std::future::pending().await,
                Ok(Some(true)) => return Closing::Left,
                Err(error) => return error.into(),
            }
        }
    }

    async fn expire(&self) -> Result<Infallible, Closing> {
        let max_idle = self.shard.context.settings.connections_max_idle;
        loop {
            match max_idle.saturating_sub(self.last_active.get().elapsed()) {
                Duration::ZERO if self.is_answering.get() => self.last_active.set(Instant::now()),
                Duration::ZERO => return Err(Closing::Idle),
                left => runtime::sleep(left).await,
            }
        }
    }
}
