//! The task that owns a connection's socket: it writes requests, matches responses to them in
//! order, and keeps their deadlines.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Options;
use super::frames::Frames;
use super::login::log_in;
use super::stream::{Stream, broken};
use crate::Error;
use crate::limits::{MAX_WRITE_PIECES, TLS_BUFFER_BYTES};

type Replier = oneshot::Sender<Result<Option<Bytes>, Error>>;

pub(super) struct Outgoing {
    pub pieces: Vec<Bytes>,
    /// `None` for a request that gets no response.
    pub correlation_id: Option<i32>,
    pub deadline: Instant,
    pub reply: Replier,
}

struct Waiter<Until> {
    until: Until,
    deadline: Instant,
    reply: Replier,
}

#[derive(Default)]
struct Traffic {
    unwritten: VecDeque<Bytes>,
    queued_bytes: u64,
    written_bytes: u64,
    /// The stream may hold back what was written since.
    flushed_bytes: u64,
    /// A request that waits for a new login, which waits until nothing is in flight.
    held: Option<Outgoing>,
    /// Each waits for the response with its correlation id.
    for_response: VecDeque<Waiter<i32>>,
    /// Each waits until so many bytes are with the kernel.
    for_write: VecDeque<Waiter<u64>>,
}

pub(super) async fn run(
    mut stream: Stream,
    address: Arc<str>,
    options: Options,
    mut renew_at: Option<Instant>,
    mut requests: mpsc::UnboundedReceiver<Outgoing>,
) {
    let mut traffic = Traffic::default();
    let error = loop {
        if let Err(cause) = traffic.exchange(&mut stream, &mut requests, renew_at).await {
            // A broker that wants a login answers ApiVersions, and hangs up on the request after it.
            let at_first = traffic.for_response.front().is_some_and(|waiter| waiter.until == 1);
            if at_first && options.sasl.is_none() && cause.kind() != io::ErrorKind::TimedOut {
                let cause = format!("{cause}; does it need a SASL login?");
                break broken(&address, io::Error::other(cause));
            }
            break broken(&address, cause);
        }
        let Some(request) = traffic.held.take() else { return };
        let deadline = request.deadline;
        traffic.queue(request);
        match log_in(&mut stream, &address, &options, deadline).await {
            Ok(next) => renew_at = next,
            Err(error) => break error,
        }
    };
    // Closed first, so that whoever hears of the failure does not pick this connection again.
    requests.close();
    tracing::debug!("{error}");
    let responses = traffic.for_response.into_iter().map(|waiter| waiter.reply);
    let writes = traffic.for_write.into_iter().map(|waiter| waiter.reply);
    for reply in responses.chain(writes).chain(traffic.held.map(|request| request.reply)) {
        _ = reply.send(Err(error.clone()));
    }
}

impl Traffic {
    /// Returns once the connection is no longer wanted, or is to log in again for a held request.
    async fn exchange(
        &mut self,
        stream: &mut Stream,
        requests: &mut mpsc::UnboundedReceiver<Outgoing>,
        renew_at: Option<Instant>,
    ) -> io::Result<()> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut frames = Frames::default();
        // While it is set, it rings no later than the earliest deadline. It is not moved for each
        // response, so it mostly rings to find that nothing is late.
        let mut alarm = pin!(sleep_until(Instant::now()));
        let mut alarm_is_set = self.earliest_deadline().is_some();
        let mut has_handles = true;
        loop {
            let awaited_id = self.for_response.front().map(|waiter| waiter.until);
            let is_sent = self.flushed_bytes == self.queued_bytes;
            if self.held.is_some() && is_sent && awaited_id.is_none() {
                return Ok(());
            }
            tokio::select! {
                biased;
                request = requests.recv(), if has_handles && self.held.is_none() => match request {
                    Some(request) => {
                        if !alarm_is_set || request.deadline < alarm.deadline() {
                            alarm.as_mut().reset(request.deadline);
                            alarm_is_set = true;
                        }
                        if renew_at.is_some_and(|at| at <= Instant::now()) {
                            self.held = Some(request);
                        } else {
                            self.queue(request);
                        }
                    }
                    None => has_handles = false,
                },
                frame = frames.next(&mut reader, awaited_id) => {
                    let frame = frame?;
                    let waiter = self.for_response.pop_front().expect("the frame was awaited");
                    _ = waiter.reply.send(Ok(Some(frame)));
                }
                written = write(&mut writer, &self.unwritten), if !is_sent => {
                    self.advance(written?);
                }
                () = &mut alarm, if alarm_is_set => match self.earliest_deadline() {
                    Some(at) if at <= Instant::now() => return Err(io::ErrorKind::TimedOut.into()),
                    Some(at) => alarm.as_mut().reset(at),
                    None => alarm_is_set = false,
                },
                () = abandoned(&mut self.for_response), if !has_handles && is_sent => {
                    return Ok(());
                }
            }
        }
    }

    fn queue(&mut self, Outgoing { pieces, correlation_id, deadline, reply }: Outgoing) {
        self.queued_bytes += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        self.unwritten.extend(pieces.into_iter().filter(|piece| !piece.is_empty()));
        match correlation_id {
            Some(until) => self.for_response.push_back(Waiter { until, deadline, reply }),
            None => self.for_write.push_back(Waiter { until: self.queued_bytes, deadline, reply }),
        }
    }

    fn advance(&mut self, mut bytes: usize) {
        if self.unwritten.is_empty() {
            self.flushed_bytes = self.written_bytes;
        }
        self.written_bytes += bytes as u64;
        while bytes > 0 {
            let piece = self.unwritten.front_mut().expect("no more is written than was offered");
            let taken = bytes.min(piece.len());
            piece.advance(taken);
            bytes -= taken;
            if piece.is_empty() {
                self.unwritten.pop_front();
            }
        }
        let gone =
            self.flushed_bytes.max(self.written_bytes.saturating_sub(TLS_BUFFER_BYTES as u64));
        let done = self.for_write.partition_point(|waiter| waiter.until <= gone);
        self.for_write.drain(..done).for_each(|waiter| _ = waiter.reply.send(Ok(None)));
    }

    fn earliest_deadline(&self) -> Option<Instant> {
        let responses = self.for_response.iter().map(|waiter| waiter.deadline);
        let writes = self.for_write.iter().map(|waiter| waiter.deadline);
        responses.chain(writes).chain(self.held.as_ref().map(|request| request.deadline)).min()
    }
}

/// With nothing to write, it flushes.
async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    pieces: &VecDeque<Bytes>,
) -> io::Result<usize> {
    if pieces.is_empty() {
        return writer.flush().await.map(|()| 0);
    }
    let slices: Vec<_> =
        pieces.iter().take(MAX_WRITE_PIECES).map(|piece| IoSlice::new(piece)).collect();
    writer.write_vectored(&slices).await
}

/// Returns once nobody wants any of the responses.
async fn abandoned(waiters: &mut VecDeque<Waiter<i32>>) {
    for waiter in waiters {
        waiter.reply.closed().await;
    }
}
