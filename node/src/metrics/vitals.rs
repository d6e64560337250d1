//! What a shard can tell at once, without a look at its partitions.
//!
//! A shard that does not answer keeps its last figures, so that no counter ever goes back.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::metadata::Image;
use corelog_shard::runtime::{self, Stalls};
use corelog_shard::{Latencies, StoreFigures};

use super::probes::Probes;
use super::{Node, Tally};
use crate::limits::VITALS_PATIENCE;
use crate::server::Shard;

#[derive(Clone, Debug, Default)]
pub struct Vitals {
    pub tally: Tally,
    pub store: StoreFigures,
    pub busy: Duration,
    pub stalls: Stalls,
    /// How long its oldest unfinished disk operation has taken.
    pub disk_wait: Duration,
    pub unloaded_coordinators: usize,
    pub image: Arc<Image>,
}

/// One shard, as it was last heard.
#[derive(Clone, Debug)]
pub struct Heard {
    pub cpu: usize,
    pub is_answering: bool,
    pub vitals: Vitals,
}

pub struct Watch {
    probes: Probes<Vitals>,
    pub shards: Vec<Heard>,
}

impl Watch {
    pub fn new(node: &Node) -> Watch {
        let unheard = |&cpu: &usize| Heard { cpu, is_answering: false, vitals: Vitals::default() };
        let shards = node.cores.iter().map(unheard).collect();
        Watch { probes: Probes::new(&node.mailboxes), shards }
    }

    /// It is safe to cancel.
    pub async fn refresh(&mut self) {
        self.probes.ask(read, VITALS_PATIENCE);
        let answers = self.probes.answers().await;
        for (heard, answer) in self.shards.iter_mut().zip(answers) {
            heard.is_answering = answer.is_some();
            if let Some(vitals) = answer {
                heard.vitals = vitals;
            }
        }
    }
}

/// The tallies and the syncs of all shards together.
pub fn totals(shards: &[Heard]) -> (Tally, Latencies) {
    let (mut tally, mut syncs) = (Tally::default(), Latencies::default());
    for Heard { vitals, .. } in shards {
        tally.absorb(&vitals.tally);
        syncs.absorb(&vitals.store.syncs);
    }
    (tally, syncs)
}

async fn read(shard: Rc<Shard>) -> Vitals {
    let tally = shard.context.tally.borrow().clone();
    let now = runtime::uptime();
    Vitals {
        tally,
        store: shard.store.figures(),
        busy: runtime::busy_time(),
        stalls: runtime::stalls(),
        disk_wait: now.saturating_sub(shard.ring.oldest_start().unwrap_or(now)),
        unloaded_coordinators: shard.groups.unloaded() + shard.transactions.unloaded(),
        image: shard.context.image(),
    }
}
