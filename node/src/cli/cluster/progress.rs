//! How far the moves of one command have come. It is told on standard error, a line at a time.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use corelog_client::admin::Admin;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::moves::Move;
use super::survey::sizes;
use crate::cli::failure::{Failure, complain};
use crate::limits::PROGRESS_INTERVAL;

#[derive(Clone, Copy, Default)]
struct Amount {
    partitions: usize,
    bytes: u64,
}

#[derive(Default)]
pub struct Progress {
    done: Amount,
    total: Amount,
    measured_at: Option<Instant>,
    line: String,
}

impl Progress {
    /// These are all that is left to do.
    pub fn expect(&mut self, moves: &[Move]) {
        self.total.partitions = self.done.partitions + moves.len();
        self.total.bytes = self.done.bytes + moves.iter().map(Move::bytes).sum::<u64>();
    }

    pub fn complete(&mut self, one: &Move) {
        self.done.partitions += 1;
        self.done.bytes += one.bytes();
    }

    pub fn facts(&self) -> Vec<(&'static str, Value)> {
        let Amount { partitions, bytes } = self.done;
        vec![("moved_partitions", json!(partitions)), ("moved_bytes", json!(bytes))]
    }

    pub async fn show_if_due(&mut self, admin: &Admin, moving: &[Move]) -> Result<(), Failure> {
        if self.measured_at.is_some_and(|at| at.elapsed() < PROGRESS_INTERVAL) {
            return Ok(());
        }
        self.show(admin, moving).await
    }

    pub async fn show(&mut self, admin: &Admin, moving: &[Move]) -> Result<(), Failure> {
        let brokers = admin.describe_cluster().await?.brokers;
        let (running, absent): (BTreeSet<_>, BTreeSet<_>) = (moving.iter().flat_map(Move::added))
            .partition(|node| brokers.iter().any(|broker| broker.id == *node));
        let partitions = Vec::from_iter(moving.iter().map(|it| it.partition.clone()));
        let sizes = sizes(admin, running, Some(&partitions)).await;
        let copied = |it: &Move| -> u64 {
            let copies = it.added().filter_map(|node| sizes.get(&node)?.get(&it.partition));
            copies.map(|&bytes| bytes.min(it.replica_bytes)).sum()
        };
        let mut line = format!(
            "{} of {} partitions, {} of {}",
            self.done.partitions,
            self.total.partitions,
            ByteSize(self.done.bytes + moving.iter().map(copied).sum::<u64>()),
            ByteSize(self.total.bytes)
        );
        for node in absent {
            line += &format!("; waiting for node {node}, which is not running");
        }
        if line != self.line {
            complain("moved", &line);
        }
        (self.line, self.measured_at) = (line, Some(Instant::now()));
        Ok(())
    }
}
