//! The node's TLS configurations, which follow their files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use corelog_client::internals::stores;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tracing::{info, warn};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::warn_if_public;
use crate::settings::{ClientAuth, TlsSettings};

/// Each handshake looks at the files' times, so an idle node does nothing. Connections that are
/// open keep what they began with.
pub struct Reloading<T> {
    pub settings: TlsSettings,
    build: fn(&TlsSettings) -> Result<T, String>,
    current: Mutex<(Vec<Stamp>, Arc<T>)>,
}

/// A file's inode, size and time of change.
type Stamp = Option<(u64, u64, i64, i64)>;

impl<T> Reloading<T> {
    pub fn new(
        settings: &TlsSettings,
        build: fn(&TlsSettings) -> Result<T, String>,
    ) -> Result<Reloading<T>, String> {
        let current = Mutex::new((stamps(settings), Arc::new(build(settings)?)));
        let key_file =
            ["ssl.key.location", "ssl.keystore.location"].map(|it| settings.stores.get(it));
        key_file.into_iter().flatten().take(1).for_each(warn_if_public);
        Ok(Reloading { settings: settings.clone(), build, current })
    }

    /// Files that cannot be used, such as a new key beside the old certificate, change nothing.
    pub fn current(&self) -> Arc<T> {
        let mut current = self.current.lock().expect("nobody panics");
        let seen = stamps(&self.settings);
        if seen != current.0 {
            current.0 = seen;
            match (self.build)(&self.settings) {
                Ok(built) => {
                    current.1 = Arc::new(built);
                    info!("reloaded {}", Vec::from_iter(self.settings.stores.files()).join(", "));
                }
                Err(problem) => warn!("keeping the earlier certificates: {problem}"),
            }
        }
        current.1.clone()
    }
}

fn stamps(settings: &TlsSettings) -> Vec<Stamp> {
    let stamp = |it: fs::Metadata| (it.ino(), it.size(), it.ctime(), it.ctime_nsec());
    settings.stores.files().map(|path| fs::metadata(path).ok().map(stamp)).collect()
}

pub fn server_config(settings: &TlsSettings) -> Result<ServerConfig, String> {
    let cipher_suites = settings.suites.clone();
    let provider =
        Arc::new(CryptoProvider { cipher_suites, ..CryptoProvider::clone(&stores::provider()) });
    let verifier = if settings.client_auth == ClientAuth::None {
        WebPkiClientVerifier::no_client_auth()
    } else {
        // Any public authority could vouch for any name.
        let trusted = settings.stores.trusted()?;
        let trusted = trusted.ok_or("to check certificates it needs ssl.truststore.location")?;
        let builder =
            WebPkiClientVerifier::builder_with_provider(stores::roots(trusted), provider.clone());
        let is_optional = settings.client_auth == ClientAuth::Requested;
        let builder = if is_optional { builder.allow_unauthenticated() } else { builder };
        builder.build().map_err(|error| error.to_string())?
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&settings.versions)
        .map_err(|error| error.to_string())?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity(settings)?)));
    // Connections last long, and a resumed session would outlive its certificate.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}

pub fn identity(settings: &TlsSettings) -> Result<Arc<CertifiedKey>, String> {
    let (identity, source) = settings.stores.identity()?.ok_or("it needs ssl.keystore.location")?;
    let chain: Result<Vec<_>, _> =
        identity.cert.iter().map(|it| Certificate::from_der(it)).collect();
    let chain =
        chain.map_err(|error| format!("cannot use {source}: a certificate is damaged: {error}"))?;
    let chain = Vec::from_iter(chain.iter().map(Certificate::tbs_certificate));
    let issuers =
        Vec::from_iter(chain.iter().filter(|it| it.issuer() != it.subject()).map(|it| it.issuer()));
    if let Some(stray) = chain[1..].iter().find(|it| !issuers.contains(&it.subject())) {
        return Err(format!(
            "cannot use {source}: {} did not issue any other certificate in it",
            stray.subject()
        ));
    }
    let end = chain[0].validity().not_after;
    if end.to_system_time() < SystemTime::now() {
        warn!("clients will refuse the certificate in {source}: it expired at {end}");
    }
    Ok(identity)
}
