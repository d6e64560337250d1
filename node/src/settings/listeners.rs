//! Reads Kafka's settings for listeners: which there are, for whom, and with which protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use super::kind::items;
use super::security::{ClientAuth, SaslSettings, TlsSettings};
use super::values::Values;
use super::{Address, SettingsError};
use crate::limits::{MAX_LISTENER_NAME_BYTES, MAX_LISTENERS};

/// Where clients connect.
#[derive(Debug)]
pub struct Listener {
    /// In upper case. A client is told of each node's listener with the same name.
    pub name: String,
    pub address: Address,
    pub advertise: Option<Address>,
    pub tls: Option<TlsSettings>,
    pub sasl: Option<SaslSettings>,
}

impl Listener {
    pub fn authenticates(&self) -> bool {
        self.sasl.is_some()
            || self.tls.as_ref().is_some_and(|it| it.client_auth != ClientAuth::None)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(name: &str) -> Result<Protocol, String> {
        match name {
            "PLAINTEXT" | "SSL" | "SASL_PLAINTEXT" | "SASL_SSL" => {
                Ok(Protocol { has_tls: name.ends_with("SSL"), has_sasl: name.starts_with("SASL") })
            }
            _ => Err(format!("{name} is not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")),
        }
    }
}

pub struct Listeners {
    pub clients: Vec<Listener>,
    /// The addresses of those for controllers.
    pub controllers: Vec<Address>,
    /// In upper case.
    pub controller_names: Vec<String>,
    protocols: BTreeMap<String, Protocol>,
}

type Named = Vec<(String, Address)>;

impl Listeners {
    pub fn read(values: &Values, warnings: &mut Vec<String>) -> Result<Listeners, SettingsError> {
        let names = items(values.text("controller.listener.names"));
        let mut all = Listeners {
            clients: Vec::new(),
            controllers: Vec::new(),
            controller_names: names.map(str::to_uppercase).collect(),
            protocols: values.parse("listener.security.protocol.map", parse_protocols)?,
        };
        let (clients, controllers) =
            values.parse("listeners", |text| match all.split(text)? {
                (clients, _) if clients.is_empty() => {
                    Err("it must name a listener for clients".into())
                }
                both => Ok(both),
            })?;
        let advertised =
            values.parse("advertised.listeners", |text| all.advertised(text, &clients))?;
        all.controllers = controllers;
        for (name, address) in clients {
            let protocol = all.protocol_of(&name).expect("it was checked");
            let own = values.for_listener(&name);
            let heeds_clients = !protocol.has_sasl || values.is_set_for(&name, "ssl.client.auth");
            if protocol.has_tls && !heeds_clients && own.text("ssl.client.auth") != "none" {
                let name = name.to_lowercase();
                warnings.push(format!(
                    "listener {name} asks for no certificates, since it has SASL; to change that \
                     set listener.name.{name}.ssl.client.auth"
                ));
            }
            all.clients.push(Listener {
                advertise: advertised.iter().find(|it| it.0 == name).map(|it| it.1.clone()),
                tls: protocol
                    .has_tls
                    .then(|| TlsSettings::read(&own, heeds_clients))
                    .transpose()?,
                sasl: protocol.has_sasl.then(|| SaslSettings::read(&own)).transpose()?,
                name,
                address,
            });
        }
        Ok(all)
    }

    pub fn protocol_of(&self, name: &str) -> Option<Protocol> {
        self.protocols.get(name).copied().or_else(|| name.parse().ok())
    }

    /// The addresses by which the settings know this node as a controller. A list that was replaced
    /// counts too: after `--listen` and `--advertise`, the file is still about this node.
    pub fn own_controllers(&self, values: &Values) -> Vec<Address> {
        let lists = values.ever_given("listeners").chain(values.ever_given("advertised.listeners"));
        let lists = lists.filter_map(|text| self.split(text).ok());
        lists.flat_map(|(_, controllers)| controllers).collect()
    }

    /// Those for clients, and the addresses of those for controllers.
    fn split(&self, text: &str) -> Result<(Named, Vec<Address>), String> {
        let (mut clients, mut controllers, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
        for item in items(text) {
            let is_name = |name: &str| {
                (1..=MAX_LISTENER_NAME_BYTES).contains(&name.len())
                    && name
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            };
            let parts = item.split_once("://").filter(|(name, _)| is_name(name));
            let (name, address) =
                parts.ok_or_else(|| format!("{item:?} is not NAME://HOST:PORT"))?;
            let (name, address) = (name.to_uppercase(), address.parse()?);
            if !names.insert(name.clone()) {
                return Err(format!("two listeners have the name {name}"));
            } else if self.controller_names.contains(&name) {
                controllers.push(address);
            } else if self.protocol_of(&name).is_some() {
                clients.push((name, address));
            } else {
                return Err(format!(
                    "listener {name} has no known protocol; add it to \
                     listener.security.protocol.map or to controller.listener.names"
                ));
            }
        }
        if clients.len() > MAX_LISTENERS {
            return Err(format!("a node has at most {MAX_LISTENERS} listeners for clients"));
        }
        Ok((clients, controllers))
    }

    fn advertised(&self, text: &str, listening: &Named) -> Result<Named, String> {
        let (mut clients, _) = self.split(text)?;
        // So `--advertise` fits a listener of any name.
        if let ([(name, _)], [(only, _)]) = (&mut clients[..], &listening[..]) {
            name.clone_from(only);
        }
        for (name, address) in &clients {
            if address.is_wildcard() && !address.host.is_empty() {
                return Err(format!("clients cannot connect to {address}, so name this machine"));
            }
            if listening.iter().all(|(other, _)| other != name) {
                return Err(format!("{name} is not among the listeners"));
            }
        }
        Ok(clients)
    }
}

fn parse_protocols(text: &str) -> Result<BTreeMap<String, Protocol>, String> {
    let pair = |item: &str| match item.to_uppercase().split_once(':') {
        Some((name, protocol)) => Ok((name.trim().to_owned(), protocol.trim().parse()?)),
        None => Err(format!("{item:?} is not NAME:PROTOCOL")),
    };
    items(text).map(pair).collect()
}
