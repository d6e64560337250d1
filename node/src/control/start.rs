//! Puts the control side together, and hands it the shards once they have opened.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use corelog_coordination::control::{Config, Control as Machine, Timings};
use corelog_coordination::metadata::Image;
use corelog_shard::runtime::uptime;
use tokio::runtime;
use tokio::sync::{Mutex, mpsc, watch};

use super::announce::Announcer;
use super::driver::{Driver, Input};
use super::executor::Executor;
use super::forwarder::Forwarder;
use super::handle::{Control, Shared};
use super::ids::random;
use super::lease::Lease;
use super::log::{MetadataLog, Room, Writer};
use super::publisher::{Publisher, Update};
use crate::events::Notifier;
use crate::limits::{MAX_IDLE, MAX_QUEUED_COMMANDS, METADATA_TRIM_BYTES};
use crate::peer::Links;
use crate::security::PeerTls;
use crate::server::shards::Mailboxes;
use crate::settings::{Address, Settings};

/// The control side while the shards are not open. The node sends no heartbeats, so it is fenced.
pub struct Starting {
    pub control: Control,
    publisher: Arc<Publisher>,
    notifier: Notifier,
}

pub struct PeerPort {
    pub listener: TcpListener,
    /// Where other nodes reach it.
    pub address: Address,
    pub tls: Option<Arc<PeerTls>>,
}

/// `advertised` lists the listeners for clients. `Event::Registered` follows.
pub fn start(
    settings: &Arc<Settings>,
    log: MetadataLog,
    advertised: &str,
    peer_port: Option<PeerPort>,
    notifier: Notifier,
) -> io::Result<Starting> {
    let tls = peer_port.as_ref().and_then(|port| port.tls.clone());
    let (listener, peer_address) = peer_port.map(|port| (port.listener, port.address)).unzip();
    let config = config(settings, &log, advertised, peer_address.as_ref());
    let Config { timings, incarnation, .. } = config;
    let peer_address = config.peer_address.clone();
    let machine = Machine::open(config, log.stored(), uptime());
    let (identity, controller) = (watch::channel(machine.identity()), watch::channel(None));
    let ((calls, call_queue), (inputs, input_queue)) =
        (mpsc::channel(MAX_QUEUED_COMMANDS), mpsc::unbounded_channel());
    let control = Control(Arc::new(Shared {
        calls,
        inputs: inputs.clone(),
        lease: if listener.is_some() { Lease::default() } else { Lease::endless() },
        incarnation,
        peer_address,
        identity: identity.1.clone(),
        controller: controller.1,
        producer_ids: Mutex::new(0..0),
    }));

    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let is_alone = listener.is_none();
    let (links, arrivals) =
        runtime.block_on(async { Links::open(listener, tls, identity.1, timings) })?;
    let (room, publisher) = (Arc::new(Room::default()), Arc::new(Publisher::default()));
    let driver = Driver {
        machine,
        timings,
        is_alone,
        is_rejoining: log.is_rejoining,
        writer: Writer::spawn(log, room.clone(), move |done| _ = inputs.send(Input::Log(done)))?,
        links,
        executor: Executor::new(settings.clone(), room),
        forwarder: Forwarder::new(timings, incarnation),
        publisher: publisher.clone(),
        announcer: Announcer::new(settings.node_id),
        notifier: notifier.clone(),
        identity: identity.0,
        controller: controller.0,
        progress: Default::default(),
    };
    let run = move || runtime.block_on(driver.run(input_queue, call_queue, arrivals));
    thread::Builder::new().name("control".into()).spawn(run)?;
    Ok(Starting { control, publisher, notifier })
}

impl Starting {
    /// The image that the shards open with. Only once, and after `Event::Registered`.
    pub fn first_image(&self) -> Arc<Image> {
        self.publisher.take_image().expect("the node has registered")
    }

    /// Whatever the shards have to report of their opening must have been reported.
    /// `Event::Serving` follows.
    pub fn finish(
        self,
        shards: Mailboxes,
        tell: impl FnMut(Update) + Send + 'static,
    ) -> io::Result<()> {
        self.publisher.spawn(tell, self.control.lease(), self.notifier)?;
        self.control.send(Input::Opened(shards));
        Ok(())
    }
}

fn config(
    settings: &Settings,
    log: &MetadataLog,
    advertised: &str,
    peer_address: Option<&Address>,
) -> Config {
    let timings = if peer_address.is_some() { settings.timings() } else { lone_timings() };
    let peer_address = peer_address.map(Address::to_string).unwrap_or_default();
    let listed = settings.peers.iter().flat_map(|peers| &peers.voters);
    let mut voters = Vec::from_iter(listed.map(|(node, address)| (*node, address.to_string())));
    if voters.is_empty() {
        voters.push((settings.node_id, peer_address.clone()));
    }
    Config {
        node: settings.node_id,
        directory: log.directory_id(),
        incarnation: random(),
        client_address: advertised.to_string(),
        peer_address,
        rack: settings.rack.clone(),
        voters,
        timings: Timings { trim_bytes: METADATA_TRIM_BYTES, ..timings },
        seed: random(),
        // The shards find their losses after the node has registered, and report them.
        lost: Vec::new(),
        defaults: settings.cluster_defaults(),
        internal_replicas: settings.groups.topic.replicas,
    }
}

/// Nobody could take over from a node with no peer port, so its session never ends. It talks only
/// to itself, so it need not wait between heartbeats.
fn lone_timings() -> Timings {
    let heartbeat = Duration::from_millis(1);
    Timings { heartbeat, lease: MAX_IDLE / 2, session: MAX_IDLE, ..Timings::default() }
}
