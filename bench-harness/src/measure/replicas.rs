//! Whether leaders move or in-sync sets shrink during a run, as the metadata shows it.
//!
//! A leader that moves and returns is found by its epoch. An in-sync set that shrinks and grows
//! again between two looks is not found.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::failure::Failure;
use crate::limits::{WATCH_PAUSE, WATCH_PAUSE_PER_PARTITION};
use crate::outcome::Replication;
use crate::topic::RunTopic;

#[derive(Clone, Default)]
struct Partition {
    /// The latest that was seen: the epoch, and the node.
    leader: Option<(i32, i32)>,
    has_moved: bool,
    has_shrunk: bool,
}

struct Seen {
    topic: RunTopic,
    partitions: RefCell<Vec<Partition>>,
    moved: Rc<Notify>,
}

/// Dropping this stops the watch.
pub struct ReplicaWatch {
    seen: Rc<Seen>,
    _task: JoinSet<()>,
}

impl ReplicaWatch {
    /// `moved` is notified whenever a leader has.
    pub async fn start(topic: &RunTopic, moved: &Rc<Notify>) -> Result<ReplicaWatch, Failure> {
        let partitions = RefCell::new(vec![Partition::default(); topic.partitions]);
        let seen = Rc::new(Seen { topic: topic.clone(), partitions, moved: moved.clone() });
        topic.patience.retry(async || seen.look().await).await?;
        let pause = WATCH_PAUSE + WATCH_PAUSE_PER_PARTITION * topic.partitions as u32;
        let (mut task, watcher) = (JoinSet::new(), seen.clone());
        task.spawn_local(async move {
            loop {
                sleep(pause).await;
                // The producers report a cluster that does not answer.
                _ = watcher.look().await;
            }
        });
        Ok(ReplicaWatch { seen, _task: task })
    }

    /// Looks once more first.
    pub async fn so_far(&self) -> Result<Replication, Failure> {
        self.seen.topic.patience.retry(async || self.seen.look().await).await?;
        let partitions = self.seen.partitions.borrow();
        Ok(Replication {
            moved_leaders: partitions.iter().filter(|it| it.has_moved).count() as u32,
            shrunk_in_sync_sets: partitions.iter().filter(|it| it.has_shrunk).count() as u32,
        })
    }
}

impl Seen {
    async fn look(&self) -> Result<(), Failure> {
        let placement = self.topic.placement().await?;
        let mut partitions = self.partitions.borrow_mut();
        for told in placement {
            let Some(partition) = partitions.get_mut(told.partition_index as usize) else {
                continue;
            };
            partition.has_shrunk |= told.isr_nodes.len() < told.replica_nodes.len();
            let leader = (told.leader_epoch, told.leader_id.0);
            let known = partition.leader.get_or_insert(leader);
            // A broker that lags names an earlier epoch.
            if leader != *known && leader.0 >= known.0 {
                (*known, partition.has_moved) = (leader, true);
                self.moved.notify_waiters();
            }
        }
        Ok(())
    }
}
