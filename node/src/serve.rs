//! The life of a node: the steps of its start, in order, and then its stop.
//!
//! Whatever can be refused without touching the disk is checked first.

use std::error::Error;

use tracing::{info, warn};

use crate::admin::{self, Readiness};
use crate::cli::ServeArguments;
use crate::control::MetadataLog;
use crate::host::{self, DataDir, StopSignals};
use crate::server::{Plan, Server};
use crate::settings::AdminListen;

/// Runs a node until it is told to stop. An error is one line for the operator.
pub fn run(arguments: ServeArguments) -> Result<(), Box<dyn Error>> {
    let settings = std::sync::Arc::new(arguments.into_settings()?);
    if settings.peers.iter().flat_map(|it| it.voters.keys()).any(|id| *id != settings.node_id) {
        return Err("corelog runs only as a lone node so far".into());
    }
    for warning in &settings.warnings {
        warn!("{warning}");
    }
    let signals = StopSignals::block();
    let limits = host::raise_limits();
    let cores = host::shard_cores(settings.cores.as_deref(), limits.locked_bytes)?;
    host::probe_io_uring()?;

    // The lock comes before the ports: waiting for it also lets a killed node's sockets close.
    let data_dir = DataDir::open(&settings.data_dir, settings.node_id)?;
    let listener = host::bind(&settings.listen, "--listen")?;
    let advertised = host::advertised_address(settings.advertise.as_ref(), listener.local_addr()?)?;
    let readiness = start_admin(&settings.admin_listen)?;
    let metadata = MetadataLog::open(&data_dir, &settings, &advertised)?;
    let plan = Plan::new(&settings, cores, limits.descriptors, data_dir.path())
        .map_err(|error| format!("cannot measure {}: {error}", data_dir.path().display()))?;
    info!(
        cluster = %metadata.image().cluster_id(),
        data_dir = %data_dir.path().display(),
        %advertised,
        cores = ?plan.cores,
        max_connections = plan.max_connections,
        "starting node {}",
        settings.node_id
    );

    let address = listener.local_addr()?;
    let server = Server::start(settings, plan, data_dir.into(), metadata, (listener, advertised))?;
    readiness.set_ready();
    info!("ready: listening on {address}");

    info!("stopping on {}", signals.wait());
    readiness.set_stopping();
    server.stop();
    Ok(())
}

fn start_admin(listen: &AdminListen) -> Result<Readiness, Box<dyn Error>> {
    let readiness = Readiness::default();
    let (AdminListen::Default(address) | AdminListen::Chosen(address)) = listen;
    match (host::bind(address, "--admin-listen"), listen) {
        (Ok(listener), _) => {
            info!("health probes are at http://{}/health/ready", listener.local_addr()?);
            admin::spawn(listener, readiness.clone())
                .map_err(|error| format!("cannot start the admin listener's thread: {error}"))?;
        }
        // Several nodes on one machine should start without each needing this flag.
        (Err(error), AdminListen::Default(_)) => warn!("running without health probes: {error}"),
        (Err(error), AdminListen::Chosen(_)) => return Err(error.into()),
    }
    Ok(readiness)
}
