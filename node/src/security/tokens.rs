//! Checks OAuth bearer tokens: JWTs that a key of the provider's set has signed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use corelog_client::internals::{http, stores};
use corelog_coordination::metadata::security::check_user_name;
use corelog_shard::runtime::now_ms;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde_json::Value;
use tracing::warn;

use crate::limits::{KEY_SET_PAUSE, MAX_IDLE};
use crate::settings::TokenSettings;

pub struct Tokens {
    settings: TokenSettings,
    state: Mutex<State>,
}

struct State {
    keys: Arc<[Key]>,
    read_at: Instant,
    tried_at: Instant,
}

struct Key {
    id: Option<String>,
    key: DecodingKey,
}

pub struct Bearer {
    pub user: String,
    /// Until the token expires. Never zero.
    pub left: Duration,
}

impl Tokens {
    /// A provider that is down does not keep the node from starting.
    pub fn load(settings: &TokenSettings) -> Result<Tokens, String> {
        let keys = match read_keys(settings) {
            Err(problem) if http::file_path(&settings.keys_url).is_none() => {
                warn!("no token is accepted for now: {problem}");
                Arc::default()
            }
            keys => keys?,
        };
        let state = Mutex::new(State { keys, read_at: Instant::now(), tried_at: Instant::now() });
        Ok(Tokens { settings: settings.clone(), state })
    }

    /// It may wait for the provider. The error is for the audit log, and has nothing of the token.
    pub fn check(&self, token: &str) -> Result<Bearer, &'static str> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| "the token is no signed JWT")?;
        let fits = |key: &Key| {
            key.key.family().algorithms().contains(&header.alg)
                && (header.kid.is_none() || key.id.is_none() || key.id == header.kid)
        };
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&self.settings.audiences);
        (validation.leeway, validation.validate_nbf) = (self.settings.skew.as_secs(), true);
        let keys = self.keys(fits);
        let mut verdicts = (keys.iter().filter(|key| fits(key)))
            .map(|key| jsonwebtoken::decode::<Value>(token, &key.key, &validation));
        let is_signed = |verdict: &Result<_, jsonwebtoken::errors::Error>| {
            !verdict.as_ref().is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature)
        };
        let verdict = verdicts.find(is_signed).ok_or("no key of the set has signed the token")?;
        let claims = verdict.map_err(|error| explain(error.kind()))?.claims;

        let user =
            claims[&self.settings.user_claim].as_str().filter(|it| check_user_name(it).is_ok());
        let left = claims["exp"].as_f64().unwrap_or(0.0) - now_ms() as f64 / 1e3;
        let left = if left > 0.0 { left } else { left + self.settings.skew.as_secs_f64() };
        Ok(Bearer {
            user: user.ok_or("the token names no user")?.to_owned(),
            left: Duration::from_secs_f64(left.clamp(1e-3, MAX_IDLE.as_secs_f64())),
        })
    }

    /// Reads them again if they are old or none is `wanted`. Other logins do not wait for that.
    fn keys(&self, wanted: impl Fn(&Key) -> bool) -> Arc<[Key]> {
        let state = || self.state.lock().expect("nobody panics");
        let mut known = state();
        let is_good =
            known.read_at.elapsed() < self.settings.refresh && known.keys.iter().any(wanted);
        if is_good || known.tried_at.elapsed() < KEY_SET_PAUSE.min(self.settings.refresh) {
            return known.keys.clone();
        }
        known.tried_at = Instant::now();
        drop(known);
        let (read, mut known) = (read_keys(&self.settings), state());
        known.tried_at = Instant::now();
        match read {
            Ok(keys) => (known.keys, known.read_at) = (keys, Instant::now()),
            Err(problem) => warn!("keeping the earlier keys for tokens: {problem}"),
        }
        known.keys.clone()
    }
}

fn read_keys(settings: &TokenSettings) -> Result<Arc<[Key]>, String> {
    let url = &settings.keys_url;
    let bytes = match http::file_path(url) {
        Some(path) => stores::read(path)?,
        None => http::body(http::agent(&settings.stores)?.get(url).call())
            .map_err(|cause| format!("cannot read {url}: {cause}"))?,
    };
    let set: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| format!("cannot use {url}: it is not JSON: {error}"))?;
    // A set may also have keys for encryption, or of unknown kinds. It is public, so whoever could
    // read an HMAC key in it could sign.
    let usable = |key: &Value| {
        let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
        let key =
            DecodingKey::from_jwk(&jwk).ok().filter(|it| it.family() != AlgorithmFamily::Hmac)?;
        let is_for_signing =
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        is_for_signing.then_some(Key { id: jwk.common.key_id, key })
    };
    let keys: Arc<[Key]> =
        set["keys"].as_array().into_iter().flatten().filter_map(usable).collect();
    if keys.is_empty() {
        return Err(format!(
            "cannot use {url}: it is no JWKS with an RSA, EC or Ed25519 key for signing"
        ));
    }
    Ok(keys)
}

fn explain(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidIssuer => "the token has another issuer",
        ErrorKind::InvalidAudience => "the token is for another audience",
        ErrorKind::MissingRequiredClaim(_) => "the token lacks exp, iss or aud",
        _ => "the token is malformed",
    }
}
