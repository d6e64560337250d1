//! Requests that any broker can answer. None of them waits long for one broker while another is there.

use std::future::pending;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use kafka_protocol::protocol::Request;
use tokio::time::{Instant, sleep, sleep_until};

use super::connection::too_late;
use super::{Cluster, Connection};
use crate::limits::{CONNECT_STAGGER, SUSPECT_AFTER};
use crate::{Error, ErrorKind};

impl Cluster {
    /// One attempt, at one more broker after each silence. The first response counts, so the request
    /// must be harmless to repeat.
    pub(super) async fn ask_anyone<R: Request<Response: Default>>(
        &self,
        versions: RangeInclusive<i16>,
        deadline: Instant,
        request: impl Fn(i16) -> R,
    ) -> Result<R::Response, Error> {
        if deadline <= Instant::now() {
            return Err(too_late());
        }
        let mut connection = self.any(&[], deadline).await?;
        let (mut asked, mut replies) = (Vec::new(), FuturesUnordered::new());
        loop {
            // Brokers take turns: this one may be cut off and out of date.
            self.directory().demote(&connection);
            let version = connection.version::<R>(versions.clone())?;
            // Not the caller's deadline, which may be too near to close a shared connection for.
            replies.push(connection.send(version, &request(version), self.deadline()));
            asked.push(Arc::from(connection.address()));
            let response = async {
                loop {
                    let response = replies.next().await.expect("the last reply ends the loop");
                    if response.is_ok() || replies.is_empty() {
                        return response;
                    }
                }
            };
            let another = async {
                sleep(SUSPECT_AFTER).await;
                self.directory().unshare(&connection);
                match self.any(&asked, deadline).await {
                    Ok(another) => another,
                    Err(_) => pending().await,
                }
            };
            connection = tokio::select! {
                biased;
                response = response => return response,
                () = sleep_until(deadline) => {
                    let text = format!("{} did not answer in time", asked.join(" and "));
                    return Err(Error::new(ErrorKind::Timeout, text));
                }
                another = another => another,
            };
        }
    }

    /// Has later requests take turns between two brokers, if they all go to one. For when metadata
    /// is in doubt: a broker that is cut off from its controller names old leaders for ever.
    pub fn seek_second_opinion(&self) {
        let Some((only, others)) = self.directory().begin_widening() else { return };
        let cluster = self.clone();
        tokio::spawn(async move {
            _ = cluster.open_first(others, cluster.deadline()).await;
            cluster.directory().end_widening(&only);
        });
    }

    /// An open connection, or else a new one, to an address that is not among `except`.
    pub(super) async fn any(
        &self,
        except: &[Arc<str>],
        deadline: Instant,
    ) -> Result<Connection, Error> {
        let is_new = |address: &str| except.iter().all(|old| **old != *address);
        let open = self.directory().shared().iter().find(|open| is_new(open.address())).cloned();
        if let Some(connection) = open {
            return Ok(connection);
        }
        let mut candidates = self.directory().candidates();
        candidates.retain(|address| is_new(address));
        self.open_first(candidates, deadline).await
    }

    /// Shares a connection to the first of the candidates that answers.
    async fn open_first(
        &self,
        candidates: Vec<Arc<str>>,
        deadline: Instant,
    ) -> Result<Connection, Error> {
        let start = Instant::now();
        let mut attempts: FuturesUnordered<_> = (candidates.into_iter().zip(0..))
            .map(|(address, place)| async move {
                if place > 0 {
                    sleep_until(deadline.min(start + CONNECT_STAGGER * place)).await;
                }
                Connection::open(address, &self.0.0, deadline).await
            })
            .collect();
        let mut failure: Option<Error> = None;
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connection) => {
                    self.directory().share(&connection);
                    return Ok(connection);
                }
                Err(error) => {
                    failure = Some(match failure {
                        Some(earlier) => both(&earlier, &error),
                        None => error,
                    });
                }
            }
        }
        Err(failure
            .unwrap_or_else(|| Error::new(ErrorKind::Connection, "there is no other broker")))
    }
}

/// The failures of two addresses. A refused login is not taken for an outage because another broker
/// is down.
fn both(earlier: &Error, later: &Error) -> Error {
    let decisive = if earlier.kind() == ErrorKind::Authentication { earlier } else { later };
    Error::new(decisive.kind(), format_args!("{earlier}; {later}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_login_is_not_hidden_by_a_broker_that_is_down() {
        let refused = Error::new(ErrorKind::Authentication, "a refuses");
        let down = Error::new(ErrorKind::Connection, "b is down");
        for error in [both(&refused, &down), both(&down, &refused)] {
            assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
        }
        assert!(both(&down, &down).is_retriable());
    }
}
