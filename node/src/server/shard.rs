//! One core's part of the node. It only owns its parts.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;

use corelog_coordination::{groups, transactions};
use corelog_shard::disk::UringDisk;
use corelog_shard::replication::{Replicas, Report};
use corelog_shard::runtime::{self, Pipes, Ring, ShardScheduler, SpliceFiles};
use corelog_shard::{StorageError, Store, StoreConfig, Volume, buffer, replay_journals};
use tokio::sync::{Barrier, Mutex};

use super::Plan;
use super::budget::{Budget, Gauge, ReadTurns};
use super::resident::Purger;
use super::routes::Routes;
use super::shards::{Mailboxes, ShardId};
use crate::api::context::Context;
use crate::connection::inbox::Inboxes;
use crate::control::Control;
use crate::coordinators::{self, Coordinators};
use crate::host::DataDir;
use crate::limits::{CHECKPOINT_READ_BYTES, LOGIN_FRAME_BYTES, RECOMPRESSED_BYTES};
use crate::replication::{self, Links};
use crate::security::{Buckets, PeerTls, Workers};
use crate::settings::Settings;
use crate::transactions::Calls;

pub struct Shard {
    pub id: ShardId,
    pub context: Context,
    pub store: Rc<Store>,
    pub replicas: Rc<Replicas>,
    pub links: Links,
    pub groups: Coordinators<groups::Coordinator>,
    pub transactions: Coordinators<transactions::Coordinator>,
    pub calls: Calls,
    pub mailboxes: Mailboxes,
    pub workers: Arc<Workers>,
    pub buckets: Arc<Buckets>,
    routes: RefCell<Rc<Routes>>,
    pub inboxes: Inboxes,
    pub requests: Budget,
    /// Apart from the others, so that a slow sender of a huge frame delays only its like.
    pub large_requests: Budget,
    pub logins: Budget,
    /// Batches in their topic's codec, on their way to the log. They can outgrow their requests.
    pub recompressed: Budget,
    /// Produces and offset commits that wait for their answers.
    pub in_flight: Gauge,
    pub reads: ReadTurns,
    pub responses: Gauge,
    /// Records that a response had let go of, while they are sent.
    pub reread: Budget,
    pub sessions: Gauge,
    pub purger: Purger,
    pub ring: Rc<Ring>,
    pub pipes: Rc<Pipes>,
    pub splice_files: SpliceFiles,
    /// Held while a large batch is decompressed off the shard, which bounds that memory.
    decompressing: Mutex<()>,
    pub is_stopping: Cell<bool>,
}

/// What every shard starts from.
pub(super) struct Launch {
    pub settings: Arc<Settings>,
    pub plan: Plan,
    pub data_dir: Arc<DataDir>,
    pub control: Control,
    pub mailboxes: Mailboxes,
    pub workers: Arc<Workers>,
    pub buckets: Arc<Buckets>,
    pub peer_tls: Option<Arc<PeerTls>>,
    pub routes: Arc<Routes>,
    pub replayed: Barrier,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub read_bytes: u64,
    pub bound_bytes: u64,
}

impl Shard {
    pub(super) async fn open(
        id: ShardId,
        launch: &Launch,
    ) -> Result<(Rc<Shard>, Recovery), Box<dyn Error>> {
        let plan = &launch.plan;
        buffer::keep_idle(plan.idle_buffer_bytes);
        let ring = Ring::start(plan.cores[id.0], launch.data_dir.lock_fd()).map_err(|error| {
            format!(
                "cannot set up io_uring: {error}; it needs Linux 5.15 and locked memory (ulimit -l)"
            )
        })?;
        let disk = Box::new(UringDisk::new(ring.clone(), plan.files));
        let volume = Volume::new(launch.data_dir.path(), disk, Rc::new(ShardScheduler));
        let config = StoreConfig { shard: id.0, ..plan.store.clone() };
        let (settings, image) = (launch.settings.clone(), launch.routes.image.clone());
        let removals: BTreeSet<_> = image.removals(settings.node_id).collect();
        let replicas: Vec<_> = image.partitions_on(settings.node_id).map(|(id, _)| id).collect();
        let replayed =
            replay_journals(&volume, &config, &removals, &replicas).await.map_err(explain)?;
        if launch.replayed.wait().await.is_leader() && !removals.is_empty() {
            launch.control.report(Report::Removed(removals.into_iter().collect()));
        }

        let owned = launch.routes.owned_by(id);
        let bound_bytes = replayed.read_bound_bytes + owned.len() as u64 * CHECKPOINT_READ_BYTES;
        let store = Store::open(volume.clone(), config, replayed, owned).await.map_err(explain)?;
        let shard = Rc::new_cyclic(|shard| Shard {
            id,
            replicas: replication::start(shard, &store, &launch.control, &settings, plan),
            links: Links::new(plan.peer_bytes, launch.peer_tls.clone()),
            context: Context::new(settings, launch.control.clone(), image),
            store,
            groups: Coordinators::default(),
            transactions: Coordinators::default(),
            calls: Calls::default(),
            mailboxes: launch.mailboxes.clone(),
            workers: launch.workers.clone(),
            buckets: launch.buckets.clone(),
            routes: RefCell::new(Rc::new(Routes::clone(&launch.routes))),
            inboxes: Inboxes::default(),
            requests: Budget::new(plan.request_bytes),
            large_requests: Budget::new(plan.large_request_bytes),
            logins: Budget::new(LOGIN_FRAME_BYTES),
            recompressed: Budget::new(RECOMPRESSED_BYTES),
            in_flight: Gauge::new(plan.in_flight_bytes),
            reads: ReadTurns::new(plan.store.read_cache_bytes),
            responses: Gauge::new(plan.response_bytes),
            reread: Budget::new(plan.reread_bytes),
            sessions: Gauge::new(plan.session_bytes),
            purger: plan.resident.purger(),
            ring: ring.clone(),
            pipes: Pipes::new(ring.clone(), plan.pipes),
            splice_files: SpliceFiles::new(ring, plan.splice_files),
            decompressing: Mutex::new(()),
            is_stopping: Cell::new(false),
        });
        shard.adopt(&launch.routes);
        coordinators::follow_metadata(&shard);
        Ok((shard, Recovery { read_bytes: volume.bytes_read(), bound_bytes }))
    }

    /// The shard's own handle: a count that all shards shared would change cores with each request.
    pub fn routes(&self) -> Rc<Routes> {
        self.routes.borrow().clone()
    }

    /// Runs work that may decompress a large batch on another thread, one at a time.
    pub async fn decompress<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let _alone = self.decompressing.lock().await;
        runtime::blocking(work).await
    }

    /// Has this shard's replicas follow `routes`, before any shard sends requests by them.
    pub(super) fn adopt(&self, routes: &Routes) {
        self.replicas.adopt(routes.image.clone(), |topic| {
            let route = routes.by_id(topic.id.0).expect("every topic has a route");
            (route.append_rules(), route.owned_by(self.id).collect())
        });
    }

    pub(super) fn set_routes(self: &Rc<Self>, routes: Arc<Routes>) {
        if !routes.image.nodes().eq(self.context.image().nodes()) {
            self.links.on_nodes_changed();
        }
        self.context.set_image(routes.image.clone());
        self.routes.replace(Rc::new(Routes::clone(&routes)));
        coordinators::follow_metadata(self);
    }

    pub(super) async fn stop(self: Rc<Self>) {
        self.is_stopping.set(true);
        self.store.drain().await;
    }
}

fn explain(error: StorageError) -> String {
    match error {
        StorageError::Io { .. } if error.is_full() => {
            format!(
                "cannot open the logs: {error}; free some space and start again, nothing is lost"
            )
        }
        StorageError::Io { .. } => {
            format!("cannot open the logs: {error}; check the disk and the file's permissions")
        }
        _ => error.to_string(),
    }
}
