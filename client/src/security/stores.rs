//! Keys and certificates, as Kafka's `ssl.*` settings name them. The node reads its own here too.
//!
//! An error names the file or the setting, and repeats nothing of its contents.

#![allow(missing_docs, reason = "public only to corelog's own tools")]

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

use crate::limits::MAX_STORE_BYTES;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const FILE_SETTINGS: [&str; 3] =
    ["ssl.keystore.location", "ssl.key.location", "ssl.truststore.location"];

/// Settings by name. An empty one counts as missing.
#[derive(Clone, Default)]
pub struct Stores(pub BTreeMap<String, String>);

/// Some bytes, and the file or setting that they are from.
struct Source {
    name: String,
    bytes: Vec<u8>,
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

impl Stores {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        FILE_SETTINGS.into_iter().filter_map(|name| self.get(name))
    }

    /// The private key with its chain, if one is set, and where the chain is from.
    pub fn identity(&self) -> Result<Option<(Arc<CertifiedKey>, String)>, String> {
        let store = self.source("ssl.keystore.certificate.chain", "ssl.keystore.location")?;
        let key_source = self.source("ssl.keystore.key", "ssl.key.location")?;
        let Some(store) = store else {
            return key_source
                .map_or(Ok(None), |key| Err(key.fault("no certificate is set for it")));
        };
        let (chain, key) = if self.is_pem("ssl.keystore") {
            let password = self.get("ssl.key.password");
            (store.certificates()?, key_source.as_ref().unwrap_or(&store).key(password)?)
        } else {
            let opened = self.open(&store, "ssl.keystore", Pkcs12ImportPolicy::Strict)?;
            let (_, entry) =
                opened.private_key_chain().ok_or_else(|| store.fault("it has no private key"))?;
            let chain = entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect();
            (chain, PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()))
        };
        let key_source = key_source.as_ref().unwrap_or(&store);
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(identity) => Ok(Some((Arc::new(identity), store.name))),
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(key_source
                .fault(format_args!(
                    "its key is not that of the first certificate in {}",
                    store.name
                ))),
            Err(error @ rustls::Error::InvalidCertificate(_)) => Err(store.fault(error)),
            Err(_) => Err(key_source
                .fault("its key must be RSA of 2048 bits or more, P-256, P-384 or Ed25519")),
        }
    }

    /// The authorities, if a trust store is set.
    pub fn trusted(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        let Some(store) = self.source("ssl.truststore.certificates", "ssl.truststore.location")?
        else {
            return Ok(None);
        };
        let certificates = if self.is_pem("ssl.truststore") {
            store.certificates()?
        } else {
            let opened = self.open(&store, "ssl.truststore", Pkcs12ImportPolicy::Raw)?;
            Vec::from_iter(opened.entries().filter_map(|(_, entry)| match entry {
                KeyStoreEntry::Certificate(it) => Some(it.as_der().to_vec().into()),
                _ => None,
            }))
        };
        if roots(certificates.clone()).is_empty() {
            return Err(store.fault("it has no certificate that can be read"));
        }
        Ok(Some(certificates))
    }

    /// Those of the trust store, or else this machine's.
    pub fn trusted_or_native(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        Ok(self.trusted()?.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs))
    }

    fn is_pem(&self, store: &str) -> bool {
        self.get(&format!("{store}.location")).is_none()
            || self.get(&format!("{store}.type")).is_some_and(|it| it.eq_ignore_ascii_case("PEM"))
    }

    fn source(&self, inline: &str, location: &str) -> Result<Option<Source>, String> {
        match (self.get(inline), self.get(location)) {
            (Some(_), Some(_)) => Err(format!("set only one of {inline} and {location}")),
            (Some(text), None) => Ok(Some(Source { name: inline.to_owned(), bytes: text.into() })),
            (None, Some(path)) => Ok(Some(Source { name: path.to_owned(), bytes: read(path)? })),
            (None, None) => Ok(None),
        }
    }

    fn open(
        &self,
        file: &Source,
        store: &str,
        policy: Pkcs12ImportPolicy,
    ) -> Result<KeyStore, String> {
        let password = self.get(&format!("{store}.password")).unwrap_or("");
        KeyStore::from_pkcs12(&file.bytes, password, policy).map_err(|error| match error {
            _ if file.bytes.starts_with(&JKS_MAGIC) => file.fault(
                "it is in the JKS format; convert it with keytool -importkeystore \
                 -deststoretype PKCS12",
            ),
            _ if file.sections().is_ok_and(|all| !all.is_empty()) => {
                file.fault(format_args!("it is a PEM file, so set {store}.type=PEM"))
            }
            p12_keystore::error::Error::MacError(_) => {
                file.fault(format_args!("{store}.password does not open it"))
            }
            _ => file.fault(format_args!("it cannot be read as PKCS#12 with {store}.password")),
        })
    }
}

impl Source {
    fn fault(&self, problem: impl Display) -> String {
        format!("cannot use {}: {problem}", self.name)
    }

    fn sections(&self) -> Result<Vec<pem::Pem>, String> {
        pem::parse_many(&self.bytes).map_err(|_| self.fault("it is not valid PEM"))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let sections = self.sections()?.into_iter().filter(|it| it.tag() == "CERTIFICATE");
        let all = Vec::from_iter(sections.map(|it| it.into_contents().into()));
        if all.is_empty() { Err(self.fault("it has no certificate in PEM")) } else { Ok(all) }
    }

    fn key(&self, password: Option<&str>) -> Result<PrivateKeyDer<'static>, String> {
        let section = self.sections()?.into_iter().find(|it| it.tag().ends_with("PRIVATE KEY"));
        let section = section.ok_or_else(|| self.fault("it has no private key in PEM"))?;
        let bytes = section.contents().to_vec();
        match section.tag() {
            _ if section.headers().get("Proc-Type").is_some() => Err(self.fault(
                "its key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8",
            )),
            "ENCRYPTED PRIVATE KEY" => {
                let password = password
                    .ok_or_else(|| self.fault("its key is encrypted, so set ssl.key.password"))?;
                let key = EncryptedPrivateKeyInfoRef::try_from(&bytes[..])
                    .map_err(|_| self.fault("its key must be encrypted with PBES2 and AES"))?;
                let key = key
                    .decrypt(password)
                    .map_err(|_| self.fault("ssl.key.password does not open it"))?;
                Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
            }
            "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(bytes.into())),
            "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(bytes.into())),
            _ => Ok(PrivateKeyDer::Pkcs8(bytes.into())),
        }
    }
}

pub fn roots(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

/// A file of keys, settings or a password.
pub fn read(path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_STORE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {path}: {error}"))?;
    if bytes.len() as u64 > MAX_STORE_BYTES {
        return Err(format!("cannot read {path}: it is larger than {MAX_STORE_BYTES} bytes"));
    }
    Ok(bytes)
}
