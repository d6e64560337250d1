//! Reads Kafka's listener and quorum settings as those of a node with one plaintext listener for
//! clients and at most one for other nodes, and refuses any that describe something else.

use std::collections::BTreeMap;

use corelog_coordination::limits::MAX_VOTERS;
use corelog_wire::NodeId;

use super::kind::items;
use super::values::Values;
use super::{Address, SettingsError};

pub struct Network {
    pub listen: Address,
    pub advertise: Option<Address>,
    pub peers: Option<Peers>,
}

/// How the node meets other nodes.
#[derive(Debug)]
pub struct Peers {
    pub listen: Address,
    /// Empty stands for this node alone.
    pub voters: BTreeMap<NodeId, Address>,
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
        let peers = read_peers(values, own.first())?;
        for address in own.iter().filter(|own| peers.as_ref().is_none_or(|it| it.listen != **own)) {
            warnings.push(format!(
                "{address} is not opened: other nodes connect to peer.listen, or with \
                 controller.quorum.voters to the first controller listener"
            ));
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
        let voters = peers.as_ref().map(|peers| &peers.voters);
        check_quorum(values, &own, voters.filter(|voters| !voters.is_empty()))?;
        Ok(Network { listen, advertise, peers })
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

fn read_peers(
    values: &Values,
    controller_listener: Option<&Address>,
) -> Result<Option<Peers>, SettingsError> {
    let node_id = NodeId(values.get("node.id"));
    let chosen = values.parse("peer.listen", |text| {
        (!text.is_empty()).then(|| text.parse::<Address>()).transpose()
    })?;
    values.parse("controller.quorum.voters", |text| {
        let voters = parse_voters(text)?;
        if voters.is_empty() {
            return Ok(chosen.map(|listen| Peers { listen, voters }));
        }
        let listen = chosen.as_ref().or(controller_listener).or(voters.get(&node_id)).cloned();
        let listen = listen.ok_or_else(|| {
            format!("node {node_id} is not among them, so give it an address with --peer-listen")
        })?;
        Ok(Some(Peers { listen, voters }))
    })
}

fn parse_voters(text: &str) -> Result<BTreeMap<NodeId, Address>, String> {
    let mut voters = BTreeMap::new();
    for voter in items(text) {
        let parts = voter.split_once('@');
        let Some((Ok(id @ 0..), address)) = parts.map(|(id, address)| (id.parse(), address)) else {
            return Err(format!("{voter:?} is not ID@HOST:PORT"));
        };
        let address: Address = address.parse()?;
        if address.is_wildcard() || address.port == 0 {
            return Err(format!("nodes cannot connect to {address}, so name a machine and a port"));
        }
        if voters.values().any(|other| *other == address) {
            return Err(format!("two voters have the address {address}"));
        }
        if voters.insert(NodeId(id), address).is_some() {
            return Err(format!("node {id} is named twice"));
        }
    }
    if voters.len() > MAX_VOTERS {
        return Err(format!(
            "a cluster has at most {MAX_VOTERS} voters, and other nodes join them"
        ));
    }
    Ok(voters)
}

/// A node that was meant to join others must not found a cluster of its own.
fn check_quorum(
    values: &Values,
    own: &[Address],
    voters: Option<&BTreeMap<NodeId, Address>>,
) -> Result<(), SettingsError> {
    let node_id = NodeId(values.get("node.id"));
    values.parse("process.roles", |text| {
        let has = |role| items(text).any(|item| item == role);
        if !has("broker") {
            Err("every corelog node holds partitions, so add broker".to_owned())
        } else if !has("controller") && voters.is_none_or(|voters| voters.contains_key(&node_id)) {
            Err("this node is a voter, so add controller, or name other voters".to_owned())
        } else {
            Ok(())
        }
    })?;
    values.parse("controller.quorum.bootstrap.servers", |text| {
        items(text).try_for_each(|server| {
            let server: Address = server.parse()?;
            let is_own = own.iter().any(|own| {
                own.port == server.port
                    && (server.is_loopback() || own.host.eq_ignore_ascii_case(&server.host))
            });
            (is_own || voters.is_some()).then_some(()).ok_or_else(|| {
                format!("to join {server}, name the voters in controller.quorum.voters")
            })
        })
    })
}
