//! Who a client is, what it may do, and how fast.
//!
//! Handshakes, password hashes and signatures run on threads of their own. The shards only look up
//! decisions and count bytes.

pub mod audit;
mod authorizer;
mod certificates;
mod client;
mod first_user;
mod peers;
mod principal;
mod throttle;
mod tokens;
mod workers;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustls::ServerConfig;
use tracing::warn;

pub use self::authorizer::Authorizer;
pub use self::certificates::{Reloading, server_config};
pub use self::client::{Client, Resource};
pub use self::first_user::{FirstUser, decoy_key, random_text};
pub use self::peers::PeerTls;
pub use self::principal::{ANONYMOUS, MappingRules};
pub use self::throttle::{Buckets, Throttle};
pub use self::tokens::Tokens;
pub use self::workers::Workers;
use crate::settings::{Listener, SaslSettings, Settings};

/// What the settings name, read from their files.
pub struct Security {
    /// One for each listener, in their order.
    pub gates: Vec<Arc<Gate>>,
    pub peers: Option<Arc<PeerTls>>,
    pub first_user: Option<FirstUser>,
}

/// What a listener asks of its clients.
pub struct Gate {
    pub name: String,
    pub tls: Option<Reloading<ServerConfig>>,
    pub sasl: Option<SaslSettings>,
    pub tokens: Option<Arc<Tokens>>,
}

impl Security {
    /// An error names the file.
    pub fn load(settings: &Settings) -> Result<Security, String> {
        let gate = |listener: &Listener| {
            let named = |problem| format!("listener {}: {problem}", listener.name);
            Gate::load(listener).map(Arc::new).map_err(named)
        };
        let peer_tls = settings.peers.as_ref().and_then(|peers| peers.tls.as_ref());
        let peers = peer_tls.map(|tls| PeerTls::load(tls, &settings.access.super_users));
        Ok(Security {
            gates: settings.listeners.iter().map(gate).collect::<Result<_, _>>()?,
            peers: peers.transpose().map_err(|it| format!("the peer port: {it}"))?.map(Arc::new),
            first_user: settings.access.first_user.as_ref().map(FirstUser::load).transpose()?,
        })
    }
}

impl Gate {
    fn load(listener: &Listener) -> Result<Gate, String> {
        let tls = listener.tls.as_ref().map(|tls| Reloading::new(tls, server_config));
        let tokens = listener.sasl.as_ref().and_then(|sasl| sasl.tokens.as_ref());
        Ok(Gate {
            name: listener.name.clone(),
            tls: tls.transpose()?,
            sasl: listener.sasl.clone(),
            tokens: tokens.map(Tokens::load).transpose()?.map(Arc::new),
        })
    }

    #[cfg(test)]
    pub fn plaintext() -> Arc<Gate> {
        Arc::new(Gate { name: "PLAINTEXT".into(), tls: None, sasl: None, tokens: None })
    }
}

/// It is no error, since the mounts of some container systems are like that.
pub fn warn_if_public(path: &str) {
    const READ_BY_OTHERS: u32 = 0o004;
    if std::fs::metadata(path).is_ok_and(|it| it.permissions().mode() & READ_BY_OTHERS != 0) {
        warn!("{path} holds a secret, and every user of this machine can read it: chmod o-r it");
    }
}
