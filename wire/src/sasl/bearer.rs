//! OAUTHBEARER (RFC 7628).

use super::{SaslError, split_header, text};

/// A server's answer to a token that it refuses. The client acknowledges it, and then fails.
pub const INVALID_TOKEN: &[u8] = br#"{"status":"invalid_token"}"#;
pub const ACKNOWLEDGEMENT: &[u8] = b"\x01";

pub struct Login<'a> {
    pub acting_for: Option<String>,
    pub token: &'a str,
}

impl Login<'_> {
    /// It passes over extensions.
    pub fn parse(message: &[u8]) -> Result<Login<'_>, SaslError> {
        let (acting_for, rest) = split_header(text(message)?)?;
        let token = || {
            let mut pairs = rest.strip_prefix('\x01')?.strip_suffix("\x01\x01")?.split('\x01');
            let (scheme, token) = pairs.find_map(|it| it.strip_prefix("auth="))?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start_matches(' '))
        };
        Ok(Login { acting_for, token: token().ok_or(SaslError::Malformed)? })
    }
}

pub fn encode(token: &str) -> Vec<u8> {
    format!("n,,\x01auth=Bearer {token}\x01\x01").into_bytes()
}
