//! What an operator asks of the controller, at the worst of times.

use std::collections::BTreeMap;

use corelog_coordination::metadata::{
    Command, CreateMode, CreateTopics, DeleteTopics, NewTopic, Reassign, Reassignment,
    TopicDefaults, TopicRef,
};
use corelog_wire::{NodeId, PartitionId, TopicId};
use tracing::info;
use uuid::Uuid;

use super::plan::{Cleaning, TopicPlan};
use super::transactions::OUTPUT_TOPIC;
use super::world::World;

impl World {
    pub async fn operate(&self) {
        let executor = &self.executor;
        loop {
            self.pause_up_to_ms(self.plan.operator_pause_ms).await;
            self.create_topics();
            let Some(id) = self.any_partition() else { continue };
            let before = self.image().partition(id).expect("just chosen").target();
            if executor.one_in(20) && !self.plan.has_transactions() {
                info!("OPERATOR: {} is to be deleted", id.topic);
                self.count("deleted topics");
                self.submit(|| DeleteTopics(vec![TopicRef::Id(id.topic)]));
                continue;
            }
            self.reassign(id, Some(self.some_nodes()));
            if executor.one_in(2) {
                self.pause_up_to_ms(executor.pick(&[20, 300])).await;
                self.reassign(id, executor.one_in(2).then_some(before));
            }
        }
    }

    /// Asks for those of the plan's topics that are missing.
    pub fn create_topics(&self) {
        let (executor, least) = (&self.executor, self.plan.least_copies());
        let names = (0..self.plan.topics).map(|number| format!("t{number}"));
        for name in names.filter(|name| self.image().topic(name).is_none()) {
            let id = TopicId(Uuid::from_u128(1 + self.topics.borrow().len() as u128));
            let mut plan = TopicPlan::draw(executor);
            let is_internal = self.plan.has_transactions() && name != OUTPUT_TOPIC;
            if is_internal && !plan.is_compacted() {
                plan.cleaning = Cleaning::None;
            }
            self.topics.borrow_mut().insert(id, plan);
            let min_in_sync = executor.pick(&[least, 2]).to_string();
            let settings = Ok(BTreeMap::from([("min.insync.replicas".into(), min_in_sync)]));
            let topic = NewTopic { settings, ..NewTopic::new(id, name) };
            let defaults = TopicDefaults {
                partitions: executor.pick(&[1, 1, 2, 3]),
                replication_factor: executor.pick(&[least, 2, 3, 3, 3]) as i16,
            };
            info!("OPERATOR: {id} is to be {plan:?}");
            let mode = CreateMode::Create;
            self.submit(|| CreateTopics { topics: vec![topic.clone()], defaults, mode });
        }
    }

    fn some_nodes(&self) -> Vec<NodeId> {
        let count = self.executor.pick(&[self.plan.least_copies(), 2, 3, 3]);
        let mut left: Vec<_> = self.nodes.iter().map(|node| node.id).collect();
        (0..count).map(|_| left.swap_remove(self.executor.below(left.len()))).collect()
    }

    fn reassign(&self, partition: PartitionId, target: Option<Vec<NodeId>>) {
        info!("OPERATOR: {partition} is to move to {target:?}");
        self.submit(|| Reassign(vec![Reassignment { partition, target: target.clone() }]));
    }

    /// To every node. All but the controller refuse.
    fn submit<C>(&self, command: impl Fn() -> C)
    where
        C: Command + Send + 'static,
        C::Answer: Send + 'static,
    {
        for process in self.processes() {
            let command = command();
            process.tell(|control, now| drop(control.submit(now, command)));
        }
    }
}
