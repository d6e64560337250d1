//! Requests to a partition's leader, from a client or from a node. In a storm they are lost, late
//! and doubled, and their answers are lost and late.

use std::rc::Rc;
use std::time::Duration;

use corelog_wire::{NodeId, PartitionId};
use futures_lite::FutureExt;
use tokio::sync::mpsc;

use super::seat::Seat;
use crate::Scheduler;
use crate::simulation::cluster::plan::ms;
use crate::simulation::cluster::world::World;

const MISHAP_ONE_IN: usize = 8;

/// A late message can outlast this, and the producer's next few transactions.
const PATIENCE_MS: usize = 600;
const LONGEST_DELAY_MS: usize = 1000;

/// `serve` runs on the replica's shard, once for each copy that arrives. The first answer counts.
pub async fn call<T: 'static, F: Future<Output = Option<T>> + 'static>(
    world: &Rc<World>,
    id: PartitionId,
    serve: impl FnOnce(Seat) -> F + Clone + 'static,
) -> Option<T> {
    let (node, (sender, mut answers)) = (find_leader(world, id), mpsc::unbounded_channel::<T>());
    for delay in delays(world) {
        let (own, serve, sender) = (world.clone(), serve.clone(), sender.clone());
        world.executor.start(async move {
            own.executor.sleep(delay).await;
            let Some(seat) = Seat::find(&own, node, id) else { return };
            let thread = seat.shard.thread.clone();
            let Ok(Some(answer)) = thread.call(move || serve(seat)).await else { return };
            let Some(delay) = delays(&own).pop() else { return };
            own.executor.sleep(delay).await;
            // The caller may have given up.
            let _ = sender.send(answer);
        });
    }
    drop(sender);
    let silence = async {
        world.executor.sleep(ms(PATIENCE_MS)).await;
        None
    };
    answers.recv().or(silence).await
}

/// By the metadata of any node.
fn find_leader(world: &World, id: PartitionId) -> NodeId {
    let asked = world.any_node();
    let process = world.node(asked).process();
    process.and_then(|it| it.routes.borrow().image.partition(id)?.leader).unwrap_or(asked)
}

/// One for each copy of a message that arrives.
fn delays(world: &World) -> Vec<Duration> {
    let executor = &world.executor;
    let soon = Duration::from_micros(executor.below(500) as u64);
    if world.is_calm.get() || !executor.one_in(MISHAP_ONE_IN) {
        return vec![soon];
    }
    let late = ms(executor.below(executor.pick(&[20, 200, LONGEST_DELAY_MS])));
    executor.pick(&[vec![], vec![late], vec![late, soon], vec![late, soon]])
}
