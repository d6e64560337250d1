//! Fetch, v4 to v18. A fetch that has too little waits for its partitions to say that they have
//! changed, and holds no records meanwhile.

mod answer;
mod nearby;
mod round;
mod session;

use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corelog_shard::runtime::{self, Pipe};
use corelog_wire::frame;
use futures_lite::FutureExt;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use self::round::{Outcome, Start};
pub use self::session::Session;
use self::session::Turn;
use super::Request;
use crate::connection::{Closing, Response};
use crate::limits::FETCH_RESPONSE_BYTES;
use crate::security::Client;
use crate::server::Shard;

/// The latest outcome of each partition that was read for one fetch, in the order of the answer.
type Outcomes = BTreeMap<Turn, Outcome>;

struct Wanted {
    min_bytes: usize,
    max_bytes: usize,
    max_wait: Duration,
}

pub async fn handle(
    shard: &Rc<Shard>,
    client: &Client,
    request: Request,
    kept: &mut Option<Session>,
    client_leaves: impl Future<Output = Closing>,
) -> Result<Response, Closing> {
    let Request { version, correlation_id, body, .. } = request;
    let request: FetchRequest = frame::decode_body(body, version)?;
    let mut wanted = Wanted::new(shard, &request);
    let mut session = match Session::for_request(shard, kept, version, request) {
        Ok(session) => session,
        Err(error) => {
            let refusal = FetchResponse::default().with_error_code(error.code());
            return Ok(frame::encode_response(correlation_id, version, &refusal)?.into());
        }
    };
    if !session.may_wait() {
        wanted.max_wait = Duration::ZERO;
    }
    let (outcomes, pipe) = match client.throttle.fetch_allowance() {
        Some(allowance) => {
            wanted.max_bytes = wanted.max_bytes.min(allowance);
            gather(shard, client, &mut session, &wanted, client_leaves).await?
        }
        None => Default::default(),
    };
    let response = answer::encode(
        (&shard.context, client),
        &mut session,
        outcomes,
        pipe,
        version,
        correlation_id,
    )?;
    if session.id() != session::NONE {
        *kept = Some(session);
    }
    Ok(response)
}

impl Wanted {
    fn new(shard: &Shard, request: &FetchRequest) -> Wanted {
        let settings = &shard.context.settings;
        let max_bytes = (request.max_bytes.max(0) as usize).min(settings.fetch_max_bytes);
        let max_wait = Duration::from_millis(request.max_wait_ms.max(0) as u64);
        Wanted {
            min_bytes: request.min_bytes.max(0) as usize,
            max_bytes,
            max_wait: max_wait.min(settings.connections_max_idle / 2),
        }
    }

    /// Less than was asked for when slow readers hold much of the shard's memory for responses.
    fn max_bytes_now(&self, shard: &Shard) -> usize {
        let (least, most) = FETCH_RESPONSE_BYTES;
        self.max_bytes.min((shard.responses.free_bytes() / 2).clamp(least, most))
    }
}

/// Ends early if the lease runs out. The client's next fetch then sends it elsewhere.
async fn wait_under_lease(shard: &Shard, mut left: Duration) {
    let deadline = Instant::now() + left;
    loop {
        let lease = shard.context.lease.left();
        runtime::sleep(left.min(lease)).await;
        if left <= lease || lease.is_zero() {
            return;
        }
        left = deadline.saturating_duration_since(Instant::now());
    }
}

async fn gather(
    shard: &Rc<Shard>,
    client: &Client,
    session: &mut Session,
    wanted: &Wanted,
    client_leaves: impl Future<Output = Closing>,
) -> Result<(Outcomes, Option<Pipe>), Closing> {
    let mut give_up = pin!(async { Err(client_leaves.await) }.or(async {
        wait_under_lease(shard, wanted.max_wait).await;
        Ok(())
    }));
    let mut outcomes = Outcomes::new();
    // Records that were seen and let go while the fetch waited for more.
    let mut counted_bytes = 0;
    loop {
        let starts = session.take_due().into_iter().map(|turn| match outcomes.get(&turn) {
            Some(Outcome::Records { next, .. }) => (turn, Start::After(*next)),
            _ => (turn, Start::Asked),
        });
        let (round, pipe) =
            round::read(shard, client, session, starts.collect(), wanted.max_bytes_now(shard))
                .await;
        let bytes: usize = round.iter().map(|(_, outcome)| outcome.bytes()).sum();
        let is_done = counted_bytes + bytes >= wanted.min_bytes
            || wanted.max_wait.is_zero()
            || session.is_empty()
            || round.iter().any(|(_, outcome)| !outcome.is_caught_up());
        outcomes.extend(round);
        if is_done && counted_bytes == 0 {
            return Ok((outcomes, pipe));
        }
        drop(pipe);
        if bytes > 0 {
            counted_bytes += bytes;
            outcomes.values_mut().for_each(Outcome::let_go);
        }
        let has_news = async {
            session.changed().await;
            Ok(true)
        };
        if is_done || !async { give_up.as_mut().await.map(|()| false) }.or(has_news).await? {
            break;
        }
    }
    if counted_bytes == 0 {
        return Ok((outcomes, None));
    }
    let starts = outcomes.keys().map(|&turn| (turn, Start::Asked)).collect();
    let (round, pipe) =
        round::read(shard, client, session, starts, wanted.max_bytes_now(shard)).await;
    Ok((round.into_iter().collect(), pipe))
}
