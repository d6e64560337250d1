//! Mutual TLS between nodes.
//!
//! The authority that vouches for nodes often vouches for clients too. So another node's certificate
//! must also map to the same user as this node's own, or to a super user.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fmt, io};

use corelog_client::internals::client_config;
use rustls::client::Resumption;
use rustls::{ClientConfig, CommonState, ServerConfig};

use super::certificates::{self, Reloading};
use crate::settings::TlsSettings;

pub struct PeerTls {
    configs: Reloading<Configs>,
    super_users: BTreeSet<String>,
}

struct Configs {
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
    own_user: String,
}

impl fmt::Debug for PeerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PeerTls")
    }
}

impl PeerTls {
    pub fn load(settings: &TlsSettings, super_users: &BTreeSet<String>) -> Result<PeerTls, String> {
        Ok(PeerTls {
            configs: Reloading::new(settings, configs)?,
            super_users: super_users.clone(),
        })
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        self.configs.current().server.clone()
    }

    pub fn client(&self) -> Arc<ClientConfig> {
        self.configs.current().client.clone()
    }

    /// For a connection whose handshake is done.
    pub fn admit(&self, connection: &CommonState) -> io::Result<()> {
        let refusal = |problem| io::Error::new(io::ErrorKind::InvalidData, problem);
        let user =
            self.configs.settings.rules.user_of(connection.peer_certificates()).map_err(refusal)?;
        if user == self.configs.current().own_user || self.super_users.contains(&user) {
            return Ok(());
        }
        Err(refusal(format!("its certificate is that of {user:?}, which is not in super.users")))
    }
}

fn configs(settings: &TlsSettings) -> Result<Configs, String> {
    let server = Arc::new(certificates::server_config(settings)?);
    let mut client = client_config(&settings.stores, &settings.versions)?;
    client.resumption = Resumption::disabled();
    let own_user = settings.rules.user_of(Some(&certificates::identity(settings)?.cert))?;
    Ok(Configs { server, client: Arc::new(client), own_user })
}
