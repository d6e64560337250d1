//! What a client logs in with.

use std::fmt;
use std::sync::Arc;

use corelog_wire::limits::SCRAM_RANDOM_BYTES;
use corelog_wire::sasl::Mechanism;
use corelog_wire::sasl::scram::{self, Hash};
use futures_util::future::BoxFuture;

use crate::BoxError;

/// What a client logs in with. It logs in again before a broker's session ends.
///
/// ```
/// use corelog_client::{Client, Sasl, Scram};
///
/// let builder = Client::builder("localhost:9092").sasl(Sasl::scram(Scram::Sha512, "ada", "secret"));
/// ```
#[derive(Clone)]
pub struct Sasl(pub(crate) Secret);

#[derive(Clone)]
pub(crate) enum Secret {
    Scram { hash: Hash, user: Arc<str>, password: Arc<str> },
    Plain { user: Arc<str>, password: Arc<str> },
    Token(Arc<dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>),
}

/// The hash of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Scram {
    /// `SCRAM-SHA-256`.
    Sha256,
    /// `SCRAM-SHA-512`.
    Sha512,
}

impl Scram {
    pub(crate) fn hash(self) -> Hash {
        match self {
            Scram::Sha256 => Hash::Sha256,
            Scram::Sha512 => Hash::Sha512,
        }
    }

    pub(crate) fn of(hash: Hash) -> Scram {
        match hash {
            Hash::Sha256 => Scram::Sha256,
            Hash::Sha512 => Scram::Sha512,
        }
    }
}

impl fmt::Display for Scram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Mechanism::Scram(self.hash()).fmt(f)
    }
}

impl Sasl {
    /// Proves the password without sending it, and has the broker prove that it knows the user.
    pub fn scram(scram: Scram, user: &str, password: &str) -> Sasl {
        Sasl(Secret::Scram { hash: scram.hash(), user: user.into(), password: password.into() })
    }

    /// Sends the password as it is, so use it with TLS.
    pub fn plain(user: &str, password: &str) -> Sasl {
        Sasl(Secret::Plain { user: user.into(), password: password.into() })
    }

    /// Sends an OAuth bearer token as it is, so use it with TLS. `token` is called for each login,
    /// of which there is one for each connection.
    pub fn oauth_bearer<F>(token: impl Fn() -> F + Send + Sync + 'static) -> Sasl
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Sasl(Secret::Token(Arc::new(move || Box::pin(token()))))
    }

    pub(crate) fn mechanism(&self) -> Mechanism {
        match self.0 {
            Secret::Scram { hash, .. } => Mechanism::Scram(hash),
            Secret::Plain { .. } => Mechanism::Plain,
            Secret::Token(_) => Mechanism::OAuthBearer,
        }
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sasl({})", self.mechanism())
    }
}

/// A salt or a nonce.
pub(crate) fn random_text() -> String {
    let mut random = [0; SCRAM_RANDOM_BYTES];
    getrandom::fill(&mut random).expect("the system gives random bytes");
    scram::alphanumeric(&random)
}
