//! What the main thread waits for while it takes the node through its start and its stop.

use std::sync::mpsc;
use std::{io, thread};

use nix::sys::signal::Signal;

use crate::host::StopSignals;

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// The metadata holds this start's registration.
    Registered,
    /// One more shard has recovered its partitions.
    Opened,
    /// The node is unfenced, and its shards have their first lease.
    Serving,
    /// The node has handed over what it could.
    MayStop,
    Interrupted(Interruption),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error("{0}")]
    Signal(Signal),
    /// The node cannot go on. It is one line for the operator.
    #[error("{0}")]
    Failure(String),
}

pub struct Events(mpsc::Receiver<Event>);

/// Once the main thread has stopped listening the process is ending, so sending never fails.
#[derive(Clone)]
pub struct Notifier(mpsc::Sender<Event>);

impl Events {
    pub fn new() -> (Events, Notifier) {
        let (sender, receiver) = mpsc::channel();
        (Events(receiver), Notifier(sender))
    }

    /// Passes over earlier events.
    pub fn wait_for(&self, wanted: Event) -> Result<(), Interruption> {
        loop {
            match self.0.recv().expect("the node's threads run until it stops") {
                Event::Interrupted(interruption) => return Err(interruption),
                event if event == wanted => return Ok(()),
                _ => {}
            }
        }
    }

    pub fn wait_for_interruption(&self) -> Interruption {
        loop {
            if let Err(interruption) = self.wait_for(Event::MayStop) {
                return interruption;
            }
        }
    }
}

impl Notifier {
    pub fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }

    pub fn fail(&self, message: impl ToString) {
        self.send(Event::Interrupted(Interruption::Failure(message.to_string())));
    }

    pub fn relay(&self, signals: StopSignals) -> io::Result<()> {
        let notifier = self.clone();
        let relay = move || loop {
            notifier.send(Event::Interrupted(Interruption::Signal(signals.wait())));
        };
        thread::Builder::new().name("signals".into()).spawn::<_, ()>(relay).map(drop)
    }
}
