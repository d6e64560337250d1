//! A connection's SASL login. Until it is done, only small frames of its own APIs are read.
//!
//! Whatever went wrong, the client is told the same, after the same delay. The audit log has the cause.

use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use corelog_shard::runtime;
use corelog_wire::frame;
use corelog_wire::sasl::scram::{Hash, Opening};
use corelog_wire::sasl::{Mechanism, SaslError, bearer, plain};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError::{
    IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism,
};
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};

use super::frames::Frames;
use super::{Closing, Connection};
use crate::api::{Request, api_versions};
use crate::security::{audit, random_text};
use crate::settings::SaslSettings;

pub struct Session {
    pub user: String,
    mechanism: Mechanism,
    /// After this the client must log in again, before any other request.
    pub ends: Option<Instant>,
}

struct Exchange<'a, 'b> {
    connection: &'a Connection,
    frames: &'a mut Frames<'b>,
    /// After version 0 of the handshake, tokens are bare frames.
    is_bare: bool,
    /// The version and correlation id of the latest request, and when it came.
    latest: (i16, i32, Instant),
    /// The name that the client gave, if it is a user's. Another might be a mistyped password.
    known_user: Option<String>,
}

/// Who has logged in, the last message for it, and for how long that holds.
type Proved = (String, Vec<u8>, Option<Duration>);

enum Failure {
    Refused(String),
    Closing(Closing),
}

impl From<Closing> for Failure {
    fn from(closing: Closing) -> Failure {
        Failure::Closing(closing)
    }
}

impl From<SaslError> for Failure {
    fn from(error: SaslError) -> Failure {
        Failure::Refused(error.to_string())
    }
}

impl Connection {
    /// The first login, which must be done by `deadline`.
    pub(super) async fn log_in(
        &self,
        frames: &mut Frames<'_>,
        deadline: Instant,
    ) -> Result<Session, Closing> {
        let log_in = async {
            loop {
                let request = Request::new(frames.next_small().await?)?;
                match request.api {
                    ApiKey::ApiVersions => self.send(api_versions::answer(request)?).await?,
                    ApiKey::SaslHandshake => return self.exchange(frames, request, None).await,
                    other => return Err(self.audited("none", None, Closing::BeforeLogin(other))),
                }
                runtime::yield_if_needed().await;
            }
        };
        log_in.or(too_slow(deadline.saturating_duration_since(Instant::now()))).await
    }

    pub(super) async fn log_in_again(
        &self,
        frames: &mut Frames<'_>,
        handshake: Request,
        earlier: &Session,
    ) -> Result<Session, Closing> {
        let limit = self.shard.context.settings.access.login_timeout;
        self.exchange(frames, handshake, Some(earlier)).or(too_slow(limit)).await
    }

    async fn exchange(
        &self,
        frames: &mut Frames<'_>,
        handshake: Request,
        earlier: Option<&Session>,
    ) -> Result<Session, Closing> {
        let sasl = self.gate.sasl.as_ref().expect("only such a listener has logins");
        let is_bare = handshake.version == 0;
        let mechanism = self.agree(sasl, handshake, earlier).await?;
        let latest = (0, 0, Instant::now());
        let mut exchange = Exchange { connection: self, frames, is_bare, latest, known_user: None };
        let proved = match mechanism {
            Mechanism::Scram(hash) => exchange.scram(hash).await,
            Mechanism::Plain => exchange.plain().await,
            Mechanism::OAuthBearer => exchange.bearer().await,
        };
        let reason = match proved {
            Ok((user, ..)) if earlier.is_some_and(|it| it.user != user) => {
                "a connection cannot change its user".to_owned()
            }
            Ok((user, message, left)) => {
                let lifetime = left.into_iter().chain(sasl.max_session).min();
                let lifetime_ms = lifetime.map_or(0, |it| it.as_millis() as i64);
                let answer =
                    SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms);
                exchange.reply(answer.with_auth_bytes(message.into())).await?;
                return Ok(Session {
                    user,
                    mechanism,
                    ends: lifetime.map(|it| Instant::now() + it),
                });
            }
            Err(Failure::Refused(reason)) => reason,
            Err(Failure::Closing(closing)) => return Err(closing),
        };
        let closing = self.audited(mechanism.name(), exchange.known_user.as_deref(), reason);
        // The client may leave without hearing it out.
        _ = exchange.refuse(mechanism).await;
        Err(closing)
    }

    async fn agree(
        &self,
        sasl: &SaslSettings,
        handshake: Request,
        earlier: Option<&Session>,
    ) -> Result<Mechanism, Closing> {
        let asked: SaslHandshakeRequest = frame::decode_body(handshake.body, handshake.version)?;
        let chosen = sasl.mechanisms.iter().copied().find(|it| it.name() == &*asked.mechanism);
        let chosen = match chosen.ok_or(UnsupportedSaslMechanism) {
            Ok(new) if earlier.is_some_and(|it| it.mechanism != new) => Err(IllegalSaslState),
            chosen => chosen,
        };
        let answer = SaslHandshakeResponse::default()
            .with_error_code(chosen.err().map_or(0, |error| error.code()))
            .with_mechanisms(sasl.mechanisms.iter().map(|it| it.name().into()).collect());
        let answer = frame::encode_response(handshake.correlation_id, handshake.version, &answer)?;
        self.send(answer.into()).await?;
        chosen
            .map_err(|_| self.audited("none", None, "it asked for a mechanism that it cannot have"))
    }

    fn audited(&self, mechanism: &str, user: Option<&str>, reason: impl ToString) -> Closing {
        audit::failed_login(&self.gate.name, self.peer, mechanism, user, &reason.to_string());
        Closing::LoginFailed
    }
}

async fn too_slow(limit: Duration) -> Result<Session, Closing> {
    runtime::sleep(limit).await;
    Err(Closing::SlowLogin)
}

impl Exchange<'_, '_> {
    async fn scram(&mut self, hash: Hash) -> Result<Proved, Failure> {
        let opening = Opening::parse(&self.next().await?)?;
        let (user, credential) = (opening.user.clone(), self.credential(&opening.user, Some(hash)));
        let challenge = opening.challenge(credential.clone(), &random_text());
        self.say(challenge.message()).await?;
        let verdict = challenge.verify(&self.next().await?);
        // The password may have changed since the challenge.
        let is_current = self.credential(&user, Some(hash)) == credential;
        match verdict {
            Ok(signature) if is_current => Ok((user, signature.into(), None)),
            Ok(_) | Err(SaslError::WrongProof) => Err(self.wrong_password()),
            Err(error) => Err(error.into()),
        }
    }

    async fn plain(&mut self) -> Result<Proved, Failure> {
        let message = self.next().await?;
        let login = plain::Login::parse(&message)?;
        let (credential, password) = (self.credential(login.user, None), login.password.to_owned());
        match self.connection.shard.workers.run(move || credential.accepts(&password)).await {
            true => Ok((login.user.to_owned(), Vec::new(), None)),
            false => Err(self.wrong_password()),
        }
    }

    async fn bearer(&mut self) -> Result<Proved, Failure> {
        let message = self.next().await?;
        let bearer::Login { acting_for, token } = bearer::Login::parse(&message)?;
        let tokens = self.connection.gate.tokens.clone().expect("the mechanism is enabled");
        let token = token.to_owned();
        match self.connection.shard.workers.run(move || tokens.check(&token)).await {
            Ok(it) if acting_for.is_some_and(|other| other != it.user) => {
                Err(SaslError::OtherIdentity.into())
            }
            Ok(it) => Ok((it.user, Vec::new(), Some(it.left))),
            Err(reason) => Err(Failure::Refused(reason.to_owned())),
        }
    }

    fn credential(
        &mut self,
        user: &str,
        hash: Option<Hash>,
    ) -> corelog_wire::sasl::scram::Credential {
        let image = self.connection.shard.context.image();
        let users = &image.security().users;
        self.known_user = (!users.of(user).is_empty()).then(|| user.to_owned());
        users.credential_or_decoy(user, hash)
    }

    fn wrong_password(&self) -> Failure {
        let is_known = self.known_user.is_some();
        Failure::Refused(
            if is_known { "the password is wrong" } else { "there is no such user" }.into(),
        )
    }

    /// A copy, so that the frame's memory is free for clients that have logged in.
    async fn next(&mut self) -> Result<Vec<u8>, Closing> {
        let frame = self.frames.next_small().await?;
        self.latest.2 = Instant::now();
        if self.is_bare {
            return Ok(frame.to_vec());
        }
        let Request { api, version, correlation_id, body, .. } = Request::new(frame)?;
        if api != ApiKey::SaslAuthenticate {
            return Err(self.connection.audited("none", None, Closing::BeforeLogin(api)));
        }
        (self.latest.0, self.latest.1) = (version, correlation_id);
        Ok(frame::decode_body::<SaslAuthenticateRequest>(body, version)?.auth_bytes.to_vec())
    }

    async fn say(&self, message: &[u8]) -> Result<(), Closing> {
        let message = Bytes::copy_from_slice(message);
        self.reply(SaslAuthenticateResponse::default().with_auth_bytes(message)).await
    }

    async fn reply(&self, answer: SaslAuthenticateResponse) -> Result<(), Closing> {
        let (version, correlation_id, _) = self.latest;
        let frame = if self.is_bare {
            let mut frame = Vec::new();
            frame.put_u32(answer.auth_bytes.len() as u32);
            frame.put(answer.auth_bytes);
            frame.into()
        } else {
            frame::encode_response(correlation_id, version, &answer)?
        };
        self.connection.send(frame.into()).await
    }

    /// Bare frames have no way to say it, so there the connection just ends.
    async fn refuse(&mut self, mechanism: Mechanism) -> Result<(), Closing> {
        let delay = self.connection.shard.context.settings.access.failed_login_delay;
        runtime::sleep(delay.saturating_sub(self.latest.2.elapsed())).await;
        if mechanism == Mechanism::OAuthBearer {
            self.say(bearer::INVALID_TOKEN).await?;
            self.next().await?;
        }
        if self.is_bare {
            return Ok(());
        }
        let message = format!("Authentication failed: invalid credentials for {mechanism}.");
        let answer =
            SaslAuthenticateResponse::default().with_error_code(SaslAuthenticationFailed.code());
        self.reply(answer.with_error_message(Some(message.into()))).await
    }
}
