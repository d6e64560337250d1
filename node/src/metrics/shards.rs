//! The metrics that each shard has a series of.

use std::fmt;

use super::page::Page;
use super::vitals::Heard;

type Labels = [(&'static str, usize); 1];

pub fn write(page: &mut Page, shards: &[Heard]) -> fmt::Result {
    page.gauges(
        "shard_answering",
        "1 if the shard answered this scrape in time.",
        each(shards, |it| u64::from(it.is_answering)),
    )?;
    page.counters(
        "shard_busy_seconds",
        "CPU time of the shard's thread.",
        each(shards, |it| it.vitals.busy.as_secs_f64()),
    )?;
    page.counters(
        "shard_stalls",
        "Times that the shard took 10 ms or more to notice its beat.",
        each(shards, |it| it.vitals.stalls.count),
    )?;
    page.counters(
        "shard_stalled_seconds",
        "How long those beats waited.",
        each(shards, |it| it.vitals.stalls.total.as_secs_f64()),
    )?;
    page.gauges(
        "shard_disk_wait_seconds",
        "Age of the shard's oldest unfinished read or write.",
        each(shards, |it| it.vitals.disk_wait.as_secs_f64()),
    )?;
    page.gauges(
        "shard_connections",
        "Clients' open connections.",
        each(shards, |it| it.vitals.tally.connections()),
    )?;
    page.gauges(
        "shard_replicas",
        "Replicas that the shard owns.",
        each(shards, |it| it.vitals.store.replicas),
    )
}

fn each<V>(shards: &[Heard], value: fn(&Heard) -> V) -> Vec<(Labels, V)> {
    shards.iter().enumerate().map(|(id, heard)| ([("shard", id)], value(heard))).collect()
}
