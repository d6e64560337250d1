//! The probe that times a failover: it offers a failed node's partitions to every other node.
//!
//! It reads no metadata, never talks to the failed node and does not back off, so its time is the
//! cluster's and no client's. Its writes are idempotent, and the ledger checks them with the load's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use corelog_client::internals::Connection;
use corelog_wire::NodeId;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Load;
use super::batches::{Batches, Identity, Sealed};
use crate::check::Ack;
use crate::clock::{Due, Nanos, ms};
use crate::failure::{Failure, Patience};
use crate::limits::{
    MIN_RECORD_BYTES, POLL, PROBES_PER_REQUEST, RETRY_PAUSE_PER_PARTITION, SCOUTS,
};
use crate::outcome::Failover;
use crate::topic::{accepted, answers};
use crate::workload::Workload;

/// Dropping this stops the probe.
pub struct Takeover {
    probe: Rc<Probe>,
    others: Vec<(NodeId, Connection)>,
    tasks: JoinSet<()>,
}

struct Probe {
    load: Rc<Load>,
    /// Its number among the ledger's producers.
    writer: usize,
    partitions: usize,
    /// By partition.
    unaccepted: RefCell<BTreeMap<usize, Sealed>>,
    began_at: Cell<Nanos>,
    /// The first acknowledgement and the latest.
    accepted_at: Cell<Option<(Nanos, Nanos)>>,
}

impl Takeover {
    /// Does all that can be done before `node` fails.
    pub async fn prepare(
        load: &Rc<Load>,
        workload: &Workload,
        node: NodeId,
    ) -> Result<Takeover, Failure> {
        let topic = &load.topic;
        let (id, epoch) = topic.new_producer_id().await?;
        let mut shares = topic.patience.retry(async || topic.leaders().await).await?;
        let share = shares.remove(&node).ok_or_else(|| {
            Failure::fatal(
                "--fault-node",
                format_args!("node {node} leads no partition of the topic"),
            )
        })?;
        let mut others = Vec::new();
        for other in topic.cluster().nodes().into_iter().filter(|other| *other != node) {
            others.push((other, topic.patience.retry(async || topic.connect(other).await).await?));
        }
        let record_bytes = MIN_RECORD_BYTES as usize;
        let mut batches =
            Batches::new(&Workload { record_bytes, batch_bytes: 1, ..workload.clone() });
        let unix_ms = load.clock.unix_ms(load.clock.now());
        let seal = |&index: &usize| {
            let identity = Identity { serial: 0, unix_ms, producer: Some((id, epoch, 0)) };
            (index, batches.seal(1, identity))
        };
        let probe = Probe {
            load: load.clone(),
            writer: workload.producers,
            partitions: share.len(),
            unaccepted: RefCell::new(share.iter().map(seal).collect()),
            began_at: Cell::new(0),
            accepted_at: Cell::new(None),
        };
        Ok(Takeover { probe: Rc::new(probe), others, tasks: JoinSet::new() })
    }

    /// Starts the clock.
    pub fn begin(&mut self) {
        self.probe.began_at.set(self.probe.load.clock.now());
        for (node, connection) in self.others.drain(..) {
            let probe = self.probe.clone();
            self.tasks.spawn_local(async move {
                probe.run(node, connection).await.unwrap_or_else(|cause| probe.load.fail(cause));
            });
        }
    }

    /// When the last partition accepted its write.
    pub fn ended_at(&self) -> Option<Nanos> {
        let (_, last) = self.probe.accepted_at.get()?;
        self.probe.unaccepted.borrow().is_empty().then_some(last)
    }

    /// Call once it has ended.
    pub fn result(&self) -> Failover {
        let (first, last) = self.probe.accepted_at.get().expect("it has ended");
        let began = self.probe.began_at.get();
        Failover {
            partitions: self.probe.partitions as u32,
            first_writable_ms: ms(first - began),
            all_writable_ms: ms(last - began),
        }
    }
}

impl Probe {
    async fn run(&self, node: NodeId, mut connection: Connection) -> Result<(), Failure> {
        let topic = &self.load.topic;
        let began = self.load.clock.instant(self.began_at.get());
        while !self.unaccepted.borrow().is_empty() {
            let attempt = async {
                if connection.is_closed() {
                    connection = topic.connect(node).await?;
                }
                self.offer(&connection).await
            };
            if let Err(failure) = attempt.await {
                Patience { pause: POLL, ..topic.patience }.bear(failure, began).await?;
            }
        }
        Ok(())
    }

    /// Fails unless the node accepts some of what it is offered.
    async fn offer(&self, connection: &Connection) -> Result<(), Failure> {
        let is_scouting = self.accepted_at.get().is_none();
        let step = if is_scouting { self.partitions.div_ceil(SCOUTS) } else { 1 };
        let offered: Vec<_> = (self.unaccepted.borrow().iter().step_by(step))
            .map(|(&index, sealed)| (index, sealed.bytes.clone()))
            .collect();
        let send = |some: &[_]| self.load.topic.produce(connection, -1, some.iter().cloned());
        let replies: Result<Vec<_>, _> = offered.chunks(PROBES_PER_REQUEST).map(send).collect();
        let mut has_accepted = false;
        for reply in replies? {
            let response = reply.await?;
            let at = self.load.clock.now();
            for answer in answers(response) {
                match accepted(&answer) {
                    Ok(offset) => {
                        self.accept(answer.index as usize, offset, at)?;
                        has_accepted = true;
                    }
                    Err(Failure::Passing(_)) => {}
                    Err(lasting) => return Err(lasting),
                }
            }
        }
        if has_accepted {
            return Ok(());
        }
        if !is_scouting {
            sleep(RETRY_PAUSE_PER_PARTITION * offered.len() as u32).await;
        }
        let left = self.unaccepted.borrow().len();
        Err(Failure::Passing(format!("no other node has taken over {left} partitions")))
    }

    fn accept(&self, index: usize, offset: i64, at: Nanos) -> Result<(), Failure> {
        let Some(sealed) = self.unaccepted.borrow_mut().remove(&index) else { return Ok(()) };
        self.accepted_at.set(Some((self.accepted_at.get().map_or(at, |(first, _)| first), at)));
        // Due before any window, so that it is in no latency.
        let due = Due { records: 1, ..Due::default() };
        let ack = Ack { producer: self.writer, serial: 0, crc: sealed.crc, due, at };
        let mut meter = self.load.meter.borrow_mut();
        let delivered = |due, at| meter.delivered(due, at);
        self.load.ledger.borrow_mut().acknowledge(index, offset, ack, delivered)
    }
}
