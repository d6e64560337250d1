//! The running node: its shards, and the two threads that feed them connections and metadata.

mod acceptor;
pub mod budget;
mod cleaning;
mod plan;
mod router;
pub mod routes;
mod shard;
pub mod shards;

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use corelog_shard::Volume;
use corelog_shard::runtime::{self, Beat};
use futures_lite::future::block_on;
use tokio::sync::Barrier;
use tracing::{info, warn};

pub use self::plan::Plan;
use self::router::Router;
pub use self::shard::Shard;
use self::shard::{Launch, Recovery};
use self::shards::Mailboxes;
use crate::control::{Control, MetadataLog};
use crate::host::DataDir;
use crate::settings::{Address, Settings};

pub struct Server {
    mailboxes: Mailboxes,
    control: Control,
}

impl Server {
    /// Returns once every shard has recovered its partitions and connections are being accepted.
    pub fn start(
        settings: Arc<Settings>,
        plan: Plan,
        data_dir: Arc<DataDir>,
        metadata: MetadataLog,
        (listener, advertised): (TcpListener, Address),
    ) -> Result<Server, Box<dyn Error>> {
        let image = metadata.image();
        let deleted: BTreeSet<_> = image.deleted_topics(settings.node_id).collect();
        let (mailboxes, inboxes) = Mailboxes::new(plan.cores.len());
        let mut router = Router::new(settings.clone(), mailboxes.clone(), image);
        let routes = router.routes();
        let control = metadata.spawn(move |image| router.publish(image));
        let launch = Arc::new(Launch {
            replayed: Barrier::new(plan.cores.len()),
            mailboxes: mailboxes.clone(),
            control: control.clone(),
            settings,
            plan,
            data_dir,
            advertised,
            routes,
            deleted,
        });

        let (beat, (report, reports)) = (Beat::start()?, mpsc::channel());
        for (id, inbox) in mailboxes.ids().zip(inboxes) {
            let (launch, report) = (launch.clone(), report.clone());
            let cpu = launch.plan.cores[id.0];
            let main = async move || {
                let opened = Shard::open(id, &launch).await;
                drop(launch);
                // After another shard's failure nobody listens, and the process is ending.
                match opened {
                    Ok((shard, recovery)) => {
                        let _ = report.send(Ok(recovery));
                        cleaning::start(&shard);
                        inbox.serve(shard).await;
                    }
                    Err(error) => drop(report.send(Err(error.to_string()))),
                }
                std::future::pending::<()>().await;
            };
            runtime::start_shard(format!("shard-{}", id.0), cpu, &beat, main)
                .map_err(|error| format!("cannot run a shard on CPU {cpu}: {error}"))?;
        }
        let mut total = Recovery::default();
        for _ in mailboxes.ids() {
            let recovery = reports.recv()??;
            total.read_bytes += recovery.read_bytes;
            total.bound_bytes += recovery.bound_bytes;
        }
        info!("recovered: read {} bytes, bound {} bytes", total.read_bytes, total.bound_bytes);

        warn_about_strangers(&launch);
        if !launch.deleted.is_empty()
            && let Err(refusal) = block_on(control.purge(launch.deleted.iter().copied().collect()))
        {
            warn!("deleted topics stay listed in the metadata until the next start: {refusal}");
        }
        acceptor::spawn(listener, mailboxes.clone(), launch.plan.max_connections)?;
        Ok(Server { mailboxes, control })
    }

    /// Takes no more requests, answers the produces in flight, and empties the journals.
    pub fn stop(self) {
        self.control.stop();
        let stops: Vec<_> =
            self.mailboxes.ids().map(|id| self.mailboxes.call(id, Shard::stop)).collect();
        stops.into_iter().for_each(block_on);
    }
}

/// Data is removed only on a record that says so, never because the metadata lacks it.
fn warn_about_strangers(launch: &Launch) {
    let entries = fs::read_dir(Volume::topics_in(launch.data_dir.path())).into_iter().flatten();
    for path in entries.flatten().map(|entry| entry.path()) {
        let id = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        if id.is_none_or(|id| launch.routes.by_id(id).is_err()) {
            warn!("{} belongs to no topic in the metadata, and is left alone", path.display());
        }
    }
}
