//! The running node: its shards, and the threads that feed them connections and metadata.

mod acceptor;
pub mod budget;
mod cleaning;
mod placement;
mod places;
mod plan;
mod resident;
mod router;
pub mod routes;
mod shard;
pub mod shards;

use std::error::Error;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::{fs, io};

use corelog_coordination::metadata::Image;
use corelog_shard::Volume;
use corelog_shard::runtime::{self, Beat};
use futures_lite::future::block_on;
use tokio::sync::Barrier;
use tracing::{info, warn};

use self::acceptor::Acceptor;
use self::places::Places;
pub use self::plan::Plan;
use self::router::Router;
pub use self::shard::Shard;
use self::shard::{Launch, Recovery};
use self::shards::Mailboxes;
use crate::control::{Control, Starting, Update};
use crate::events::{Event, Events, Notifier};
use crate::host::DataDir;
use crate::security::{Buckets, Gate, Security, Workers};
use crate::settings::Settings;

pub struct Server {
    pub mailboxes: Mailboxes,
    pub control: Control,
    pub plan: Plan,
    acceptor: Arc<Acceptor>,
}

impl Server {
    /// Returns once every shard has recovered its partitions, and follows the metadata.
    pub fn open(
        (settings, security): (&Arc<Settings>, &Security),
        plan: Plan,
        data_dir: DataDir,
        (starting, image): (Starting, Arc<Image>),
        (events, notifier): (&Events, &Notifier),
    ) -> Result<Server, Box<dyn Error>> {
        let (mailboxes, inboxes) = Mailboxes::new(plan.cores.len());
        let acceptor = Arc::new(Acceptor {
            mailboxes: mailboxes.clone(),
            places: Places::new(plan.max_connections, &settings.access)?.into(),
            workers: Workers::new(plan.cores.len()).into(),
            login_timeout: settings.access.login_timeout,
            tokens: mailboxes.ids().map(|_| Arc::new(())).collect(),
        });
        let mut router = Router::new(settings.clone(), mailboxes.clone(), image);
        let launch = Arc::new(Launch {
            replayed: Barrier::new(plan.cores.len()),
            mailboxes: mailboxes.clone(),
            control: starting.control.clone(),
            settings: settings.clone(),
            workers: acceptor.workers.clone(),
            buckets: Buckets::new(settings.access.quota_burst).into(),
            peer_tls: security.peers.clone(),
            plan: plan.clone(),
            data_dir: data_dir.into(),
            routes: router.routes(),
        });

        let (beat, (report, reports)) = (Beat::start()?, mpsc::channel());
        for (id, inbox) in mailboxes.ids().zip(inboxes) {
            let (launch, report, notifier) = (launch.clone(), report.clone(), notifier.clone());
            let cpu = launch.plan.cores[id.0];
            let main = async move || {
                let opened = Shard::open(id, &launch).await;
                drop(launch);
                // After another shard's failure nobody listens, and the process is ending.
                match opened {
                    Ok((shard, recovery)) => {
                        let _ = report.send(recovery);
                        notifier.send(Event::Opened);
                        cleaning::start(&shard);
                        inbox.serve(shard).await;
                    }
                    Err(error) => notifier.fail(error),
                }
                std::future::pending::<()>().await;
            };
            runtime::start_shard(format!("shard-{}", id.0), cpu, &beat, main)
                .map_err(|error| format!("cannot run a shard on CPU {cpu}: {error}"))?;
        }
        let mut total = Recovery::default();
        for _ in mailboxes.ids() {
            events.wait_for(Event::Opened)?;
            let recovery = reports.recv()?;
            total.read_bytes += recovery.read_bytes;
            total.bound_bytes += recovery.bound_bytes;
        }
        info!("recovered: read {} bytes, bound {} bytes", total.read_bytes, total.bound_bytes);

        warn_about_strangers(&launch);
        starting.finish(mailboxes.clone(), move |update| match update {
            Update::Image(image) => router.publish(image),
            Update::News(news) => router.tell(news),
        })?;
        Ok(Server { mailboxes, control: launch.control.clone(), plan, acceptor })
    }

    pub fn accept(&self, listener: TcpListener, gate: Arc<Gate>) -> io::Result<()> {
        self.acceptor.spawn(listener, gate)
    }

    /// Takes no more requests, answers the produces in flight, and empties the journals.
    pub fn stop(self) {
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
