//! Logs a connection in with SASL, while nothing else is in flight on it.

use std::time::Duration;

use bytes::Bytes;
use corelog_wire::frame;
use corelog_wire::sasl::scram::Opening;
use corelog_wire::sasl::{bearer, plain};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::Request;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout_at};

use super::frames::Frames;
use super::stream::{Stream, broken};
use super::{Options, string};
use crate::limits::{MAX_TIMEOUT, SESSION_USED};
use crate::security::{Sasl, Secret, random_text};
use crate::{Error, ErrorKind};

/// Of both requests. Kafka has had it since 2.2.
const VERSION: i16 = 1;
/// No other request has it.
const CORRELATION_ID: i32 = -1;

struct Exchange<'a> {
    stream: &'a mut Stream,
    address: &'a str,
    client_id: &'a str,
    frames: Frames,
    session: Duration,
}

/// Returns when to log in again, if the broker ends the session.
pub(super) async fn log_in(
    stream: &mut Stream,
    address: &str,
    options: &Options,
    deadline: Instant,
) -> Result<Option<Instant>, Error> {
    let Some(sasl) = &options.sasl else { return Ok(None) };
    let (frames, session, began) = (Frames::default(), Duration::ZERO, Instant::now());
    let mut exchange = Exchange { stream, address, client_id: &options.client_id, frames, session };
    let late = |_| broken(address, std::io::ErrorKind::TimedOut.into());
    timeout_at(deadline, exchange.run(sasl)).await.map_err(late)??;
    Ok((!exchange.session.is_zero()).then(|| began + exchange.session.mul_f64(SESSION_USED)))
}

impl Exchange<'_> {
    async fn run(&mut self, sasl: &Sasl) -> Result<(), Error> {
        let mechanism = sasl.mechanism();
        let request = SaslHandshakeRequest::default().with_mechanism(string(mechanism.name()));
        let told = self.call(request).await?;
        let offered = Vec::from_iter(told.mechanisms.iter().map(|it| it.as_str())).join(", ");
        let message = match ResponseError::try_from_code(told.error_code) {
            Some(ResponseError::IllegalSaslState) => "it takes no SASL login".to_owned(),
            _ => format!("it offers {offered}, and not {mechanism}"),
        };
        self.check(told.error_code, Some(&message))?;
        match &sasl.0 {
            Secret::Plain { user, password } => {
                self.say(plain::Login { user, password }.encode()).await?;
            }
            Secret::Token(token) => {
                // The provider may be back soon.
                let token = token().await.map_err(|cause| {
                    Error::new(ErrorKind::Connection, format_args!("cannot get a token: {cause}"))
                })?;
                if !self.say(bearer::encode(&token)).await?.is_empty() {
                    self.say(bearer::ACKNOWLEDGEMENT.into()).await?;
                    return Err(self.failure("it refused the token"));
                }
            }
            Secret::Scram { hash, user, password } => {
                let (opening, hash, password) =
                    (Opening::new(user, &random_text()), *hash, password.clone());
                let challenge = self.say(opening.encode()).await?;
                let proving =
                    tokio::task::spawn_blocking(move || opening.prove(hash, &password, &challenge));
                let proved = proving.await.map_err(|cause| Error::new(ErrorKind::Closed, cause))?;
                let (proof, expected) = proved.map_err(|cause| self.failure(cause))?;
                if self.say(proof.into()).await? != expected {
                    return Err(self.failure("it could not prove that it knows the user"));
                }
            }
        }
        Ok(())
    }

    async fn say(&mut self, message: Vec<u8>) -> Result<Bytes, Error> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let told = self.call(request).await?;
        self.check(told.error_code, told.error_message.as_deref())?;
        self.session =
            Duration::from_millis(told.session_lifetime_ms.max(0) as u64).min(MAX_TIMEOUT);
        Ok(told.auth_bytes)
    }

    async fn call<R: Request>(&mut self, request: R) -> Result<R::Response, Error> {
        let request = frame::encode_request(CORRELATION_ID, self.client_id, VERSION, &request)
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        let response = async {
            self.stream.write_all(&request).await?;
            self.stream.flush().await?;
            self.frames.next(self.stream, Some(CORRELATION_ID)).await
        };
        let response = response.await.map_err(|cause| broken(self.address, cause))?;
        Ok(frame::decode_response(response, VERSION).map_err(|cause| self.failure(cause))?.1)
    }

    fn check(&self, code: i16, message: Option<&str>) -> Result<(), Error> {
        Error::check(code, message, format_args!("cannot log in at {}", self.address))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        let text = format_args!("cannot log in at {}: {cause}", self.address);
        Error::new(ErrorKind::Authentication, text)
    }
}
