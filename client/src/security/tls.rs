//! TLS for a client.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme,
};

use super::stores::{self, Stores};

const NAME_CHECK: &str = "ssl.endpoint.identification.algorithm";

/// Whom a client trusts, and the certificate that it shows. The files are read when it connects to
/// the cluster.
///
/// ```
/// use corelog_client::{Client, Tls};
///
/// let tls = Tls::new().trust_pem("ca.pem").identity_pem("ada.pem", "ada.key");
/// let builder = Client::builder("broker.example:9093").tls(tls);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls(pub(crate) Stores);

impl Tls {
    /// Trusts this machine's authorities, checks that a broker's certificate is for its address,
    /// and shows none itself.
    pub fn new() -> Tls {
        Tls::default()
    }

    /// Trusts only the authorities in this PEM file.
    pub fn trust_pem(self, file: impl AsRef<Path>) -> Tls {
        self.store("ssl.truststore", "PEM", file.as_ref(), "")
    }

    /// Trusts only the authorities in this PKCS#12 file.
    pub fn trust_pkcs12(self, file: impl AsRef<Path>, password: &str) -> Tls {
        self.store("ssl.truststore", "PKCS12", file.as_ref(), password)
    }

    /// Shows the certificates of one PEM file, with the key in another or the same.
    pub fn identity_pem(self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Tls {
        let tls = self.store("ssl.keystore", "PEM", chain.as_ref(), "");
        tls.set("ssl.key.location", &key.as_ref().to_string_lossy())
    }

    /// Opens an encrypted key in PEM.
    pub fn key_password(self, password: &str) -> Tls {
        self.set("ssl.key.password", password)
    }

    /// Shows the certificates of this PKCS#12 file, with its key.
    pub fn identity_pkcs12(self, file: impl AsRef<Path>, password: &str) -> Tls {
        self.store("ssl.keystore", "PKCS12", file.as_ref(), password).set("ssl.key.location", "")
    }

    /// Accepts a certificate from a trusted authority whatever host it is for. Anyone else who has
    /// one can then pose as a broker.
    pub fn accept_any_host_name(self) -> Tls {
        self.set(NAME_CHECK, "")
    }

    fn store(self, store: &str, kind: &str, file: &Path, password: &str) -> Tls {
        self.set(&format!("{store}.type"), kind)
            .set(&format!("{store}.location"), &file.to_string_lossy())
            .set(&format!("{store}.password"), password)
    }

    fn set(mut self, name: &str, value: &str) -> Tls {
        self.0.0.insert(name.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn config(&self) -> Result<Arc<ClientConfig>, String> {
        // `Stores` would take it for no store, and trust every authority of this machine.
        for (setting, what) in
            [("ssl.truststore.location", "authorities"), ("ssl.keystore.location", "identity")]
        {
            if self.0.0.get(setting).is_some_and(String::is_empty) {
                return Err(format!("the path of the TLS {what} is empty"));
            }
        }
        client_config(&self.0, rustls::DEFAULT_VERSIONS).map(Arc::new)
    }

    /// Returns once the handshake is done.
    pub(crate) async fn connect<S: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin>(
        config: Arc<ClientConfig>,
        address: &str,
        stream: S,
    ) -> io::Result<tokio_rustls::client::TlsStream<S>> {
        tokio_rustls::TlsConnector::from(config).connect(server_name(address)?, stream).await
    }
}

#[allow(missing_docs, reason = "public only to corelog's own tools")]
pub fn client_config(
    stores: &Stores,
    versions: &[&'static rustls::SupportedProtocolVersion],
) -> Result<ClientConfig, String> {
    let roots = stores::roots(stores.trusted_or_native()?);
    let mut verifier: Arc<dyn ServerCertVerifier> =
        WebPkiServerVerifier::builder_with_provider(roots, stores::provider())
            .build()
            .map_err(|_| "this machine trusts no authority, so set a trust store")?;
    if stores.0.get(NAME_CHECK).is_some_and(String::is_empty) {
        verifier = Arc::new(AnyName(verifier));
    }
    let builder = ClientConfig::builder_with_provider(stores::provider())
        .with_protocol_versions(versions)
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    Ok(match stores.identity()? {
        Some((key, _)) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    })
}

/// The host of `HOST:PORT`.
pub fn server_name(address: &str) -> io::Result<ServerName<'static>> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)
}

/// Whether one end refused the other's certificate, which no retry mends.
pub(crate) fn is_about_certificates(error: &io::Error) -> bool {
    use AlertDescription::*;
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(
            rustls::Error::InvalidCertificate(_)
                | rustls::Error::AlertReceived(
                    BadCertificate
                        | CertificateExpired
                        | CertificateRequired
                        | CertificateUnknown
                        | HandshakeFailure
                        | UnknownCA
                        | UnsupportedCertificate
                )
        )
    )
}

/// rustls checks the name last, so a certificate that fails only there has a trusted chain.
#[derive(Debug)]
struct AnyName(Arc<dyn ServerCertVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.0.verify_server_cert(own, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::Tls;

    #[test]
    fn an_empty_path_does_not_fall_back_on_the_machines_authorities_or_on_no_identity() {
        for tls in [Tls::new().trust_pem(""), Tls::new().identity_pkcs12("", "secret")] {
            assert!(tls.config().is_err_and(|problem| problem.ends_with("is empty")), "{tls:?}");
        }
    }
}
