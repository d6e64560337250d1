//! The messages of the SASL mechanisms, for both ends. The caller draws the random values.
//!
//! No error repeats any part of a message, since a message may hold a secret.

pub mod bearer;
pub mod plain;
pub mod scram;

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Scram(scram::Hash),
    Plain,
    OAuthBearer,
}

impl Mechanism {
    pub const ALL: [Mechanism; 4] = [
        Mechanism::Scram(scram::Hash::Sha256),
        Mechanism::Scram(scram::Hash::Sha512),
        Mechanism::Plain,
        Mechanism::OAuthBearer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Scram(scram::Hash::Sha256) => "SCRAM-SHA-256",
            Mechanism::Scram(scram::Hash::Sha512) => "SCRAM-SHA-512",
            Mechanism::Plain => "PLAIN",
            Mechanism::OAuthBearer => "OAUTHBEARER",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = String;

    fn from_str(text: &str) -> Result<Mechanism, String> {
        let found = Mechanism::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        let names = || Mechanism::ALL.map(Mechanism::name).join(", ");
        found.ok_or_else(|| format!("a mechanism must be one of {}", names()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("the message is malformed")]
    Malformed,
    #[error("a client cannot act for another user")]
    OtherIdentity,
    #[error("channel binding and delegation tokens are not supported")]
    Unsupported,
    #[error("the proof is wrong")]
    WrongProof,
    #[error("the number of iterations is outside the limits")]
    Iterations,
}

fn text(message: &[u8]) -> Result<&str, SaslError> {
    str::from_utf8(message).map_err(|_| SaslError::Malformed)
}

/// Splits off the header of RFC 5801, and returns the user that it names, if any, and the rest.
fn split_header(message: &str) -> Result<(Option<String>, &str), SaslError> {
    let mut parts = message.splitn(3, ',');
    let (Some(binding), Some(acting_for), Some(rest)) = (parts.next(), parts.next(), parts.next())
    else {
        return Err(SaslError::Malformed);
    };
    if !matches!(binding, "n" | "y") {
        let is_binding = binding.starts_with("p=");
        return Err(if is_binding { SaslError::Unsupported } else { SaslError::Malformed });
    }
    let name = || unescape(acting_for.strip_prefix("a=").ok_or(SaslError::Malformed)?);
    Ok(((!acting_for.is_empty()).then(name).transpose()?, rest))
}

fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

fn unescape(escaped: &str) -> Result<String, SaslError> {
    let name = escaped.replace("=2C", ",").replace("=3D", "=");
    let is_valid = !name.is_empty() && !name.contains('\0') && escape(&name) == escaped;
    is_valid.then_some(name).ok_or(SaslError::Malformed)
}
