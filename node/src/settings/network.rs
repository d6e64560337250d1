//! Reads Kafka's listener and quorum settings as those of a node with at most one port for other
//! nodes, and refuses any that describe something else.

use std::collections::BTreeMap;

use corelog_coordination::limits::MAX_VOTERS;
use corelog_wire::NodeId;

use super::kind::items;
use super::listeners::{Listener, Listeners, Protocol};
use super::security::{ClientAuth, TlsSettings};
use super::values::Values;
use super::{Address, SettingsError};

/// The peer port's name in `listener.name.NAME.SETTING`.
const PEER_LISTENER: &str = "PEER";

pub struct Network {
    pub listeners: Vec<Listener>,
    pub peers: Option<Peers>,
}

/// How the node meets other nodes.
#[derive(Debug)]
pub struct Peers {
    pub listen: Address,
    /// Empty stands for this node alone.
    pub voters: BTreeMap<NodeId, Address>,
    pub tls: Option<TlsSettings>,
}

impl Network {
    pub fn read(values: &Values, warnings: &mut Vec<String>) -> Result<Network, SettingsError> {
        let all = Listeners::read(values, warnings)?;
        values.check_listeners(|name| {
            let clients = all.clients.iter().map(|listener| &listener.name);
            name == PEER_LISTENER || clients.chain(&all.controller_names).any(|it| it == name)
        })?;
        let mut peers = read_peers(values, all.controllers.first())?;
        let is_unused = |own: &&Address| peers.as_ref().is_none_or(|it| it.listen != **own);
        for address in all.controllers.iter().filter(is_unused) {
            warnings.push(format!(
                "{address} is not opened: other nodes connect to peer.listen, or with \
                 controller.quorum.voters to the first controller listener"
            ));
        }
        let own = all.own_controllers(values);
        let voters = peers.as_ref().map(|peers| &peers.voters);
        check_quorum(values, &own, voters.filter(|voters| !voters.is_empty()))?;
        if let Some(peers) = &mut peers {
            peers.tls = read_peer_tls(values, &all, &peers.listen)?;
        }
        Ok(Network { listeners: all.clients, peers })
    }
}

/// The peer port has TLS if any of the settings by which Kafka's nodes meet has it. It takes
/// the first such listener's own settings.
fn read_peer_tls(
    values: &Values,
    all: &Listeners,
    listen: &Address,
) -> Result<Option<TlsSettings>, SettingsError> {
    let controller = all.controller_names.first();
    let mut ways =
        Vec::from_iter(controller.and_then(|name| Some((name.clone(), all.protocol_of(name)?))));
    ways.extend(values.parse("inter.broker.listener.name", |name| {
        let name = name.to_uppercase();
        match all.protocol_of(&name) {
            None if !name.is_empty() => Err("no listener has that name".to_owned()),
            protocol => Ok(protocol.map(|protocol| (name, protocol))),
        }
    })?);
    ways.push((PEER_LISTENER.to_owned(), values.get::<Protocol>("peer.security.protocol")));
    if let Some((name, _)) = ways.iter().find(|(_, protocol)| protocol.has_tls) {
        let own = values.for_listener(name).for_listener(PEER_LISTENER);
        let tls = TlsSettings::read(&own, false)?;
        return Ok(Some(TlsSettings { client_auth: ClientAuth::Required, ..tls }));
    }
    let is_guarded = ways.iter().any(|(_, protocol)| protocol.has_sasl)
        || all.clients.iter().any(Listener::authenticates)
        || !values.text("authorizer.class.name").is_empty();
    values.parse("peer.allow.unauthenticated", |is_meant| {
        if is_guarded && !listen.is_loopback() && is_meant != "true" {
            return Err(format!(
                "clients must authenticate, but whoever reaches the peer port {listen} could read \
                 and change everything; set peer.security.protocol=SSL, or set this to true"
            ));
        }
        Ok(None)
    })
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
            return Ok(chosen.map(|listen| Peers { listen, voters, tls: None }));
        }
        let listen = chosen.as_ref().or(controller_listener).or(voters.get(&node_id)).cloned();
        let listen = listen.ok_or_else(|| {
            format!("node {node_id} is not among them, so give it an address with --peer-listen")
        })?;
        Ok(Some(Peers { listen, voters, tls: None }))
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
        } else if !has("controller") && voters.is_none() {
            Err("add controller, or name the nodes to join in controller.quorum.voters".to_owned())
        } else if !has("controller") && voters.is_some_and(|voters| voters.contains_key(&node_id)) {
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
