//! Asks an identity provider, for a token or for its keys. It blocks.

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, http};

use super::stores::{self, Stores};
use crate::limits::{IDENTITY_PROVIDER_TIMEOUT, MAX_STORE_BYTES};

/// It trusts this machine's authorities, and those of the trust store.
pub fn agent(stores: &Stores) -> Result<Agent, String> {
    let native = rustls_native_certs::load_native_certs().certs;
    let trusted = stores.trusted()?.into_iter().flatten().chain(native);
    let roots = Vec::from_iter(trusted.map(|it| Certificate::from_der(&it).to_owned()));
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(stores::provider());
    // A redirect could lead from https to http.
    let config = Agent::config_builder().max_redirects(0).tls_config(tls.build());
    Ok(config.timeout_global(Some(IDENTITY_PROVIDER_TIMEOUT)).build().into())
}

/// The body of a successful response.
pub fn body(response: Result<http::Response<Body>, ureq::Error>) -> Result<Vec<u8>, String> {
    let mut response = response.map_err(|error| error.to_string())?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let body = response.body_mut().with_config().limit(MAX_STORE_BYTES).read_to_vec();
    body.map_err(|error| error.to_string())
}

/// The path of a `file:` URL.
pub fn file_path(url: &str) -> Option<&str> {
    url.strip_prefix("file://").or_else(|| url.strip_prefix("file:"))
}
