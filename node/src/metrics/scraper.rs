//! The thread that makes scrapes: one at a time, at a low priority, and to its end even if whoever
//! asked has gone. So no number of clients can have it work more than one would.

use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use bytes::Bytes;
use corelog_shard::runtime::now_ms;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};

use super::cluster::Cluster;
use super::groups::{self, Groups};
use super::pace::Pace;
use super::page::Page;
use super::probes::Probes;
use super::process::Process;
use super::topics::{self, Topics};
use super::vitals::{Heard, Watch};
use super::{Node, shards, traffic};
use crate::host::lower_priority;
use crate::limits::{MAX_QUEUED_SCRAPES, SCRAPE_NICENESS, SCRAPE_REUSE, SURVEY_PATIENCE};
use crate::server::Shard;
use crate::settings::Settings;

/// What takes a shard a walk over its groups and its replicas.
type Survey = (groups::Reading, topics::Reading);

struct Scraper<'a> {
    node: &'a Node,
    watch: Watch,
    surveys: Probes<Survey>,
}

/// All that one scrape shows.
struct Sample {
    process: Process,
    node: Option<NodeSample>,
}

struct NodeSample {
    shards: Vec<Heard>,
    max_connections: usize,
    is_leased: bool,
    is_controller: bool,
    /// A node without a lease may not have heard of changes.
    cluster: Option<Cluster>,
    /// Without every shard's part, sums would be too low.
    survey: Option<(Groups, Topics)>,
}

pub(super) fn start(
    settings: Arc<Settings>,
    node: Arc<OnceLock<Node>>,
) -> mpsc::Sender<oneshot::Sender<Bytes>> {
    let (sender, scrapes) = mpsc::channel(MAX_QUEUED_SCRAPES);
    let process = Process { settings, started_ms: now_ms() };
    let run = move || {
        lower_priority(SCRAPE_NICENESS);
        let runtime = Builder::new_current_thread().enable_time().build();
        runtime
            .expect("timers need nothing of the kernel")
            .block_on(serve(process, &node, scrapes));
    };
    thread::Builder::new().name("metrics".into()).spawn(run).expect("the node can start threads");
    sender
}

async fn serve(
    process: Process,
    node: &OnceLock<Node>,
    mut scrapes: mpsc::Receiver<oneshot::Sender<Bytes>>,
) {
    let (mut scraper, mut text, mut reused_until) = (None, Bytes::new(), Instant::now());
    while let Some(reply) = scrapes.recv().await {
        if scraper.is_none() {
            scraper = node.get().map(Scraper::new);
        }
        if Instant::now() >= reused_until {
            let mut sample = Sample { process: process.clone(), node: None };
            if let Some(scraper) = &mut scraper {
                sample.node = Some(scraper.sample(&process.settings).await);
            }
            text = sample.into_text(text.len());
            reused_until = Instant::now() + SCRAPE_REUSE;
        }
        // The client may have gone.
        let _ = reply.send(text.clone());
    }
}

impl<'a> Scraper<'a> {
    fn new(node: &'a Node) -> Scraper<'a> {
        Scraper { node, watch: Watch::new(node), surveys: Probes::new(&node.mailboxes) }
    }

    async fn sample(&mut self, settings: &Settings) -> NodeSample {
        let control = &self.node.control;
        // The shards have adopted every image that came before the lease.
        let is_leased = control.lease().is_held();
        self.watch.refresh().await;
        let (mut shards, mut surveys) = (self.watch.shards.clone(), None);
        let answering = shards.iter().find(|heard| heard.is_answering);
        let image = answering.map(|heard| heard.vitals.image.clone());
        if shards.iter().all(|heard| heard.is_answering) {
            self.surveys.ask(survey, SURVEY_PATIENCE);
            let answers = self.surveys.answers().await;
            for (heard, answer) in shards.iter_mut().zip(&answers) {
                heard.is_answering = answer.is_some();
            }
            surveys = answers.into_iter().collect::<Option<Vec<Survey>>>();
        }

        let pace = &mut Pace::start();
        let cluster =
            image.as_ref().filter(|_| is_leased).map(|image| Cluster::gather(image, pace));
        let survey = surveys.zip(image).map(|(surveys, image)| {
            let (groups, topics): (Vec<_>, Vec<_>) = surveys.into_iter().unzip();
            let topics = Topics::gather(topics, &image, pace);
            (Groups::gather(groups, image, pace), topics)
        });
        let is_controller = control.controller() == Some(settings.node_id);
        let max_connections = self.node.max_connections;
        NodeSample { shards, max_connections, is_leased, is_controller, cluster, survey }
    }
}

async fn survey(shard: Rc<Shard>) -> Survey {
    let mut pace = Pace::start();
    (groups::read(&shard, &mut pace).await, topics::read(&shard, &mut pace).await)
}

impl Sample {
    fn into_text(self, last_bytes: usize) -> Bytes {
        let mut registry = Registry::with_prefix("corelog");
        registry.register_collector(Box::new(self));
        // Growing would copy megabytes in one step.
        let mut text = String::with_capacity(last_bytes + last_bytes / 8);
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text.into()
    }
}

impl Collector for Sample {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page::new(encoder);
        self.process.write(page)?;
        let Some(node) = &self.node else { return Ok(()) };
        let (leased, controller) = (u64::from(node.is_leased), u64::from(node.is_controller));
        page.gauge("lease_held", "1 while the controller lets this node lead.", leased)?;
        page.gauge("controller", "1 on the node that is the controller.", controller)?;
        page.gauge("max_connections", "Further clients wait.", node.max_connections)?;
        traffic::write(page, &node.shards)?;
        shards::write(page, &node.shards)?;
        if let Some(cluster) = &node.cluster {
            cluster.write(page)?;
        }
        if let Some((groups, topics)) = &node.survey {
            topics.write(page)?;
            groups.write(page)?;
        }
        Ok(())
    }
}

/// A collector must have this. The settings hold secrets.
impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample").finish_non_exhaustive()
    }
}
