//! The cluster and the topics that a seed stands for.

use std::time::Duration;

use corelog_coordination::replica::Settings;

use super::transactions;
use crate::simulation::executor::Executor;
use crate::simulation::node;
use crate::{AppendRules, Compaction, Headroom, Retention, StoreConfig};

pub const VOTERS: usize = 3;

pub const fn ms(milliseconds: usize) -> Duration {
    Duration::from_millis(milliseconds as u64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    Idempotent,
    Transactional,
}

#[derive(Debug)]
pub struct Plan {
    pub workload: Workload,
    pub nodes: usize,
    pub topics: usize,
    pub storms: usize,
    /// In each storm one node loses what it had synced. Two replicas then acknowledge every record.
    pub has_bad_disks: bool,
    /// One message in this many is lost, late or doubled; 0 for none.
    pub mishap_one_in: usize,
    pub produce_pause_ms: usize,
    pub fault_pause_ms: usize,
    pub operator_pause_ms: usize,
    pub catch_up_bytes_per_second: u64,
    pub settings: Settings,
}

impl Plan {
    pub fn draw(executor: &Executor, workload: Workload) -> Plan {
        Plan {
            workload,
            nodes: executor.pick(&[3, 3, 3, 4, 5]),
            topics: match workload {
                Workload::Idempotent => executor.pick(&[1, 1, 2]),
                Workload::Transactional => transactions::TOPICS,
            },
            storms: executor.pick(&[1, 1, 2]),
            has_bad_disks: executor.one_in(3),
            mishap_one_in: executor.pick(&[0, 30, 300]),
            produce_pause_ms: executor.pick(&[40, 150, 400]),
            fault_pause_ms: executor.pick(&[300, 700, 1500]),
            operator_pause_ms: executor.pick(&[200, 1000, 4000]),
            catch_up_bytes_per_second: executor.pick(&[200 << 10, 100 << 20]),
            settings: Settings {
                max_lag: ms(executor.pick(&[300, 1500])),
                retry: ms(executor.pick(&[50, 100])),
                linger: ms(executor.below(10)),
                credit_bytes: executor.pick(&[4 << 10, 64 << 10, 1 << 20]),
                read_bytes: executor.pick(&[1 << 10, 8 << 10, 256 << 10]),
            },
        }
    }

    pub fn has_transactions(&self) -> bool {
        self.workload == Workload::Transactional
    }

    /// Of replicas, and of `min.insync.replicas`.
    pub fn least_copies(&self) -> usize {
        1 + usize::from(self.has_bad_disks)
    }
}

/// Each start of a node has another.
pub fn store_config(executor: &Executor) -> StoreConfig {
    StoreConfig {
        journal_bytes: executor.pick(&[128 << 10, 128 << 10, 128 << 10, 256 << 10]),
        crossover_bytes: executor.pick(&[0, 8 << 10, 1 << 20]),
        idle_crossover_bytes: executor.pick(&[0, 16 << 10, 1 << 20]),
        tail_cache_bytes: executor.pick(&[0, 32 << 10, 1 << 20]),
        read_cache_bytes: executor.pick(&[0, 100 << 10]),
        key_map_bytes: executor.pick(&[300, 1 << 20]),
        has_peers: true,
        ..node::config(1 + executor.below(3))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TopicPlan {
    pub rules: AppendRules,
    pub cleaning: Cleaning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cleaning {
    None,
    DeleteRecords,
    Retention(Retention),
    Compaction(Compaction),
}

impl TopicPlan {
    pub fn draw(executor: &Executor) -> TopicPlan {
        let segment_bytes = executor.pick(&[12 << 10, 12 << 10, 40 << 10, 1 << 20]);
        let cleaning = match executor.below(6) {
            0 | 1 => Cleaning::None,
            2 => Cleaning::DeleteRecords,
            3 => Cleaning::Retention(Retention {
                max_age_ms: executor.pick(&[None, None, Some(300)]),
                max_bytes: Some(executor.pick(&[1, 30 << 10])),
            }),
            _ => Cleaning::Compaction(Compaction {
                min_lag_ms: 0,
                max_lag_ms: executor.pick(&[300, i64::MAX]),
                tombstone_ms: executor.pick(&[0, 0, i64::MAX]),
                min_dirty_ratio: executor.pick(&[0.0, 0.5]),
                segment_bytes,
            }),
        };
        let segment_ms = executor.pick(&[300, i64::MAX, i64::MAX]);
        let rules =
            AppendRules { segment_bytes, segment_ms, flush_messages: 1, headroom: Headroom::Keep };
        TopicPlan { rules, cleaning }
    }

    pub fn is_compacted(&self) -> bool {
        matches!(self.cleaning, Cleaning::Compaction(_))
    }
}
