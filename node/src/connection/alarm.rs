//! One timer for the time limits of all of a connection's produces.
//!
//! It stays set when the request that set it is answered. Later requests have later deadlines, so
//! a busy connection sets it once in each time limit, and not once for each request.

use std::pin::Pin;
use std::time::Instant;

use corelog_shard::runtime;

#[derive(Default)]
pub struct Alarm(Option<Setting>);

struct Setting {
    at: Instant,
    rings: Pin<Box<dyn Future<Output = ()>>>,
}

impl Alarm {
    /// It is safe to cancel.
    pub async fn wait_until(&mut self, deadline: Instant) {
        loop {
            self.0.take_if(|setting| setting.at > deadline);
            let setting = self.0.get_or_insert_with(|| {
                let left = deadline.saturating_duration_since(Instant::now());
                Setting { at: deadline, rings: Box::pin(runtime::sleep(left)) }
            });
            setting.rings.as_mut().await;
            self.0 = None;
            if Instant::now() >= deadline {
                return;
            }
        }
    }
}
