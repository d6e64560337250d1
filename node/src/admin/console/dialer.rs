//! Connects to the cluster as a visitor. It never shows the node's own certificate.
//!
//! Each page gets a new client. So a password is checked again for each, and no connection outlasts
//! its page.

use std::cell::Cell;

use corelog_client::internals::stores::Stores;
use corelog_client::{Client, ErrorKind, Sasl, Scram, Tls};
use corelog_wire::sasl::Mechanism;
use corelog_wire::sasl::scram::Hash;
use kafka_protocol::ResponseError::SaslAuthenticationFailed;

use super::entrance::Entrance;
use super::problem::Problem;
use crate::limits::CONSOLE_CALL_TIMEOUT;

pub struct Dialer {
    address: String,
    mechanisms: Vec<Mechanism>,
    /// Who may vouch for the listener, since a client takes one store. Without TLS, only `None`.
    trusts: Vec<Option<Tls>>,
    /// The one of those that did so last.
    proven: Cell<usize>,
}

impl Dialer {
    pub fn new(entrance: &Entrance) -> Dialer {
        let mut trusts = Vec::new();
        if let Some(stores) = &entrance.stores {
            let own = ["ssl.truststore", "ssl.keystore"].map(|store| trust_in(stores, store));
            trusts.extend(own.into_iter().filter(Option::is_some));
        }
        trusts.push(entrance.stores.as_ref().map(|_| Tls::new()));
        let (address, mechanisms) = (entrance.address.to_string(), entrance.mechanisms.clone());
        Dialer { address, mechanisms, trusts, proven: Cell::new(0) }
    }

    /// Returns the way in which the listener took the password.
    pub async fn log_in(&self, user: &str, password: &str) -> Result<Sasl, Problem> {
        for mechanism in &self.mechanisms {
            let sasl = match mechanism {
                Mechanism::Scram(Hash::Sha256) => Sasl::scram(Scram::Sha256, user, password),
                Mechanism::Scram(Hash::Sha512) => Sasl::scram(Scram::Sha512, user, password),
                _ => Sasl::plain(user, password),
            };
            match self.connect(Some(&sasl)).await {
                Err(Problem::WrongPassword) => {}
                outcome => return outcome.map(|_| sasl),
            }
        }
        Err(Problem::WrongPassword)
    }

    pub async fn connect(&self, sasl: Option<&Sasl>) -> Result<Client, Problem> {
        let (first, mut distrust) = (self.proven.get(), None);
        for index in (first..self.trusts.len()).chain(0..first) {
            let mut builder = Client::builder(&self.address)
                .client_id("corelog-console")
                .connect_timeout(CONSOLE_CALL_TIMEOUT)
                .request_timeout(CONSOLE_CALL_TIMEOUT);
            if let Some(sasl) = sasl {
                builder = builder.sasl(sasl.clone());
            }
            if let Some(tls) = &self.trusts[index] {
                builder = builder.tls(tls.clone());
            }
            let error = match builder.connect().await {
                Ok(client) => {
                    self.proven.set(index);
                    return Ok(client);
                }
                Err(error) => error,
            };
            if error.code() == Some(SaslAuthenticationFailed.code()) {
                self.proven.set(index);
                return Err(Problem::WrongPassword);
            }
            let is_about_trust = self.trusts[index].is_some()
                && matches!(error.kind(), ErrorKind::Authentication | ErrorKind::InvalidInput);
            if !is_about_trust {
                let text = format!("The console cannot reach this node's listener: {error}");
                return Err(Problem::Unavailable(text));
            }
            distrust = distrust.or(Some(error));
        }
        Err(Problem::Unavailable(format!(
            "The console cannot verify this node's certificate. Set ssl.truststore.location to a \
             file with its authority, and advertise a name that it is for: {}",
            distrust.expect("there is a trust, and it has failed")
        )))
    }
}

/// Trusts the certificates in a store's file.
fn trust_in(stores: &Stores, store: &str) -> Option<Tls> {
    let [file, kind, password] =
        ["location", "type", "password"].map(|name| stores.get(&format!("{store}.{name}")));
    Some(match kind.is_some_and(|kind| kind.eq_ignore_ascii_case("PEM")) {
        true => Tls::new().trust_pem(file?),
        false => Tls::new().trust_pkcs12(file?, password.unwrap_or("")),
    })
}
