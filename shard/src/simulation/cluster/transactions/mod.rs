//! The workload of transactions: the real coordinators on the leaders of their partitions,
//! producers of both protocols, and readers of what is committed.
//!
//! `coordinators`, `machines`, `markers` and `requests` mirror what the node does around them.

mod calls;
mod coordinators;
mod history;
mod machines;
mod markers;
mod readers;
mod requests;
mod seat;
mod writers;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use corelog_coordination::coordinator::{Name, partition_for};
use corelog_coordination::{groups, transactions};
use corelog_wire::PartitionId;

use self::coordinators::{Queues, coordinate_for_ever};
use self::history::History;
use super::checks::{Missing, require};
use super::world::World;

/// As the operator names them.
const IDS_TOPIC: &str = "t0";
const GROUPS_TOPIC: &str = "t1";
pub const OUTPUT_TOPIC: &str = "t2";
pub const TOPICS: usize = 3;

const WRITERS: usize = 4;

#[derive(Default)]
pub struct Transactions {
    /// How many more transactions each writer is to commit.
    pub quotas: RefCell<[usize; WRITERS]>,
    ids: Queues<transactions::Coordinator>,
    groups: Queues<groups::Coordinator>,
    history: History,
    next_producer_id: Cell<i64>,
}

/// Of a writer's transactional id, and of its group.
fn name_of(writer: usize) -> Name {
    format!("w{writer}").into()
}

impl World {
    pub fn start_transactions(self: &Rc<Self>) {
        let executor = &self.executor;
        executor.start(coordinate_for_ever::<transactions::Coordinator>(self.clone()));
        executor.start(coordinate_for_ever::<groups::Coordinator>(self.clone()));
        executor.start(readers::read_for_ever(self.clone()));
        (0..WRITERS).for_each(|it| executor.start(writers::write_for_ever(self.clone(), it)));
    }

    pub fn have_writers_finished(&self) -> Missing {
        let quotas = *self.transactions.quotas.borrow();
        require(quotas == [0; WRITERS], || format!("the writers are to commit {quotas:?}"))
    }

    fn partitions_of(&self, topic: &str) -> Vec<PartitionId> {
        let image = self.image();
        let topic = image.topic(topic).map(|topic| topic.id);
        image.partitions().map(|(id, _)| id).filter(|id| Some(id.topic) == topic).collect()
    }

    /// The partition of `topic` that coordinates `name`.
    fn home_of(&self, topic: &str, name: &str) -> PartitionId {
        let all = self.partitions_of(topic);
        PartitionId { topic: all[0].topic, index: partition_for(name, all.len()) }
    }
}
