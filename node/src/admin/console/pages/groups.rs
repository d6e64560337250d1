//! The list of groups with their lag, and one group's members and partitions.

use corelog_client::Client;
use corelog_client::admin::{MemberInfo, Progress};
use futures_util::{StreamExt, stream};
use maud::{Markup, html};
use tokio::time::{Instant, timeout_at};

use crate::admin::console::html::data::text;
use crate::admin::console::html::list::{Paged, filter_form, retain_matching};
use crate::admin::console::html::{or_dash, tile};
use crate::admin::console::link::{Link, Page};
use crate::admin::console::problem::Problem;
use crate::limits::{CONSOLE_CALL_TIMEOUT, CONSOLE_LAGS_AT_ONCE, MAX_CONSOLE_LINKED_BYTES};

pub async fn list(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let admin = &client.admin();
    let mut groups = admin.list_groups().await?;
    retain_matching(&mut groups, link, |group| group.name.clone());
    let Paged { rows, pager } = Paged::new(groups, link, "page")?;

    // A group that is slow, or that may only be listed, must not hide the others.
    let deadline = Instant::now() + CONSOLE_CALL_TIMEOUT;
    let totals = stream::iter(&rows).map(|group| async move {
        if Instant::now() >= deadline {
            return None;
        }
        let progress = timeout_at(deadline, admin.group_lag(&group.name)).await.ok()?.ok()?;
        Some((progress.len(), total_lag(&progress)))
    });
    let totals: Vec<Option<(usize, Option<i64>)>> =
        totals.buffered(CONSOLE_LAGS_AT_ONCE).collect().await;
    Ok(html! {
        h1 { "Groups" }
        (filter_form(link, "Name", &Markup::default()))
        div.card {
            table id="groups" {
                thead { tr {
                    th { "Group" } th { "State" } th { "Protocol" }
                    th.number { "Partitions" } th.number { "Lag" }
                } }
                tbody {
                    @for (group, total) in rows.iter().zip(totals) {
                        tr {
                            td.name { (linked(Page::Group, "group", &group.name)) }
                            td { (state(&group.state)) }
                            td { (text(&group.protocol)) }
                            td.number { (or_dash(total.map(|total| total.0))) }
                            td.number { (or_dash(total.and_then(|total| total.1))) }
                        }
                    }
                }
            }
            (pager)
        }
    })
}

pub async fn one(client: &Client, link: &Link) -> Result<Markup, Problem> {
    let (admin, name) = (client.admin(), link.fields.text("group"));
    // On a cluster that has never had a group, asking about one would create `__consumer_offsets`.
    if !admin.list_groups().await?.iter().any(|group| group.name == name) {
        return Err(Problem::NotFound(format!("There is no group {name:?} that you may see.")));
    }
    let mut group = admin.describe_group(name).await?;
    let mut progress = admin.group_lag(name).await?;
    let tiles = html! {
        (tile("State", text(&group.state)))
        (tile("Protocol", text(&group.protocol)))
        (tile("Assignor", or_dash(group.assignor.as_deref().map(text))))
        (tile("Members", group.members.len()))
        (tile("Lag", or_dash(total_lag(&progress))))
    };
    retain_matching(&mut group.members, link, |it| format!("{} {}", it.id, it.client_id));
    retain_matching(&mut progress, link, |it| {
        format!("{} {}", it.partition, it.member.as_deref().unwrap_or(""))
    });
    let subject = html! { input type="hidden" name="group" value=(name); };
    Ok(html! {
        h1 { span.quiet { "Group " } (text(name)) }
        dl.tiles { (tiles) }
        (filter_form(link, "Topic, member or client", &subject))
        h2 { "Partitions" }
        (partitions(Paged::new(progress, link, "page")?))
        h2 { "Members" }
        (members(Paged::new(group.members, link, "members")?))
    })
}

fn partitions(Paged { rows, pager }: Paged<Progress>) -> Markup {
    html! {
        div.card {
            table id="partitions" {
                thead { tr {
                    th { "Topic" } th.number { "Partition" } th.number { "Committed" }
                    th.number { "End offset" } th.number { "Lag" } th { "Member" }
                } }
                tbody {
                    @for row in &rows {
                        tr {
                            td.name { (linked(Page::Topic, "topic", row.partition.topic())) }
                            td.number { (row.partition.partition()) }
                            td.number { (or_dash(row.committed)) }
                            td.number { (or_dash(row.end)) }
                            td.number { (or_dash(row.lag)) }
                            td.name { (or_dash(row.member.as_deref().map(text))) }
                        }
                    }
                }
            }
            (pager)
        }
    }
}

fn members(Paged { rows, pager }: Paged<MemberInfo>) -> Markup {
    html! {
        div.card {
            table id="members" {
                thead { tr {
                    th { "Member" } th { "Client" } th { "Instance" } th { "Host" }
                    th.number { "Partitions" }
                } }
                tbody {
                    @for member in &rows {
                        tr {
                            td.name { (text(&member.id)) }
                            td.name { (text(&member.client_id)) }
                            td.name { (or_dash(member.instance_id.as_deref().map(text))) }
                            td { (text(&member.host)) }
                            td.number { (member.partitions.len()) }
                        }
                    }
                }
            }
            (pager)
        }
    }
}

fn total_lag(progress: &[Progress]) -> Option<i64> {
    progress.iter().filter_map(|progress| progress.lag).reduce(i64::saturating_add)
}

fn linked(page: Page, field: &str, name: &str) -> Markup {
    match name.len() <= MAX_CONSOLE_LINKED_BYTES {
        true => html! { a href=(Link::to(page).with(field, name)) { (text(name)) } },
        false => text(name),
    }
}

fn state(state: &str) -> Markup {
    let tone = match state {
        "Stable" => "good",
        "Empty" => "quiet",
        _ => "warn",
    };
    html! { span class={ "badge " (tone) } { (text(state)) } }
}
