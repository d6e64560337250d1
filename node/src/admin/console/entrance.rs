//! Which listener the console is a client of, and which requests it admits.
//!
//! A visitor gets no further than a client of the node would, and sends no password in the clear
//! where a client would not.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use corelog_client::internals::stores::Stores;
use corelog_wire::NodeId;
use corelog_wire::sasl::Mechanism;
use corelog_wire::sasl::scram::Hash;
use nix::unistd::gethostname;

use super::Call;
use super::problem::Problem;
use crate::settings::{Address, AdminListen, ClientAuth, Listener, Settings};

const NO_PASSWORDS: &str = "clients must authenticate, and no listener takes a password without \
                            a client's certificate";

pub struct Entrance {
    pub node_id: NodeId,
    /// The listener's advertised one, which its certificate is for.
    pub address: Address,
    /// The listener's, if it has TLS.
    pub stores: Option<Stores>,
    /// Those to try a password with. With none, there is no login.
    pub mechanisms: Vec<Mechanism>,
    /// Whether the admin port has TLS.
    pub is_https: bool,
    /// Browsers keep one set of cookies for all ports of a host, so each node has its own name.
    pub cookie_name: String,
    /// Whether only this machine can reach the listeners for clients.
    is_local: bool,
    host_names: Vec<String>,
}

impl Entrance {
    /// The error says why the console is off.
    pub fn new(
        settings: &Settings,
        advertised: &[Address],
        admin_port: u16,
    ) -> Result<Entrance, &'static str> {
        if !settings.console_enable {
            return Err("console.enable is false");
        }
        let listeners = settings.listeners.iter().zip(advertised);
        let chosen = if settings.listeners.iter().any(Listener::authenticates) {
            // With TLS if there is a choice, since the password goes on to other nodes.
            let possible = listeners.filter(|(listener, _)| !mechanisms(listener).is_empty());
            possible.min_by_key(|(listener, _)| listener.tls.is_none())
        } else {
            listeners.min_by_key(|(listener, _)| listener.tls.is_some())
        };
        let (listener, address) = chosen.ok_or(NO_PASSWORDS)?;
        let (AdminListen::Default(admin) | AdminListen::Chosen(admin)) = &settings.admin_listen;
        let mut host_names = vec!["localhost".to_owned(), admin.host.clone()];
        host_names.extend(gethostname().ok().and_then(|name| name.into_string().ok()));
        host_names.extend(advertised.iter().map(|address| address.host.clone()));
        Ok(Entrance {
            node_id: settings.node_id,
            address: address.clone(),
            stores: listener.tls.as_ref().map(|tls| tls.stores.clone()),
            mechanisms: mechanisms(listener),
            is_https: settings.admin_tls.is_some(),
            cookie_name: format!("corelog-{}-{admin_port}", settings.node_id),
            is_local: settings.listeners.iter().all(|listener| listener.address.is_loopback()),
            host_names,
        })
    }

    pub fn needs_login(&self) -> bool {
        !self.mechanisms.is_empty()
    }

    pub(super) fn admit(&self, call: &Call) -> Result<(), Problem> {
        let [host, origin] = [HOST, ORIGIN]
            .map(|name| call.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or(""));
        // The scheme is not compared, since a proxy may have taken TLS off.
        let is_own_origin =
            origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host));
        let (needs_login, is_remote) = (self.needs_login(), !call.peer.is_loopback());
        let refusal = if call.form.is_some() && !is_own_origin {
            "This form was not sent from one of the console's own pages."
        } else if needs_login && is_remote && self.stores.is_some() && !self.is_https {
            "A password would cross the network in the clear. Set admin.ssl.enable=true, or open \
             the console on the node's own machine or through an SSH tunnel."
        } else if !needs_login && is_remote && self.is_local {
            "This node takes clients only from its own machine, and so does its console."
        } else if !needs_login && !self.is_own_host(host) {
            // Any site can point a name of its own at this node, and would then be its origin.
            "The console does not answer to this host name. Use an IP address, localhost, or the \
             node's own or advertised name."
        } else {
            return Ok(());
        };
        Err(Problem::Denied(refusal.into()))
    }

    fn is_own_host(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.host_names.iter().any(|own| own.eq_ignore_ascii_case(name))
        })
    }
}

/// A user may have only one of the SCRAM credentials. PLAIN is checked against either, so it adds
/// nothing to both.
fn mechanisms(listener: &Listener) -> Vec<Mechanism> {
    let needs_certificate =
        listener.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required);
    let Some(sasl) = listener.sasl.as_ref().filter(|_| !needs_certificate) else {
        return Vec::new();
    };
    let all = [Mechanism::Scram(Hash::Sha512), Mechanism::Scram(Hash::Sha256), Mechanism::Plain];
    all.into_iter().filter(|it| sasl.mechanisms.contains(it)).take(2).collect()
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;

    use super::*;
    use crate::admin::console::link::{Link, Page};

    const HERE: [u8; 4] = [127, 0, 0, 1];
    const ELSEWHERE: [u8; 4] = [192, 0, 2, 1];

    fn entrance(listeners: &str, others: &[(&str, &str)]) -> Result<Entrance, &'static str> {
        let mut pairs = vec![("listeners", listeners)];
        pairs.extend_from_slice(others);
        let settings = Settings::from_pairs(&pairs).unwrap();
        let advertised = Vec::from_iter(settings.listeners.iter().map(|it| it.address.clone()));
        Entrance::new(&settings, &advertised, 9644)
    }

    fn admits(entrance: &Entrance, peer: [u8; 4], host: &str) -> bool {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, host.parse().unwrap());
        let call = Call { link: Link::to(Page::Overview), form: None, headers, peer: peer.into() };
        entrance.admit(&call).is_ok()
    }

    #[test]
    fn a_node_with_any_authentication_needs_a_login_or_has_no_console() {
        let chosen = entrance("PLAINTEXT://a:1,SASL_PLAINTEXT://a:2,SASL_SSL://a:3", &[]).unwrap();
        assert_eq!((chosen.needs_login(), chosen.address.port), (true, 3));
        assert!(!entrance("SSL://a:1", &[]).unwrap().needs_login());
        let tokens = [
            ("sasl.enabled.mechanisms", "OAUTHBEARER"),
            ("sasl.oauthbearer.jwks.endpoint.url", "file:///keys.json"),
            ("sasl.oauthbearer.expected.issuer", "issuer"),
            ("sasl.oauthbearer.expected.audience", "audience"),
        ];
        for closed in [
            entrance("PLAINTEXT://a:1,SSL://a:2", &[("ssl.client.auth", "requested")]),
            entrance("SASL_SSL://a:1", &[("listener.name.sasl_ssl.ssl.client.auth", "required")]),
            entrance("PLAINTEXT://a:1,SASL_PLAINTEXT://a:2", &tokens),
        ] {
            assert_eq!(closed.err(), Some(NO_PASSWORDS));
        }
        assert!(entrance("PLAINTEXT://a:1", &[("console.enable", "false")]).is_err());
    }

    #[test]
    fn a_password_for_a_tls_listener_does_not_cross_the_network_in_the_clear() {
        let clear = entrance("SASL_SSL://a:1", &[]).unwrap();
        assert!(admits(&clear, HERE, "a") && !admits(&clear, ELSEWHERE, "a"));
        let https = entrance("SASL_SSL://a:1", &[("admin.ssl.enable", "true")]).unwrap();
        assert!(admits(&https, ELSEWHERE, "a"));
        assert!(admits(&entrance("SASL_PLAINTEXT://a:1", &[]).unwrap(), ELSEWHERE, "a"));
    }

    #[test]
    fn without_a_login_the_console_reaches_no_further_than_the_listeners() {
        let local = entrance("PLAINTEXT://127.0.0.1:1", &[]).unwrap();
        assert!(admits(&local, HERE, "localhost") && !admits(&local, ELSEWHERE, "localhost"));
        let open = entrance("PLAINTEXT://node.test:1", &[]).unwrap();
        for host in ["NODE.test:9644", "[::1]:9644", "192.0.2.7"] {
            assert!(admits(&open, ELSEWHERE, host), "{host}");
        }
        for host in ["other.test:9644", "localhost.other.test", "127.0.0.1.other.test", ""] {
            assert!(!admits(&open, HERE, host), "{host}");
        }
    }
}
