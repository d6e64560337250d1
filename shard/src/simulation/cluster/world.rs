//! What outlives a process: the nodes' disks, the network between them, and what clients were told.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::Stored;
use corelog_coordination::metadata::Image;
use corelog_wire::{DirectoryId, NodeId, PartitionId, TopicId};

use super::ledger::Ledger;
use super::plan::{Plan, TopicPlan, Workload};
use super::process::Process;
use super::transactions::Transactions;
use crate::Scheduler;
use crate::simulation::disk::{SimulatedDisk, Sync};
use crate::simulation::executor::Executor;

pub type Counts = BTreeMap<&'static str, u64>;

pub struct World {
    pub executor: Rc<Executor>,
    pub plan: Plan,
    pub nodes: Vec<Node>,
    pub cuts: RefCell<Vec<Cut>>,
    pub is_calm: Cell<bool>,
    /// The only node that may have lost what it had synced.
    pub bad_node: Cell<Option<NodeId>>,
    pub last_frame_at: Cell<Duration>,
    pub topics: RefCell<BTreeMap<TopicId, TopicPlan>>,
    pub ledgers: RefCell<BTreeMap<PartitionId, Rc<RefCell<Ledger>>>>,
    pub transactions: Transactions,
    pub counts: RefCell<Counts>,
    /// The latest image that any node has had, and its place in the metadata log.
    newest: RefCell<(u64, Arc<Image>)>,
}

pub struct Node {
    pub id: NodeId,
    pub directory: RefCell<Rc<Directory>>,
    pub process: RefCell<Option<Rc<Process>>>,
}

pub struct Directory {
    pub id: DirectoryId,
    pub disk: Rc<SimulatedDisk>,
    pub metadata: RefCell<Stored>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    Control,
    Data,
}

/// One way only.
#[derive(Debug)]
pub struct Cut {
    pub from: NodeId,
    pub to: NodeId,
    pub plane: Plane,
    pub until: Duration,
}

impl Directory {
    pub fn empty(executor: &Rc<Executor>) -> Rc<Directory> {
        let (id, disk) = (DirectoryId(executor.secret() | 1), SimulatedDisk::new(executor.clone()));
        Rc::new(Directory { id, disk, metadata: RefCell::default() })
    }
}

impl Node {
    pub fn disk(&self) -> Rc<SimulatedDisk> {
        self.directory.borrow().disk.clone()
    }

    pub fn process(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone()
    }
}

impl World {
    pub fn new(seed: u64, workload: Workload, removed_sync: Option<Sync>) -> Rc<World> {
        let executor = Executor::new(seed);
        let plan = Plan::draw(&executor, workload);
        let node = |id| {
            let directory = Directory::empty(&executor);
            directory.disk.removed_sync.set(removed_sync);
            Node { id: NodeId(id), directory: directory.into(), process: None.into() }
        };
        Rc::new(World {
            nodes: (0..plan.nodes as i32).map(node).collect(),
            executor,
            plan,
            cuts: RefCell::default(),
            is_calm: true.into(),
            bad_node: None.into(),
            last_frame_at: Cell::default(),
            topics: RefCell::default(),
            ledgers: RefCell::default(),
            transactions: Transactions::default(),
            counts: RefCell::default(),
            newest: RefCell::default(),
        })
    }

    pub fn now(&self) -> Duration {
        self.executor.uptime()
    }

    pub async fn pause_up_to_ms(&self, milliseconds: usize) {
        self.executor.pause_up_to(1000 * milliseconds).await;
    }

    pub fn count(&self, case: &'static str) {
        *self.counts.borrow_mut().entry(case).or_default() += 1;
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn any_node(&self) -> NodeId {
        NodeId(self.executor.below(self.nodes.len()) as i32)
    }

    pub fn processes(&self) -> impl Iterator<Item = Rc<Process>> {
        self.nodes.iter().filter_map(Node::process)
    }

    pub fn topic(&self, id: TopicId) -> TopicPlan {
        self.topics.borrow()[&id]
    }

    pub fn image(&self) -> Arc<Image> {
        self.newest.borrow().1.clone()
    }

    pub fn any_partition(&self) -> Option<PartitionId> {
        let ids: Vec<_> = self.image().partitions().map(|(id, _)| id).collect();
        (!ids.is_empty()).then(|| self.executor.pick(&ids))
    }

    pub fn on_image(self: &Rc<Self>, applied: u64, image: &Arc<Image>) {
        if applied < self.newest.borrow().0 {
            return;
        }
        let (_, earlier) = self.newest.replace((applied, image.clone()));
        for node in image.nodes().filter(|node| earlier.node(node.id) != Some(node)) {
            tracing::info!("METADATA: n{} is {:?} in epoch {}", node.id, node.state, node.epoch);
        }
        for (id, partition) in image.partitions() {
            match earlier.partition(id) {
                Some(before) if before == partition => continue,
                Some(before) if before.replicas.len() == 1 && partition.replicas.len() > 1 => {
                    self.count("sole replicas that got company");
                }
                Some(_) => {}
                None if self.plan.has_transactions() => {}
                None => self.start_clients(id),
            }
            tracing::info!("METADATA: {id} is {partition:?}");
            assert_eq!(partition.unclean_epoch, None, "no complete copy of {id} was left");
        }
    }

    pub fn is_cut(&self, from: NodeId, to: NodeId, plane: Plane) -> bool {
        let is_it = |cut: &Cut| (cut.from, cut.to, cut.plane) == (from, to, plane);
        self.cuts.borrow().iter().any(|cut| is_it(cut) && self.now() < cut.until)
    }

    /// What becomes of one message: whether it comes in its turn, and whether it comes late.
    pub fn fate(&self) -> (bool, Option<Duration>) {
        let (executor, chances) = (&self.executor, self.plan.mishap_one_in);
        if self.is_calm.get() || chances == 0 || !executor.one_in(chances) {
            return (true, None);
        }
        let delay = Duration::from_micros(executor.below(executor.pick(&[5000, 1_000_000])) as u64);
        executor.pick(&[(false, None), (false, Some(delay)), (true, Some(delay))])
    }
}
