//! Takes images, leases and news to the shards, on a thread that may wait for them.
//!
//! Of the images that wait only the last is published. Whatever was given after an image reaches
//! its receiver only once the shards serve by that image or a later one.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, mem, thread};

use corelog_coordination::metadata::Image;
use corelog_shard::replication::News;
use tokio::sync::oneshot;

use super::forwarder::Outcome;
use super::lease::Lease;
use crate::events::{Event, Notifier};

/// What the shards are to hear. It counts as heard when the call that takes it returns.
pub enum Update {
    Image(Arc<Image>),
    News(News),
}

pub enum Sequel {
    News(News),
    Answer(oneshot::Sender<Outcome>, Outcome),
    MayStop,
}

#[derive(Default)]
pub struct Publisher {
    pending: Mutex<Pending>,
    changed: Condvar,
}

#[derive(Default)]
struct Pending {
    image: Option<Arc<Image>>,
    lease_until: Option<Duration>,
    /// Each follows from a request of a client or a shard, and those are bounded.
    sequels: Vec<Sequel>,
    is_closed: bool,
}

impl Publisher {
    pub fn set_image(&self, image: Arc<Image>) {
        self.change(|pending| pending.image = Some(image));
    }

    pub fn set_lease(&self, until: Duration) {
        self.change(|pending| pending.lease_until = Some(until));
    }

    pub fn push(&self, sequel: Sequel) {
        self.change(|pending| pending.sequels.push(sequel));
    }

    pub fn close(&self) {
        self.change(|pending| pending.is_closed = true);
    }

    /// For the shards to open with, before the thread runs.
    pub fn take_image(&self) -> Option<Arc<Image>> {
        self.lock().image.take()
    }

    pub fn spawn(
        self: Arc<Self>,
        mut tell: impl FnMut(Update) + Send + 'static,
        lease: Lease,
        notifier: Notifier,
    ) -> io::Result<()> {
        let mut is_serving = false;
        let run = move || {
            while let Some(Pending { image, lease_until, sequels, .. }) = self.next() {
                image.into_iter().for_each(|image| tell(Update::Image(image)));
                if let Some(until) = lease_until {
                    lease.extend(until);
                    if !mem::replace(&mut is_serving, true) {
                        notifier.send(Event::Serving);
                    }
                }
                for sequel in sequels {
                    match sequel {
                        Sequel::News(news) => tell(Update::News(news)),
                        // Its client may have gone.
                        Sequel::Answer(reply, outcome) => drop(reply.send(outcome)),
                        Sequel::MayStop => notifier.send(Event::MayStop),
                    }
                }
            }
        };
        thread::Builder::new().name("publish".into()).spawn(run).map(drop)
    }

    fn next(&self) -> Option<Pending> {
        let is_idle = |it: &mut Pending| {
            it.image.is_none() && it.lease_until.is_none() && it.sequels.is_empty() && !it.is_closed
        };
        let mut pending = self.changed.wait_while(self.lock(), is_idle).expect("nobody panics");
        Some(mem::take(&mut *pending)).filter(|pending| !pending.is_closed)
    }

    fn change(&self, change: impl FnOnce(&mut Pending)) {
        change(&mut self.lock());
        self.changed.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().expect("nobody panics")
    }
}
