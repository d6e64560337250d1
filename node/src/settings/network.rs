//! Reads Kafka's listener and quorum settings as those of a lone node with one plaintext listener,
//! and refuses any that describe something else.

use corelog_wire::NodeId;

use super::kind::items;
use super::values::Values;
use super::{Address, SettingsError};

const LONE: &str = "corelog runs only as a lone node so far";

pub struct Network {
    pub listen: Address,
    pub advertise: Option<Address>,
}

struct Listener {
    name: String,
    address: Address,
}

/// The listeners of one setting, by whom they are for.
struct Listeners {
    clients: Vec<Listener>,
    controllers: Vec<Listener>,
}

impl Network {
    pub fn read(values: &Values, warnings: &mut Vec<String>) -> Result<Network, SettingsError> {
        let protocols = values.parse("listener.security.protocol.map", parse_protocols)?;
        let controller_names = values.text("controller.listener.names");
        let listeners = |text: &str| parse_listeners(text, controller_names, &protocols);

        let (listen, mut own) = values.parse("listeners", |text| {
            let Listeners { clients, controllers } = listeners(text)?;
            let listen = at_most_one(clients)?.ok_or("it must name a listener for clients")?;
            Ok((listen, Vec::from_iter(controllers.into_iter().map(|l| l.address))))
        })?;
        own.extend(values.parse("peer.listen", |text| {
            (!text.is_empty()).then(|| text.parse::<Address>()).transpose()
        })?);
        for address in &own {
            warnings.push(format!("{address} is for other nodes, so a lone node does not open it"));
        }

        let advertise = values.parse("advertised.listeners", |text| {
            let Listeners { clients, controllers } = listeners(text)?;
            own.extend(controllers.into_iter().map(|listener| listener.address));
            match at_most_one(clients)? {
                Some(address) if address.is_wildcard() && !address.host.is_empty() => {
                    Err(format!("clients cannot connect to {address}, so name this machine"))
                }
                address => Ok(address),
            }
        })?;
        check_quorum(values, &own)?;
        Ok(Network { listen, advertise })
    }
}

fn parse_protocols(text: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |item: &str| match item.split_once(':') {
        Some((name, protocol)) => Ok((name.trim().to_uppercase(), protocol.trim().to_uppercase())),
        None => Err(format!("{item:?} is not NAME:PROTOCOL")),
    };
    items(text).map(pair).collect()
}

fn parse_listeners(
    text: &str,
    controller_names: &str,
    protocols: &[(String, String)],
) -> Result<Listeners, String> {
    let mut listeners = Listeners { clients: Vec::new(), controllers: Vec::new() };
    for item in items(text) {
        let (name, address) =
            item.split_once("://").ok_or_else(|| format!("{item:?} is not NAME://HOST:PORT"))?;
        let listener = Listener { name: name.to_uppercase(), address: address.parse()? };
        if items(controller_names).any(|controller| controller.eq_ignore_ascii_case(name)) {
            listeners.controllers.push(listener);
            continue;
        }
        let mapped = protocols.iter().rfind(|(name, _)| *name == listener.name);
        match mapped.map_or(&listener.name, |(_, protocol)| protocol).as_str() {
            "PLAINTEXT" => listeners.clients.push(listener),
            protocol @ ("SSL" | "SASL_SSL" | "SASL_PLAINTEXT") => {
                return Err(format!(
                    "corelog does not implement {protocol} yet; \
                     use a PLAINTEXT listener only on a network that you trust"
                ));
            }
            _ => {
                return Err(format!(
                    "listener {name} has no known protocol; add it to \
                     listener.security.protocol.map or to controller.listener.names"
                ));
            }
        }
    }
    Ok(listeners)
}

fn at_most_one(mut clients: Vec<Listener>) -> Result<Option<Address>, String> {
    if clients.len() > 1 {
        let names = Vec::from_iter(clients.into_iter().map(|listener| listener.name)).join(", ");
        return Err(format!("corelog has one listener for clients, so keep one of {names}"));
    }
    Ok(clients.pop().map(|listener| listener.address))
}

/// A node that was meant to join others must not found a cluster of its own.
fn check_quorum(values: &Values, own: &[Address]) -> Result<(), SettingsError> {
    let node_id = NodeId(values.get("node.id"));
    values.parse("process.roles", |text| {
        let has = |role| items(text).any(|item| item == role);
        let both = has("broker") && has("controller");
        both.then_some(()).ok_or_else(|| format!("{LONE}, so it must be broker,controller"))
    })?;
    values.parse("controller.quorum.voters", |text| {
        items(text).try_for_each(|voter| {
            let (id, address) =
                voter.split_once('@').ok_or_else(|| format!("{voter:?} is not ID@HOST:PORT"))?;
            address.parse::<Address>()?;
            let is_own = id.parse() == Ok(node_id.0);
            is_own.then_some(()).ok_or_else(|| format!("{LONE}, so name only node {node_id}"))
        })
    })?;
    values.parse("controller.quorum.bootstrap.servers", |text| {
        items(text).try_for_each(|server| {
            let server: Address = server.parse()?;
            let is_own = own.iter().any(|own| {
                own.port == server.port
                    && (server.is_loopback() || own.host.eq_ignore_ascii_case(&server.host))
            });
            is_own.then_some(()).ok_or_else(|| {
                format!("{server} is not this node's controller listener, and {LONE}; remove it")
            })
        })
    })
}
