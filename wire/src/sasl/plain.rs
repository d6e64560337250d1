//! PLAIN (RFC 4616).

use super::{SaslError, text};

pub struct Login<'a> {
    pub user: &'a str,
    pub password: &'a str,
}

impl Login<'_> {
    pub fn parse(message: &[u8]) -> Result<Login<'_>, SaslError> {
        match Vec::from_iter(text(message)?.splitn(4, '\0'))[..] {
            [_, "", _] | [_, _, ""] => Err(SaslError::Malformed),
            [other, user, _] if !other.is_empty() && other != user => Err(SaslError::OtherIdentity),
            [_, user, password] => Ok(Login { user, password }),
            _ => Err(SaslError::Malformed),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        format!("\0{}\0{}", self.user, self.password).into_bytes()
    }
}
