//! The cluster's nodes and the health of its partitions, and this node's shards and plots.

use corelog_client::Client;
use corelog_client::admin::{QuorumInfo, TopicInfo};
use corelog_client::internals::{ANY_VERSION, Target};
use corelog_wire::NodeId;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};
use maud::{Markup, html};

use super::health::{Checkup, Health};
use crate::admin::console::html::data::text;
use crate::admin::console::html::{or_dash, tile};
use crate::admin::console::link::{Link, Page};
use crate::admin::console::problem::Problem;

const NEEDS_DESCRIBE: &str = "The shards and the plots need the right Describe on the cluster.";

/// The names by which `live.js` knows them, and their titles.
const PLOTS: [(&str, &str); 4] = [
    ("bytes", "Throughput"),
    ("records", "Records produced"),
    ("produce", "Produce latency"),
    ("sync", "Sync latency"),
];

pub async fn page(client: &Client, own: NodeId) -> Result<Markup, Problem> {
    let admin = client.admin();
    let mut cluster = describe_cluster(client).await?;
    cluster.brokers.sort_by_key(|node| node.broker_id.0);
    let topics = admin.list_topics().await?;
    let checkup = Checkup::of(client, &topics).await;
    // While there is no controller, clients are told a stand-in. Only the quorum's answer is sure.
    let (controller, quorum) = if may_watch(&cluster) {
        let quorum = admin.describe_quorum().await.ok();
        (quorum.as_ref().map(|quorum| quorum.controller), quorum)
    } else {
        (Some(cluster.controller_id.0).filter(|id| *id >= 0), None)
    };
    let running = cluster.brokers.iter().filter(|node| !node.is_fenced).count();
    let partitions: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
    let controller = match controller {
        Some(id) => html! { "node " (id) },
        None => html! { span.bad { "none" } },
    };
    Ok(html! {
        h1 { "Cluster " span.quiet.id { (text(cluster.cluster_id.as_str())) } }
        dl.tiles {
            (tile("Nodes running", format!("{running} of {}", cluster.brokers.len())))
            (tile("Controller", controller))
            (tile("Topics", topics.len()))
            (tile("Partitions", partitions))
            (tile("Under-replicated", troubled(&checkup, &topics, Health::UnderReplicated)))
            (tile("Offline", troubled(&checkup, &topics, Health::Offline)))
        }
        h2 { "Nodes" }
        (nodes(&cluster, &topics, quorum.as_ref(), own))
        h2 { "Node " (own.0) ", live" }
        @if may_watch(&cluster) { (live()) } @else { p.card.empty { (NEEDS_DESCRIBE) } }
    })
}

pub async fn check_may_watch(client: &Client) -> Result<(), Problem> {
    match may_watch(&describe_cluster(client).await?) {
        true => Ok(()),
        false => Err(Problem::Denied(NEEDS_DESCRIBE.into())),
    }
}

/// Any user may ask this, so a visitor with few rights leaves no denial in the audit log.
async fn describe_cluster(client: &Client) -> Result<DescribeClusterResponse, Problem> {
    let request = |_| {
        DescribeClusterRequest::default()
            .with_include_fenced_brokers(true)
            .with_include_cluster_authorized_operations(true)
    };
    let cluster = client.cluster();
    Ok(cluster.ask(Target::Any, ANY_VERSION, cluster.deadline(), request, Ok).await?)
}

/// A node tells its rights on the cluster only to a user who has Describe.
fn may_watch(cluster: &DescribeClusterResponse) -> bool {
    cluster.cluster_authorized_operations > 0
}

fn troubled(checkup: &Checkup, topics: &[TopicInfo], health: Health) -> Markup {
    match checkup.count(health, topics) {
        0 => html! { "0" },
        count => html! {
            a class=(health.tone()) href=(Link::to(Page::Topics).with("troubled", "on")) { (count) }
        },
    }
}

fn nodes(
    cluster: &DescribeClusterResponse,
    topics: &[TopicInfo],
    quorum: Option<&QuorumInfo>,
    own: NodeId,
) -> Markup {
    let partitions = || topics.iter().flat_map(|topic| &topic.partitions);
    html! {
        div.card { table id="nodes" {
            thead { tr {
                th { "Node" } th { "State" } th { "Address" } th { "Rack" } th { "Quorum" }
                th.number { "Leads" } th.number { "Replicas" }
            } }
            tbody {
                @for node in &cluster.brokers {
                    @let id = node.broker_id.0;
                    tr {
                        td { (id) @if id == own.0 { " " span.tag { "this node" } } }
                        td {
                            @if node.is_fenced {
                                span.badge.bad { "down" }
                            } @else {
                                span.badge.good { "running" }
                            }
                        }
                        td { (text(&format!("{}:{}", node.host.as_str(), node.port))) }
                        td { (or_dash(node.rack.as_deref().map(text))) }
                        td { (or_dash(quorum.map(|quorum| role(quorum, id)))) }
                        td.number { (partitions().filter(|it| it.leader == Some(id)).count()) }
                        td.number { (partitions().filter(|it| it.replicas.contains(&id)).count()) }
                    }
                }
            }
        } }
    }
}

fn role(quorum: &QuorumInfo, id: i32) -> &'static str {
    if quorum.controller == id {
        "controller"
    } else if quorum.members.iter().any(|member| member.id == id && member.votes) {
        "voter"
    } else {
        "observer"
    }
}

/// `live.js` fills it in.
fn live() -> Markup {
    html! {
        p.alert id="silence" role="status" hidden {}
        noscript { p.alert { "The plots and the shards need JavaScript." } }
        div.plots {
            @for (name, title) in PLOTS {
                figure.card data-plot=(name) {
                    figcaption { h3 { (title) } span.legend {} }
                    svg role="img" aria-label=(title) {}
                }
            }
        }
        div.card { table id="shards" {
            thead { tr {
                th { "Shard" } th { "State" } th.number { "CPU" } th { "Busy" }
                th.number { "Connections" } th.number { "Replicas" } th.number { "Stalls" }
            } }
            tbody {}
        } }
        script type="module" src="live.js" {}
    }
}
