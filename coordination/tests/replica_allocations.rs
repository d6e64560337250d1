//! The way of a produce through a leader and a follower allocates nothing. This is a program of its
//! own, because it replaces the allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use corelog_coordination::metadata::{Node, NodeState, Partition};
use corelog_coordination::replica::{Action, Config, LogView, Replica, Settings};
use corelog_wire::peer::Batches;
use corelog_wire::{DirectoryId, LeaderEpoch, NodeEpoch, NodeId, Offset, PartitionId, TopicId};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` had the pointer from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A log of one epoch that ends here, and syncs at once.
struct Log(Offset);

impl LogView for Log {
    fn start(&self) -> Offset {
        Offset(0)
    }

    fn end(&self) -> Offset {
        self.0
    }

    fn durable_end(&self) -> Offset {
        self.0
    }

    fn clean_end(&self) -> Offset {
        Offset(0)
    }

    fn epochs(&self) -> &[(LeaderEpoch, Offset)] {
        if self.0 == Offset(0) { &[] } else { &[(LeaderEpoch(0), Offset(0))] }
    }

    fn has_queued_appends(&self) -> bool {
        false
    }
}

#[test]
fn replicating_allocates_nothing() {
    let nodes = [0, 1].map(|id| Node {
        id: NodeId(id),
        epoch: NodeEpoch(1),
        directory: DirectoryId(1),
        incarnation: 0,
        client_address: String::new(),
        peer_address: String::new(),
        session: Default::default(),
        rack: None,
        state: NodeState::Active,
        draining: false,
        formats: corelog_wire::FormatRange::SUPPORTED,
    });
    let partition = Partition::new(vec![NodeId(0), NodeId(1)], 2);
    let (mut actions, mut to_do) = (Vec::with_capacity(16), VecDeque::with_capacity(16));
    let mut logs = [Log(Offset(0)), Log(Offset(0))];
    let mut replicas = [0, 1].map(|place| {
        let config = Config {
            node: nodes[place].id,
            incarnation: 0,
            partition: PartitionId { topic: TopicId::default(), index: 0 },
            high_watermark: Offset(0),
            spent_epoch: None,
            settings: Settings::default(),
        };
        let (log, node) = (&logs[place], |id: NodeId| nodes.get(id.0 as usize));
        let mut replica = Replica::open(config, log);
        replica.on_metadata(Duration::ZERO, log, &partition, node, &mut actions);
        to_do.extend(actions.drain(..).map(|action| (place, action)));
        replica
    });

    let before = ALLOCATIONS.get();
    assert!(before > 0);
    for second in 0..100 {
        let now = Duration::from_secs(second);
        replicas[0].tick(now, &logs[0], &mut actions);
        logs[0].0 = logs[0].0 + 1;
        replicas[0].on_log_changed(now, &logs[0], &mut actions);
        to_do.extend(actions.drain(..).map(|action| (0, action)));
        while let Some((mut place, action)) = to_do.pop_front() {
            match action {
                Action::Send { to, message } => {
                    let from = nodes[place].id;
                    place = to.0 as usize;
                    replicas[place].receive(now, &logs[place], from, message, &mut actions);
                }
                Action::Stream(stream) => {
                    let (base, end) = (stream.from_offset, logs[0].0);
                    let batches = Some(Batches { base, end, pieces: Vec::new() });
                    replicas[0].on_streamed(now, &logs[0], stream, batches, &mut actions);
                }
                Action::Append(batches) => {
                    logs[1].0 = batches.end;
                    replicas[1].on_log_changed(now, &logs[1], &mut actions);
                }
                _ => {}
            }
            to_do.extend(actions.drain(..).map(|action| (place, action)));
        }
    }
    assert_eq!(ALLOCATIONS.get() - before, 0);
    assert_eq!(replicas.map(|replica| replica.high_watermark()), [Offset(100), Offset(99)]);
}
