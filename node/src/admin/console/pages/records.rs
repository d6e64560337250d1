//! The record browser. It fetches by offset, and so joins no group and commits nothing.

use std::ops::Range;

use bytes::Bytes;
use corelog_client::admin::TopicInfo;
use corelog_client::internals::{Target, topic_name};
use corelog_client::{Client, Position, TopicPartition};
use corelog_wire::NodeId;
use corelog_wire::batch::NO_TIMESTAMP;
use jiff::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use maud::{Markup, html};

use super::topics::{about, describe, heading};
use crate::admin::console::html::data::{View, field};
use crate::admin::console::html::list::step;
use crate::admin::console::html::{or_dash, tab};
use crate::admin::console::link::{Link, Page};
use crate::admin::console::problem::Problem;
use crate::admin::console::scan::{Content, Record, Row, Scan, Window};
use crate::cli::Place;
use crate::limits::{
    CONSOLE_FETCH_BYTES, CONSOLE_LISTED_FIELD_BYTES, CONSOLE_RECORDS, CONSOLE_SINGLE_FIELD_BYTES,
};

/// The last version that takes a topic's name.
const FETCH_VERSION: i16 = 12;

/// Their names in a link, and on the page. The first is the default.
const VIEWS: [(View, &str, &str); 3] =
    [(View::Text, "text", "Text"), (View::Json, "json", "JSON"), (View::Hex, "hex", "Hex")];

pub async fn page(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let asked = link.fields.text("view");
    let (view, view_name, _) = (VIEWS.into_iter().find(|it| asked.is_empty() || it.1 == asked))
        .ok_or_else(|| Problem::BadInput("view must be text, json or hex.".into()))?;
    let topic = describe(client, link).await?;
    let (partition, leader) = choose_partition(&topic, link)?;
    let start = offset_of(client, &partition, Position::Start).await?;
    let log = start..offset_of(client, &partition, Position::End).await?.max(start);

    let is_single = link.fields.is_set("single");
    let (count, field_bytes) = match is_single {
        true => (1, CONSOLE_SINGLE_FIELD_BYTES),
        false => (CONSOLE_RECORDS, CONSOLE_LISTED_FIELD_BYTES),
    };
    let source = async |offset: i64| fetch(client, leader, &partition, offset).await;
    let scan = Scan::new(source, field_bytes);
    let window = match link.fields.text("from").trim() {
        "" => {
            let before = link.fields.number("before")?.unwrap_or(log.end);
            scan.last(count, log.start..before.clamp(log.start, log.end)).await?
        }
        from => scan.first(count, find(client, &partition, &log, from).await?..log.end).await?,
    };

    let newest = about(Page::Records, &topic.name).with("partition", partition.partition());
    let newest = newest.with("view", view_name);
    let pager = pager(&window, &log, &newest);
    Ok(html! {
        (heading(&topic, Page::Records))
        form.tools action=(Link::to(Page::Records)) {
            input type="hidden" name="topic" value=(topic.name);
            input type="hidden" name="view" value=(view_name);
            label {
                "Partition"
                input type="number" name="partition" value=(partition.partition())
                    min="0" max=(topic.partitions.len() - 1);
            }
            label {
                "From"
                input name="from" value=(link.fields.text("from")) placeholder="the newest";
            }
            button { "Show" }
            nav.switch aria-label="View" {
                @for (other, name, label) in VIEWS {
                    (tab(label, &link.with("view", name), other == view))
                }
            }
        }
        p.hint {
            "From takes an offset such as " code { "42" } ", a time such as "
            code { "@2026-05-01T12:00" } " (UTC) or " code { "@-90m" } ", or " code { "start" } "."
        }
        @if window.is_cut_short {
            p.alert role="status" {
                "This page is short: it reached its limit on bytes, or your quota. The other \
                 records are on the pages before and after it."
            }
        }
        div.card {
            (pager)
            table.records id="records" {
                thead { tr {
                    th { "Offset" } th { "Time" } th { "Key" } th { "Value and headers" }
                } }
                tbody {
                    @for row in &window.rows {
                        (table_row(row, view, (!is_single).then_some(&newest)))
                    }
                }
            }
            @if window.rows.is_empty() {
                p.empty { "There are no records here." }
            } @else {
                (pager)
            }
        }
    })
}

fn choose_partition(topic: &TopicInfo, link: &Link) -> Result<(TopicPartition, NodeId), Problem> {
    let (number, count) = (link.fields.number("partition")?.unwrap_or(0), topic.partitions.len());
    let info = topic.partitions.get(number as usize).ok_or_else(|| {
        Problem::NotFound(format!("{} has no partition {number}: it has {count}.", topic.name))
    })?;
    let partition = TopicPartition::new(topic.name.as_str(), info.partition);
    match info.leader {
        Some(leader) => Ok((partition, NodeId(leader))),
        None => Err(Problem::Unavailable(format!("{partition} has no leader."))),
    }
}

async fn offset_of(
    client: &Client,
    partition: &TopicPartition,
    position: Position,
) -> Result<i64, Problem> {
    let offsets = client.admin().offsets([(partition.clone(), position)]).await?;
    Ok(offsets[partition])
}

/// The offset of a place, which is written as on the command line.
async fn find(
    client: &Client,
    partition: &TopicPartition,
    log: &Range<i64>,
    place: &str,
) -> Result<i64, Problem> {
    let unknown = |advice| Problem::BadInput(format!("From is not a place in a log: {advice}."));
    let (start, end) = (log.start, log.end);
    let offset = match Place::parse(place).map_err(unknown)? {
        Place::BeforeEnd(count) => end.saturating_sub(count),
        Place::At(Position::Offset(offset)) if !(start..=end).contains(&offset) => {
            return Err(Problem::NotFound(format!(
                "{partition} has no offset {offset}: it starts at {start} and ends at {end}."
            )));
        }
        Place::At(position) => offset_of(client, partition, position).await?,
    };
    Ok(offset.clamp(start, end))
}

/// A consumer would read ahead, and would decompress more than the console can afford.
async fn fetch(
    client: &Client,
    leader: NodeId,
    partition: &TopicPartition,
    offset: i64,
) -> Result<Bytes, Problem> {
    let wanted = FetchPartition::default()
        .with_partition(partition.partition())
        .with_fetch_offset(offset)
        .with_partition_max_bytes(CONSOLE_FETCH_BYTES as i32);
    let topic = FetchTopic::default().with_topic(topic_name(partition.topic()));
    let request = FetchRequest::default().with_topics(vec![topic.with_partitions(vec![wanted])]);
    let (cluster, versions) = (client.cluster(), FETCH_VERSION..=FETCH_VERSION);
    let target = Target::Node(leader);
    let response: FetchResponse =
        cluster.ask(target, versions, cluster.deadline(), |_| request.clone(), Ok).await?;
    // A client that is beyond its quota is told nothing.
    let told = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
    let code = told.as_ref().map_or(response.error_code, |told| told.error_code);
    match ResponseError::try_from_code(code) {
        None => Ok(told.and_then(|told| told.records).unwrap_or_default()),
        Some(ResponseError::TopicAuthorizationFailed) => {
            Err(Problem::Denied("Its records need the right Read on the topic.".into()))
        }
        Some(error) => Err(Problem::Unavailable(format!(
            "{partition} cannot be read at offset {offset} just now: {error}"
        ))),
    }
}

fn pager(window: &Window, log: &Range<i64>, newest: &Link) -> Markup {
    let (start, end) = (window.offsets.start, window.offsets.end);
    let (has_earlier, has_later) = (start > log.start, end < log.end);
    html! {
        nav.pager aria-label="Pages" {
            span.quiet { "The partition starts at " (log.start) " and ends at " (log.end) "." }
            (step("Oldest", has_earlier.then(|| newest.with("from", "start"))))
            (step("Previous", has_earlier.then(|| newest.with("before", start))))
            (step("Next", has_later.then(|| newest.with("from", end))))
            (step("Newest", Some(newest.clone())))
        }
    }
}

/// In a list, `list` is the link to its newest page.
fn table_row(row: &Row, view: View, list: Option<&Link>) -> Markup {
    let alone = list.map(|list| list.with("from", row.offset).with("single", "on"));
    let cells = match &row.content {
        Content::Record(record) => record_cells(record, view, alone),
        Content::Marker(marker) => html! {
            td.quiet colspan="2" {
                "A transaction of producer " (marker.producer_id.0)
                @if marker.is_commit { " was committed." } @else { " was aborted." }
            }
        },
        Content::Unread(last, cause) => html! {
            td.warn colspan="2" {
                "The records up to offset " (last) " are not shown: " (cause.to_string())
                ". Read them with " code { "corelog consume" } "."
            }
        },
    };
    html! { tr { td.offset { (row.offset) } td.time { (or_dash(time(row.timestamp))) } (cells) } }
}

fn record_cells(record: &Record, view: View, alone: Option<Link>) -> Markup {
    html! {
        td.key { (field(record.key.as_ref(), view)) }
        td {
            div.value { (field(record.value.as_ref(), view)) }
            @if !record.headers.is_empty() {
                dl.headers {
                    @for (name, value) in &record.headers {
                        dt { (field(Some(name), View::Text)) }
                        dd { (field(value.as_ref(), view)) }
                    }
                }
            }
            @if record.headers_left_out > 0 {
                span.tag { (record.headers_left_out) " more headers" } " "
            }
            @if record.is_transactional { span.tag { "in a transaction" } " " }
            @if let Some(alone) = alone.filter(|_| record.is_cut()) {
                a href=(alone) { "Show more" }
            }
        }
    }
}

/// A producer may give any number, and one that is no date is shown as it is.
fn time(milliseconds: i64) -> Option<String> {
    match Timestamp::from_millisecond(milliseconds) {
        _ if milliseconds == NO_TIMESTAMP => None,
        Ok(time) => Some(format!("{time:.3}")),
        Err(_) => Some(milliseconds.to_string()),
    }
}
