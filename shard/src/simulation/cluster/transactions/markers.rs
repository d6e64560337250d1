//! Gets a transaction's marker into its partitions.

use std::rc::Weak;

use corelog_coordination::groups;
use corelog_coordination::transactions::{Coordinator, Markers, Request};
use corelog_wire::batch::Marker;
use futures_util::future::join_all;

use super::GROUPS_TOPIC;
use super::calls::call;
use super::coordinators::ask;
use super::seat::Seat;
use crate::{Headroom, Scheduler};

/// Goes on until all have it, or until the coordinator that asked is gone.
pub async fn deliver(seat: Seat, life: Weak<()>, markers: Markers) {
    let (world, Markers { id, marker, partitions: mut left }) = (&seat.world, markers);
    while life.strong_count() > 0 {
        let calls = left.iter().map(|&to| {
            let epoch = seat.image().partition(to).expect("no topic is deleted").leader_epoch;
            call(world, to, move |leader| mark(Seat { epoch, ..leader }, marker))
        });
        let mut answers = join_all(calls).await.into_iter();
        left.retain(|_| answers.next().flatten().is_none());
        if left.is_empty() {
            // If it gets no reply, the next load sends the markers again.
            ask::<Coordinator>(&seat, Request::Marked(id, marker)).await;
            return;
        }
        world.pause_up_to_ms(60).await;
    }
}

async fn mark(seat: Seat, marker: Marker) -> Option<()> {
    if seat.world.partitions_of(GROUPS_TOPIC).contains(&seat.id) {
        return ask::<groups::Coordinator>(&seat, groups::Request::Marker(marker)).await.map(drop);
    }
    let batch = marker.to_batch(seat.world.executor.now_ms());
    seat.append(batch, Headroom::Use, None).await.ok().map(drop)
}
