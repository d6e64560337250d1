//! The list of topics, and one topic's partitions and settings.

use std::slice;

use corelog_client::admin::{PartitionInfo, Source, TopicInfo};
use corelog_client::{Client, Position, TopicPartition};
use corelog_coordination::metadata::check_topic_name;
use maud::{Markup, html};

use super::health::{Checkup, Health};
use crate::admin::console::html::data::text;
use crate::admin::console::html::list::{Paged, filter_form, retain_matching};
use crate::admin::console::html::{or_dash, tab, tile};
use crate::admin::console::link::{Link, Page};
use crate::admin::console::problem::Problem;

pub async fn list(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let mut topics = client.admin().list_topics().await?;
    let checkup = Checkup::of(client, &topics).await;
    let is_well =
        |topic: &TopicInfo| checkup.count(Health::InSync, [topic]) == topic.partitions.len();
    retain_matching(&mut topics, link, |topic| topic.name.clone());
    topics.retain(|topic| !link.fields.is_set("troubled") || !is_well(topic));
    topics.sort_by_key(|topic| topic.internal);
    let Paged { rows, pager } = Paged::new(topics, link, "page")?;
    Ok(html! {
        h1 { "Topics" }
        (filter_form(link, "Name", &only_troubled(link)))
        div.card {
            table id="topics" {
                thead { tr {
                    th { "Topic" } th.number { "Partitions" } th.number { "Replicas" }
                    th { "State" } th {}
                } }
                tbody {
                    @for topic in &rows {
                        @let replicas = topic.partitions.iter().map(|it| it.replicas.len()).max();
                        tr {
                            td.name {
                                a href=(about(Page::Topic, &topic.name)) { (text(&topic.name)) }
                                @if topic.internal { " " span.tag { "internal" } }
                            }
                            td.number { (topic.partitions.len()) }
                            td.number { (or_dash(replicas)) }
                            td {
                                @if is_well(topic) { (Health::InSync) }
                                @else { (troubles(&checkup, topic)) }
                            }
                            td.number { a href=(about(Page::Records, &topic.name)) { "Records" } }
                        }
                    }
                }
            }
            (pager)
        }
    })
}

pub async fn partitions(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let (admin, topic) = (client.admin(), describe(client, link).await?);
    let checkup = Checkup::of(client, slice::from_ref(&topic)).await;
    let health = |info: &PartitionInfo| checkup.health(&topic, info);
    let mut chosen = Vec::from_iter(&topic.partitions);
    retain_matching(&mut chosen, link, |info| info.partition.to_string());
    chosen.retain(|info| !link.fields.is_set("troubled") || health(info) != Health::InSync);
    let Paged { rows, pager } = Paged::new(chosen, link, "page")?;

    let named = |info: &PartitionInfo| TopicPartition::new(topic.name.as_str(), info.partition);
    let led = Vec::from_iter(rows.iter().copied().filter(|info| info.leader.is_some()).map(named));
    let at = |position: Position| Vec::from_iter(led.iter().map(|it| (it.clone(), position)));
    // A leader that does not answer must not hide where the replicas are.
    let (offsets, failure) = match tokio::try_join!(
        admin.offsets(at(Position::Start)),
        admin.offsets(at(Position::End))
    ) {
        Ok(offsets) => (offsets, None),
        Err(error) => (Default::default(), Some(format!("The offsets are missing: {error}"))),
    };
    let (starts, ends) = offsets;
    let more = html! { input type="hidden" name="topic" value=(topic.name); (only_troubled(link)) };
    Ok(html! {
        (heading(&topic, Page::Topic))
        dl.tiles {
            (tile("Partitions", topic.partitions.len()))
            (tile("Under-replicated", checkup.count(Health::UnderReplicated, [&topic])))
            (tile("Offline", checkup.count(Health::Offline, [&topic])))
        }
        @if let Some(failure) = &failure { p.alert role="alert" { (text(failure)) } }
        (filter_form(link, "Partition", &more))
        div.card {
            table id="partitions" {
                thead { tr {
                    th { "Partition" } th { "State" } th { "Leader" } th { "Replicas" }
                    th { "In sync" } th.number { "Start offset" } th.number { "End offset" } th {}
                } }
                tbody {
                    @for info in rows {
                        @let records = about(Page::Records, &topic.name);
                        tr {
                            td { (info.partition) }
                            td { (health(info)) }
                            td { (or_dash(info.leader)) }
                            td { (ids(&info.replicas)) }
                            td { (ids(&info.in_sync)) }
                            td.number { (or_dash(starts.get(&named(info)))) }
                            td.number { (or_dash(ends.get(&named(info)))) }
                            td.number {
                                a href=(records.with("partition", info.partition)) { "Records" }
                            }
                        }
                    }
                }
            }
            (pager)
        }
    })
}

pub async fn settings(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let topic = describe(client, link).await?;
    let mut settings = client.admin().topic_settings(&topic.name).await?;
    settings.sort_by_key(|setting| setting.source != Source::Topic);
    Ok(html! {
        (heading(&topic, Page::Settings))
        div.card { table id="settings" {
            thead { tr { th { "Setting" } th { "Value" } th { "Set by" } } }
            tbody {
                @for setting in &settings {
                    tr {
                        td { (text(&setting.name)) }
                        td.name { (or_dash(setting.value.as_deref().map(text))) }
                        td { (source(setting.source)) }
                    }
                }
            }
        } }
    })
}

/// The topic that the link names. Asking for it does not create it.
pub async fn describe(client: &Client, link: &Link) -> Result<TopicInfo, Problem> {
    let name = link.fields.text("topic");
    check_topic_name(name).map_err(|refusal| Problem::BadInput(refusal.message))?;
    Ok(client.admin().describe_topic(name).await?)
}

pub fn about(page: Page, topic: &str) -> Link {
    Link::to(page).with("topic", topic)
}

pub fn heading(topic: &TopicInfo, current: Page) -> Markup {
    let tabs =
        [(Page::Topic, "Partitions"), (Page::Records, "Records"), (Page::Settings, "Settings")];
    html! {
        h1 { span.quiet { "Topic " } (text(&topic.name)) }
        nav.tabs aria-label="Topic" {
            @for (page, label) in tabs { (tab(label, &about(page, &topic.name), page == current)) }
        }
    }
}

fn only_troubled(link: &Link) -> Markup {
    html! {
        label {
            input type="checkbox" name="troubled" checked[link.fields.is_set("troubled")];
            "Only offline or under-replicated"
        }
    }
}

fn troubles(checkup: &Checkup, topic: &TopicInfo) -> Markup {
    html! {
        @for health in [Health::Offline, Health::UnderReplicated] {
            @let count = checkup.count(health, [topic]);
            @if count > 0 {
                span class={ "badge " (health.tone()) } { (count) " " (health.words()) } " "
            }
        }
    }
}

fn source(source: Source) -> Markup {
    match source {
        Source::Topic => html! { span.badge { "topic" } },
        Source::Broker | Source::Cluster => html! { "node" },
        _ => html! { span.quiet { "default" } },
    }
}

fn ids(nodes: &[i32]) -> String {
    Vec::from_iter(nodes.iter().map(i32::to_string)).join(", ")
}
