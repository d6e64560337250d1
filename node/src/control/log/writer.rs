//! The thread that writes the log. Writes that wait together share one frame, and count as durable
//! once that is synced: its mark is written while the machine goes on.
//!
//! Its queue is bounded by the machine's unsynced writes and the controller's open commands.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, iter};

use corelog_coordination::control::{Ticket, Write};

use super::store::Store;
use super::{MetadataError, MetadataLog, Room};

pub struct Writer {
    tasks: mpsc::Sender<Task>,
    thread: JoinHandle<()>,
    /// The number of each write that is not durable yet, and when it was given.
    unsynced: VecDeque<(u64, Duration)>,
}

enum Task {
    Write(u64, Box<Write>),
    Reserve(Ticket, u64),
}

pub enum Done {
    /// Every write up to this number.
    Persisted(u64),
    Reserved(Ticket, Result<(), MetadataError>),
    /// Only a recovery can tell what reached the disk, so nothing more is written.
    Failed(MetadataError),
}

impl Writer {
    pub fn spawn(
        MetadataLog { store, .. }: MetadataLog,
        room: Arc<Room>,
        report: impl Fn(Done) + Send + 'static,
    ) -> io::Result<Writer> {
        let (tasks, queue) = mpsc::channel();
        let run = move || {
            if let Err(error) = write(store, &queue, &room, &report) {
                report(Done::Failed(error));
            }
        };
        let thread = thread::Builder::new().name("metadata-log".into()).spawn(run)?;
        Ok(Writer { tasks, thread, unsynced: VecDeque::new() })
    }

    pub fn write(&mut self, now: Duration, number: u64, write: Write) {
        self.unsynced.push_back((number, now));
        // After a failure, which it has reported, the thread is gone.
        let _ = self.tasks.send(Task::Write(number, write.into()));
    }

    pub fn reserve(&self, ticket: Ticket, state_bytes: u64) {
        let _ = self.tasks.send(Task::Reserve(ticket, state_bytes));
    }

    pub fn on_persisted(&mut self, number: u64) {
        self.unsynced.retain(|(unsynced, _)| *unsynced > number);
    }

    pub fn pending_since(&self) -> Option<Duration> {
        self.unsynced.front().map(|(_, since)| *since)
    }

    /// Returns once the writes given so far are synced and marked.
    pub fn close(self) {
        drop(self.tasks);
        self.thread.join().expect("the thread does not panic");
    }
}

fn write(
    mut store: Store,
    queue: &mpsc::Receiver<Task>,
    room: &Room,
    report: &impl Fn(Done),
) -> Result<(), MetadataError> {
    room.set_reserved(store.reserved_bytes()?);
    room.count(Some(&store.stored().snapshot), &store.stored().entries);
    while let Ok(first) = queue.recv() {
        let (mut writes, mut last, mut wanted_bytes) = (Vec::new(), None, None);
        for task in Vec::from_iter(iter::once(first).chain(queue.try_iter())) {
            match task {
                Task::Write(number, write) => {
                    wanted_bytes =
                        room.count(write.snapshot.as_ref(), &write.entries).max(wanted_bytes);
                    writes.push(*write);
                    last = Some(number);
                }
                Task::Reserve(ticket, state_bytes) => {
                    report(Done::Reserved(ticket, reserve(&mut store, room, state_bytes)));
                }
            }
        }
        if let Some(number) = last {
            store.append(writes)?;
            report(Done::Persisted(number));
            store.seal()?;
        }
        if let Some(state_bytes) = wanted_bytes {
            // Another node decided this. Without room the log still works until its files are full.
            let _ = reserve(&mut store, room, state_bytes);
        }
    }
    Ok(())
}

fn reserve(store: &mut Store, room: &Room, state_bytes: u64) -> Result<(), MetadataError> {
    let reserved = store.reserve(state_bytes);
    room.set_reserved(store.reserved_bytes()?);
    reserved
}
