//! Asks each shard, once a heartbeat, whether it still runs and how long its disk has kept it.

use std::time::Duration;

use corelog_coordination::control::Health;
use tokio::sync::oneshot;

use crate::server::shards::Mailboxes;

pub struct Pulse {
    mailboxes: Mailboxes,
    shards: Vec<Probe>,
}

#[derive(Default)]
struct Probe {
    /// When it was asked, if it has not answered.
    asked: Option<(Duration, oneshot::Receiver<Option<Duration>>)>,
    io_pending_since: Option<Duration>,
}

impl Pulse {
    pub fn new(mailboxes: Mailboxes) -> Pulse {
        Pulse { shards: mailboxes.ids().map(|_| Probe::default()).collect(), mailboxes }
    }

    /// What the shards have said so far. Those that have answered are asked again.
    pub fn take(&mut self, now: Duration) -> Health {
        let mut owed = Vec::new();
        for (id, probe) in self.mailboxes.ids().zip(&mut self.shards) {
            if let Some((asked_at, answer)) = &mut probe.asked {
                let Ok(since) = answer.try_recv() else {
                    owed.push(*asked_at);
                    continue;
                };
                probe.io_pending_since = since;
            }
            let (reply, answer) = oneshot::channel();
            self.mailboxes.send(id, |shard| _ = reply.send(shard.ring.oldest_start()));
            probe.asked = Some((now, answer));
        }
        Health {
            shard_silent_since: owed.into_iter().min(),
            io_pending_since: self.shards.iter().filter_map(|it| it.io_pending_since).min(),
        }
    }
}
