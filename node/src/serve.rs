//! The life of a node: the steps of its start, in order, and then its stop.
//!
//! Whatever can be refused without touching the disk is checked first.

use std::error::Error;
use std::sync::Arc;
use std::thread;

use futures_lite::future::block_on;
use tracing::{info, warn};

use crate::admin::AdminPort;
use crate::cli::ServeArguments;
use crate::control::{self, MetadataLog, PeerPort};
use crate::events::{Event, Events, Interruption};
use crate::host::{self, DataDir, StopSignals};
use crate::limits::{PEER_DESCRIPTORS_DIVISOR, STOP_LINGER};
use crate::metrics::Metrics;
use crate::security::Security;
use crate::server::{Plan, Server};
use crate::settings::{Address, Settings, warn_about_topics};

/// Runs a node until it is told to stop. An error is one line for the operator.
pub fn run(arguments: ServeArguments) -> Result<(), Box<dyn Error>> {
    let settings = Arc::new(arguments.into_settings()?);
    let security = Security::load(&settings)?;
    for warning in &settings.warnings {
        warn!("{warning}");
    }
    let Err(error) = serve(&settings, &security) else { return Ok(()) };
    // A node that has served nobody has nothing to finish.
    let Some(Interruption::Signal(signal)) = error.downcast_ref() else { return Err(error) };
    info!("stopping on {signal}");
    Ok(())
}

fn serve(settings: &Arc<Settings>, security: &Security) -> Result<(), Box<dyn Error>> {
    let admin_port = AdminPort::load(settings)?;
    let (events, notifier) = Events::new();
    notifier.relay(StopSignals::block())?;
    let limits = host::raise_limits();
    let cores = host::shard_cores(settings.cores.as_deref(), limits.locked_bytes)?;
    host::probe_io_uring()?;

    // The lock comes before the ports: waiting for it also lets a killed node's sockets close.
    let data_dir = DataDir::open(&settings.data_dir)?;
    let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
    for listener in &settings.listeners {
        let socket = host::bind(&listener.address, "--listen")?;
        addresses
            .push(host::advertised_address(listener.advertise.as_ref(), socket.local_addr()?)?);
        listeners.push(socket);
    }
    let names = settings.listeners.iter().map(|listener| listener.name.as_str());
    let advertised = Address::list(names.zip(&addresses));
    let peer_port = open_peer_port(settings, &addresses[0], security)?;
    let metrics = Metrics::new(settings.clone());
    let readiness = admin_port.open(&addresses, &metrics)?;
    let log = MetadataLog::open(data_dir.path(), settings)?;
    let for_links = peer_port.as_ref().map_or(0, |_| limits.descriptors / PEER_DESCRIPTORS_DIVISOR);
    let plan = Plan::new(settings, cores, limits.descriptors - for_links, data_dir.path())
        .map_err(|error| format!("cannot measure {}: {error}", data_dir.path().display()))?;

    let starting = control::start(settings, log, &advertised, peer_port, notifier.clone())
        .map_err(|error| format!("cannot start the control threads: {error}"))?;
    let control = starting.control.clone();
    events.wait_for(Event::Registered)?;
    let image = starting.first_image();
    warn_about_topics(image.topics().map(Arc::as_ref));
    info!(
        cluster = %image.cluster_id(),
        data_dir = %data_dir.path().display(),
        %advertised,
        cores = ?plan.cores,
        max_connections = plan.max_connections,
        "starting node {}",
        settings.node_id
    );
    let metadata = (starting, image.clone());
    let server =
        Server::open((settings, security), plan, data_dir, metadata, (&events, &notifier))?;
    metrics.attach(&server);

    let signal = match events.wait_for(Event::Serving) {
        Ok(()) => {
            if let Some(user) = &security.first_user {
                block_on(user.create(&control, &image)).map_err(|refusal| {
                    format!("cannot create sasl.bootstrap.user: {}", refusal.message)
                })?;
            }
            drop(image);
            let address = listeners[0].local_addr()?;
            for (listener, gate) in listeners.into_iter().zip(&security.gates) {
                info!("listener {} is at {}", gate.name, listener.local_addr()?);
                server.accept(listener, gate.clone())?;
            }
            readiness.set_ready(control.lease());
            info!("ready: listening on {address}");
            events.wait_for_interruption()
        }
        Err(interruption) => interruption,
    };
    let Interruption::Signal(signal) = signal else { return Err(signal.into()) };
    info!("stopping on {signal}");
    readiness.set_stopping();
    if settings.peers.is_some() {
        control.hand_over();
        match events.wait_for(Event::MayStop) {
            // Clients that still ask here are told the new leaders, and not cut off.
            Ok(()) => thread::sleep(STOP_LINGER),
            Err(Interruption::Signal(signal)) => warn!("giving up the handover on {signal}"),
            Err(failure) => return Err(failure.into()),
        }
    }
    server.stop();
    control.close();
    Ok(())
}

fn open_peer_port(
    settings: &Settings,
    advertised: &Address,
    security: &Security,
) -> Result<Option<PeerPort>, Box<dyn Error>> {
    let Some(peers) = &settings.peers else { return Ok(None) };
    let listener = host::bind(&peers.listen, "--peer-listen")?;
    let bound = listener.local_addr()?;
    let host = if peers.listen.is_wildcard() { &advertised.host } else { &peers.listen.host };
    let unlisted = || Address { host: host.clone(), port: bound.port() };
    let address = peers.voters.get(&settings.node_id).cloned().unwrap_or_else(unlisted);
    info!(%address, "listening for other nodes on {bound}");
    Ok(Some(PeerPort { listener, address, tls: security.peers.clone() }))
}
